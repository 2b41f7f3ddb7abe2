//! Tests that what was acknowledged would survive a power cut.

mod files;
mod journal;
mod trace;

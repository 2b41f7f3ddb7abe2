//! Tests the Curator.

mod consolidation;
mod properties;
mod runs;
mod schedule;

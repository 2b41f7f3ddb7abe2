//! Tests the Curator.

mod consolidation;
mod holidays;
mod instructions;
mod properties;
mod runs;
mod schedule;

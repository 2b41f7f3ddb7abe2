//! Tests the goal loop.

mod liveness;
mod outages;
mod stopping;
mod time;
mod verification;

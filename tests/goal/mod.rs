//! Tests the goal loop.

mod audit;
mod liveness;
mod outages;
mod stopping;
mod time;
mod verification;

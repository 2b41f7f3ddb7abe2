//! The goal loop.

mod liveness;
mod outages;
mod proof;
mod stopping;
mod time;

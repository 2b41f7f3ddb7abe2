//! When a review is due, what it is shown, and how it ended.

mod counters;
pub(crate) mod digest;
mod review;

pub(crate) use counters::{Counters, Intervals};
pub(crate) use review::{Cursors, Job};
pub use review::{Review, ReviewOutcome};

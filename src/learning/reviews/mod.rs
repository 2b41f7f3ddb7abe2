//! Decides when a review is due and what it is shown, and describes how it ended.

mod counters;
pub(crate) mod digest;
mod review;

pub(crate) use counters::{Counters, Intervals};
pub(crate) use review::{Cursors, DueReview};
pub use review::{Review, ReviewOutcome};

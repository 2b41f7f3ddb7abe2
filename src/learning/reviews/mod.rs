//! Decides when a review is due and what it is shown, and describes how it ended.

mod bookmark;
mod counters;
mod cues;
pub(crate) mod digest;
mod outcomes;
mod review;

pub(crate) use bookmark::ReviewBookmark;
pub(crate) use counters::{Counters, Intervals};
pub(crate) use cues::Cues;
pub(crate) use outcomes::{GoalStory, Outcomes};
pub(crate) use review::{Cursors, DueReview};
pub use review::{Review, ReviewOutcome};

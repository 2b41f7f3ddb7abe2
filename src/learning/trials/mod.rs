//! The cases that a skill is tried on, and how the results become a verdict.

mod case;
mod report;
mod score;

pub(crate) use case::{Case, content_hash, is_secret};
pub(crate) use report::{Attempt, StepKey, Subject, TrialLog};
pub use report::{TrackRecord, TrialArm, TrialBaseline, TrialReport};
pub use score::TrialVerdict;

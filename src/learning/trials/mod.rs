//! The cases of trials and evals, and how their results become a verdict.

mod case;
pub(crate) mod eval;
mod report;
mod score;

pub(crate) use case::{Case, Suite, SuiteCase, content_hash, is_secret};
pub(crate) use report::{Attempt, StepKey, Subject, TrialLog};
pub use report::{TrackRecord, TrialArm, TrialBaseline, TrialReport};
pub use score::TrialVerdict;

//! The results of an eval, and the report that is made from them.

mod report;
mod results;
mod statistics;

pub use report::{EvalArm, EvalDifference, EvalReport, EvalRun, EvalStop, EvalVerdict};
pub(crate) use results::{ArmLabel, Results};

//! The storage trait for trials: their cases, their results, and how real goals ended. Skills are named in lower case.

use std::collections::HashMap;

use super::Pending;
use crate::base::id::{GoalId, SessionId};
use crate::learning::trials::{Case, TrackRecord, TrialLog};

pub(crate) trait Trials {
    /// Stores the state in which a goal started. It becomes a case for each skill that the goal goes on to use.
    fn record_case(&self, profile: &str, goal: GoalId, case: Case) -> Pending<()>;

    /// Replaces the cases that people wrote for a skill.
    fn write_cases(&self, profile: &str, skill: &str, cases: Vec<Case>) -> Pending<()>;

    /// Reads the cases of the skills that have any of these names.
    fn cases(&self, profile: &str, names: Vec<String>) -> Pending<Vec<Case>>;

    fn skills_with_cases(&self, profile: &str) -> Pending<Vec<String>>;

    /// Records how a goal ended, in place of any earlier ending of that goal. If the goal is done and used no skill,
    /// its case is removed.
    fn observe(&self, profile: &str, ending: GoalEnding) -> Pending<()>;

    /// How the goals that used each skill have ended.
    fn track_records(&self, profile: &str) -> Pending<HashMap<String, TrackRecord>>;

    /// Each skill's latest trial on each model. With `of_edits`, these are the trials of the skill's edits instead.
    fn trials(&self, profile: &str, of_edits: bool) -> Pending<HashMap<String, Vec<TrialLog>>>;

    /// Replaces the log of a trial on the model of `new`. Fails with a conflict if `old` is no longer what is stored.
    fn log_trial(&self, profile: &str, skill: &str, old: Option<&TrialLog>, new: &TrialLog) -> Pending<()>;
}

#[derive(Debug)]
pub(crate) struct GoalEnding {
    pub(crate) session: SessionId,
    pub(crate) goal: GoalId,
    pub(crate) skills: Vec<String>,
    pub(crate) done: bool,
    pub(crate) turns: u32,
}

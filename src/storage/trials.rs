//! What a backend keeps for trials: cases, evidence, and how real goals have ended. Skills are named in lower case.

use std::collections::HashMap;

use super::Pending;
use crate::base::id::{GoalId, SessionId};
use crate::learning::trials::{Case, TrackRecord, TrialLog};

pub(crate) trait Trials {
    /// Keeps a goal's start, which is a case for each skill that the goal turns out to use.
    fn record_case(&self, profile: &str, goal: GoalId, case: Case) -> Pending<()>;

    /// Replaces the cases that people wrote for a skill.
    fn write_cases(&self, profile: &str, skill: &str, cases: Vec<Case>) -> Pending<()>;

    /// The cases of any of these names.
    fn cases(&self, profile: &str, names: Vec<String>) -> Pending<Vec<Case>>;

    fn skills_with_cases(&self, profile: &str) -> Pending<Vec<String>>;

    /// A goal that ends again replaces its earlier ending. One that is done with no skill takes its case with it.
    fn observe(&self, profile: &str, ending: GoalEnding) -> Pending<()>;

    fn track_records(&self, profile: &str) -> Pending<HashMap<String, TrackRecord>>;

    /// The latest trial of each skill, or with `of_edits` of its edits.
    fn trials(&self, profile: &str, of_edits: bool) -> Pending<HashMap<String, TrialLog>>;

    /// It is a conflict if `old` is no longer what is stored.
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

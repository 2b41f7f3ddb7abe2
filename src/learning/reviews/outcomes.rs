//! Works out from a session's records how its work turned out: how its goals ended, and which turns the audit rejected
//! or the user rewound.
//!
//! Nothing here holds the command or the output of a hidden check, which a review could otherwise pass on to the agent.

use std::collections::BTreeSet;

use serde::Deserialize;

use crate::goal::{Assessment, CheckResult, GoalRecord, GoalStatus, PROTECTED_FILES};
use crate::journal::{CheckpointRecord, Record, RewindTo};
use crate::learning::skills::invocation;
use crate::transcript::{Author, Message, ToolCall};

const MAX_GOALS: usize = 3;
const MAX_FINDINGS: usize = 4;
const MAX_FIXING_CALLS: usize = 4;
const CHANGING_TOOLS: [&str; 3] = ["patch", "terminal", "write_file"];

/// How the turns under review turned out.
#[derive(Debug, Default)]
pub(crate) struct Outcomes {
    /// The latest few goals that those turns worked on, oldest first.
    pub(crate) goals: Vec<GoalStory>,
    pub(crate) rejected_turns: BTreeSet<u32>,
    pub(crate) rewound_turns: BTreeSet<u32>,
    /// The skills that the session has read or written, by the names that it gave.
    pub(crate) known_skills: BTreeSet<String>,
    /// The last of the turns that may have changed something, or 0 if none did.
    last_working_turn: u32,
}

/// How one goal went.
#[derive(Debug, Default)]
pub(crate) struct GoalStory {
    pub(crate) text: String,
    /// The first and the last turn.
    pub(crate) turns: (u32, u32),
    /// How the latest run ended and why, or `None` while it goes on.
    pub(crate) ending: Option<(GoalStatus, String)>,
    /// The first check that failed after a turn, and then the last if that was another failure.
    pub(crate) failures: Vec<CheckResult>,
    /// What the audit found at any time.
    pub(crate) findings: Vec<String>,
    /// The last calls of the turn after which the checks stopped failing.
    pub(crate) fixing_calls: Vec<ToolCall>,
    fixing_turn: u32,
    /// The skills that the goal loaded.
    pub(crate) skills: BTreeSet<String>,
    is_failing: bool,
    is_rejected: bool,
}

impl GoalStory {
    pub(crate) fn has_failed(&self) -> bool {
        matches!(self.ending, Some((GoalStatus::OutOfBudget | GoalStatus::Stalled | GoalStatus::Blocked, _)))
    }

    pub(crate) fn has_recovered(&self) -> bool {
        !self.failures.is_empty() && !self.fixing_calls.is_empty()
    }

    fn judge(&mut self, assessment: &Assessment, turn: u32, calls: &[ToolCall]) {
        let (protected, failed): (Vec<_>, Vec<_>) =
            assessment.failed_checks().filter(|it| !it.hidden).partition(|it| it.check == PROTECTED_FILES);
        let findings =
            assessment.findings.iter().map(|it| &it.detail).chain(protected.iter().map(|it| &it.output));
        for finding in findings {
            if self.findings.len() < MAX_FINDINGS && !self.findings.contains(finding) {
                self.findings.push(finding.clone());
            }
        }
        if let Some(&check) = failed.first().filter(|check| self.failures.first() != Some(**check)) {
            self.failures.truncate(1);
            self.failures.push(check.clone());
        }
        self.is_rejected = !assessment.findings.is_empty() || !protected.is_empty();
        let is_failing = self.is_rejected || assessment.failed_checks().next().is_some();
        if is_failing {
            self.fixing_calls.clear();
        } else if self.is_failing {
            self.fixing_calls = calls[calls.len().saturating_sub(MAX_FIXING_CALLS)..].to_vec();
            self.fixing_turn = turn;
        }
        self.is_failing = is_failing;
    }
}

impl Outcomes {
    /// `records` is the whole journal, because a rewind comes after the turns that it takes back.
    pub(crate) fn of(records: &[Record], (first, last): (u32, u32)) -> Self {
        let (mut outcomes, mut lineage) = (Self::default(), Lineage::default());
        let (mut turn, mut open_calls, mut changing_calls) = (0, [].iter(), Vec::new());
        let mut working_turns = BTreeSet::new();
        for record in records {
            lineage.apply(record);
            let mut goal = outcomes.goals.last_mut();
            match record {
                Record::TurnStarted { .. } => {
                    turn += 1;
                    changing_calls.clear();
                    goal.filter(|goal| goal.ending.is_none())
                        .into_iter()
                        .for_each(|goal| goal.turns.1 = turn);
                }
                Record::Message(Message::User { text, author: Author::User, .. }) => {
                    outcomes.known_skills.extend(invocation::split(text).map(|(name, _)| name.to_owned()));
                }
                Record::Message(Message::Assistant(reply)) => open_calls = reply.calls.iter(),
                Record::Message(Message::Tool(result)) => {
                    let Some(call) = open_calls.next().filter(|_| !result.failed) else { continue };
                    if CHANGING_TOOLS.contains(&call.name.as_str()) {
                        changing_calls.push(call.clone());
                        working_turns.insert(turn);
                    } else if let Some(name) = skill_in(call) {
                        if let Some(goal) =
                            goal.filter(|goal| goal.ending.is_none() && call.name == "skill_view")
                        {
                            goal.skills.insert(name.clone());
                        }
                        outcomes.known_skills.insert(name);
                    }
                }
                Record::Goal(GoalRecord::Started { goal, .. }) => {
                    let (text, turns) = (goal.text.clone(), (turn + 1, turn));
                    outcomes.goals.push(GoalStory { text, turns, ..GoalStory::default() });
                }
                Record::Goal(record) => match (record, &mut goal) {
                    (GoalRecord::Judged(assessment), Some(goal)) => {
                        goal.judge(assessment, turn, &changing_calls);
                        outcomes.rejected_turns.extend(goal.is_rejected.then_some(turn));
                    }
                    (GoalRecord::Finished { status, reason, .. }, Some(goal)) => {
                        goal.ending = Some((*status, reason.clone()));
                    }
                    (GoalRecord::Cleared { .. }, Some(goal)) => {
                        goal.ending.get_or_insert((GoalStatus::Paused, "the user dropped it".to_owned()));
                    }
                    (GoalRecord::Resumed { .. }, Some(goal)) => goal.ending = None,
                    _ => {}
                },
                _ => {}
            }
        }
        // The audit looks only at work whose checks pass, so what it still rejects may date from any turn of the goal.
        let rejected = outcomes.goals.iter().filter(|goal| goal.is_rejected);
        outcomes.rejected_turns.extend(rejected.flat_map(|goal| goal.turns.0..=goal.turns.1));
        outcomes.rewound_turns = &working_turns - &lineage.turns_in_effect();
        outcomes.last_working_turn =
            working_turns.into_iter().rfind(|turn| (first..=last).contains(turn)).unwrap_or(0);
        outcomes.limited_to(first, last)
    }

    fn limited_to(mut self, first: u32, last: u32) -> Self {
        self.goals.retain(|goal| goal.turns.0 <= last && goal.turns.1 >= first);
        self.goals.drain(..self.goals.len().saturating_sub(MAX_GOALS));
        for goal in self.goals.iter_mut().filter(|goal| self.rewound_turns.contains(&goal.fixing_turn)) {
            goal.fixing_calls.clear();
        }
        for turns in [&mut self.rejected_turns, &mut self.rewound_turns] {
            turns.retain(|turn| (first..=last).contains(turn));
        }
        self
    }

    /// The turns from whose work no method may be learned.
    pub(crate) fn discredited_turns(&self) -> BTreeSet<u32> {
        &self.rejected_turns | &self.rewound_turns
    }

    /// Whether the work was rejected or rewound, and no other has followed it.
    pub(crate) fn ends_discredited(&self) -> bool {
        self.discredited_turns().contains(&self.last_working_turn)
    }
}

/// Returns the skill that a call reads or writes.
fn skill_in(call: &ToolCall) -> Option<String> {
    #[derive(Deserialize)]
    struct Named {
        name: String,
    }
    let arguments = matches!(call.name.as_str(), "skill_view" | "skill_manage").then_some(&call.arguments)?;
    serde_json::from_str::<Named>(arguments).ok().map(|named| named.name)
}

/// Follows which turns the workspace's files descend from, through rewinds and their undoing.
#[derive(Default)]
struct Lineage {
    /// For each turn, the turn on whose files it began.
    parents: Vec<u32>,
    /// The turn whose files the workspace holds.
    head: u32,
    /// The head before each rewind that changed files.
    saves: Vec<u32>,
    /// Where the open rewind goes, if the user asked for it.
    open: Option<RewindTo>,
}

impl Lineage {
    fn apply(&mut self, record: &Record) {
        match record {
            Record::TurnStarted { .. } => {
                self.parents.push(self.head);
                self.head = self.parents.len() as u32;
            }
            Record::Checkpoint(CheckpointRecord::RewindStarted { to, .. }) => self.open = Some(*to),
            Record::Checkpoint(CheckpointRecord::RewindFinished(_)) => self.open = None,
            Record::Checkpoint(CheckpointRecord::Saved(_)) => {
                let target = match self.open.take() {
                    Some(RewindTo::Turn(turn)) => Some(turn),
                    Some(RewindTo::Undo) => self.saves.last().copied(),
                    Some(RewindTo::Saved(number)) => {
                        self.saves.get((number as usize).saturating_sub(1)).copied()
                    }
                    None => None,
                };
                self.saves.push(self.head);
                self.head = target.unwrap_or(self.head);
            }
            _ => {}
        }
    }

    fn turns_in_effect(&self) -> BTreeSet<u32> {
        let parent = |turn: &u32| self.parents.get(turn.checked_sub(1)? as usize).copied();
        std::iter::successors(Some(self.head), parent).collect()
    }
}

//! Works out from a session's records how its work turned out: how its goals ended, and which turns the audit rejected
//! or the user rewound.
//!
//! Nothing here holds the command or the output of a hidden check, which a review could otherwise pass on to the agent.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use serde::{Deserialize, Serialize};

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
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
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
            self.fixing_calls = calls.to_vec();
            self.fixing_turn = turn;
        }
        self.is_failing = is_failing;
    }
}

/// What a session's records add up to, whichever of its turns are under review.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct SessionStory {
    /// How many turns have started.
    pub(super) turn: u32,
    goals: Vec<GoalStory>,
    rejected_turns: BTreeSet<u32>,
    /// The turns that may have changed something.
    working_turns: BTreeSet<u32>,
    known_skills: BTreeSet<String>,
    lineage: Lineage,
    /// The calls of the latest reply that have no result yet.
    open_calls: VecDeque<ToolCall>,
    /// The last few calls of the latest turn that may have changed something.
    changing_calls: Vec<ToolCall>,
}

impl SessionStory {
    pub(super) fn apply(&mut self, record: &Record) {
        self.lineage.apply(record);
        let (turn, goal) = (self.turn, self.goals.last_mut());
        match record {
            Record::TurnStarted { .. } => {
                self.turn += 1;
                self.changing_calls.clear();
                goal.filter(|goal| goal.ending.is_none())
                    .into_iter()
                    .for_each(|goal| goal.turns.1 = turn + 1);
            }
            Record::Message(Message::User { text, author: Author::User, .. }) => {
                self.known_skills.extend(invocation::split(text).map(|(name, _)| name.to_owned()));
            }
            Record::Message(Message::Assistant(reply)) => self.open_calls = reply.calls.clone().into(),
            Record::Message(Message::Tool(result)) => {
                let Some(call) = self.open_calls.pop_front().filter(|_| !result.failed) else { return };
                if CHANGING_TOOLS.contains(&call.name.as_str()) {
                    self.changing_calls.push(call);
                    self.changing_calls.drain(..self.changing_calls.len().saturating_sub(MAX_FIXING_CALLS));
                    self.working_turns.insert(turn);
                } else if let Some(name) = skill_in(&call) {
                    if let Some(goal) = goal.filter(|goal| goal.ending.is_none() && call.name == "skill_view")
                    {
                        goal.skills.insert(name.clone());
                    }
                    self.known_skills.insert(name);
                }
            }
            Record::Goal(GoalRecord::Started { goal, .. }) => {
                let (text, turns) = (goal.text.clone(), (turn + 1, turn));
                self.goals.push(GoalStory { text, turns, ..GoalStory::default() });
            }
            Record::Goal(record) => match (record, goal) {
                (GoalRecord::Judged(assessment), Some(goal)) => {
                    goal.judge(assessment, turn, &self.changing_calls);
                    self.rejected_turns.extend(goal.is_rejected.then_some(turn));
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

    /// Forgets what no review can need that covers the latest turn and none before `first`.
    pub(super) fn forget_before(&mut self, first: u32) {
        let mut with_turns = self.goals.iter().enumerate().rev().filter(|(_, it)| it.turns.0 <= it.turns.1);
        let oldest_needed = with_turns.nth(MAX_GOALS - 1).map_or(0, |(at, _)| at);
        let forgotten = Vec::from_iter(self.goals.drain(..oldest_needed));
        self.rejected_turns.extend(turns_of_rejected(&forgotten));
        self.rejected_turns.retain(|turn| *turn >= first);
        self.working_turns
            .retain(|turn| *turn >= first || self.goals.iter().any(|it| it.fixing_turn == *turn));
    }

    /// The story must have the whole journal, because a rewind comes after the turns that it takes back.
    pub(super) fn outcomes(mut self, (first, last): (u32, u32)) -> Outcomes {
        self.rejected_turns.extend(turns_of_rejected(&self.goals));
        let outcomes = Outcomes {
            rewound_turns: &self.working_turns - &self.lineage.turns_in_effect(),
            last_working_turn: self
                .working_turns
                .into_iter()
                .rfind(|turn| (first..=last).contains(turn))
                .unwrap_or(0),
            goals: self.goals,
            rejected_turns: self.rejected_turns,
            known_skills: self.known_skills,
        };
        outcomes.limited_to(first, last)
    }
}

/// The audit looks only at work whose checks pass, so what it still rejects may date from any turn of the goal.
fn turns_of_rejected(goals: &[GoalStory]) -> impl Iterator<Item = u32> {
    goals.iter().filter(|goal| goal.is_rejected).flat_map(|goal| goal.turns.0..=goal.turns.1)
}

impl Outcomes {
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
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Lineage {
    turns: u32,
    /// For each turn that did not begin on the files of the turn before it, the turn on whose files it began.
    parents: BTreeMap<u32, u32>,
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
                self.parents.extend((self.head != self.turns).then_some((self.turns + 1, self.head)));
                self.turns += 1;
                self.head = self.turns;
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
        let parent = |turn: &u32| {
            let previous = turn.checked_sub(1)?;
            Some(self.parents.get(turn).map_or(previous, |parent| previous.min(*parent)))
        };
        std::iter::successors(Some(self.head), parent).collect()
    }
}

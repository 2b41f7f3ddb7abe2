//! A session's checkpoints and rewinds in order, and which checkpoint stands for which moment.

use serde::{Deserialize, Serialize};

use crate::base::id::CheckpointId;

/// A record about the workspace's files. It holds only ids; the contents are in the store of checkpoints.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum CheckpointRecord {
    /// The files just before the open turn's first call that can write, or `None` if they could not be saved.
    Before(Option<CheckpointId>),
    /// The files at the end of the latest turn that has a `Before`.
    After(CheckpointId),
    /// The files at a moment when no turn is open, such as before a goal's checks first run.
    Seen(CheckpointId),
    /// The workspace is to be made equal to `target`. No file has been touched yet.
    RewindStarted {
        to: RewindTo,
        target: CheckpointId,
    },
    /// Like `RewindStarted`, for a ratchet that puts its best version back.
    RestoreStarted(CheckpointId),
    /// The files that the open rewind is about to change. A rewind that changes nothing has no such record.
    Saved(CheckpointId),
    RewindFinished(RewindEnd),
}

/// The moment to which a rewind takes the workspace's files.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum RewindTo {
    /// The end of this turn. Turn 0 is the moment before the session first changed anything.
    Turn(u32),
    /// Just before the latest rewind. This is a rewind too, so asking for it twice goes back and forth.
    Undo,
    /// Just before an earlier rewind, which gave this number to the files that it saved.
    Saved(u32),
}

/// How a rewind ended.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct RewindEnd {
    /// Why it stopped short, if it did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) error: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) warnings: Vec<String>,
}

/// One turn or rewind that may have changed files.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Step {
    /// The turn's number, or for a rewind the number of the turn before it.
    pub(crate) turn: u32,
    pub(crate) is_rewind: bool,
    /// This is `None` if the files were not saved.
    pub(crate) before: Option<CheckpointId>,
    /// This is `None` if the step was cut off. Whatever is saved next then stands for its end.
    pub(crate) after: Option<CheckpointId>,
}

/// A rewind that has started and not finished.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct OpenRewind {
    /// The moment that the user asked for, or `None` if a ratchet puts its best version back.
    pub(super) to: Option<RewindTo>,
    pub(super) target: CheckpointId,
    saved: Option<CheckpointId>,
}

/// A rewind that the model has yet to be told of.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Rewound {
    pub(crate) to: RewindTo,
    pub(crate) is_whole: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Timeline {
    pub(crate) steps: Vec<Step>,
    pub(super) rewind: Option<OpenRewind>,
    pub(super) untold: Option<Rewound>,
    undo: Option<CheckpointId>,
    /// The target of a rewind that stopped half-way. Finishing it must not make that half-way state the one to undo to.
    unfinished: Option<CheckpointId>,
    /// The first checkpoint since the latest goal began. Its ignore rules hold for as long as that goal does.
    pub(crate) goal_start: Option<CheckpointId>,
    /// How many of the steps came before the latest goal.
    pub(crate) steps_before_goal: usize,
    /// The files before the first step, and before any check could change them.
    first: Option<CheckpointId>,
    /// The latest checkpoint, unless the session may have changed files since.
    pub(super) latest: Option<CheckpointId>,
}

impl Timeline {
    /// Follows a record that comes in or after the turn with the number `turn`.
    pub(super) fn apply(&mut self, record: &CheckpointRecord, turn: u32) {
        match *record {
            CheckpointRecord::Before(before) => {
                self.steps.push(Step { turn, is_rewind: false, before, after: None });
                (self.goal_start, self.unfinished) = (self.goal_start.or(before), None);
                self.latest = None;
            }
            CheckpointRecord::After(id) => self.end_last_step(id),
            CheckpointRecord::Seen(id) => {
                if self.unended_turn().is_some() {
                    self.end_last_step(id);
                }
                self.first = self.first.or(self.steps.is_empty().then_some(id));
                (self.goal_start, self.latest) = (self.goal_start.or(Some(id)), Some(id));
            }
            CheckpointRecord::RewindStarted { to, target } => {
                self.rewind = Some(OpenRewind { to: Some(to), target, saved: None })
            }
            CheckpointRecord::RestoreStarted(target) => {
                self.rewind = Some(OpenRewind { to: None, target, saved: None })
            }
            CheckpointRecord::Saved(id) => {
                let Some(rewind) = &mut self.rewind else { return };
                self.steps.push(Step { turn, is_rewind: true, before: Some(id), after: None });
                rewind.saved.get_or_insert(id);
                // An undo that stops half-way must be finished by the next undo, so it moves the mark only at its end.
                if self.unfinished.replace(rewind.target) != Some(rewind.target)
                    && rewind.to != Some(RewindTo::Undo)
                {
                    self.undo = Some(id);
                }
                self.untold = rewind.to.map(|to| Rewound { to, is_whole: false }).or(self.untold);
            }
            CheckpointRecord::RewindFinished(RewindEnd { ref error, .. }) => {
                let Some(OpenRewind { to, target, saved }) = self.rewind.take().filter(|_| error.is_none())
                else {
                    return;
                };
                if saved.is_some() {
                    self.end_last_step(target);
                }
                if to == Some(RewindTo::Undo) {
                    self.undo = saved.or(self.undo);
                }
                self.unfinished = None;
                self.untold = self.untold.map(|old| to.map_or(old, |to| Rewound { to, is_whole: true }));
            }
        }
    }

    fn end_last_step(&mut self, id: CheckpointId) {
        self.latest = Some(id);
        if let Some(step) = self.steps.last_mut() {
            step.after = Some(id);
        }
    }

    /// Notes that a turn changed files. If it has no checkpoint, as when checkpoints are off, that is now known.
    pub(super) fn note_write(&mut self, turn: u32) {
        if !self.has_step_in(turn) {
            self.apply(&CheckpointRecord::Before(None), turn);
        }
    }

    /// Notes an earlier turn that may have changed files and has no checkpoint.
    pub(crate) fn note_unsaved_turn(&mut self, turn: u32) {
        if let Err(at) = self.steps.binary_search_by_key(&turn, |step| step.turn) {
            self.steps.insert(at, Step { turn, is_rewind: false, before: None, after: None });
        }
    }

    /// Whether `turn`, which is the latest, has already tried to take its first checkpoint.
    pub(crate) fn has_step_in(&self, turn: u32) -> bool {
        self.steps.last().is_some_and(|step| step.turn == turn)
    }

    /// The latest step, if it is a turn that has its first checkpoint and lacks its last.
    pub(crate) fn unended_turn(&self) -> Option<Step> {
        self.steps
            .last()
            .copied()
            .filter(|step| !step.is_rewind && step.before.is_some() && step.after.is_none())
    }

    /// Whether a ratchet is taking back a turn that a crash cut off, and with it whatever the user has changed since.
    pub(crate) fn takes_back_a_crash(&self) -> bool {
        self.rewind.is_some_and(|rewind| rewind.to.is_none()) && self.unended_turn().is_some()
    }

    /// Whether the last step has no end yet, so that [`Self::ended_steps`] needs the present files.
    pub(crate) fn has_open_step(&self) -> bool {
        self.steps.last().is_some_and(|step| step.before.is_some() && step.after.is_none())
    }

    /// Gives the steps. One that is under way, or was cut off, ends with whatever is saved next, or else with `present`.
    pub(crate) fn ended_steps(&self, present: Option<CheckpointId>) -> impl Iterator<Item = Step> {
        let ends = self.steps.iter().skip(1).map(|next| next.before).chain([present]);
        self.steps.iter().zip(ends).map(|(step, end)| Step { after: step.after.or(end), ..*step })
    }

    /// What each rewind saved, oldest first. [`RewindTo::Saved`] counts these from 1.
    pub(crate) fn saves(&self) -> impl Iterator<Item = CheckpointId> {
        self.steps.iter().filter(|step| step.is_rewind).filter_map(|step| step.before)
    }

    /// Finds the checkpoint for a moment in a session that has had `turns` turns. It gives `None` if the session has
    /// changed nothing since then. The error is a sentence for the user.
    pub(crate) fn target_of(&self, to: RewindTo, turns: u32) -> Result<Option<CheckpointId>, String> {
        let turn = match to {
            RewindTo::Turn(turn) if turn > turns => return Err(no_such_turn(turn, turns)),
            RewindTo::Turn(turn) => turn,
            RewindTo::Undo => {
                return self.undo.map(Some).ok_or_else(|| {
                    "no rewind of this session has changed anything, so there is nothing to undo".to_owned()
                });
            }
            RewindTo::Saved(number) => {
                let saved = number.checked_sub(1).and_then(|skipped| self.saves().nth(skipped as usize));
                let count = self.saves().count();
                return saved.map(Some).ok_or_else(|| {
                    format!("no rewind saved files as {number}; this session has {count} such saves")
                });
            }
        };
        let own_end =
            self.steps.iter().find(|step| step.turn == turn && !step.is_rewind).and_then(|step| step.after);
        // The start of the next step is better than the end of an earlier one, since it has the user's own changes.
        let next = self.steps.iter().find(|step| step.turn > turn || (step.turn == turn && step.is_rewind));
        match (own_end, next) {
            (None, Some(next)) if turn == 0 && next.before.is_some() => Ok(self.first.or(next.before)),
            (None, Some(next)) => next.before.map(Some).ok_or_else(|| not_saved(next.turn)),
            (own_end, _) => Ok(own_end),
        }
    }
}

pub(crate) fn no_such_turn(turn: u32, turns: u32) -> String {
    format!("there is no turn {turn}; the session's latest turn is {turns}")
}

pub(crate) fn not_saved(turn: u32) -> String {
    format!(
        "no checkpoint was taken before turn {turn} may have changed files, because checkpoints were off, \
         or it failed, or sedulo 0.1.0 ran that turn; choose a later turn if there is one"
    )
}

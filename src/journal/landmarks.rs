//! Remembers where in a journal the records are from which the conversation is built, so that building it again reads
//! no others.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::record::Record;
use super::standing::StandingText;
use crate::base::model_error::ModelErrorKind;
use crate::goal::GoalRecord;
use crate::transcript::{Author, Message};

/// The place of one message in this many is kept, since any of them may become the start of the view.
const MESSAGES_PER_MARK: usize = 16;

/// Where a record is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Place {
    pub(crate) position: u64,
    /// How many messages come before it.
    pub(crate) messages: usize,
}

/// Follows where the messages that the model sees begin.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct ViewMarks {
    start: Place,
    later: Vec<Place>,
    /// The place of the next record.
    next: Place,
}

impl ViewMarks {
    pub(crate) fn apply(&mut self, record: &Record) {
        let here = self.next;
        self.next.position += 1;
        match record {
            Record::Message(_) => {
                self.next.messages += 1;
                if self.next.messages.is_multiple_of(MESSAGES_PER_MARK) {
                    self.later.push(here);
                }
            }
            Record::Compacted(compaction) => {
                let from = compaction.view.from;
                self.later.extend((from >= here.messages).then_some(here));
                let passed = self.later.partition_point(|mark| mark.messages <= from);
                self.start = self.later.drain(..passed).next_back().unwrap_or(self.start);
            }
            _ => {}
        }
    }

    /// A place from which on the journal has the latest compaction, and every message that the model sees.
    pub(crate) fn start(&self) -> Place {
        self.start
    }

    /// How many records have been applied.
    pub(crate) fn length(&self) -> u64 {
        self.next.position
    }
}

/// Adds to the [`ViewMarks`] the places of what a summary repeats word for word.
#[derive(Clone, Debug, Default)]
pub(crate) struct Landmarks {
    pub(crate) view: ViewMarks,
    /// The first and the latest of the user's messages that the model has answered.
    answered: Option<[Place; 2]>,
    /// The user's later messages. A refusal may still withdraw them, as [`Record::history`] says.
    unanswered: Vec<Place>,
    turn_has_message: bool,
    /// How many messages came before the latest goal.
    pub(crate) goal_started: usize,
    /// How many came before the user last started or resumed it.
    pub(crate) goal_ordered: usize,
    /// The records `Told` that a later summary may need, each with the texts that it is about.
    told: Vec<(Place, Vec<StandingText>)>,
}

impl Landmarks {
    pub(crate) fn apply(&mut self, record: &Record) {
        let here = self.view.next;
        self.view.apply(record);
        self.turn_has_message |= record.is_message();
        match record {
            Record::TurnStarted { .. } => self.turn_has_message = false,
            Record::Message(Message::User { author: Author::User, .. }) => self.unanswered.push(here),
            Record::Message(Message::Assistant(_)) => {
                self.answered = self.first_and_latest_of_user();
                self.unanswered.clear();
            }
            Record::TurnFinished { error: Some(error), .. } if error.kind == ModelErrorKind::Refused => {
                self.unanswered.clear()
            }
            Record::TurnFinished { .. } if self.turn_has_message && record.is_refusal() => {
                self.unanswered.pop_if(|last| last.messages + 1 == here.messages);
            }
            Record::Goal(GoalRecord::Started { .. }) => {
                (self.goal_started, self.goal_ordered) = (here.messages, here.messages)
            }
            Record::Goal(GoalRecord::Resumed { .. }) => self.goal_ordered = here.messages,
            Record::Told(texts) => self.told.push((here, texts.keys().copied().collect())),
            Record::Compacted(compaction) => {
                let (from, needed) = (compaction.view.from, self.told_before(compaction.view.from));
                self.told.retain(|(place, _)| place.messages >= from || needed.contains(&place.position));
            }
            _ => {}
        }
    }

    /// The places of the user's first and latest message, apart from any that were withdrawn.
    pub(crate) fn first_and_latest_of_user(&self) -> Option<[Place; 2]> {
        let mut all = self.answered.iter().flatten().chain(&self.unanswered).copied();
        let first = all.next()?;
        Some([first, all.next_back().unwrap_or(first)])
    }

    /// The positions of the records that had the last word on each text before the message `from`, oldest first.
    pub(crate) fn told_before(&self, from: usize) -> Vec<u64> {
        let (mut seen, mut positions) = (BTreeSet::<StandingText>::new(), Vec::new());
        for (place, texts) in self.told.iter().rev().filter(|(place, _)| place.messages < from) {
            if texts.iter().any(|text| !seen.contains(text)) {
                positions.insert(0, place.position);
            }
            seen.extend(texts);
        }
        positions
    }
}

//! The entries of a session's journal. Their JSON is the stored format: change it only with a migration.

use std::sync::LazyLock;

use jiff::Timestamp;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use super::approval::ApprovalRecord;
use super::bookmark::Bookmark;
use super::seen_file::SeenFile;
use super::standing::StandingTexts;
use super::timeline::CheckpointRecord;
use crate::base::model_error::{ModelError, ModelErrorKind, Omission};
use crate::goal::GoalRecord;
use crate::transcript::{AnswerSchema, Author, Image, Message, ModelChoice, TurnEnding, Usage, View};

/// One line of a session's journal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Record {
    /// A user's message that must wait for its turn.
    Queued(UserMessage),
    /// A user's message that the open turn gives the model at its next call.
    Steering(UserMessage),
    /// The oldest such message follows, and waits no longer.
    Steered,
    /// A turn begins. Its opening message follows, unless it continues a goal's turn that an outage cut short. A user's
    /// turn takes the oldest queued message, if there is one.
    TurnStarted {
        author: Author,
        at: Timestamp,
        /// Set if the next message tells the model that this is today's date.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        date: Option<Date>,
    },
    /// The answer of the turn that has just begun must match this schema.
    AnswerSchema(AnswerSchema),
    Message(Message),
    TurnFinished {
        ending: TurnEnding,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        error: Option<ModelError>,
    },
    Goal(GoalRecord),
    /// The session uses this model from now on, in place of the one in the settings.
    ModelChosen(Box<ModelChoice>),
    /// The turn that has just finished made a review due.
    ReviewDue(Focus),
    Compacted(Box<Compaction>),
    /// The model has read or written these versions of files.
    Saw(Vec<SeenFile>),
    /// Tokens that belong to no reply of this session, such as those of a summary or of sub-agents.
    Spent(Usage),
    /// The model's server refused this part of the messages so far, so it is no longer sent.
    LeftOut(Omission),
    /// The next message tells the model that these texts of its system prompt now read like this.
    Told(StandingTexts),
    Checkpoint(CheckpointRecord),
    Approval(ApprovalRecord),
    /// The messages that are queued now must not run.
    Withdrawn,
    Bookmark(Box<Bookmark>),
}

/// What a user or a host sends to a session.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct UserMessage {
    pub(crate) text: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) images: Vec<Image>,
    /// What the answer must match. A steering message has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) schema: Option<AnswerSchema>,
}

impl From<String> for UserMessage {
    fn from(text: String) -> Self {
        Self { text, images: Vec::new(), schema: None }
    }
}

/// One compaction of the conversation, with the view that the model has from then on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Compaction {
    pub(crate) view: View,
    /// The turn in which, or after which, the conversation was compacted.
    pub(crate) turn: u32,
    /// Whether messages were summarised. Otherwise only tool output was cut.
    pub(crate) summarised: bool,
    pub(crate) tokens_before: u64,
    pub(crate) tokens_after: u64,
    /// Whether this starts a goal's fresh context, which keeps no earlier message and has no summary.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_fresh: bool,
}

/// Replaces a user's message that the provider refused. If the message stayed, the provider would refuse every later
/// request too.
static WITHDRAWN: LazyLock<Message> = LazyLock::new(|| {
    Message::from_runtime("[A message that could not be sent is left out here.]".to_owned())
});

impl Record {
    /// Whether this record ends a turn whose request the provider or the host's hook refused.
    pub(crate) fn is_refusal(&self) -> bool {
        matches!(self, Self::TurnFinished { error: Some(error), .. } if matches!(error.kind, ModelErrorKind::Rejected | ModelErrorKind::Refused))
    }

    /// Returns all the messages, and the view of them that the model has.
    pub(crate) fn history(records: &[Self]) -> (Vec<&Message>, View) {
        Self::history_after(0, records)
    }

    /// Like [`Self::history`], for the records from the [start of the view](super::ViewMarks::start) on. The `earlier`
    /// messages, which the model no longer sees, are stand-ins.
    pub(crate) fn history_after(earlier: usize, records: &[Self]) -> (Vec<&Message>, View) {
        let mut view = Self::last_compaction(records).map(|last| last.view.clone()).unwrap_or_default();
        let mut messages: Vec<&Message> = vec![&WITHDRAWN; earlier];
        // Only a message of the present turn can be the refused one, so this says whether that turn has added any.
        let mut turn_has_message = false;
        for record in records {
            match (record, messages.last_mut()) {
                (Self::TurnStarted { .. }, _) => turn_has_message = false,
                (Self::Message(message), _) => {
                    messages.push(message);
                    turn_has_message = true;
                }
                (Self::Compacted(_), _) => view.compacted_at = messages.len(),
                (Self::LeftOut(omission), _) => view.leave_out(*omission, messages.len()),
                // A hook sees every message since the model's last reply, so any of them may be the one that it refuses.
                (Self::TurnFinished { error: Some(error), .. }, _)
                    if error.kind == ModelErrorKind::Refused =>
                {
                    let all = messages.iter_mut().enumerate().rev();
                    for (position, message) in all.take_while(|(_, it)| !matches!(it, Message::Assistant(_)))
                    {
                        match message {
                            Message::Tool(_) => view.refused_results.push(position),
                            _ => *message = &WITHDRAWN,
                        }
                    }
                }
                (_, Some(last @ Message::User { author: Author::User, .. }))
                    if turn_has_message && record.is_refusal() =>
                {
                    *last = &WITHDRAWN;
                }
                _ => {}
            }
        }
        (messages, view)
    }

    fn last_compaction(records: &[Self]) -> Option<&Compaction> {
        records
            .iter()
            .rev()
            .find_map(|record| if let Self::Compacted(last) = record { Some(&**last) } else { None })
    }

    pub(crate) fn is_message(&self) -> bool {
        matches!(self, Self::Message(_))
    }

    pub(crate) fn as_message(&self) -> Option<&Message> {
        if let Self::Message(message) = self { Some(message) } else { None }
    }

    pub(super) fn as_bookmark(&self) -> Option<&Bookmark> {
        if let Self::Bookmark(bookmark) = self { Some(bookmark) } else { None }
    }

    pub(crate) fn into_message(self) -> Option<Message> {
        if let Self::Message(message) = self { Some(message) } else { None }
    }
}

/// What a review looks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Focus {
    Memory,
    Skills,
    Combined,
}

impl Focus {
    pub(crate) fn of(memory: bool, skills: bool) -> Option<Self> {
        match (memory, skills) {
            (true, true) => Some(Self::Combined),
            (true, false) => Some(Self::Memory),
            (false, true) => Some(Self::Skills),
            (false, false) => None,
        }
    }

    pub(crate) fn on_memory(self) -> bool {
        self != Self::Skills
    }

    pub(crate) fn on_skills(self) -> bool {
        self != Self::Memory
    }
}

//! A proposal is a change that waits for the approval of the profile's owner.

use std::fmt;
use std::str::FromStr;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::change::{ChangeActor, Content, Edit};
use super::layout::{Holds, holds};
use super::undo;
use crate::base::error::Error;
use crate::base::id::SessionId;
use crate::base::text::{self, one_line};
use crate::learning::memory;

/// Names a proposal. A proposal gets a new id when it is extended, so an approval covers exactly what the owner saw.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(into = "String", try_from = "String")]
pub struct ProposalId(pub(crate) i64);

impl fmt::Display for ProposalId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

impl FromStr for ProposalId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        text.parse().map(Self).map_err(|_| {
            let text = one_line(text, 40);
            Error::InvalidInput(format!(
                "`{text}` is not the id of a proposal; use one from `sedulo proposals list`"
            ))
        })
    }
}

text_conversions!(ProposalId);

/// A change that waits for approval.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Proposal {
    /// The proposal's id.
    pub id: ProposalId,
    /// Who made the proposal.
    pub actor: ChangeActor,
    /// What the proposal would change. Several reviews may each have a proposal for the same target.
    pub target: String,
    /// What the proposal would do, and why.
    pub summary: String,
    /// The turns that justify the proposal.
    pub citations: Vec<Citation>,
    /// The files that the proposal would touch, as paths relative to the home. A file outside it has its full path.
    pub paths: Vec<String>,
    /// When the proposal was made.
    #[schemars(with = "String")]
    pub at: Timestamp,
    /// Whether an entry or a line that the proposal edits has changed since it was made. If so, it can only be rejected.
    pub stale: bool,
    /// The proposed edits, as a unified diff.
    pub diff: String,
}

/// A range of turns in a session.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Citation {
    /// The session's id.
    pub session: SessionId,
    /// The first and the last turn.
    pub turns: (u32, u32),
}

/// Returns what the path should hold after a proposed edit, given that it now holds `current`. The error says what
/// has made the edit stale.
pub(crate) fn rebase(edit: &Edit, current: Option<&Content>) -> Result<Option<Content>, String> {
    if current == edit.before.as_ref() {
        return Ok(edit.after.clone());
    } else if holds(&edit.path) != Holds::Memory {
        return undo::revert(&edit.inverse(), current);
    }
    let entries = |side: Option<&Content>| {
        text::decode(side.map_or(&[], |content| &content.bytes)).map(|text| memory::parse(&text))
    };
    let merged =
        memory::rebase(&entries(edit.before.as_ref())?, &entries(edit.after.as_ref())?, entries(current)?)?;
    Ok(Some(Content::file(memory::join(&merged).into_bytes(), current.map_or(0o600, Content::permissions))))
}

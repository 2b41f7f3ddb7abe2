//! A change to memory or skills: the old and the new content of each file, who made it, and the turns that it came
//! from.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::layout::{Holds, holds};
use crate::base::error::Error;
use crate::base::id::SessionId;
use crate::base::text::{self, one_line};
use crate::learning::memory;

/// Comparing two texts can take time in the square of their lines, so longer ones get no diff.
const MAX_COMPARED_LINES: usize = 20_000;

/// Who made a change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ChangeActor {
    /// A person or the host program.
    User,
    /// The agent, during a turn.
    Agent,
    /// A background review.
    Review,
    /// The curator.
    Curator,
    /// An import from another program.
    Import,
}

impl ChangeActor {
    pub(crate) fn is_person(self) -> bool {
        matches!(self, Self::User | Self::Import)
    }
}

/// Names a change in the ledger, such as `12`, or one of its steps, such as `12.2`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(into = "String", try_from = "String")]
pub struct ChangeId {
    pub(crate) change: i64,
    pub(crate) step: Option<u32>,
}

impl ChangeId {
    /// Returns the id of the whole change, without a step.
    pub(crate) fn whole(self) -> Self {
        Self { step: None, ..self }
    }
}

impl fmt::Display for ChangeId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.step {
            Some(step) => formatter.pad(&format!("{}.{step}", self.change)),
            None => self.change.fmt(formatter),
        }
    }
}

impl FromStr for ChangeId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let (change, step) = text.split_once('.').map_or((text, None), |(change, step)| (change, Some(step)));
        match (change.parse(), step.map(str::parse).transpose()) {
            (Ok(change), Ok(step)) => Ok(Self { change, step }),
            _ => Err(Error::InvalidInput(format!(
                "`{}` is not the id of a change; use one from `sedulo changes list`, such as 12 or 12.2",
                one_line(text, 40)
            ))),
        }
    }
}

text_conversions!(ChangeId);

/// One entry in the ledger of changes. Everything that one review saved is one change.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct ChangeInfo {
    /// The change's id.
    pub id: ChangeId,
    /// Who made the change.
    pub actor: ChangeActor,
    /// A summary of what the change did.
    pub summary: String,
    /// The files that the change touched, as paths relative to the home. A file outside it has its full path.
    pub paths: Vec<String>,
    /// The session that the change came from.
    pub session: Option<SessionId>,
    /// The first and the last of the turns that the change came from.
    pub turns: Option<(u32, u32)>,
    /// When the change began.
    #[schemars(with = "String")]
    pub at: Timestamp,
    /// Whether all of the change has been undone.
    pub undone: bool,
}

/// A change with what it did to each file.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct ChangeDetail {
    /// The change's entry in the ledger.
    #[serde(flatten)]
    pub info: ChangeInfo,
    /// The change's steps, oldest first.
    pub steps: Vec<ChangeStep>,
}

/// The part of a change that one call made. It can be undone alone.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct ChangeStep {
    /// The step's id.
    pub id: ChangeId,
    /// A summary of what the step did.
    pub summary: String,
    /// Whether the step has been undone.
    pub undone: bool,
    /// The step's edits, as a unified diff.
    pub diff: String,
}

/// Who makes a change, and the session and turns that it comes from.
#[derive(Clone, Debug)]
pub(crate) struct Source {
    pub(crate) actor: ChangeActor,
    pub(crate) session: Option<SessionId>,
    pub(crate) turns: Option<(u32, u32)>,
    /// Changes that have the same batch name are stored as steps of one ledger entry.
    pub(crate) batch: Option<String>,
}

impl Source {
    pub(crate) fn of(actor: ChangeActor) -> Self {
        Self { actor, session: None, turns: None, batch: None }
    }
}

/// A change that is ready to be written and entered in the ledger.
#[derive(Debug)]
pub(crate) struct Change {
    pub(crate) profile: Arc<str>,
    pub(crate) source: Source,
    pub(crate) at: Timestamp,
    /// A headline, which may be followed by a colon and details.
    pub(crate) summary: String,
    /// The edits, sorted by path.
    pub(crate) edits: Vec<Edit>,
    /// The earlier steps that this change undoes.
    pub(crate) undoes: Vec<ChangeId>,
}

/// A file, a symbolic link or a folder.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Content {
    /// A file's content or a link's target. It is empty for a folder.
    pub(crate) bytes: Arc<[u8]>,
    /// The kind and the permissions, as in `st_mode`.
    pub(crate) mode: u32,
}

impl Content {
    const KIND: u32 = 0o170_000;
    const FILE: u32 = 0o100_000;
    const FOLDER: u32 = 0o040_000;
    const LINK: u32 = 0o120_000;

    pub(crate) fn file(bytes: impl Into<Arc<[u8]>>, permissions: u32) -> Self {
        Self { bytes: bytes.into(), mode: Self::FILE | (permissions & 0o777) }
    }

    pub(crate) fn folder(permissions: u32) -> Self {
        Self { bytes: Arc::default(), mode: Self::FOLDER | (permissions & 0o777) }
    }

    pub(crate) fn link(target: &[u8]) -> Self {
        Self { bytes: target.into(), mode: Self::LINK }
    }

    pub(crate) fn is_file(&self) -> bool {
        self.mode & Self::KIND == Self::FILE
    }

    pub(crate) fn is_folder(&self) -> bool {
        self.mode & Self::KIND == Self::FOLDER
    }

    pub(crate) fn is_link(&self) -> bool {
        self.mode & Self::KIND == Self::LINK
    }

    pub(crate) fn permissions(&self) -> u32 {
        self.mode & 0o777
    }
}

/// What a change does to one path. `None` means that nothing is there.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Edit {
    pub(crate) path: String,
    pub(crate) before: Option<Content>,
    pub(crate) after: Option<Content>,
}

impl Edit {
    pub(crate) fn inverse(&self) -> Self {
        Self { path: self.path.clone(), before: self.after.clone(), after: self.before.clone() }
    }

    pub(crate) fn is_of_folder(&self) -> bool {
        self.before.iter().chain(&self.after).all(Content::is_folder)
    }

    pub(crate) fn diff(&self) -> String {
        if self.is_of_folder() {
            return String::new();
        }
        let name = |side: &Option<Content>, prefix| match side {
            Some(_) => format!("{prefix}/{}", self.path.trim_start_matches('/')),
            None => "/dev/null".to_owned(),
        };
        let header = format!("--- {}\n+++ {}\n", name(&self.before, "a"), name(&self.after, "b"));
        // A memory is shown as its entries, without the lines between them. A final newline is added, or each new entry
        // would look like an edit of the previous one.
        let lines = |side: &Option<Content>| {
            let text = text::decode(side.as_ref().map_or(&[], |content| &content.bytes)).ok()?;
            let text =
                if holds(&self.path) == Holds::Memory { memory::parse(&text).join("\n") } else { text };
            Some(if text.is_empty() || text.ends_with('\n') { text } else { text + "\n" })
        };
        let mode = match (&self.before, &self.after) {
            (Some(old), Some(new)) if old.mode != new.mode => {
                format!("mode {:o} → {:o}\n", old.mode, new.mode)
            }
            _ => String::new(),
        };
        match lines(&self.before).zip(lines(&self.after)) {
            Some((old, new)) if old.lines().count().min(new.lines().count()) > MAX_COMPARED_LINES => {
                format!("{header}{mode}(too long to compare)\n")
            }
            Some((old, new)) => {
                let patch = diffy::create_patch(&old, &new).to_string();
                format!("{header}{mode}{}", patch.splitn(3, '\n').nth(2).unwrap_or_default())
            }
            None => format!("{header}{mode}(not text)\n"),
        }
    }
}

/// A skill's files, by their path within it.
pub(crate) type Files = BTreeMap<String, Content>;

/// Returns the SHA-256 hash of each file and link, in hexadecimal, by path.
pub(crate) fn hashes(files: &Files) -> BTreeMap<String, String> {
    let files = files.iter().filter(|(_, content)| !content.is_folder());
    files.map(|(path, content)| (path.clone(), hex::encode(Sha256::digest(&content.bytes)))).collect()
}

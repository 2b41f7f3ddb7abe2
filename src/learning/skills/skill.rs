//! Skills as people see them, and what is recorded about them.

use std::path::PathBuf;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::fork::Fork;
use crate::learning::changes::ChangeActor;
use crate::learning::trials::{TrackRecord, TrialReport};

/// A skill in the library.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Skill {
    /// The name by which it is loaded.
    pub name: String,
    /// What it is for, on one line.
    pub description: String,
    /// Its folder.
    #[serde(serialize_with = "lossy")]
    pub path: PathBuf,
    /// Where it came from.
    pub origin: SkillOrigin,
    /// Whether it is in use.
    pub state: SkillState,
    /// Whether it is exempt from archiving.
    pub pinned: bool,
    /// The group that it is filed under.
    pub category: Option<String>,
    /// How often a session has loaded it.
    pub uses: u32,
    /// How often the agent or a review has edited it.
    pub edits: u32,
    /// When a session last loaded it.
    #[schemars(with = "Option<String>")]
    pub last_used: Option<Timestamp>,
    /// The names of the skills that were merged into it, to which it also answers.
    pub aliases: Vec<String>,
    /// The folders of skills with the same name, which this one hides.
    #[serde(serialize_with = "all_lossy")]
    pub shadows: Vec<PathBuf>,
    /// Its latest trial, if it has had one.
    pub trial: Option<TrialReport>,
    /// How the real goals that loaded it have ended.
    pub observed: TrackRecord,
}

/// Where a [`Skill`] came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SkillOrigin {
    /// People put it in `skills/`, an external folder or the workspace. The agent never writes there.
    Installed,
    /// It lies in the profile's `learned/`.
    Learned,
    /// It is the profile's improved copy of an installed skill, which it shadows.
    Fork,
}

/// Whether a [`Skill`] is in use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SkillState {
    /// It is offered to sessions.
    Active,
    /// It is still offered, but has gone unused for long.
    Stale,
    /// It is put away, and can be restored.
    Archived,
    /// It is a fork that has lost too much of its original, which serves in its place.
    Quarantined,
}

/// Something odd about a file in the library.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct SkillProblem {
    /// The file or folder.
    #[serde(serialize_with = "lossy")]
    pub path: PathBuf,
    /// The cause and the remedy.
    pub message: String,
    /// Whether a skill is missing from the library because of it.
    pub fatal: bool,
}

impl std::fmt::Display for SkillProblem {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}: {}", self.path.display(), self.message)
    }
}

/// Serde refuses a path that is not UTF-8, which would cost the whole list.
fn lossy<S: serde::Serializer>(path: &std::path::Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&path.display())
}

fn all_lossy<S: serde::Serializer>(paths: &[PathBuf], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(paths.iter().map(|path| path.to_string_lossy()))
}

/// What a profile has on record about one skill. Each is a file of its own, so that damage to one costs no other.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct SkillRecord {
    /// Set only when a model made the skill. Without it, no background job may put the skill away.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) made_by: Option<ChangeActor>,
    /// When it was made or last restored: it does not age from before then.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) since: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) category: Option<String>,
    pub(crate) pinned: bool,
    /// Set when it is found stale, to when it was last active. Any later use revives it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) idle_since: Option<Timestamp>,
    /// The names, in lower case, of the skills that were merged into it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) aliases: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) fork: Option<Fork>,
    /// How an installed skill is archived: its files are not this profile's to move.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) hidden: bool,
}

impl SkillRecord {
    pub(crate) fn state(&self, usage: &SkillUsage) -> SkillState {
        match self.idle_since {
            _ if self.hidden => SkillState::Archived,
            Some(time) if !self.pinned && usage.last_active() <= Some(time) => SkillState::Stale,
            _ => SkillState::Active,
        }
    }
}

/// Lies beside an archived skill's folder, and holds what it takes to put it back.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ArchiveLabel {
    pub(crate) name: String,
    pub(crate) description: String,
    /// The folder that it came from, from the home.
    pub(crate) from: String,
    pub(crate) at: Timestamp,
    pub(crate) record: SkillRecord,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct SkillUsage {
    pub(crate) uses: u32,
    pub(crate) edits: u32,
    pub(crate) last_used: Option<Timestamp>,
    pub(crate) last_edited: Option<Timestamp>,
}

impl SkillUsage {
    pub(crate) fn last_active(&self) -> Option<Timestamp> {
        self.last_used.max(self.last_edited)
    }
}

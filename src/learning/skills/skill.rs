//! The public description of a skill, and the records that a profile keeps about it.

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
    /// The name by which the skill is loaded.
    pub name: String,
    /// What the skill is for, on one line.
    pub description: String,
    /// The skill's folder.
    #[serde(serialize_with = "lossy")]
    pub path: PathBuf,
    /// Where the skill came from.
    pub origin: SkillOrigin,
    /// Whether the skill is in use.
    pub state: SkillState,
    /// Whether the skill is pinned, which protects it from being archived.
    pub pinned: bool,
    /// The group that the skill is filed under.
    pub category: Option<String>,
    /// How often a session has loaded the skill.
    pub uses: u32,
    /// How often the agent or a review has edited the skill.
    pub edits: u32,
    /// When a session last loaded the skill.
    #[schemars(with = "Option<String>")]
    pub last_used: Option<Timestamp>,
    /// The names of the skills that were merged into this one. Each of them also loads it.
    pub aliases: Vec<String>,
    /// The folders of skills with the same name, which this one hides.
    #[serde(serialize_with = "all_lossy")]
    pub shadows: Vec<PathBuf>,
    /// The skill's latest trial on the current model. If there is none, it is a stale one on another model, if any.
    pub trial: Option<TrialReport>,
    /// How the real goals that loaded the skill have ended.
    pub observed: TrackRecord,
}

/// Where a [`Skill`] came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SkillOrigin {
    /// A person put the skill in `skills/`, an external folder or the workspace. The agent never writes there.
    Installed,
    /// The skill is in the profile's `learned/` folder.
    Learned,
    /// The skill is the profile's edited copy of an installed skill, and is used in place of that one.
    Fork,
}

/// Whether a [`Skill`] is in use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SkillState {
    /// The skill is offered to sessions.
    Active,
    /// The skill is still offered, but it has not been used for a long time.
    Stale,
    /// The skill is not offered. It can be restored.
    Archived,
    /// The skill is a fork that has lost too much of its original's content, so the original is used instead.
    Quarantined,
}

/// A problem with a file or folder in the library.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct SkillProblem {
    /// The file or folder.
    #[serde(serialize_with = "lossy")]
    pub path: PathBuf,
    /// The cause and the remedy.
    pub message: String,
    /// Whether the problem keeps a skill out of the library.
    pub fatal: bool,
}

impl std::fmt::Display for SkillProblem {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}: {}", self.path.display(), self.message)
    }
}

/// Serialises a path even if it is not UTF-8. Serde would refuse such a path, and the whole list of skills would
/// fail.
fn lossy<S: serde::Serializer>(path: &std::path::Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&path.display())
}

fn all_lossy<S: serde::Serializer>(paths: &[PathBuf], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(paths.iter().map(|path| path.to_string_lossy()))
}

/// What a profile records about one skill. Each record is a separate file, so that damage to one does not affect the
/// others.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct SkillRecord {
    /// Who made the skill. It is set only if a model did, and background work never archives a skill that lacks it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) made_by: Option<ChangeActor>,
    /// When the skill was made or last restored. Time without use is not counted from before then.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) since: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) category: Option<String>,
    pub(crate) pinned: bool,
    /// When the skill was last active. It is set when the skill is marked stale, and any later use makes the skill
    /// active again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) idle_since: Option<Timestamp>,
    /// The names, in lower case, of the skills that were merged into this one.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) aliases: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) fork: Option<Fork>,
    /// Whether an installed skill is archived for this profile. Its files stay where they are, because the profile
    /// does not own them.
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

/// The file beside an archived skill's folder. It holds what is needed to restore the skill.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ArchiveLabel {
    pub(crate) name: String,
    pub(crate) description: String,
    /// The folder that the skill came from, relative to the home.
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
    pub(super) fn last_active(&self) -> Option<Timestamp> {
        self.last_used.max(self.last_edited)
    }
}

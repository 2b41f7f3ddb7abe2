//! A profile's skills, for its owner.

use std::path::PathBuf;

use super::Profile;
use super::trial::Trial;
use crate::actors::shared::messages::{
    CheckSkills, InstallSkills, ListSkills, ReadDrift, ReadSkill, ResolveFork, SetSkillState, SkillSelection,
};
use crate::base::error::Result;
use crate::learning::changes::{ChangeActor, ChangeId};
use crate::learning::skills::{Skill, SkillProblem};
use crate::library::skills::{Drift, Installation, SkillStateChange};

/// The skills that a profile's sessions can load. Made by [`Profile::skills`].
///
/// A method that changes something gives the change's id, or `None` if the skill already was that way.
#[derive(Clone, Debug)]
pub struct Skills {
    pub(super) profile: Profile,
    pub(super) workspace: Option<PathBuf>,
}

impl Skills {
    /// Includes the skills of this workspace, as a session there would.
    #[must_use]
    pub fn in_workspace(self, folder: impl Into<PathBuf>) -> Self {
        Self { workspace: Some(folder.into()), ..self }
    }

    /// The skills on offer, by name, and then any quarantined forks.
    pub async fn list(&self) -> Result<Vec<Skill>> {
        self.select(SkillSelection::OfferedAndQuarantined).await
    }

    /// The skills that are put away.
    pub async fn archived(&self) -> Result<Vec<Skill>> {
        self.select(SkillSelection::Archived).await
    }

    /// Everything that is odd about the library's files, with the remedy.
    pub async fn check(&self) -> Result<Vec<SkillProblem>> {
        self.profile.state.ask(CheckSkills { workspace: self.workspace.clone() }).await
    }

    /// A skill and the text of its `SKILL.md`, or of another of its files. This does not count as use.
    pub async fn read(&self, name: &str, file: Option<&str>) -> Result<(Skill, String)> {
        let (name, file) = (name.to_owned(), file.map(str::to_owned));
        let (services, workspace) = (self.profile.core.services.clone(), self.workspace.clone());
        self.profile.state.ask(ReadSkill { services, workspace, name, file }).await
    }

    /// Prepares a trial, which measures whether the skill helps.
    pub fn trial(&self, name: &str) -> Trial {
        Trial::new(self.clone(), name)
    }

    /// How a fork differs from its original. `None` for any other skill.
    pub async fn drift(&self, name: &str) -> Result<Option<Drift>> {
        self.profile.state.ask(ReadDrift { workspace: self.workspace.clone(), name: name.to_owned() }).await
    }

    /// Exempts a skill from archiving.
    pub async fn pin(&self, name: &str) -> Result<Option<ChangeId>> {
        self.change_state(name, SkillStateChange::Pin).await
    }

    /// Takes a pin away.
    pub async fn unpin(&self, name: &str) -> Result<Option<ChangeId>> {
        self.change_state(name, SkillStateChange::Unpin).await
    }

    /// Puts a skill away. An installed one is hidden from this profile, and its files stay where they are.
    pub async fn archive(&self, name: &str) -> Result<Option<ChangeId>> {
        self.change_state(name, SkillStateChange::Archive).await
    }

    /// Brings an archived skill back to its place, with a fresh clock.
    pub async fn restore(&self, name: &str) -> Result<Option<ChangeId>> {
        self.change_state(name, SkillStateChange::Restore).await
    }

    /// Copies the skills in a folder or a git repository, or the one named, to the home's `skills/`, which all
    /// profiles share. One that is there already is updated, and the curator merges that into any fork.
    pub async fn install(&self, source: &str, only: Option<&str>) -> Result<Installation> {
        let (writer, source, only) =
            (self.profile.writer(ChangeActor::User), source.to_owned(), only.map(str::to_owned));
        self.profile.state.ask(InstallSkills { writer, source, only }).await
    }

    /// Ends a fork's conflicts with its original's update, in favour of the fork's files as they are now.
    pub async fn resolve(&self, name: &str) -> Result<Option<ChangeId>> {
        let (writer, name) = (self.profile.writer(ChangeActor::User), name.to_owned());
        self.profile.state.ask(ResolveFork { writer, name }).await
    }

    async fn select(&self, selection: SkillSelection) -> Result<Vec<Skill>> {
        let (services, workspace) = (self.profile.core.services.clone(), self.workspace.clone());
        self.profile.state.ask(ListSkills { services, workspace, selection }).await
    }

    async fn change_state(&self, name: &str, action: SkillStateChange) -> Result<Option<ChangeId>> {
        let writer = self.profile.writer(ChangeActor::User);
        self.profile
            .state
            .ask(SetSkillState { writer, workspace: self.workspace.clone(), name: name.to_owned(), action })
            .await
    }
}

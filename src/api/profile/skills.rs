//! `Skills`, the handle through which a host reads, installs, archives and tries a profile's skills.

use std::path::PathBuf;

use super::Profile;
use super::trial::Trial;
use crate::actors::shared::messages::{
    CheckSkills, InstallSkills, ListSkills, ReadDrift, ReadSkill, ResolveFork, SetSkillState, SkillSelection,
};
use crate::base::error::{Error, Result};
use crate::learning::changes::{ChangeActor, ChangeId};
use crate::learning::skills::{Skill, SkillProblem, invocation};
use crate::library::skills::{Drift, InstallFor, Installation, SkillStateChange};
use crate::storage::Tally;

/// The skills that a profile's sessions can load. [`Profile::skills`] returns them.
///
/// A method that changes a skill returns the id of the change, or `None` if there was nothing to change.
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

    /// Returns the skills that sessions are offered, sorted by name, and then any quarantined forks.
    pub async fn list(&self) -> Result<Vec<Skill>> {
        self.select(SkillSelection::OfferedAndQuarantined).await
    }

    /// Returns the archived skills.
    pub async fn archived(&self) -> Result<Vec<Skill>> {
        self.select(SkillSelection::Archived).await
    }

    /// Returns every problem with the skills' files, and how to fix it.
    pub async fn check(&self) -> Result<Vec<SkillProblem>> {
        self.profile.state.ask(CheckSkills { workspace: self.workspace.clone() }).await
    }

    /// Returns a skill and the text of its `SKILL.md`, or of `file` if one is named. This does not count as a use of
    /// the skill.
    pub async fn read(&self, name: &str, file: Option<&str>) -> Result<(Skill, String)> {
        self.read_file(name, file, false).await
    }

    /// Works like [`Skills::read`], for a skill that sessions are not offered because it is quarantined or archived.
    #[doc(hidden)]
    pub async fn read_withheld(&self, name: &str, file: Option<&str>) -> Result<(Skill, String)> {
        self.read_file(name, file, true).await
    }

    async fn read_file(&self, name: &str, file: Option<&str>, is_withheld: bool) -> Result<(Skill, String)> {
        let (name, file) = (name.to_owned(), file.map(str::to_owned));
        let (services, workspace) = (self.profile.core.services.clone(), self.workspace.clone());
        self.profile.state.ask(ReadSkill { services, workspace, name, file, is_withheld }).await
    }

    /// Turns a user's line such as `/deploy staging` into the message that starts that skill with those arguments. It
    /// returns `None` if the line names no skill, and fails if the skill has `user-invocable: false`.
    pub async fn invocation(&self, line: &str) -> Result<Option<String>> {
        let Some((name, _)) = invocation::split(line) else { return Ok(None) };
        let (skill, text) = match self.read(name, None).await {
            Err(Error::NotFound(_)) => return Ok(None),
            read => read?,
        };
        let message = invocation::message(line, &text, &skill.path).map_err(Error::InvalidInput)?;
        let services = &self.profile.core.services;
        services.storage.count(self.profile.name(), &skill.name, Tally::Used(services.clock.now())).await?;
        Ok(Some(message))
    }

    /// Prepares a trial, which measures whether the skill helps.
    pub fn trial(&self, name: &str) -> Trial {
        Trial::new(self.clone(), name)
    }

    /// Returns how a fork differs from its original, or `None` if the skill is not a fork.
    pub async fn drift(&self, name: &str) -> Result<Option<Drift>> {
        self.profile.state.ask(ReadDrift { workspace: self.workspace.clone(), name: name.to_owned() }).await
    }

    /// Pins a skill, so that the curator never archives it.
    pub async fn pin(&self, name: &str) -> Result<Option<ChangeId>> {
        self.change_state(name, SkillStateChange::Pin).await
    }

    /// Removes a skill's pin.
    pub async fn unpin(&self, name: &str) -> Result<Option<ChangeId>> {
        self.change_state(name, SkillStateChange::Unpin).await
    }

    /// Archives a skill, so that sessions are no longer offered it. An installed skill is only hidden from this
    /// profile, and its files stay where they are.
    pub async fn archive(&self, name: &str) -> Result<Option<ChangeId>> {
        self.change_state(name, SkillStateChange::Archive).await
    }

    /// Brings an archived skill back, and restarts the count of how long it has been unused.
    pub async fn restore(&self, name: &str) -> Result<Option<ChangeId>> {
        self.change_state(name, SkillStateChange::Restore).await
    }

    /// Copies the skills in a folder or a git repository to the home's `skills/`, which all profiles share. With
    /// `only`, it copies just the skill of that name.
    ///
    /// A skill that is installed already is updated, and the curator merges the update into any fork of it.
    pub async fn install(&self, source: &str, only: Option<&str>) -> Result<Installation> {
        self.install_for(InstallFor::AllProfiles, source, only).await
    }

    /// Works like [`Skills::install`], but no other profile can see or load the skills. For this profile, they take the
    /// place of shared skills with the same names.
    pub async fn install_for_profile(&self, source: &str, only: Option<&str>) -> Result<Installation> {
        self.install_for(InstallFor::ThisProfile, source, only).await
    }

    /// Resolves the conflicts between a fork and an update of its original, by keeping the fork's files as they are
    /// now.
    pub async fn resolve(&self, name: &str) -> Result<Option<ChangeId>> {
        let (writer, name) = (self.profile.writer(ChangeActor::User), name.to_owned());
        self.profile.state.ask(ResolveFork { writer, name }).await
    }

    async fn install_for(
        &self,
        install_for: InstallFor,
        source: &str,
        only: Option<&str>,
    ) -> Result<Installation> {
        let writer = self.profile.writer(ChangeActor::User);
        let (source, only) = (source.to_owned(), only.map(str::to_owned));
        self.profile.state.ask(InstallSkills { writer, source, only, install_for }).await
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

//! A profile's skills, for its owner.

use std::path::PathBuf;

use super::Profile;
use super::trial::Trial;
use crate::base::error::Result;
use crate::learning::changes::{ChangeActor, ChangeId};
use crate::learning::skills::{Skill, SkillProblem, SkillState};
use crate::library::Library;
use crate::library::skills::{Catalog, Drift, Installation, SkillStateChange};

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
        self.with_standing(|_, all| Ok(all.offered().chain(&all.quarantined).cloned().collect())).await
    }

    /// The skills that are put away.
    pub async fn archived(&self) -> Result<Vec<Skill>> {
        let reading = self.with_standing(|library, catalog| {
            let hidden = catalog.all().filter(|skill| skill.state == SkillState::Archived).cloned();
            Ok(hidden.chain(library.archived()?.0).collect())
        });
        reading.await
    }

    /// Everything that is odd about the library's files, with the remedy.
    pub async fn check(&self) -> Result<Vec<SkillProblem>> {
        let reading = self.profile.state.with_catalog(self.workspace.clone(), |library, catalog| {
            Ok(catalog.problems.iter().cloned().chain(library.archived()?.1).collect())
        });
        reading.await
    }

    /// A skill and the text of its `SKILL.md`, or of another of its files. This does not count as use.
    pub async fn read(&self, name: &str, file: Option<&str>) -> Result<(Skill, String)> {
        let (name, file) = (name.to_owned(), file.map(str::to_owned));
        let reading = self.profile.state.with_catalog(self.workspace.clone(), move |library, catalog| {
            library.read_skill(&catalog, &name, file.as_deref())
        });
        let (skill, text) = reading.await?;
        Ok((self.with_standing(|_, _| Ok(vec![skill])).await?.remove(0), text))
    }

    /// Prepares a trial, which measures whether the skill helps.
    pub fn trial(&self, name: &str) -> Trial {
        Trial::new(self.clone(), name)
    }

    /// How a fork differs from its original. `None` for any other skill.
    pub async fn drift(&self, name: &str) -> Result<Option<Drift>> {
        let name = name.to_owned();
        self.profile
            .state
            .with_catalog(self.workspace.clone(), move |library, catalog| library.drift(&catalog, &name))
            .await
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
        self.profile
            .state
            .with_library(move |library| library.install(&writer, &source, only.as_deref()))
            .await
    }

    /// Ends a fork's conflicts with its original's update, in favour of the fork's files as they are now.
    pub async fn resolve(&self, name: &str) -> Result<Option<ChangeId>> {
        let (writer, name) = (self.profile.writer(ChangeActor::User), name.to_owned());
        self.profile.state.with_library(move |library| library.resolve(&writer, &name)).await
    }

    async fn with_standing(
        &self,
        pick: impl FnOnce(&Library, &Catalog) -> Result<Vec<Skill>> + Send + 'static,
    ) -> Result<Vec<Skill>> {
        let services = self.profile.core.services.clone();
        let reading = self.profile.state.with_catalog(self.workspace.clone(), move |library, catalog| {
            library
                .with_standing(&catalog, pick(library, &catalog)?, || services.trial_model(&library.settings))
        });
        reading.await
    }

    async fn change_state(&self, name: &str, action: SkillStateChange) -> Result<Option<ChangeId>> {
        let writer = self.profile.writer(ChangeActor::User);
        self.profile.state.change_state(writer, self.workspace.clone(), name.to_owned(), action).await
    }
}

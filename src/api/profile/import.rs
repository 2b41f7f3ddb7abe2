//! Imports a home of Hermes Agent, with its named profiles.

use std::path::{Path, PathBuf};

use super::Profile;
use crate::actors::shared::messages::ImportHermes;
use crate::base::error::{Error, Result};
use crate::learning::changes::ChangeActor;
use crate::library::{HermesProfile, Import, ProfileImport, hermes_profiles};

impl Profile {
    /// Imports memory, skills and matching settings from a home of Hermes Agent, as one change.
    ///
    /// Each named profile of that home goes to a profile of its own, as a further change. That profile has the same
    /// name if this is the default profile, and otherwise this one's name, a hyphen and that name.
    ///
    /// It changes nothing in that folder, overwrites no setting that was made here, and is safe to repeat. The imported
    /// settings apply from the next start.
    pub async fn import_hermes(&self, folder: impl AsRef<Path>) -> Result<Import> {
        let home = folder.as_ref().to_owned();
        let mut import = self.import_folder(home.clone(), false).await?;
        let profiles = self.state.worker.blocking(move || hermes_profiles(&home)).await?;
        for HermesProfile { name: theirs, folder, is_active } in profiles {
            let name = match self.name() {
                Self::DEFAULT => theirs.clone(),
                own => format!("{own}-{theirs}"),
            };
            let importing = async { Self::new(self.core.clone(), &name)?.import_folder(folder, true).await };
            let outcome = importing.await;
            match outcome {
                Ok(own) => import.profiles.push(ProfileImport { name, is_active, import: own }),
                Err(Error::InvalidInput(cause)) => import.left.push(format!("profile {theirs}: {cause}")),
                Err(error) => return Err(error),
            }
        }
        Ok(import)
    }

    async fn import_folder(&self, folder: PathBuf, is_named_profile: bool) -> Result<Import> {
        let writer = self.writer(ChangeActor::Import);
        self.state.ask(ImportHermes { writer, folder, is_named_profile }).await
    }
}

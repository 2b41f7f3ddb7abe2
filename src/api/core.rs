//! What every handle shares: the running actors, their services and the settings.

use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use crate::actors::shared::services::Services;
use crate::actors::system::Threads;
use crate::base::error::{Error, Result};
use crate::config::{Environment, Loaded, variable};
use crate::events::Spent;

pub(crate) struct Core {
    pub(crate) services: Arc<Services>,
    pub(crate) threads: Threads,
    pub(crate) settings: Loaded,
    /// The variables that the builder was given, or else the process's.
    pub(crate) environment: Environment,
    /// Cancelled when shutdown has ended.
    pub(crate) stopped: CancellationToken,
}

/// Creates the home if need be, and returns its real path. The home is `chosen`, or else `SEDULO_HOME`, or else
/// `~/.sedulo`.
pub(crate) fn make_home(chosen: Option<PathBuf>, environment: &Environment) -> Result<Arc<Path>> {
    let named = match chosen {
        Some(folder) => Some(folder),
        None => variable(environment, "SEDULO_HOME").map_err(Error::Settings)?.map(PathBuf::from),
    };
    let home = named.or_else(|| Some(std::env::home_dir()?.join(".sedulo"))).ok_or_else(|| {
        Error::Settings("this user has no home folder; set SEDULO_HOME or pass --home".to_owned())
    })?;
    let made = std::fs::DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(&home)
        .and_then(|()| home.canonicalize());
    made.map(Arc::from).map_err(|cause| {
        Error::Settings(format!(
            "cannot use {} as sedulo's home: {cause}; name a folder that you can write to",
            home.display()
        ))
    })
}

/// Writes those token counts to the storage that no journal's commit has taken, and that `is_due` picks.
pub(crate) async fn store_usage(services: &Services, is_due: impl Fn(&Spent) -> bool) -> Result<()> {
    let spent = services.meter.take_unstored(is_due);
    if spent.is_empty() { Ok(()) } else { services.storage.add_usage(spent).await }
}

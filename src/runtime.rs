//! The runtime's handle.

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;

use crate::actors::{self, Request, Services, Threads};
use crate::builder::RuntimeBuilder;
use crate::config::Loaded;
use crate::error::{Error, Result};
use crate::id::SessionId;
use crate::profile::Profile;
use crate::session::Session;
use crate::stats::Stats;

/// Runs sessions on threads of its own. Clones share it, and it works from any tokio program.
///
/// End it with [`Runtime::shutdown`]. Dropping the last handle also stops it, as a crash would: nothing
/// acknowledged is lost, and goals are found paused.
#[derive(Clone)]
pub struct Runtime(pub(crate) Arc<Core>);

pub(crate) struct Core {
    pub(crate) services: Arc<Services>,
    pub(crate) threads: Threads,
    pub(crate) settings: Loaded,
}

impl Runtime {
    /// Starts to put a runtime together.
    pub fn builder() -> RuntimeBuilder {
        RuntimeBuilder::default()
    }

    /// A profile: one user's sessions, memory and skills. Names have up to 64 letters, digits, `_` and `-`.
    pub fn profile(&self, name: &str) -> Result<Profile> {
        Profile::new(self.0.clone(), name)
    }

    /// Opens a new session of the `default` profile, whose tools work in the folder `workspace`.
    pub async fn open_session(&self, workspace: impl AsRef<Path>) -> Result<Session> {
        self.profile(Profile::DEFAULT)?.open_session(workspace).await
    }

    /// Loads a stored session of the `default` profile. That alone starts no work.
    pub async fn resume_session(&self, id: impl Into<SessionId>) -> Result<Session> {
        self.profile(Profile::DEFAULT)?.resume_session(id).await
    }

    /// The folder that holds the settings and the storage.
    pub fn home(&self) -> &Path {
        &self.0.services.home
    }

    /// What was odd about the settings, such as an unknown key.
    pub fn warnings(&self) -> &[String] {
        &self.0.settings.warnings
    }

    /// Running totals, for monitoring.
    pub fn stats(&self) -> Stats {
        self.0.services.meter.read(self.0.services.seats.taken())
    }

    /// Cancels running turns and reviews, pauses goals, finishes every write and stops the threads.
    ///
    /// It returns by the deadline whatever happens. Needs tokio's timer.
    pub async fn shutdown(&self, deadline: Duration) -> Result<()> {
        let Core { services, threads, .. } = &*self.0;
        let first = !services.closing.is_cancelled();
        services.closing.cancel();
        let slots = services.sessions.all();
        let orderly = async {
            let mut outcome = Ok(());
            if first {
                let closed =
                    join_all(slots.iter().map(|slot| actors::submit(services, slot, Request::Close))).await;
                let failure = closed
                    .into_iter()
                    .filter_map(Result::err)
                    .find(|error| matches!(error, Error::Storage(_)));
                threads.drain_reviews().await;
                outcome = failure.map_or(Ok(()), Err).and(services.storage.close().await);
                threads.stop();
            }
            threads.ended().await;
            outcome
        };
        let outcome = tokio::time::timeout(deadline, orderly).await;
        if outcome.is_err() {
            threads.stop();
            tokio::spawn(services.storage.close());
        }
        slots.iter().for_each(|slot| slot.end());
        outcome.unwrap_or(Err(Error::ShutdownTimedOut))
    }
}

impl fmt::Debug for Runtime {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Runtime").field("home", &self.home()).finish_non_exhaustive()
    }
}

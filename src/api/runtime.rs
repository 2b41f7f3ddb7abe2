//! `Runtime`, the handle from which a host opens profiles and sessions, and with which it shuts everything down.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout};

use super::core::{Core, make_home, store_usage};
use super::profile::Profile;
use super::session::Session;
use super::table::Table;
use crate::actors::shared::forwarding;
use crate::actors::shared::messages::Request;
use crate::base::error::{Error, Result};
use crate::base::id::SessionId;
use crate::events::Stats;
use crate::storage::folder::wait;
use crate::storage::{self, Options, StorageLocation, WaitingCall};
use crate::tools::Approvals;

/// Runs sessions on threads of its own, and works from any tokio program. Clones share one runtime.
///
/// End it with [`Runtime::shutdown`]. Dropping the last handle also stops it, but as a crash would: nothing that was
/// acknowledged is lost, and goals are paused when they are next loaded.
#[derive(Clone)]
pub struct Runtime(pub(crate) Arc<Core>);

impl Runtime {
    /// Returns a profile, which holds one user's sessions, memory and skills. A name has 1 to 64 letters, digits, `_`
    /// and `-`.
    pub fn profile(&self, name: &str) -> Result<Profile> {
        Profile::new(self.0.clone(), name)
    }

    /// Opens a new session of the `default` profile, whose tools work in the folder `workspace`.
    pub async fn open_session(&self, workspace: impl AsRef<Path>) -> Result<Session> {
        self.profile(Profile::DEFAULT)?.open_session(workspace).await
    }

    /// Loads a stored session of the `default` profile. Loading starts no work.
    pub async fn resume_session(&self, id: impl Into<SessionId>) -> Result<Session> {
        self.profile(Profile::DEFAULT)?.resume_session(id).await
    }

    /// Returns the folder that holds the settings and the storage.
    pub fn home(&self) -> &Path {
        &self.0.services.home
    }

    /// Returns the warnings from reading the settings, such as one about an unknown key.
    pub fn warnings(&self) -> &[String] {
        &self.0.settings.warnings
    }

    /// Returns a warning for each edit, made by hand in a cluster node's cache, that could not be shared and was set
    /// aside. A warning lasts until the folder that it names is removed. This reads a few small files.
    #[doc(hidden)]
    pub fn set_aside_edits(&self) -> Vec<String> {
        self.0.services.folder.set_aside_edits()
    }

    /// Returns the sorted names of the profiles that have sessions, files or settings.
    pub async fn profiles(&self) -> Result<Vec<String>> {
        let Core { services, threads, settings, .. } = &*self.0;
        let folder = services.folder.home().join("profiles");
        let folders = move || {
            folder
                .read_dir()
                .into_iter()
                .flatten()
                .flatten()
                .flat_map(|entry| entry.file_name().into_string())
                .collect()
        };
        let mut names: BTreeSet<String> = threads.next_worker().blocking(folders).await?;
        names.extend(services.storage.profiles().await?);
        names.extend(settings.profiles.keys().cloned().chain([Profile::DEFAULT.to_owned()]));
        Ok(names.into_iter().filter(|name| Profile::is_name(name)).collect())
    }

    /// Reads a setting or a whole section, such as `goals.max_turns` or `server`, without any profile's overrides.
    /// Times are in seconds.
    pub fn setting<T: DeserializeOwned>(&self, key: &str) -> Result<T> {
        let all = serde_json::to_value(&*self.0.settings.base).map_err(|_| {
            Error::Settings(
                "the path of sedulo's home or of HOME is not UTF-8 text; choose another folder".to_owned(),
            )
        })?;
        let value = all.pointer(&format!("/{}", key.replace('.', "/")));
        let value = value.ok_or_else(|| Error::NotFound(format!("`{key}` is not a setting")))?;
        T::deserialize(value)
            .map_err(|cause| Error::InvalidInput(format!("`{key}` is of another type: {cause}")))
    }

    /// Returns a table in the storage, in which the host can keep small values of its own.
    pub fn table<T: Serialize + DeserializeOwned>(&self, name: &str) -> Table<T> {
        Table::new(self.0.clone(), format!("host {name}"))
    }

    /// Copies everything that is stored, as it stands at one moment, and then checks the copy by counts and hashes.
    /// Settings, workspaces and checkpoints are not copied.
    ///
    /// `to` is the URL of an empty PostgreSQL database, or a folder that becomes a new home. Returns the number of
    /// files, and of rows of each kind.
    pub async fn copy_storage(&self, to: &str) -> Result<BTreeMap<String, u64>> {
        let (services, to) = (self.0.services.clone(), to.trim().to_owned());
        let environment = self.0.environment.clone();
        let copying = move || {
            let options = Options { fsync: true, serving: false, lease: Duration::from_secs(60) };
            let folder =
                ["sqlite://", "file://"].iter().find_map(|scheme| to.strip_prefix(scheme)).unwrap_or(&to);
            if !folder.contains("://")
                && ["host=", "dbname=", "password="].iter().any(|key| folder.contains(key))
            {
                return Err(Error::InvalidInput(
                    "name the database by a URL, such as postgres://user@host/database".to_owned(),
                ));
            }
            let destination = match folder.contains("://") {
                true => StorageLocation::open(&services.home, Some((&to, &environment)), options)?,
                false => StorageLocation::open(
                    &make_home(Some(folder.into()), &Default::default())?,
                    None,
                    options,
                )?,
            };
            let copied = storage::copy(
                &StorageLocation { storage: services.storage.clone(), folder: services.folder.clone() },
                &destination,
            );
            wait(destination.storage.close()).and(copied)
        };
        let counts = self.0.threads.next_worker().blocking(copying).await??;
        Ok(counts.into_iter().map(|(name, count)| (name.to_owned(), count)).collect())
    }

    /// Listens for the tool calls that need approval, in every session that has no listener of its own.
    pub fn approvals(&self) -> Approvals {
        self.0.services.runtime_approvals.attend()
    }

    /// Works like [`Profile::waiting_calls`], for all profiles.
    pub async fn waiting_calls(&self) -> Result<Vec<WaitingCall>> {
        self.0.services.runtime_approvals.waiting.calls(None).await
    }

    /// Returns a future that ends once this runtime has added, answered or removed a waiting call since this method was
    /// called. What other processes do shows only in [`Runtime::waiting_calls`].
    #[doc(hidden)]
    pub fn waiting_calls_changed(&self) -> impl Future<Output = ()> + Send + use<> {
        let mut changes = self.0.services.runtime_approvals.waiting.changes();
        async move { changes.changed().await.unwrap_or_default() }
    }

    /// Returns the runtime's running totals, for monitoring.
    pub fn stats(&self) -> Stats {
        self.0.services.meter.read(self.0.services.limiter.taken())
    }

    /// Cancels running turns and reviews, pauses goals, finishes every write and stops the threads. A call that waits
    /// for approval goes on waiting in the storage.
    ///
    /// A [serving](crate::RuntimeBuilder::serving) runtime leaves its goals active for the next runtime instead. It
    /// also gives running tools and users' turns most of the deadline to finish.
    ///
    /// This returns by the deadline whatever happens. It needs tokio's timer.
    pub async fn shutdown(&self, deadline: Duration) -> Result<()> {
        let Core { services, threads, .. } = &*self.0;
        let is_first_call = !services.closing.is_cancelled();
        services.closing.cancel();
        let entries = services.sessions.all();
        let orderly = async {
            let mut outcome = Ok(());
            if is_first_call {
                let began = Instant::now();
                // The rest of the deadline is kept for closing the sessions and the storage.
                let grace = deadline - (deadline / 4).min(Duration::from_secs(5));
                let closed = join_all(entries.iter().map(async |entry| {
                    if services.serving {
                        let (waiter, drained) = oneshot::channel();
                        let draining = async {
                            let _ = forwarding::submit(services, entry, Request::Drain(waiter)).await;
                            let _ = drained.await;
                        };
                        let _ = timeout(grace, draining).await;
                    }
                    let closed = forwarding::submit(services, entry, Request::Close).await;
                    entry.review_correction(services).await;
                    closed
                }))
                .await;
                let failure = closed
                    .into_iter()
                    .filter_map(Result::err)
                    .find(|error| matches!(error, Error::Storage(_)));
                services.forwarded_requests.close();
                let _ =
                    timeout(grace.saturating_sub(began.elapsed()), services.forwarded_requests.wait()).await;
                threads.drain_reviews().await;
                let _ = store_usage(services, |_| true).await;
                outcome = failure.map_or(Ok(()), Err).and(services.storage.close().await);
                threads.stop();
            }
            threads.ended().await;
            outcome
        };
        let outcome = timeout(deadline, orderly).await;
        if outcome.is_err() {
            threads.stop();
            tokio::spawn(services.storage.close());
        }
        entries.iter().for_each(|entry| entry.end());
        self.0.stopped.cancel();
        outcome.unwrap_or(Err(Error::ShutdownTimedOut))
    }
}

impl fmt::Debug for Runtime {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Runtime").field("home", &self.home()).finish_non_exhaustive()
    }
}

//! The methods of `Profile` that delete one session, the old sessions, or the whole profile.

use std::time::Duration;

use futures_util::future::join_all;
use jiff::{SignedDuration, Timestamp};

use super::Profile;
use crate::actors::shared::messages::WaitUntilIdle;
use crate::api::core::store_usage;
use crate::api::session::Session;
use crate::base::error::{Error, Result};
use crate::base::id::SessionId;
use crate::storage::checkpoints::Store;
use crate::storage::{Rewrite, SessionInfo, removal};

/// How long an erasure waits for the profile's reviews and curation to end.
const LONGEST_WAIT: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_millis(20);
/// The folders of the home in which each profile has a folder for its build caches and its MCP servers.
const TOOL_FOLDERS: [&str; 3] = ["caches", "mcp", "mcp-projects"];

impl Profile {
    /// Stops a session and deletes it, with its checkpoints and its sub-agents' sessions. What was learned from it stays.
    pub async fn delete_session(&self, id: impl Into<SessionId>) -> Result<()> {
        let session = self.unloaded(id.into());
        session.unload().await?;
        let (storage, info) = (&self.core.services.storage, self.session_info(session.id()).await?);
        storage.delete(self.name(), &info.id).await?;
        let forgotten = session.files().forget(info.workspace).await;
        storage.scrub(Rewrite::IfWorthwhile).await.and(forgotten)
    }

    /// Returns the sessions that [`Profile::prune_sessions`] would delete, oldest first.
    pub async fn prunable_sessions(&self, older_than: Duration) -> Result<Vec<SessionInfo>> {
        let (cutoff, mut found) = (self.time_ago(older_than), Vec::new());
        for id in self.core.services.storage.sessions_before(self.name(), cutoff).await? {
            found.extend(self.if_unused_since(id, cutoff).await?);
        }
        Ok(found)
    }

    /// Deletes the sessions whose last turn is older than `older_than`, and returns them. It keeps those that are loaded
    /// or being reviewed, and those that a server will continue. SQLite's file is then rewritten, so that it shrinks.
    pub async fn prune_sessions(&self, older_than: Duration) -> Result<Vec<SessionInfo>> {
        let deleted = self.delete_older(older_than).await;
        let scrubbed = self.core.services.storage.scrub(Rewrite::Always).await;
        deleted.and_then(|deleted| scrubbed.map(|()| deleted))
    }

    /// Deletes the sessions that are older than `sessions.keep_days`, if that is set.
    pub(crate) async fn apply_retention(&self) -> Result<()> {
        let Some(days) = self.state.settings.sessions.keep_days else { return Ok(()) };
        let deleted = self.delete_older(Duration::from_secs(u64::from(days.get()) * 24 * 3600)).await?;
        if deleted.is_empty() {
            return Ok(());
        }
        tracing::info!(profile = self.name(), sessions = deleted.len(), "old sessions were deleted");
        self.core.services.storage.scrub(Rewrite::IfWorthwhile).await
    }

    /// Erases everything that is stored about the profile: its sessions, checkpoints, memory, own skills, changes, usage
    /// and caches. Its workspaces, its settings and the shared skills stay. This cannot be undone.
    ///
    /// It stops the profile's sessions, and waits up to a minute for its reviews and its curator. If another process is
    /// working for the profile, it fails with [`Error::Busy`] before deleting anything. After any failure, call it again.
    pub async fn erase(&self) -> Result<()> {
        let profile = self.clone();
        self.state.worker.run(async move || profile.erase_on_worker().await).await
    }

    async fn erase_on_worker(&self) -> Result<()> {
        let (services, storage) = (&self.core.services, &self.core.services.storage);
        self.stop_work().await?;
        for id in storage.all_sessions(self.name()).await? {
            let mut deleted = storage.delete(self.name(), &id).await;
            // A review that was waiting in the queue may have begun.
            if matches!(deleted, Err(Error::SessionInUse(_))) && self.stop_work().await.is_ok() {
                deleted = storage.delete(self.name(), &id).await;
            }
            match deleted {
                // A sub-agent's session has gone with its parent.
                Ok(()) | Err(Error::SessionNotFound(_)) => {}
                Err(error) => return Err(error),
            }
        }
        self.state.note_erasure();
        // Counts that are still in memory would otherwise be stored after the erasure.
        store_usage(services, |call| call.profile == self.state.name).await?;
        let profile = self.clone();
        self.state.worker.blocking(move || profile.erase_rows_and_files()).await??;
        storage.scrub(Rewrite::Always).await
    }

    async fn stop_work(&self) -> Result<()> {
        let stopped = tokio::time::timeout(LONGEST_WAIT, self.close_sessions_until_idle()).await;
        stopped.unwrap_or_else(|_| Err(self.busy("is still at work; try again when that has ended")))
    }

    async fn close_sessions_until_idle(&self) -> Result<()> {
        let storage = &self.core.services.storage;
        loop {
            self.state.ask(WaitUntilIdle).await?;
            let running = storage.work_in_progress(self.name()).await?;
            if running.is_empty() {
                return Ok(());
            }
            // Only in a cluster can another runtime be told to close a session.
            if storage.cluster().is_none() && running.iter().any(|work| !work.is_in_this_runtime) {
                return Err(
                    self.busy("is in use by another process; stop that, or if it is a server use its API")
                );
            }
            let sessions = running.into_iter().filter_map(|work| work.session);
            // A session that fails to close is still listed in the next round.
            let close = async |id: SessionId| {
                self.entry(id.clone()).fail_waiters(&Error::SessionNotFound(id.clone()));
                self.unloaded(id).unload().await
            };
            join_all(sessions.map(close)).await;
            tokio::time::sleep(POLL).await;
        }
    }

    /// This blocks.
    fn erase_rows_and_files(&self) -> Result<()> {
        let (services, name) = (&self.core.services, self.name());
        services.folder.for_profile(name).erase(name, services.clock.now())?;
        // `checkpoints.dir` may name a folder that holds other things too.
        let checkpoints = self.state.settings.checkpoints.dir.join(name);
        let mut paths = Vec::from_iter(Store::all_in(&checkpoints).into_iter().map(Store::into_folder));
        paths.extend(TOOL_FOLDERS.map(|folder| services.home.join(folder).join(name)));
        removal::erase(&paths)?;
        let _ = std::fs::remove_dir(checkpoints);
        Ok(())
    }

    /// Each session is deleted in a transaction of its own, so that others' work goes on in between.
    async fn delete_older(&self, age: Duration) -> Result<Vec<SessionInfo>> {
        let (storage, cutoff, mut deleted) = (&self.core.services.storage, self.time_ago(age), Vec::new());
        for id in storage.sessions_before(self.name(), cutoff).await? {
            let Some(info) = self.if_unused_since(id, cutoff).await? else { continue };
            match storage.delete(self.name(), &info.id).await {
                Err(Error::SessionInUse(_) | Error::SessionNotFound(_)) => continue,
                outcome => outcome?,
            }
            self.unloaded(info.id.clone()).files().forget(info.workspace.clone()).await?;
            deleted.push(info);
        }
        Ok(deleted)
    }

    async fn if_unused_since(&self, id: SessionId, time: Timestamp) -> Result<Option<SessionInfo>> {
        match self.session_info(id).await {
            Err(Error::SessionNotFound(_)) => Ok(None),
            found => Ok(Some(found?).filter(|info| !info.live && info.updated < time)),
        }
    }

    fn time_ago(&self, age: Duration) -> Timestamp {
        let age = SignedDuration::try_from(age).unwrap_or(SignedDuration::MAX);
        self.core.services.clock.now().checked_sub(age).unwrap_or(Timestamp::MIN)
    }

    /// Returns a handle to a session without loading it.
    fn unloaded(&self, id: SessionId) -> Session {
        Session::new(self.core.clone(), self.entry(id))
    }

    fn busy(&self, why: &str) -> Error {
        Error::Busy(format!("nothing was erased, because the profile `{}` {why}", self.name()))
    }
}

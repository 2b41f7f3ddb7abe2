//! Keeps memory and skills as plain files in the home. [`Folder::change`] is how they are edited. Every function here
//! blocks.
//!
//! A change is first stored in the ledger, then written to the files, and then confirmed. Each of these steps is on the
//! disk before the next begins. Whoever finds an unconfirmed change rolls it back. In a cluster, a change is committed to
//! the database by compare-and-swap instead, and the local files are then updated from there.

mod bulk;
mod disk;
mod draft;
mod erasure;
mod group;
mod lock;
mod locking;
mod mirror;
mod outside;
mod skills_version;

use std::path::Path;
use std::sync::Arc;

use jiff::Timestamp;
use tokio_util::sync::CancellationToken;

use super::cluster::Cluster;
use super::{Pending, Storage};
use crate::base::error::{Error, Result};
use crate::learning::changes::{Change, ChangeId, Content, Edit, Layout, SHARED_SKILLS, Source, scope_of};
use group::{edits_of, net_edits};
use lock::Lock;
use locking::{ProfileLock, Versions, WriteAccess};
use mirror::Mirror;

pub(crate) use super::ordinary::read_ordinary as read_file;
pub(crate) use disk::MAX_FILE_BYTES;
pub(super) use disk::nonblocking;
pub(crate) use draft::Draft;
pub(crate) use skills_version::SkillsVersion;

/// How many times a change is planned, if a person keeps saving one of its files in the meantime.
const MAX_PLANS: u32 = 3;
/// How many times a change is planned in a cluster, if other nodes keep committing first.
const MAX_PLANS_IN_CLUSTER: u32 = 100;

/// The files as one profile sees them.
pub(crate) struct Folder {
    shared: Arc<Shared>,
    /// In a cluster, the scopes whose local files must be up to date before they are read.
    scopes: Vec<String>,
    /// The profile's lock. It is `None` for the home as a whole.
    own: Option<ProfileLock>,
}

/// What the `Folder`s of all profiles share.
struct Shared {
    root: Root,
    storage: Arc<dyn Storage>,
    lock: Lock,
    mirror: Mirror,
    fsync: bool,
}

/// The folders that relative paths start from.
#[derive(Clone)]
struct Root {
    /// The folder for memory and skills. It is the home, or in a cluster the cache folder within the home.
    files: Arc<Path>,
    /// The folder for the settings file.
    home: Arc<Path>,
}

impl Root {
    fn of(&self, path: &str) -> std::path::PathBuf {
        if path.starts_with("config.") { self.home.join(path) } else { self.files.join(path) }
    }
}

/// Who makes a change, for which profile, and when.
pub(crate) struct ChangeContext<'a> {
    pub(crate) profile: &'a Arc<str>,
    pub(crate) source: &'a Source,
    /// Whether the owner has allowed this change to edit the instructions.
    pub(crate) approved: bool,
    pub(crate) now: Timestamp,
    /// Once this is cancelled, no further change is committed.
    pub(crate) cancel: &'a CancellationToken,
}

/// Blocks until a storage operation has finished. Call it only on a thread that may block.
pub(crate) fn wait<T>(pending: Pending<T>) -> Result<T> {
    futures_executor::block_on(pending)
}

impl Folder {
    pub(super) fn new(home: Arc<Path>, files: Arc<Path>, storage: Arc<dyn Storage>, fsync: bool) -> Self {
        let (lock, root) = (Lock::new(home.join("run/changes.lock")), Root { files, home });
        Self {
            shared: Arc::new(Shared { root, storage, lock, mirror: Mirror::default(), fsync }),
            scopes: Vec::new(),
            own: None,
        }
    }

    pub(crate) fn for_profile(&self, profile: &str) -> Self {
        Self {
            shared: self.shared.clone(),
            scopes: vec![Layout::of(profile).root().to_owned(), SHARED_SKILLS.to_owned()],
            own: Some(ProfileLock::new(self.settings_home(), profile)),
        }
    }

    /// The folder that holds `skills` and `profiles`.
    #[expect(clippy::misnamed_getters, reason = "in a cluster the cache stands for the home")]
    pub(crate) fn home(&self) -> &Path {
        &self.shared.root.files
    }

    /// The folder that holds the settings file.
    pub(crate) fn settings_home(&self) -> &Path {
        &self.shared.root.home
    }

    /// Runs `read` while the files are up to date and no change is being written.
    pub(crate) fn read<T>(&self, read: impl FnOnce() -> T) -> Result<T> {
        let Shared { storage, mirror, root, .. } = &*self.shared;
        let is_current =
            storage.cluster().map_or(Ok(true), |cluster| mirror.is_current(cluster, root, &self.scopes))?;
        if is_current && let Some(_shared) = self.lock_for_reading()? {
            return Ok(read());
        }
        let _access = self.refresh(self.lock_for_writing()?)?;
        Ok(read())
    }

    /// Drafts a change and does not commit it.
    pub(crate) fn rehearse<T>(&self, plan: impl FnOnce(&mut Draft) -> Result<T>) -> Result<(T, Draft)> {
        let mut draft = Draft::new(self.shared.root.clone());
        self.read(|| plan(&mut draft))?.map(|value| (value, draft))
    }

    /// Commits what `plan` drafts, either completely or not at all. `plan` runs again if the files change in the
    /// meantime. The id is `None` if the plan changes nothing.
    pub(crate) fn change<T>(
        &self,
        context: &ChangeContext<'_>,
        mut plan: impl FnMut(&mut Draft) -> Result<T>,
    ) -> Result<(T, Option<ChangeId>)> {
        let mut access = self.lock_for_writing()?;
        let cluster = self.shared.storage.cluster();
        for attempt in 0..cluster.map_or(MAX_PLANS, |_| MAX_PLANS_IN_CLUSTER) {
            let seen;
            (access, seen) = self.refresh(access)?;
            let mut draft = Draft::new(self.shared.root.clone());
            let value = plan(&mut draft)?;
            let change = draft.into_change(context);
            let layout = Layout::of(context.profile);
            let foreign = |edit: &&Edit| !layout.may_write(change.source.actor, context.approved, &edit.path);
            if let Some(Edit { path, .. }) = change.edits.iter().find(foreign) {
                return Err(Error::InvalidInput(format!(
                    "{path} is not the agent's to change; edit it yourself"
                )));
            } else if change.edits.is_empty() && change.undoes.is_empty() {
                return Ok((value, None));
            } else if context.cancel.is_cancelled() {
                return Err(Error::ShutDown);
            } else if !change.edits.iter().all(|edit| self.covers(&access, &edit.path)) {
                access = self.widen(access)?;
                continue;
            }
            let change = Arc::new(change);
            if let Some(cluster) = cluster {
                match self.commit_to(cluster, &access, &change, seen)? {
                    Some(id) => return Ok((value, Some(id))),
                    None => std::thread::sleep(std::time::Duration::from_millis(fastrand::u64(
                        ..=u64::from(attempt.min(20)),
                    ))),
                }
                continue;
            }
            if let Some(mut ids) = self.commit(&access, &[change])? {
                return Ok((value, ids.pop()));
            }
        }
        Err(Error::Conflict(
            "another program keeps rewriting these files; try again when it has stopped".into(),
        ))
    }

    /// Commits a change to the cluster's database. Returns `None` if the change was planned on files that differ from
    /// the database's current ones.
    fn commit_to(
        &self,
        cluster: &dyn Cluster,
        access: &WriteAccess<'_>,
        change: &Arc<Change>,
        seen: Versions,
    ) -> Result<Option<ChangeId>> {
        let Some(id) = wait(cluster.commit(change.clone(), seen.clone()))? else {
            // If no other node has committed in the meantime, someone must have edited the local files.
            if self.refresh_within(access)? == Some(seen) {
                self.shared.mirror.forget_versions(&self.scopes);
            }
            return Ok(None);
        };
        // The change is committed. If this refresh fails, the next reader updates the local files.
        let _ = self.refresh_within(access);
        let settings = change.edits.iter().filter(|edit| scope_of(&edit.path).is_none());
        let steps =
            Vec::from_iter(settings.map(|edit| (&*edit.path, edit.before.as_ref(), edit.after.as_ref())));
        disk::apply(&self.shared.root, &steps, self.shared.fsync).map(|()| Some(id))
    }

    /// Commits changes to the ledger and the home's files, either all or none. Returns `None` if a file is no longer as
    /// the plans found it.
    fn commit(&self, access: &WriteAccess<'_>, changes: &[Arc<Change>]) -> Result<Option<Vec<ChangeId>>> {
        let edits = net_edits(edits_of(changes));
        access.held.mark(true)?;
        access.outdate_skills_version(&edits);
        match self.write(changes, &edits) {
            Ok(Some(ids)) => {
                // If the mark cannot be cleared, the next reader simply finds nothing to roll back.
                let _ = access.held.mark(false);
                Ok(Some(ids))
            }
            Ok(None) => self.roll_back(access, &[]).map(|()| None),
            Err(error) => {
                // If only the last sync failed, the ledger lists the changes, and so their files must stay.
                let unconfirmed = wait(self.shared.storage.unconfirmed(access.profile));
                // If the rollback fails, the lock stays marked, and its next holder tries again.
                let _ = self.roll_back(access, unconfirmed.as_ref().unwrap_or(&edits));
                Err(error)
            }
        }
    }

    fn write(&self, changes: &[Arc<Change>], edits: &[Edit]) -> Result<Option<Vec<ChangeId>>> {
        let ids = wait(self.shared.storage.prepare(changes.to_vec()))?;
        for edit in edits {
            if disk::load(&self.shared.root, &edit.path)? != edit.before {
                return Ok(None);
            }
        }
        let steps = edits.iter().map(|edit| (&*edit.path, edit.before.as_ref(), edit.after.as_ref()));
        disk::apply(&self.shared.root, &Vec::from_iter(steps), self.shared.fsync)?;
        wait(self.shared.storage.confirm(ids.clone())).map(|()| Some(ids))
    }

    /// Undoes the edits of unconfirmed changes. A file that does not hold what they wrote is left alone,
    /// because a person may have edited it since.
    fn roll_back(&self, access: &WriteAccess<'_>, edits: &[Edit]) -> Result<()> {
        let (edits, mut steps) = (net_edits(edits), Vec::new());
        for edit in &edits {
            disk::remove_temporary_file(&self.shared.root, &edit.path);
            // A new folder gets its permissions in a second step, and the crash may have come before that step.
            let is_new_folder = |now: &Option<Content>| {
                edit.before.is_none() && edit.is_of_folder() && now.as_ref().is_some_and(Content::is_folder)
            };
            if disk::load(&self.shared.root, &edit.path)
                .is_ok_and(|now| now == edit.after || is_new_folder(&now))
            {
                steps.push((&*edit.path, edit.after.as_ref(), edit.before.as_ref()));
            }
        }
        disk::apply(&self.shared.root, &steps, self.shared.fsync)?;
        wait(self.shared.storage.discard_unconfirmed(access.profile))?;
        access.held.mark(false)
    }
}

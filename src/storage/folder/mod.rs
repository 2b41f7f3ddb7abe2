//! Memory and skills as plain files in the home, and the one function that changes them. All of it blocks.
//!
//! A change is stored in the ledger, then written, then confirmed. Whoever finds one unconfirmed rolls it back.

mod disk;
mod draft;
mod lock;

use std::path::Path;
use std::sync::Arc;

use jiff::Timestamp;
use tokio_util::sync::CancellationToken;

pub(crate) use disk::{MAX_FILE_BYTES, read_file};
pub(crate) use draft::Draft;
use lock::{Held, Lock};

use super::{Pending, Storage};
use crate::error::{Error, Result};
use crate::learning::{Change, ChangeId, Edit, Layout, Source};

/// How often a change is planned again because a person saved one of its files meanwhile.
const MAX_PLANS: usize = 3;

pub(crate) struct Folder {
    home: Arc<Path>,
    storage: Arc<dyn Storage>,
    lock: Lock,
    fsync: bool,
}

/// On whose behalf a change is made.
pub(crate) struct Warrant<'a> {
    pub(crate) profile: &'a Arc<str>,
    pub(crate) source: &'a Source,
    /// Whether the owner allows it to change the instructions.
    pub(crate) approved: bool,
    pub(crate) now: Timestamp,
    /// Once this is cancelled nothing more lands.
    pub(crate) cancel: &'a CancellationToken,
}

/// Waits for the storage, on a thread that may block.
pub(crate) fn wait<T>(pending: Pending<T>) -> Result<T> {
    futures_executor::block_on(pending)
}

impl Folder {
    pub(crate) fn new(home: Arc<Path>, storage: Arc<dyn Storage>, fsync: bool) -> Self {
        Self { lock: Lock::new(home.join("run/changes.lock"), fsync), home, storage, fsync }
    }

    pub(crate) fn home(&self) -> &Path {
        &self.home
    }

    /// Rolls back a change that a crash cut off. Returns whether there may have been one.
    pub(crate) fn recover(&self) -> Result<bool> {
        let marked = self.lock.looks_dirty();
        marked.then(|| self.read(|| ())).transpose().map(|_| marked)
    }

    /// Runs `read` while no change is half made.
    pub(crate) fn read<T>(&self, read: impl FnOnce() -> T) -> Result<T> {
        let shared = self.lock.shared()?;
        if !shared.is_dirty()? {
            return Ok(read());
        }
        drop(shared);
        let _alone = self.alone()?;
        Ok(read())
    }

    /// Drafts a change and does not commit it.
    pub(crate) fn rehearse<T>(&self, plan: impl FnOnce(&mut Draft) -> Result<T>) -> Result<(T, Draft)> {
        let mut draft = Draft::new(self.home.clone());
        self.read(|| plan(&mut draft))?.map(|value| (value, draft))
    }

    /// Commits what `plan` drafts, whole or not at all. There is no id if that changes nothing.
    pub(crate) fn change<T>(
        &self,
        warrant: &Warrant<'_>,
        mut plan: impl FnMut(&mut Draft) -> Result<T>,
    ) -> Result<(T, Option<ChangeId>)> {
        let held = self.alone()?;
        for _ in 0..MAX_PLANS {
            let mut draft = Draft::new(self.home.clone());
            let value = plan(&mut draft)?;
            let change = draft.into_change(warrant);
            let layout = Layout::of(warrant.profile);
            let foreign = |edit: &&Edit| !layout.may_write(change.source.actor, warrant.approved, &edit.path);
            if let Some(Edit { path, .. }) = change.edits.iter().find(foreign) {
                return Err(Error::InvalidInput(format!(
                    "{path} is not the agent's to change; edit it yourself"
                )));
            } else if change.edits.is_empty() && change.undoes.is_empty() {
                return Ok((value, None));
            } else if warrant.cancel.is_cancelled() {
                return Err(Error::ShutDown);
            }
            held.mark(true)?;
            let change = Arc::new(change);
            match self.commit(&change) {
                Ok(Some(id)) => {
                    // If the mark stays, the next reader only finds nothing to roll back.
                    let _ = held.mark(false);
                    return Ok((value, Some(id)));
                }
                Ok(None) => self.roll_back(&held, &[])?,
                Err(error) => {
                    // What cannot be rolled back now stays marked for the next to come.
                    let _ = self.roll_back(&held, &change.edits);
                    return Err(error);
                }
            }
        }
        Err(Error::Conflict(
            "another program keeps rewriting these files; try again when it has stopped".into(),
        ))
    }

    /// `None` if a file is no longer as the plan found it.
    fn commit(&self, change: &Arc<Change>) -> Result<Option<ChangeId>> {
        let id = wait(self.storage.prepare(change.clone()))?;
        for edit in &change.edits {
            if disk::load(&self.home, &edit.path)? != edit.before {
                return Ok(None);
            }
        }
        let steps = change.edits.iter().map(|edit| (&*edit.path, edit.before.as_ref(), edit.after.as_ref()));
        disk::apply(&self.home, &Vec::from_iter(steps), self.fsync)?;
        wait(self.storage.confirm(id)).map(|()| Some(id))
    }

    fn alone(&self) -> Result<Held<'_>> {
        let held = self.lock.exclusive()?;
        if held.is_dirty()? {
            self.roll_back(&held, &wait(self.storage.unconfirmed())?)?;
        }
        Ok(held)
    }

    /// A file that holds anything but what the change wrote is a person's later work, and stays.
    fn roll_back(&self, held: &Held<'_>, edits: &[Edit]) -> Result<()> {
        let mut steps = Vec::new();
        for edit in edits {
            disk::clear_draft(&self.home, &edit.path);
            if disk::load(&self.home, &edit.path).is_ok_and(|now| now == edit.after) {
                steps.push((&*edit.path, edit.after.as_ref(), edit.before.as_ref()));
            }
        }
        disk::apply(&self.home, &steps, self.fsync)?;
        wait(self.storage.discard_unconfirmed())?;
        held.mark(false)
    }
}

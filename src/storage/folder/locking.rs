//! Decides which locks a read or a change holds, and rolls back what their last holder left unconfirmed.
//!
//! Each profile has a lock, and so has the home. A change to a profile's own files holds that profile's lock alone and
//! shares the home's, so it never waits for another profile. Any other change holds the home's lock alone. A profile's
//! lock is always taken first.

use std::path::Path;
use std::sync::Arc;

use sha2::{Digest, Sha256};

use super::lock::{Held, Lock};
use super::{Folder, Shared, wait};
use crate::base::error::Result;
use crate::learning::changes::{Layout, is_within, parent};

/// The lock on one profile's own files.
pub(super) struct ProfileLock {
    profile: Arc<str>,
    pub(super) lock: Lock,
}

impl ProfileLock {
    pub(super) fn new(home: &Path, profile: &str) -> Self {
        // The file outlasts the profile, so its name is a hash.
        let name = hex::encode(&Sha256::digest(profile)[..8]);
        Self { profile: profile.into(), lock: Lock::new(home.join(format!("run/changes-{name}.lock"))) }
    }
}

/// The right to write one profile's files, or the whole home.
pub(super) struct WriteAccess<'a> {
    /// The profile, or `None` for the whole home.
    pub(super) profile: Option<&'a str>,
    /// The lock that is held alone. It is marked while a change is being written.
    pub(super) held: Held<'a>,
    _shared_home: Option<Held<'a>>,
}

/// In a cluster, the version of each scope's local files.
pub(super) type Versions = Vec<(String, i64)>;

impl Folder {
    /// Rolls back a change that a crash or a power cut interrupted. Returns whether there may have been such a change.
    pub(crate) fn recover(&self) -> Result<bool> {
        let Shared { storage, lock, .. } = &*self.shared;
        if !lock.looks_dirty() && (storage.cluster().is_some() || !wait(storage.has_unconfirmed())?) {
            return Ok(false);
        }
        match lock.exclusive_if_free()? {
            Some(held) => drop(self.roll_back_home(held)?),
            // Another process is running and has done this, so no power cut has lost a lock's mark since.
            None => {
                let is_dirty = lock.shared()?.is_dirty()?;
                is_dirty.then(|| self.lock_home()).transpose()?;
            }
        }
        Ok(true)
    }

    /// Keeps the writers of this folder's files out. Returns `None` if a change must be rolled back first.
    pub(super) fn lock_for_reading(&self) -> Result<Option<(Held<'_>, Option<Held<'_>>)>> {
        let Some(own) = &self.own else {
            // A profile's writer shares the home's lock, so a reader of the whole home must hold that alone.
            let home = self.shared.lock.exclusive_to_read()?;
            return Ok((!self.needs_roll_back(&home)?).then_some((home, None)));
        };
        let (own, home) = (own.lock.shared()?, self.shared.lock.shared()?);
        Ok((!own.is_dirty()? && !home.is_dirty()?).then_some((own, Some(home))))
    }

    fn needs_roll_back(&self, home: &Held<'_>) -> Result<bool> {
        let storage = &self.shared.storage;
        Ok(home.is_dirty()? || (storage.cluster().is_none() && wait(storage.has_unconfirmed())?))
    }

    /// Locks the profile's files if that is enough, and otherwise the whole home.
    pub(super) fn lock_for_writing(&self) -> Result<WriteAccess<'_>> {
        let Some(own) = &self.own else { return self.lock_home() };
        let (held, home) = (own.lock.exclusive()?, self.shared.lock.shared()?);
        if home.is_dirty()? {
            drop((held, home));
            return self.lock_home();
        }
        let access = WriteAccess { profile: Some(&own.profile), held, _shared_home: Some(home) };
        if access.held.is_dirty()? {
            self.roll_back(&access, &wait(self.shared.storage.unconfirmed(access.profile))?)?;
        }
        Ok(access)
    }

    /// Gives up a profile's lock for the whole home's. Files may change in between.
    pub(super) fn widen(&self, access: WriteAccess<'_>) -> Result<WriteAccess<'_>> {
        drop(access);
        self.lock_home()
    }

    fn lock_home(&self) -> Result<WriteAccess<'_>> {
        self.roll_back_home(self.shared.lock.exclusive()?)
    }

    /// Rolls back the unconfirmed changes of every profile, since none can be under way.
    fn roll_back_home<'a>(&self, held: Held<'a>) -> Result<WriteAccess<'a>> {
        let (storage, access) =
            (&self.shared.storage, WriteAccess { profile: None, held, _shared_home: None });
        // Not all that holds this lock writes through a change.
        access.held.remove_token();
        if self.needs_roll_back(&access.held)? {
            access.held.mark(true)?;
            self.roll_back(&access, &wait(storage.unconfirmed(None))?)?;
        }
        Ok(access)
    }

    /// Whether `access` keeps every other writer from a path. A link may lead to a file that other profiles use too.
    pub(super) fn covers(&self, access: &WriteAccess<'_>, path: &str) -> bool {
        let Some(layout) = access.profile.map(Layout::of) else { return true };
        let mut parts = std::iter::successors(Some(path), |path| parent(path))
            .take_while(|part| is_within(part, layout.root()));
        is_within(path, layout.root()) && !parts.any(|part| self.shared.root.of(part).is_symlink())
    }

    /// In a cluster, updates the local files and returns their versions. It locks the whole home if the shared skills
    /// must be updated.
    pub(super) fn refresh<'a>(&'a self, mut access: WriteAccess<'a>) -> Result<(WriteAccess<'a>, Versions)> {
        loop {
            match self.refresh_within(&access)? {
                Some(versions) => return Ok((access, versions)),
                None => access = self.widen(access)?,
            }
        }
    }

    /// Updates the local files that `access` covers. Returns `None` if others are out of date.
    pub(super) fn refresh_within(&self, access: &WriteAccess<'_>) -> Result<Option<Versions>> {
        let Shared { storage, mirror, root, .. } = &*self.shared;
        let Some(cluster) = storage.cluster() else { return Ok(Some(Vec::new())) };
        let may_write =
            |scope: &str| access.profile.is_none_or(|profile| Layout::of(profile).root() == scope);
        mirror.refresh(cluster, root, &self.scopes, may_write)
    }
}

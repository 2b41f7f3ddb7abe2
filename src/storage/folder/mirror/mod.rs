//! Keeps a cluster node's local files and the database in step, in both directions.
//!
//! The node records what it last wrote to each path. So it can tell a file that is out of date, which it replaces, from
//! one that a person has edited. Such an edit is committed as a change by the user, or set aside if that is impossible.

mod baseline;
mod hand_edits;
mod scan;
mod scope;
mod set_aside;

use std::collections::HashMap;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use super::{Folder, Root, wait};
use crate::base::error::{Error, Result};
use crate::storage::cluster::{Cluster, ERASURES};
use scope::LocalScope;

/// What this process knows of each scope's local files.
#[derive(Default)]
pub(super) struct Mirror {
    scopes: Mutex<HashMap<String, Arc<Mutex<LocalScope>>>>,
    /// The version of [`ERASURES`] for which `scopes` holds.
    erasures: AtomicI64,
}

impl Mirror {
    fn scope(&self, root: &Root, name: &str) -> Arc<Mutex<LocalScope>> {
        let new = || Arc::new(Mutex::new(LocalScope::new(root, name)));
        self.scopes.lock().entry(name.to_owned()).or_insert_with(new).clone()
    }

    /// Asks for the scopes' versions, and forgets what is known of all scopes if a profile has been erased.
    fn versions(&self, cluster: &dyn Cluster, scopes: &[String]) -> Result<Vec<i64>> {
        let mut versions = wait(cluster.versions([scopes, &[ERASURES.to_owned()]].concat()))?;
        let (erasures, mut known) = (versions.pop().unwrap_or_default(), self.scopes.lock());
        if self.erasures.swap(erasures, Relaxed) != erasures {
            known.clear();
        }
        Ok(versions)
    }

    pub(super) fn is_current(&self, cluster: &dyn Cluster, root: &Root, scopes: &[String]) -> Result<bool> {
        let versions = self.versions(cluster, scopes)?;
        Ok(scopes.iter().zip(versions).all(|(name, latest)| self.scope(root, name).lock().is_current(latest)))
    }

    /// Makes the next refresh of these scopes check every file.
    pub(super) fn forget_versions(&self, scopes: &[String]) {
        let known = Vec::from_iter(scopes.iter().filter_map(|name| self.scopes.lock().get(name).cloned()));
        known.iter().for_each(|scope| scope.lock().distrust());
    }

    /// Brings these scopes in step with the database, and returns each scope's version. `may_write` says which scopes
    /// the caller has locked. Returns `None` if any other is out of date.
    pub(super) fn refresh(
        &self,
        cluster: &dyn Cluster,
        root: &Root,
        scopes: &[String],
        may_write: impl Fn(&str) -> bool,
    ) -> Result<Option<Vec<(String, i64)>>> {
        let mut versions = Vec::new();
        for (name, latest) in scopes.iter().zip(self.versions(cluster, scopes)?) {
            let scope = self.scope(root, name);
            if may_write(name) {
                versions.push((name.clone(), scope.lock().refresh(cluster, latest)?));
            } else if scope.lock().is_current(latest) {
                versions.push((name.clone(), latest));
            }
        }
        Ok((versions.len() == scopes.len()).then_some(versions))
    }
}

impl Folder {
    /// Describes the edits to a cluster node's local files that were set aside, and that nobody has cleared away.
    pub(crate) fn set_aside_edits(&self) -> Vec<String> {
        self.shared.storage.cluster().map_or(Vec::new(), |_| set_aside::warnings(&self.shared.root))
    }
}

/// Lists the files and folders in which a cache keeps its own records of a scope.
pub(super) fn records_of(root: &Root, scope: &str) -> Vec<std::path::PathBuf> {
    let mut paths = set_aside::folders_about(root, scope);
    paths.push(baseline::path(root, scope));
    paths
}

fn unwritable(path: &Path, cause: &io::Error) -> Error {
    Error::Storage(format!(
        "cannot write {}: {cause}; check the free space and the permissions",
        path.display()
    ))
}

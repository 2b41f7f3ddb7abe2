//! Keeps a cluster node's local files up to date with the database. A file is fetched only if its hash differs from
//! that of the local copy.

use std::collections::{BTreeMap, HashMap};

use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use super::{Draft, Root, disk, wait};
use crate::base::error::Result;
use crate::learning::changes::{Content, folders_of};
use crate::storage::cluster::Cluster;
use crate::storage::portable::Portable;

/// The version to which this process has updated each scope's local files. When the process first uses a scope, it
/// checks every file in it.
#[derive(Default)]
pub(super) struct Mirror(Mutex<HashMap<String, i64>>);

impl Mirror {
    pub(super) fn is_current(&self, cluster: &dyn Cluster, root: &Root, scopes: &[String]) -> Result<bool> {
        let versions = wait(cluster.versions(scopes.to_vec()))?;
        Ok(scopes
            .iter()
            .zip(versions)
            .all(|(scope, version)| self.known_version(root, scope, version) == Some(version)))
    }

    /// The version of the scope's local files. Returns `None` if the scope has not been checked yet, its files have
    /// been removed, or the database has been restored to an earlier version.
    fn known_version(&self, root: &Root, scope: &str, latest: i64) -> Option<i64> {
        let known_version = self.0.lock().get(scope).copied();
        known_version.filter(|known_version| {
            *known_version <= latest && (*known_version == 0 || root.of(scope).exists())
        })
    }

    /// Makes the next refresh of these scopes check every file.
    pub(super) fn forget_versions(&self, scopes: &[String]) {
        self.0.lock().retain(|scope, _| !scopes.contains(scope));
    }

    /// Updates the local files of these scopes, and returns each scope's version. The caller must hold the exclusive
    /// lock.
    pub(super) fn refresh(
        &self,
        cluster: &dyn Cluster,
        root: &Root,
        scopes: &[String],
    ) -> Result<Vec<(String, i64)>> {
        let refresh = |(scope, latest): (&String, i64)| {
            let known_version = self.known_version(root, scope, latest);
            if known_version == Some(latest) {
                return Ok((scope.clone(), latest));
            }
            let (listed, version) = wait(cluster.files_since(scope, known_version.unwrap_or_default()))?;
            let mut wanted = BTreeMap::from_iter(listed);
            for folder in folders_of(scope).into_iter().filter(|_| known_version.is_none()) {
                let found = Draft::new(root.clone()).tree(&folder)?.into_iter().skip(1);
                found.for_each(|(path, _)| _ = wanted.entry(path).or_default());
            }
            apply(cluster, root, wanted)?;
            // If an emptied scope had no folder, every use of it would check all its files again.
            let _ = (version > 0).then(|| std::fs::create_dir_all(root.of(scope)));
            self.0.lock().insert(scope.clone(), version);
            Ok((scope.clone(), version))
        };
        scopes.iter().zip(wait(cluster.versions(scopes.to_vec()))?).map(refresh).collect()
    }
}

/// Makes each local path match its wanted mode and hash, and removes each path that has none.
fn apply(cluster: &dyn Cluster, root: &Root, wanted: BTreeMap<String, Option<(u32, Vec<u8>)>>) -> Result<()> {
    let (portable, mut stale) = (Portable::under(&root.files), Vec::new());
    for (path, new) in wanted {
        let old = disk::load(root, &path)?;
        if old.as_ref().map(|old| (old.mode, Sha256::digest(portable.encode(&old.bytes)).to_vec())) != new {
            stale.push((path, old, new));
        }
    }
    let hashes = stale.iter().filter_map(|(.., new)| Some(new.as_ref()?.1.clone())).collect::<Vec<_>>();
    let mut fetched =
        if hashes.is_empty() { Vec::new() } else { wait(cluster.contents(hashes))? }.into_iter();
    let contents = stale.iter().map(|(.., new)| {
        Some(Content { mode: new.as_ref()?.0, bytes: portable.decode(&fetched.next()?).into() })
    });
    let contents = Vec::from_iter(contents);
    disk::apply(
        root,
        &Vec::from_iter(
            stale
                .iter()
                .zip(&contents)
                .map(|((path, old, _), new)| (path.as_str(), old.as_ref(), new.as_ref())),
        ),
        false,
    )
}

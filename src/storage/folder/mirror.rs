//! In a cluster the files are a cache of the database's. A content is fetched only if its hash is not what is here.

use std::collections::{BTreeMap, HashMap};

use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use super::{Draft, Root, disk, wait};
use crate::base::error::Result;
use crate::learning::changes::Content;
use crate::storage::cluster::Cluster;
use crate::storage::portable::Portable;

/// The version of each scope that this process has brought the cache to. It checks a scope whole when it first uses it.
#[derive(Default)]
pub(super) struct Mirror(Mutex<HashMap<String, i64>>);

impl Mirror {
    pub(super) fn is_current(&self, cluster: &dyn Cluster, root: &Root, scopes: &[String]) -> Result<bool> {
        let versions = wait(cluster.versions(scopes.to_vec()))?;
        Ok(scopes
            .iter()
            .zip(versions)
            .all(|(scope, version)| self.known(root, scope, version) == Some(version)))
    }

    /// `None` also if the cache has been removed, or the database has been restored to an earlier state.
    fn known(&self, root: &Root, scope: &str, latest: i64) -> Option<i64> {
        let known = self.0.lock().get(scope).copied();
        known.filter(|known| *known <= latest && (*known == 0 || root.of(scope).exists()))
    }

    /// Makes the next refresh check every file.
    pub(super) fn distrust(&self, scopes: &[String]) {
        self.0.lock().retain(|scope, _| !scopes.contains(scope));
    }

    /// The caller holds the lock alone. Gives each scope's version.
    pub(super) fn refresh(
        &self,
        cluster: &dyn Cluster,
        root: &Root,
        scopes: &[String],
    ) -> Result<Vec<(String, i64)>> {
        let refresh = |(scope, latest): (&String, i64)| {
            let known = self.known(root, scope, latest);
            if known == Some(latest) {
                return Ok((scope.clone(), latest));
            }
            let (listed, version) = wait(cluster.files_since(scope, known.unwrap_or_default()))?;
            let mut wanted = BTreeMap::from_iter(listed);
            for folder in crate::learning::changes::folders_of(scope).into_iter().filter(|_| known.is_none())
            {
                let found = Draft::new(root.clone()).tree(&folder)?.into_iter().skip(1);
                found.for_each(|(path, _)| _ = wanted.entry(path).or_default());
            }
            apply(cluster, root, wanted)?;
            // Without its folder, a scope that has been emptied would be checked whole at each use.
            let _ = (version > 0).then(|| std::fs::create_dir_all(root.of(scope)));
            self.0.lock().insert(scope.clone(), version);
            Ok((scope.clone(), version))
        };
        scopes.iter().zip(wait(cluster.versions(scopes.to_vec()))?).map(refresh).collect()
    }
}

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

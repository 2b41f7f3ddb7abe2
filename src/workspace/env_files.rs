//! Finds the workspace's `.env` files, so that their secrets are masked even when a program prints only a value.

use std::collections::HashMap;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

use parking_lot::Mutex;

use super::Workspace;
use super::name_search::{NameSearch, Stamp};
use crate::base::secrets::{Secrets, is_env_file};
use crate::base::text::{Decoded, normalize_line_endings};

const MAX_FILES: usize = 100;
/// How much of a file is read.
const MAX_BYTES: u64 = 1 << 20;

/// What one session's searches have found so far.
#[derive(Debug, Default)]
pub(crate) struct EnvFiles {
    has_checked_root: AtomicBool,
    has_searched: AtomicBool,
    /// The search of each allowed folder, and the stamp that each file had when it was last read.
    found: Mutex<(Vec<NameSearch>, HashMap<PathBuf, Stamp>)>,
}

impl EnvFiles {
    pub(crate) fn has_searched(&self) -> bool {
        self.has_searched.load(Acquire)
    }

    /// Whether the root may hold a `.env` that has not been read. It spares a session that only reads files the search.
    /// Only the first call looks, at a local folder that the session has just opened, so it does not wait for a disk.
    pub(crate) fn may_lie_in_root(&self, workspace: &Workspace) -> bool {
        if self.has_checked_root.load(Acquire) || self.has_searched() {
            return false;
        }
        let exists = |name: &&str| workspace.root().join(name).symlink_metadata().is_ok();
        let may_lie = !workspace.is_local || [".env", ".env.local", ".ENV", ".Env"].iter().any(exists);
        self.has_checked_root.store(!may_lie, Release);
        may_lie
    }

    /// Has `secrets` learn from every `.env` file that is new or has changed. This blocks.
    pub(crate) fn search(&self, workspace: &Workspace, secrets: &Secrets) {
        let (searches, stamps) = &mut *self.found.lock();
        let before = std::mem::take(stamps);
        searches.resize_with(workspace.roots().count(), NameSearch::default);
        let found = searches.iter_mut().zip(workspace.roots()).flat_map(|(search, root)| {
            search.run(root, |name| is_env_file(name.as_ref())).into_iter().take(MAX_FILES)
        });
        for file in found {
            let stamp = file.metadata().ok().as_ref().and_then(Stamp::of);
            if stamp.is_none() || stamp.as_ref() != before.get(&file) {
                workspace.learn_secrets(&file, secrets);
            }
            stamps.extend(stamp.map(|stamp| (file, stamp)));
        }
        self.has_searched.store(true, Release);
    }
}

impl Workspace {
    /// Has `secrets` learn from a file, if it can be read. A link that leads out of the workspace is not followed,
    /// because masking would then confirm guesses about another profile's file. This blocks.
    pub(crate) fn learn_secrets(&self, path: &Path, secrets: &Secrets) {
        let real = path.to_str().and_then(|path| self.resolve(path).ok());
        let Some((file, _)) = real.and_then(|real| self.open_file(&real).ok()) else { return };
        let mut bytes = Vec::new();
        if file.take(MAX_BYTES).read_to_end(&mut bytes).is_ok() {
            // PowerShell appends UTF-16 to a file of any encoding, and without its NULs that reads as ASCII.
            secrets.learn(path, &normalize_line_endings(&Decoded::new(&bytes).text.replace('\0', "")));
        }
    }
}

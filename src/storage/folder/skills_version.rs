//! Tells a reader of skills cheaply whether sedulo has changed any since, in this process or in another.
//!
//! On one machine the version is a random token in a file beside each lock. A reader makes the file, and a writer only
//! removes it, which needs no room on the disk and no sync.

use std::fs::{self, File};
use std::io::Write;

use super::lock::Lock;
use super::locking::WriteAccess;
use super::{Folder, read_file, wait};
use crate::learning::changes::{Edit, Layout, is_within};
use crate::storage::cluster::ERASURES;

const TOKEN_BYTES: usize = 8;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct SkillsVersion(Vec<i64>);

impl Folder {
    /// Returns a value that differs from any earlier one if a change to the profile's skills has begun in between. It is
    /// `None` if that cannot be told.
    pub(crate) fn skills_version(&self) -> Option<SkillsVersion> {
        let parts = match self.shared.storage.cluster() {
            Some(cluster) => {
                wait(cluster.versions([&self.scopes[..], &[ERASURES.to_owned()]].concat())).ok()?
            }
            None => vec![token(&self.own.as_ref()?.lock)?, token(&self.shared.lock)?],
        };
        Some(SkillsVersion(parts))
    }
}

fn token(lock: &Lock) -> Option<i64> {
    let path = lock.token_path();
    if let Ok(bytes) = read_file(&path, TOKEN_BYTES as u64) {
        // A full disk or a power cut can leave the file empty.
        let whole = <[u8; TOKEN_BYTES]>::try_from(&bytes[..]).inspect_err(|_| drop(fs::remove_file(&path)));
        return whole.ok().map(i64::from_le_bytes);
    }
    let token = fastrand::i64(..);
    File::create_new(path).and_then(|mut file| file.write_all(&token.to_le_bytes())).ok().map(|()| token)
}

impl WriteAccess<'_> {
    /// Ends the present version if these edits, which are about to be written, bear on the catalog of skills.
    pub(super) fn outdate_skills_version(&self, edits: &[Edit]) {
        let is_about_skills = |layout: Layout| {
            let folders = [layout.learned(), layout.installed(), layout.records(), layout.upstream()];
            edits.iter().any(|edit| folders.iter().any(|folder| is_within(&edit.path, folder)))
        };
        if self.profile.map(Layout::of).is_none_or(is_about_skills) {
            self.held.remove_token();
        }
    }
}

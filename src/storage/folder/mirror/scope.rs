//! Keeps the local files of one scope in step with the database.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use super::baseline::{Baseline, Update};
use super::hand_edits::{Comparison, fetch};
use super::scan::{Fingerprint, Scan, Scanner, Tree};
use super::set_aside::{self, Refusal};
use crate::base::error::{Error, Result};
use crate::storage::cluster::Cluster;
use crate::storage::folder::{Root, disk, wait};

/// The pause after a look for edits lasts this many times as long as the look did. So looking takes at most 2% of the
/// time, however many files there are.
const PAUSE_PER_SCAN: u32 = 50;
/// How long edited files must stay as they are, so that a save or a removal that is under way is not taken in.
const QUIET_TIME: Duration = Duration::from_millis(50);
const MAX_QUIET_WAITS: u32 = 20;
/// How many times edits are planned, if other nodes keep committing first.
const MAX_ATTEMPTS: u32 = 100;

/// What a path holds here, and what it must hold.
type Replacement = (String, Option<Fingerprint>, Option<Fingerprint>);

pub(super) struct LocalScope {
    root: Root,
    name: String,
    baseline: Baseline,
    scanner: Scanner,
    /// Whether this process has checked every file against the database, and has had no failure since.
    is_checked: bool,
    /// Whether the next check also takes in the scratch files of editors.
    takes_scratch: bool,
    next_scan: Instant,
}

impl LocalScope {
    pub(super) fn new(root: &Root, name: &str) -> Self {
        Self {
            root: root.clone(),
            name: name.to_owned(),
            baseline: Baseline::new(root, name),
            scanner: Scanner::new(root),
            is_checked: false,
            takes_scratch: false,
            next_scan: Instant::now(),
        }
    }

    pub(super) fn is_current(&mut self, latest: i64) -> bool {
        self.baseline.version == latest && self.is_unedited()
    }

    /// Notes that a change was planned on a file that the database does not have in that form. It may be a scratch
    /// file, as when a skill's whole folder is moved, so those are taken in too.
    pub(super) fn distrust(&mut self) {
        (self.is_checked, self.takes_scratch) = (false, true);
    }

    /// Brings the files in step with the database, and returns their version.
    pub(super) fn refresh(&mut self, cluster: &dyn Cluster, latest: i64) -> Result<i64> {
        // The version is ahead if the database has been restored from a backup.
        let is_unedited = self.baseline.version <= latest && self.is_unedited();
        self.is_checked = false;
        let mut is_done = is_unedited && (self.baseline.version == latest || self.follow(cluster)?);
        for _ in 0..MAX_ATTEMPTS {
            is_done = is_done || self.reconcile(cluster)?;
            if is_done {
                (self.is_checked, self.takes_scratch) = (true, false);
                return Ok(self.baseline.version);
            }
        }
        Err(Error::Busy(format!(
            "other nodes keep changing {}, so the edits made here are not shared yet; try again",
            self.name
        )))
    }

    /// Whether the files still match the baseline. It looks at them only if a look is due.
    fn is_unedited(&mut self) -> bool {
        let began = Instant::now();
        if !self.is_checked || !self.baseline.is_unchanged() || self.is_removed() {
            return false;
        } else if began < self.next_scan {
            return true;
        }
        let matches = self.scan().is_ok_and(|scan| scan.matches(&self.baseline.files));
        if matches {
            self.next_scan = Instant::now() + began.elapsed() * PAUSE_PER_SCAN;
        }
        matches
    }

    /// Whether the scope's whole folder is gone. That is someone clearing the cache, and not an edit.
    fn is_removed(&self) -> bool {
        !self.baseline.files.is_empty() && !self.root.of(&self.name).exists()
    }

    fn scan(&mut self) -> Result<Scan> {
        self.scanner.scan(&self.name, |path| self.takes_scratch || self.baseline.files.contains_key(path))
    }

    /// Scans the files. If they have been edited, it first gives the editing a second to end.
    fn scan_when_quiet(&mut self) -> Result<Scan> {
        let mut scan = self.scan()?;
        for _ in 0..MAX_QUIET_WAITS {
            if !self.baseline.exists() || scan.matches(&self.baseline.files) {
                break;
            }
            std::thread::sleep(QUIET_TIME);
            if std::mem::replace(&mut scan, self.scan()?) == scan {
                break;
            }
        }
        Ok(scan)
    }

    /// Lists what has changed in the database after `version`.
    fn changes_since(&self, cluster: &dyn Cluster, version: i64) -> Result<Update> {
        let (listed, version) = wait(cluster.files_since(&self.name, version))?;
        let fingerprint = |(mode, hash): (u32, Vec<u8>)| Fingerprint { mode, hash: hex::encode(hash) };
        Ok(Update {
            version,
            paths: listed.into_iter().map(|(path, it)| (path, it.map(fingerprint))).collect(),
        })
    }

    /// Applies what has changed in the database, and looks at no other path. Returns false, and does nothing, if one of
    /// those paths has been edited here.
    fn follow(&mut self, cluster: &dyn Cluster) -> Result<bool> {
        let (update, mut stale) = (self.changes_since(cluster, self.baseline.version)?, Vec::new());
        for (path, new) in &update.paths {
            match self.scanner.look(path)? {
                here if here == *new => {}
                here if here.as_ref() == self.baseline.files.get(path) => {
                    stale.push((path.clone(), here, new.clone()));
                }
                _ => return Ok(false),
            }
        }
        self.replace(cluster, stale, update).map(|()| true)
    }

    /// Compares every file with the baseline and the database, and commits the edits that were made here. Returns
    /// false, and does nothing, if another node committed first.
    fn reconcile(&mut self, cluster: &dyn Cluster) -> Result<bool> {
        if !self.baseline.is_unchanged() {
            self.baseline.load();
        }
        let mut scan = self.scan_when_quiet()?;
        // The cache may have been cleared during the scan, so this comes after it.
        if !self.baseline.is_unchanged() {
            self.baseline.load();
        }
        if self.is_removed() {
            self.baseline.discard()?;
        }
        let Update { mut version, paths } = self.changes_since(cluster, 0)?;
        let stored = Tree::from_iter(paths.into_iter().filter_map(|(path, found)| Some((path, found?))));
        let touched = match self.baseline.exists() && !scan.matches(&self.baseline.files) {
            true => self.changes_since(cluster, self.baseline.version)?.paths.into_keys().collect(),
            false => BTreeSet::new(),
        };
        let (root, baseline) = (&self.root, &self.baseline);
        let comparison = Comparison { cluster, root, scope: &self.name, baseline, stored: &stored, touched };
        let mut plan = comparison.plan(&mut scan)?;
        if let Some(change) = comparison.change(std::mem::take(&mut plan.edits)) {
            if wait(cluster.commit(change.into(), vec![(self.name.clone(), version)]))?.is_none() {
                return Ok(false);
            }
            version += 1;
        }
        self.set_aside(&plan.refusals)?;
        let paths =
            differences(&self.baseline.files, &plan.wanted).into_iter().map(|(path, _, new)| (path, new));
        let update = Update { version, paths: paths.collect() };
        self.replace(cluster, differences(&scan.files, &plan.wanted), update).map(|()| true)
    }

    /// Moves files away. They leave the baseline first, so that after a failure they do not count as deleted by hand.
    fn set_aside(&mut self, refusals: &[Refusal]) -> Result<()> {
        let moved = refusals.iter().filter(|refusal| refusal.has_content);
        let paths = BTreeMap::from_iter(moved.filter_map(|it| Some((it.path.to_str()?.to_owned(), None))));
        if self.baseline.exists() {
            self.baseline.record(Update { version: self.baseline.version, paths })?;
        }
        set_aside::keep(&self.root, refusals)
    }

    /// Replaces files that are out of date, and then records `update` in the baseline.
    fn replace(&mut self, cluster: &dyn Cluster, mut stale: Vec<Replacement>, update: Update) -> Result<()> {
        let contents =
            fetch(cluster, &self.root, &Vec::from_iter(stale.iter().map(|(.., new)| new.as_ref())))?;
        // The database has been asked since the files were read, and a person may have saved one in that time.
        let mut late = Vec::new();
        for (path, old, _) in &mut stale {
            let here = self.scanner.look(path)?;
            let is_late = here != *old && here.as_ref().is_some_and(|here| !here.is_folder());
            late.extend(is_late.then(|| Refusal {
                path: path.as_str().into(),
                why: "another node changed it at the same moment".to_owned(),
                has_content: true,
            }));
            *old = here.filter(|_| !is_late);
        }
        if !late.is_empty() {
            self.set_aside(&late)?;
        }
        let kinds = Vec::from_iter(stale.iter().map(|(_, old, _)| old.as_ref().map(Fingerprint::kind)));
        let steps = stale.iter().zip(kinds.iter().zip(&contents));
        let steps = steps.map(|((path, ..), (old, new))| (path.as_str(), old.as_ref(), new.as_ref()));
        // This syncs whatever `storage.fsync` says, because a file that a power cut emptied would be taken for an edit.
        disk::apply(&self.root, &Vec::from_iter(steps), true)?;
        // A scope that holds only snapshots would otherwise look as if its folder had been removed.
        let _ = (update.version > 0).then(|| std::fs::create_dir_all(self.root.of(&self.name)));
        self.baseline.record(update)
    }
}

/// Lists the paths at which two trees differ, in order.
fn differences(old: &Tree, new: &Tree) -> Vec<Replacement> {
    let paths =
        BTreeSet::from_iter(old.keys().chain(new.keys()).filter(|path| old.get(*path) != new.get(*path)));
    paths.into_iter().map(|path| (path.clone(), old.get(path).cloned(), new.get(path).cloned())).collect()
}

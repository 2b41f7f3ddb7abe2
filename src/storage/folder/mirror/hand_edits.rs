//! Decides what becomes of each edit that a person has made to a scope's local files. An edit is committed as it is,
//! merged with what other nodes have changed since, or refused.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::baseline::Baseline;
use super::scan::{Fingerprint, Scan, Tree};
use super::set_aside::Refusal;
use crate::base::error::{Error, Result};
use crate::base::text::one_line;
use crate::learning::changes::{
    Change, ChangeActor, Content, Edit, Source, is_within, parent, scope_of, undo,
};
use crate::storage::cluster::Cluster;
use crate::storage::folder::{MAX_FILE_BYTES, Root, disk, wait};
use crate::storage::portable::Portable;

/// The most paths and bytes that are taken in at once.
const MAX_PATHS: usize = 20_000;
const MAX_BYTES: u64 = 256 << 20;
/// The profile in whose ledger an edit to the shared skills is entered. Any profile may come upon such an edit, and the
/// user of another one must not be able to undo it.
const OWNERS_PROFILE: &str = "default";

const CHANGED_ELSEWHERE: &str = "another node has changed it too";

/// The states of a scope that its local files are compared with.
pub(super) struct Comparison<'a> {
    pub(super) cluster: &'a dyn Cluster,
    pub(super) root: &'a Root,
    pub(super) scope: &'a str,
    pub(super) baseline: &'a Baseline,
    /// What the database holds now.
    pub(super) stored: &'a Tree,
    /// The paths that were written in the database after the baseline, even if they are now as they were then.
    pub(super) touched: BTreeSet<String>,
}

pub(super) struct Plan {
    /// The edits to commit, sorted by path.
    pub(super) edits: Vec<Edit>,
    pub(super) refusals: Vec<Refusal>,
    /// What the database holds once the edits are committed.
    pub(super) wanted: Tree,
}

impl Comparison<'_> {
    /// Makes the plan, and updates `scan` to what the local files hold once the refused ones have been moved away.
    pub(super) fn plan(&self, scan: &mut Scan) -> Result<Plan> {
        let misnamed = scan.misnamed.drain(..);
        let refusals =
            misnamed.map(|path| Refusal { path, why: "its name is not UTF-8".into(), has_content: true });
        let mut plan = Plan { edits: Vec::new(), refusals: refusals.collect(), wanted: self.stored.clone() };
        let is_edited = |path: &&String| {
            ![&self.baseline.files, self.stored].iter().any(|it| it.get(*path) == scan.files.get(*path))
        };
        let edited = BTreeSet::from_iter(
            scan.files.keys().chain(self.baseline.files.keys()).filter(is_edited).cloned(),
        );
        let is_too_much = self.is_too_much(&edited);
        let mut refused = BTreeSet::new();
        for path in &edited {
            let here = scan.files.get(path).cloned();
            let has_content = here.as_ref().is_some_and(|here| !here.is_folder());
            // If a folder's removal is refused, so is that of its files, or half of a skill would be left.
            if here.is_none() && parent(path).is_some_and(|folder| refused.contains(folder)) {
                refused.insert(path.as_str());
                continue;
            }
            let outcome = match self.obstacle(path, here.as_ref(), &plan.wanted, is_too_much) {
                Some(why) => Err(why),
                None => self.edit(path, &mut scan.files)?,
            };
            match outcome {
                Ok(edit) => {
                    set(&mut plan.wanted, path, edit.after.as_ref(), self.root);
                    plan.edits.extend((edit.before != edit.after).then_some(edit));
                }
                Err(_) if self.loses_nothing(path, here.as_ref()) => {}
                Err(why) => {
                    let why = if here.is_none() { format!("it is back, because {why}") } else { why };
                    plan.refusals.push(Refusal { path: path.into(), why, has_content });
                    refused.insert(path.as_str());
                    if has_content {
                        scan.files.remove(path);
                    }
                }
            }
        }
        Ok(plan)
    }

    /// The change that commits these edits, unless there are none.
    pub(super) fn change(&self, edits: Vec<Edit>) -> Option<Change> {
        let named =
            Vec::from_iter(edits.iter().filter(|edit| !edit.is_of_folder()).map(|edit| edit.path.as_str()));
        let named = if named.is_empty() { edits.first()?.path.clone() } else { named.join(", ") };
        Some(Change {
            profile: self.scope.strip_prefix("profiles/").unwrap_or(OWNERS_PROFILE).into(),
            source: Source::of(ChangeActor::User),
            at: Timestamp::now(),
            summary: format!("Edited by hand: {}", one_line(&named, 200)),
            edits,
            undoes: Vec::new(),
        })
    }

    fn is_too_much(&self, edited: &BTreeSet<String>) -> bool {
        let sizes =
            edited.iter().filter_map(|path| self.root.of(path).symlink_metadata().ok()).map(|it| it.len());
        edited.len() > MAX_PATHS || sizes.filter(|size| *size <= MAX_FILE_BYTES).sum::<u64>() > MAX_BYTES
    }

    fn is_changed_elsewhere(&self, path: &str) -> bool {
        self.touched.contains(path) || self.stored.get(path) != self.baseline.files.get(path)
    }

    /// Says why the edit of a path cannot be committed, whatever its content is.
    fn obstacle(
        &self,
        path: &str,
        here: Option<&Fingerprint>,
        wanted: &Tree,
        is_too_much: bool,
    ) -> Option<String> {
        let is_folder = |found: Option<&Fingerprint>| found.is_some_and(Fingerprint::is_folder);
        let folder = parent(path).filter(|folder| scope_of(folder).is_some());
        let mut beneath = self.stored.range(format!("{path}/")..format!("{path}0"));
        Some(if here == Some(&Fingerprint::UNSUPPORTED) {
            format!(
                "only folders, files of up to {} MiB and links within a skill are shared",
                MAX_FILE_BYTES >> 20
            )
        } else if !self.baseline.exists() {
            "this node has no record of what it held before".to_owned()
        } else if !is_within(path, self.scope) {
            "only the curator writes snapshots".to_owned()
        } else if is_too_much {
            format!("over {MAX_PATHS} files or {} MiB were edited at once", MAX_BYTES >> 20)
        } else if here.is_some() && folder.is_some_and(|folder| !is_folder(wanted.get(folder))) {
            "another node has removed its folder".to_owned()
        } else if !is_folder(here) && beneath.any(|(path, _)| self.is_changed_elsewhere(path)) {
            "another node has changed a file in it".to_owned()
        } else {
            return None;
        })
    }

    /// Whether a path can be replaced without a word, although its edit cannot be committed.
    fn loses_nothing(&self, path: &str, here: Option<&Fingerprint>) -> bool {
        match here {
            // The files in a folder are judged one by one.
            Some(here) if here.is_folder() => {
                !self.baseline.exists() || self.stored.get(path).is_none_or(Fingerprint::is_folder)
            }
            // Without a baseline, a content that the database knows is taken to be an earlier version.
            Some(here) if *here != Fingerprint::UNSUPPORTED && !self.baseline.exists() => {
                fetch(self.cluster, self.root, &[Some(here)]).is_ok()
            }
            _ => false,
        }
    }

    /// Makes the edit that brings the local version of a path into the database, or says why the two cannot be merged.
    /// It reads the path again, and notes in `local` what it found.
    fn edit(&self, path: &str, local: &mut Tree) -> Result<Result<Edit, String>> {
        let (old, new) = (self.baseline.files.get(path), self.stored.get(path));
        let edited = if local.contains_key(path) { disk::load(self.root, path)? } else { None };
        set(local, path, edited.as_ref(), self.root);
        let content = |found| Ok::<_, Error>(fetch(self.cluster, self.root, &[found])?.pop().flatten());
        let (path, before) = (path.to_owned(), content(new)?);
        if !self.is_changed_elsewhere(&path) {
            return Ok(Ok(Edit { path, before, after: edited }));
        }
        let are_files = [old, new, local.get(&path)].into_iter().flatten().all(|it| it.kind().is_file());
        let original = match content(old) {
            Ok(original) if are_files && before.is_some() && old != new => original,
            // A database that was restored from a backup may no longer have the original.
            Ok(_) | Err(Error::Busy(_)) => return Ok(Err(CHANGED_ELSEWHERE.to_owned())),
            Err(error) => return Err(error),
        };
        // Undoing the opposite of an edit makes that edit, and keeps what has changed since.
        let opposite = Edit { path, before: edited, after: original };
        let merged = undo::revert(&opposite, before.as_ref()).map_err(|_| CHANGED_ELSEWHERE.to_owned());
        Ok(merged.map(|after| Edit { path: opposite.path, before, after }))
    }
}

fn set(tree: &mut Tree, path: &str, content: Option<&Content>, root: &Root) {
    match content {
        Some(content) => tree.insert(path.to_owned(), Fingerprint::of(content, root)),
        None => tree.remove(path),
    };
}

/// Fetches from the database the content that has each fingerprint.
pub(super) fn fetch(
    cluster: &dyn Cluster,
    root: &Root,
    wanted: &[Option<&Fingerprint>],
) -> Result<Vec<Option<Content>>> {
    let files = wanted.iter().flatten().filter(|found| !found.is_folder());
    let hashes = Vec::from_iter(files.map(|found| hex::decode(&found.hash).unwrap_or_default()));
    let mut fetched =
        if hashes.is_empty() { Vec::new() } else { wait(cluster.contents(hashes))? }.into_iter();
    let portable = Portable::under(&root.files);
    let mut content = |found: &Fingerprint| match found.is_folder() {
        true => Some(found.kind()),
        false => Some(Content { mode: found.mode, bytes: portable.decode(&fetched.next()?).into() }),
    };
    Ok(wanted.iter().map(|found| found.and_then(&mut content)).collect())
}

//! Shows a goal's work to the audit and to the judge, apart from what the user changed between its runs.

use std::collections::BTreeMap;

use super::changes::{as_file, describe};
use super::patch::{self, Audience};
use super::snapshot::{Entry, Snapshot};
use super::{Checkpoints, Outcome, Patch, Stop, load};
use crate::base::id::CheckpointId;
use crate::base::text::{Decoded, clip};
use crate::goal::audit::{Files, Work, is_test_or_runner_file};
use crate::storage::checkpoints::Reader;

/// The audit takes a larger file for data, and does not read it.
const MAX_TEXT_BYTES: u64 = 4 << 20;
/// Less room than this shows nothing of a change.
const MIN_DIFF_BYTES: usize = 256;

/// The checkpoints at the start and the end of a goal's work, and around each pause in it.
#[derive(Clone, Debug)]
pub(crate) struct WorkSpan {
    pub(crate) start: CheckpointId,
    pub(crate) pauses: Vec<(CheckpointId, CheckpointId)>,
    pub(crate) end: CheckpointId,
}

struct Loaded {
    reader: Reader,
    start: Snapshot,
    /// Each file that the user changed in a pause, as the user left it. The work on such a file counts from there.
    by_user: BTreeMap<Vec<u8>, Option<Entry>>,
    end: Snapshot,
}

impl Loaded {
    fn new(checkpoints: &Checkpoints, span: &WorkSpan, stop: &Stop) -> Outcome<Self> {
        let (reader, mut by_user) = (checkpoints.read()?, BTreeMap::new());
        for (from, to) in &span.pauses {
            stop.check()?;
            for (old, new) in load(&reader, *from)?.differences(&load(&reader, *to)?) {
                by_user.extend(as_file(old).or(as_file(new)).map(|file| (file.path.clone(), new.cloned())));
            }
        }
        Ok(Self { start: load(&reader, span.start)?, end: load(&reader, span.end)?, reader, by_user })
    }

    fn before(&self, path: &[u8]) -> Option<&Entry> {
        as_file(self.by_user.get(path).map_or_else(|| self.start.find(path), Option::as_ref))
    }

    /// Gives each file that the work changed, as it was and as it is.
    fn changed(&self) -> Vec<(Option<&Entry>, Option<&Entry>)> {
        let differing = self.start.differences(&self.end).into_iter().filter_map(|(old, new)| old.or(new));
        let mut paths = Vec::from_iter(differing.map(|entry| &entry.path).chain(self.by_user.keys()));
        paths.sort();
        paths.dedup();
        paths.retain(|path| !self.start.is_blind_to(path) && !self.end.is_blind_to(path));
        let pairs = paths.into_iter().map(|path| (self.before(path), as_file(self.end.find(path))));
        pairs.filter(|(old, new)| describe(*old, *new).is_some()).collect()
    }

    fn text(&self, file: Option<&Entry>) -> Option<String> {
        let file = file.filter(|file| file.has_content() && file.size <= MAX_TEXT_BYTES)?;
        Some(Decoded::new(&self.reader.get(&file.hash, MAX_TEXT_BYTES).ok()?).text.to_string())
    }
}

impl Checkpoints {
    /// Calls `audit` with the work and with the paths of all files at its end. Small ignored files are included, since
    /// a check may depend on one.
    pub(crate) async fn examine<T: Send + 'static>(
        &self,
        span: WorkSpan,
        is_allowed: impl Fn(&str) -> bool + Send + 'static,
        audit: impl FnOnce(&Work, &[String]) -> T + Send + 'static,
    ) -> Outcome<T> {
        self.run(move |this, stop| {
            let (loaded, root) = (Loaded::new(this, &span, stop)?, this.workspace.root().to_string_lossy());
            let at_start = |path: &str| loaded.text(loaded.start.find(path.as_bytes()));
            let before = |path: &str| loaded.text(loaded.before(path.as_bytes()));
            let after = |path: &str| loaded.text(loaded.end.find(path.as_bytes()));
            let files = |read| Files { root: &root, read };
            let theirs =
                Vec::from_iter(loaded.by_user.keys().map(|path| String::from_utf8_lossy(path).into_owned()));
            let by_user = Work {
                changed: &theirs,
                before: files(&at_start),
                after: files(&before),
                is_allowed: &|_| true,
                by_user: None,
            };
            let changed = Vec::from_iter(
                loaded.changed().into_iter().filter_map(|(old, new)| Some(old.or(new)?.name())),
            );
            let work = Work {
                changed: &changed,
                before: files(&before),
                after: files(&after),
                is_allowed: &is_allowed,
                by_user: Some(&by_user),
            };
            let paths = loaded.end.entries.iter().filter(|entry| entry.has_content() && !entry.is_ignored);
            Ok(audit(&work, &Vec::from_iter(paths.map(Entry::name))))
        })
        .await
    }

    /// Gives the work's diff for a model to read, in about `max_bytes`. Tests and their runners' files come first, and
    /// ignored files not at all.
    pub(crate) async fn diff_of_work(
        &self,
        span: WorkSpan,
        is_wanted: impl Fn(&str) -> bool + Send + 'static,
        max_bytes: usize,
    ) -> Outcome<Patch> {
        self.run(move |this, stop| {
            let (loaded, mut patch) = (Loaded::new(this, &span, stop)?, Patch::default());
            let shown = loaded
                .changed()
                .into_iter()
                .filter(|(old, new)| old.or(*new).is_some_and(|it| !it.is_ignored));
            let mut shown =
                Vec::from_iter(shown.filter_map(|(old, new)| Some((describe(old, new)?, old, new))));
            shown.retain(|(file, ..)| is_wanted(&file.path));
            // Small changes come before large ones, so that one generated file cannot push the others out.
            shown.sort_by_cached_key(|(file, old, new)| {
                let size = |entry: &Option<&Entry>| entry.map_or(0, |entry| entry.size);
                (!is_test_or_runner_file(&file.path), size(old).abs_diff(size(new)))
            });
            for (later, (file, old, new)) in (0..shown.len()).rev().zip(shown) {
                stop.check()?;
                let room = max_bytes.saturating_sub(patch.text.len()) / if later == 0 { 1 } else { 2 };
                let text = if room < MIN_DIFF_BYTES {
                    None
                } else {
                    patch::of(&loaded.reader, old, new, Audience::Reader)?
                };
                patch
                    .left_out
                    .extend(text.as_ref().is_none_or(|text| text.len() > room).then(|| file.path.clone()));
                patch.text += &clip(&text.unwrap_or_default(), room);
                patch.files.push(file);
            }
            Ok(patch)
        })
        .await
    }
}

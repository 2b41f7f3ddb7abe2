//! Saves what a review writes in its workspace or under `review.extra_roots`, as a change or a proposal.

use std::path::Path;

use crate::base::error::{Error, Result};
use crate::learning::changes::{Content, Edit, is_outside, parent, undo};
use crate::library::{Library, Saved, Writer};
use crate::storage::folder::Draft;

/// What one call of a file tool would do. The paths are resolved, and within the folders that the review may use.
pub(crate) struct FileEdits {
    pub(crate) edits: Vec<Edit>,
    /// Whether the model wrote each file whole, and did not patch it.
    pub(crate) are_whole: bool,
}

impl Library {
    /// Applies or proposes the edits together. A file is replaced or removed only if the writer has read all of it.
    pub(crate) fn edit_files(
        &self,
        writer: &Writer,
        FileEdits { edits, are_whole }: &FileEdits,
    ) -> Result<Saved> {
        let Some(first) = edits.first() else { return Ok(Saved::Nothing) };
        let has_read = |edit: &Edit, version: Option<&Content>| {
            version
                .map_or(Ok(()), |file| writer.seen.require_with("read_file", edit.path.as_ref(), &file.bytes))
        };
        let plan = |draft: &mut Draft| {
            for edit in edits {
                // This differs from what the tool found if an earlier edit waits for approval.
                let current = draft.get(&edit.path)?;
                let replaces = *are_whole || edit.after.is_none();
                let content = if replaces && has_read(edit, current.as_ref()).is_ok() {
                    edit.after.clone()
                } else {
                    has_read(edit, edit.before.as_ref().filter(|_| replaces))?;
                    undo::revert(&edit.inverse(), current.as_ref()).map_err(|cause| {
                        let path = &edit.path;
                        Error::Conflict(format!(
                            "{path} has another edit, which may be waiting for approval: {cause}"
                        ))
                    })?
                };
                add_folders_above(draft, &edit.path)?;
                draft.put(&edit.path, content)?;
            }
            draft.summary = summary(edits);
            Ok(())
        };
        let outside = Writer { may_leave_home: true, ..writer.clone() };
        let ((), saved) = self.save(&outside, &format!("file {}", first.path), plan)?;
        for edit in edits.iter().filter(|edit| *are_whole || has_read(edit, edit.before.as_ref()).is_ok()) {
            edit.after.iter().for_each(|file| writer.seen.note_whole(edit.path.as_ref(), &file.bytes));
        }
        Ok(saved)
    }
}

/// Drafts the missing folders above `path`. They are no more public than the folder that they go into.
fn add_folders_above(draft: &mut Draft, path: &str) -> Result<()> {
    let mut missing = Vec::new();
    for folder in std::iter::successors(parent(path), |path| parent(path)).filter(|path| is_outside(path)) {
        let Some(existing) = draft.get(folder)? else {
            missing.push(folder);
            continue;
        };
        let new = Content::folder(existing.permissions() & 0o755);
        return missing.into_iter().rev().try_for_each(|folder| draft.put(folder, Some(new.clone())));
    }
    Ok(())
}

/// Fails if the edits touch a folder outside the home that they did not make and that is missing. In a cluster it may
/// be on another node, and its files would be taken for removed.
pub(super) fn require_folders(draft: &mut Draft, edits: &[Edit]) -> Result<()> {
    let folders = edits.iter().filter_map(|edit| parent(&edit.path)).filter(|folder| is_outside(folder));
    for folder in folders.filter(|folder| edits.iter().all(|edit| edit.path != *folder)) {
        if !draft.get(folder)?.is_some_and(|found| found.is_folder()) {
            return Err(Error::Conflict(format!(
                "the folder {folder} has been moved, or is on another machine"
            )));
        }
    }
    Ok(())
}

fn summary(edits: &[Edit]) -> String {
    let headline = |edit: &Edit| {
        let verb = match (&edit.before, &edit.after) {
            (None, _) => "created",
            (_, None) => "removed",
            _ => "edited",
        };
        format!("file {} {verb}", Path::new(&edit.path).file_name().unwrap_or_default().display())
    };
    let paths = Vec::from_iter(edits.iter().map(|edit| edit.path.as_str()));
    format!("{}: {}", Vec::from_iter(edits.iter().map(headline)).join(", "), paths.join(", "))
}

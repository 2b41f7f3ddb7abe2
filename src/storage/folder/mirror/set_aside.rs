//! Keeps the edits that a person made to a node's local files and that cannot be committed, with a note that says why.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::PathBuf;

use jiff::Timestamp;

use super::unwritable;
use crate::base::error::Result;
use crate::base::id::random_name;
use crate::base::text::one_line;
use crate::learning::changes::folders_of;
use crate::storage::folder::{Root, read_file};

const FOLDER: &str = "set-aside";
const NOTE: &str = "WHY.txt";
const MAX_NOTE_BYTES: u64 = 64 << 20;
const MAX_WARNINGS: usize = 10;

/// An edit that cannot be committed.
pub(super) struct Refusal {
    /// The path, relative to the cache.
    pub(super) path: PathBuf,
    pub(super) why: String,
    /// Whether there is a file or link to keep. A deletion has none.
    pub(super) has_content: bool,
}

/// Moves the refused files into a new folder. A move reads nothing, so it also works for a pipe or a huge file.
pub(super) fn keep(root: &Root, refusals: &[Refusal]) -> Result<()> {
    if refusals.is_empty() {
        return Ok(());
    }
    let name = format!("{}-{}", Timestamp::now().strftime("%Y%m%dT%H%M%SZ"), random_name());
    let folder = root.files.join(FOLDER).join(name);
    let lines = Vec::from_iter(refusals.iter().map(|it| format!("{}: {}", it.path.display(), it.why)));
    let move_all = || -> io::Result<()> {
        fs::create_dir_all(&folder)?;
        fs::write(folder.join(NOTE), lines.join("\n") + "\n")?;
        for Refusal { path, .. } in refusals.iter().filter(|refusal| refusal.has_content) {
            let destination = folder.join(path);
            destination.parent().map(fs::create_dir_all).transpose()?;
            match fs::rename(root.files.join(path), destination) {
                Err(cause) if cause.kind() == ErrorKind::NotFound => {}
                moved => moved?,
            }
        }
        Ok(())
    };
    move_all().map_err(|cause| unwritable(&folder, &cause))?;
    let first = one_line(&lines[0], 400);
    tracing::warn!(folder = %folder.display(), first, "edits made by hand could not be shared, and were set aside");
    Ok(())
}

/// Lists the folders that hold edits to this scope. The edits in one folder are all of one scope.
pub(super) fn folders_about(root: &Root, scope: &str) -> Vec<PathBuf> {
    let starts = Vec::from_iter(folders_of(scope).into_iter().map(|folder| folder + "/"));
    let is_about = |folder: &PathBuf| {
        read_file(&folder.join(NOTE), MAX_NOTE_BYTES)
            .is_ok_and(|note| starts.iter().any(|start| note.starts_with(start.as_bytes())))
    };
    let found = root.files.join(FOLDER).read_dir().into_iter().flatten().flatten();
    found.map(|entry| entry.path()).filter(is_about).collect()
}

/// Returns a warning for each of the latest folders of edits that were set aside.
pub(super) fn warnings(root: &Root) -> Vec<String> {
    let found = root.files.join(FOLDER).read_dir().into_iter().flatten().flatten();
    let mut folders = Vec::from_iter(found.map(|entry| entry.path()));
    folders.sort();
    let warning = |folder: &PathBuf| {
        let note = read_file(&folder.join(NOTE), MAX_NOTE_BYTES).ok()?;
        let note = String::from_utf8_lossy(&note);
        let more = match note.lines().count() {
            0 | 1 => String::new(),
            lines => format!(", and {} more that {NOTE} lists", lines - 1),
        };
        Some(format!(
            "an edit made by hand was not shared with the cluster ({}{more}). It is set aside in {}; make it again, \
             and remove that folder",
            one_line(note.lines().next()?, 400),
            folder.display()
        ))
    };
    folders.iter().rev().filter_map(warning).take(MAX_WARNINGS).collect()
}

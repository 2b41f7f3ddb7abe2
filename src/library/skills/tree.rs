//! Lists and reads all the files of a skill, in any folder on disk.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::learning::changes::{Content, Files};
use crate::learning::skills::is_main;
use crate::storage::folder::{MAX_FILE_BYTES, read_file};

const MAX_FILES: usize = 20_000;
const MAX_BYTES: usize = 256 << 20;

fn walk(folder: &Path) -> impl Iterator<Item = io::Result<ignore::DirEntry>> {
    let mut walk = ignore::WalkBuilder::new(folder);
    walk.standard_filters(false)
        .sort_by_file_name(Ord::cmp)
        .filter_entry(|entry| entry.file_name() != ".git");
    walk.build().skip(1).map(|entry| entry.map_err(io::Error::other))
}

/// Lists as many of the files' names as fit in about `max_bytes`, and says how many are left out.
pub(super) fn listing(folder: &Path, max_bytes: usize) -> String {
    let files =
        walk(folder).take(MAX_FILES).flatten().filter(|entry| entry.file_type().is_some_and(|k| !k.is_dir()));
    let (mut names, mut used, mut more) = (Vec::new(), 0, 0);
    for entry in files {
        let name = entry.path().strip_prefix(folder).unwrap_or(entry.path()).to_string_lossy().into_owned();
        used += name.len() + 2;
        if used <= max_bytes { names.push(name) } else { more += 1 }
    }
    names.extend((more > 0).then(|| format!("and {more} more")));
    names.join(", ")
}

/// Reads a skill's files for copying. Links that lead out of the skill become absolute, so that they work from the
/// copy, and every file becomes writable by its owner.
pub(in crate::library) fn read(folder: &Path) -> io::Result<Files> {
    let (folder, mut files, mut bytes) = (folder.canonicalize()?, Files::new(), 0);
    for entry in walk(&folder) {
        let entry = entry?;
        let path = entry.path();
        // If `SKILL.md` is a link, its content is copied instead of the link, so that the copy can be edited.
        let is_main = entry.depth() == 1 && entry.file_name().to_str().is_some_and(is_main);
        let metadata = if is_main { path.metadata() } else { path.symlink_metadata() }?;
        let in_file =
            |cause: &dyn std::fmt::Display| io::Error::other(format!("{}: {cause}", path.display()));
        let name = path.strip_prefix(&folder).ok().and_then(Path::to_str);
        let content = if metadata.is_dir() {
            Content::folder(metadata.mode() | 0o700)
        } else if metadata.is_symlink() {
            let outside = path.canonicalize().ok().filter(|real| !real.starts_with(&folder));
            Content::link(outside.map_or_else(|| path.read_link(), Ok)?.as_os_str().as_bytes())
        } else {
            Content::file(
                read_file(path, MAX_FILE_BYTES).map_err(|cause| in_file(&cause))?,
                metadata.mode() | 0o600,
            )
        };
        bytes += content.bytes.len();
        if files.len() == MAX_FILES || bytes > MAX_BYTES {
            return Err(io::Error::other(format!(
                "it has over {MAX_FILES} files or {} MiB",
                MAX_BYTES >> 20
            )));
        }
        files.insert(name.ok_or_else(|| in_file(&"its name is not UTF-8"))?.to_owned(), content);
    }
    Ok(files)
}

//! Lists and reads all the files of a skill, in any folder on disk.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::learning::changes::{Content, Files};
use crate::learning::skills::is_main;
use crate::storage::folder::{MAX_FILE_BYTES, read_file};

const MAX_FILES: usize = 20_000;
/// The most bytes that one skill may hold, and also all the skills that are copied together.
const MAX_BYTES: u64 = 256 << 20;
const MAX_DEPTH: usize = 64;

/// Walks a folder, and opens no file in it. It gives each folder before its files, and fails after `max_paths` paths.
///
/// A path that `skips` names is left out with all that is beneath it.
pub(in crate::library) fn walk(
    folder: &Path,
    follows_links: bool,
    max_paths: usize,
    skips: fn(&walkdir::DirEntry) -> bool,
) -> impl Iterator<Item = io::Result<walkdir::DirEntry>> + use<> {
    let entries = walkdir::WalkDir::new(folder).follow_links(follows_links).min_depth(1).into_iter();
    let check = move |(count, entry): (usize, walkdir::Result<walkdir::DirEntry>)| match entry? {
        _ if count == max_paths => Err(io::Error::other(format!("it has over {max_paths} files"))),
        entry if entry.depth() > MAX_DEPTH => {
            Err(io::Error::other(format!("its folders are nested over {MAX_DEPTH} deep")))
        }
        entry => Ok(entry),
    };
    entries.filter_entry(move |entry| !skips(entry)).take(max_paths + 1).enumerate().map(check)
}

fn walk_skill(folder: &Path) -> impl Iterator<Item = io::Result<walkdir::DirEntry>> + use<> {
    walk(folder, false, MAX_FILES, |entry| entry.file_name() == ".git")
}

/// Lists as many of the files' names as fit in about `max_bytes`, and says how many are left out.
pub(super) fn listing(folder: &Path, max_bytes: usize) -> String {
    let is_finders = |name: &str| name == ".DS_Store" || name.starts_with("._");
    let files = walk_skill(folder).flatten().filter(|entry| !entry.file_type().is_dir());
    let files = files.filter(|entry| !entry.file_name().to_str().is_some_and(is_finders));
    let mut files = Vec::<PathBuf>::from_iter(files.map(walkdir::DirEntry::into_path));
    files.sort();
    let (mut names, mut used, mut more) = (Vec::new(), 0, 0);
    for file in files {
        let name = file.strip_prefix(folder).unwrap_or(&file).to_string_lossy().into_owned();
        used += name.len() + 2;
        if used <= max_bytes { names.push(name) } else { more += 1 }
    }
    names.extend((more > 0).then(|| format!("and {more} more")));
    names.join(", ")
}

/// Reads one skill's files, as [`Allowance::read`] does.
pub(in crate::library) fn read(folder: &Path) -> io::Result<Files> {
    Allowance::default().read(folder)
}

/// Counts the bytes of the skills that are held in memory together.
#[derive(Default)]
pub(in crate::library) struct Allowance {
    used: u64,
}

impl Allowance {
    /// Reads a skill's files for copying. Links that lead out of the skill become absolute, so that they work from the
    /// copy, and every file becomes writable by its owner.
    pub(in crate::library) fn read(&mut self, folder: &Path) -> io::Result<Files> {
        let folder = folder.canonicalize()?;
        // The sizes are added up first, so that a skill that is too large is refused before it takes any memory.
        let (mut found, mut used) = (Vec::new(), self.used);
        for entry in walk_skill(&folder) {
            let entry = entry?;
            // If `SKILL.md` is a link, its content is copied instead of the link, so that the copy can be edited.
            let is_main = entry.depth() == 1 && entry.file_name().to_str().is_some_and(is_main);
            let path = entry.into_path();
            let metadata = if is_main { path.metadata() } else { path.symlink_metadata() }?;
            used = used.saturating_add(metadata.len()).saturating_add(path.as_os_str().len() as u64);
            if used > MAX_BYTES {
                let with_others = if self.used > 0 { ", with the skills before it," } else { "" };
                return Err(io::Error::other(format!("it has{with_others} over {} MiB", MAX_BYTES >> 20)));
            }
            found.push((path, metadata));
        }
        let mut files = Files::new();
        for (path, metadata) in found {
            let in_file =
                |cause: &dyn std::fmt::Display| io::Error::other(format!("{}: {cause}", path.display()));
            let name = path.strip_prefix(&folder).ok().and_then(Path::to_str);
            let content = if metadata.is_dir() {
                Content::folder(metadata.mode() | 0o700)
            } else if metadata.is_symlink() {
                let outside = path.canonicalize().ok().filter(|real| !real.starts_with(&folder));
                Content::link(outside.map_or_else(|| path.read_link(), Ok)?.as_os_str().as_bytes())
            } else {
                let bytes =
                    read_file(&path, metadata.len().min(MAX_FILE_BYTES)).map_err(|cause| in_file(&cause))?;
                Content::file(bytes, metadata.mode() | 0o600)
            };
            files.insert(name.ok_or_else(|| in_file(&"its name is not UTF-8"))?.to_owned(), content);
        }
        self.used = used;
        Ok(files)
    }
}

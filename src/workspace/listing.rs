//! Lists a workspace's folders, and suggests files for a path that does not exist. Both look at a limited number of
//! entries.

use std::collections::VecDeque;
use std::io;
use std::path::Path;

use super::Workspace;

/// How many entries the search for a missing file looks at.
const MAX_SEARCHED: usize = 20_000;
const MAX_SUGGESTED: usize = 3;
/// These folders are not searched. They hold many files, and seldom the one that was meant.
const UNSEARCHED: [&str; 6] = [".git", ".venv", "__pycache__", "node_modules", "target", "venv"];

/// The names in a folder, in order. A folder's name ends in `/`.
pub(crate) struct Listing {
    pub(crate) names: Vec<String>,
    /// Whether the folder holds more than was read.
    pub(crate) is_partial: bool,
}

impl Workspace {
    /// Reads up to `limit` entries of a resolved folder.
    pub(crate) fn list(&self, real: &Path, limit: usize) -> io::Result<Listing> {
        let mut entries = real.read_dir()?.flatten().filter(|entry| entry.path() != *self.home);
        let name = |entry: std::fs::DirEntry| {
            let mark = if entry.file_type().is_ok_and(|kind| kind.is_dir()) { "/" } else { "" };
            entry.file_name().to_string_lossy().into_owned() + mark
        };
        let mut names = Vec::from_iter(entries.by_ref().take(limit).map(name));
        names.sort_unstable();
        Ok(Listing { names, is_partial: entries.next().is_some() })
    }

    /// If nothing exists at `path`, adds to `error` the paths of other files that have the same name.
    pub(crate) fn with_likely_files(&self, path: &str, error: String) -> String {
        if self.resolve(path).is_ok_and(|real| real.exists()) {
            return error;
        }
        // This does not look at the path, because an isolated session must not learn what exists outside.
        let is_of_dependency = ["/.cargo/", "/.rustup/", "/site-packages/", "/pkg/mod/", "/usr/", "/.m2/"]
            .iter()
            .any(|part| path.contains(part));
        if is_of_dependency && self.resolve(path).is_err() {
            return format!("{error}. Read a dependency's source with the terminal");
        }
        match self.files_named_like(Path::new(path)) {
            found if found.is_empty() => error,
            // A small model keeps to the form of path that it began with, so it is offered one that it can copy.
            found if Path::new(path).starts_with(&*self.root) => {
                let whole = found.iter().map(|file| self.root.join(file).to_string_lossy().into_owned());
                format!("there is no such file. Did you mean `{}`?", Vec::from_iter(whole).join("` or `"))
            }
            found => format!("{error}. Did you mean `{}`?", found.join("` or `")),
        }
    }

    /// Finds files with the same name as `wanted`. It searches shallow folders first, follows no link and opens no
    /// file.
    fn files_named_like(&self, wanted: &Path) -> Vec<String> {
        let Some(name) = wanted.file_name() else { return Vec::new() };
        let (mut folders, mut found, mut left) =
            (VecDeque::from([self.root.to_path_buf()]), Vec::new(), MAX_SEARCHED);
        while let Some(folder) = folders.pop_front().filter(|_| left > 0) {
            for entry in folder.read_dir().into_iter().flatten().flatten().take(left) {
                left -= 1;
                let (Ok(kind), own) = (entry.file_type(), entry.file_name()) else { continue };
                if kind.is_file() && own.eq_ignore_ascii_case(name) {
                    found.push(entry.path());
                } else if kind.is_dir()
                    && !self.is_closed(&entry.path())
                    && !UNSEARCHED.iter().any(|it| own == *it)
                {
                    folders.push_back(entry.path());
                }
            }
        }
        let shared_end =
            |path: &Path| path.iter().rev().zip(wanted.iter().rev()).take_while(|(a, b)| a == b).count();
        found.sort_by_cached_key(|path| {
            (std::cmp::Reverse(shared_end(path)), path.iter().count(), path.clone())
        });
        found
            .iter()
            .take(MAX_SUGGESTED)
            .map(|path| self.relative(path).to_string_lossy().into_owned())
            .collect()
    }
}

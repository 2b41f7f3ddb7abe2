//! Opens the files that a long command writes its results to.

use std::fs::File;
use std::path::{Path, PathBuf};

use super::exit::Failure;

/// Fails if a file cannot be written, which must not come to light only after the time and the money are spent.
pub fn check(path: &Path) -> Result<(), Failure> {
    let is_new = path.symlink_metadata().is_err();
    drop(open(path)?);
    Ok(if is_new { std::fs::remove_file(path) } else { Ok(()) }?)
}

/// Fails if two flags name the same file, so that writing one would destroy the other.
pub fn require_distinct(paths: &[&Option<PathBuf>]) -> Result<(), Failure> {
    let real = |path: &PathBuf| path.canonicalize().or_else(|_| std::path::absolute(path));
    let mut seen = std::collections::HashSet::new();
    match paths.iter().copied().flatten().find(|path| real(path).is_ok_and(|real| !seen.insert(real))) {
        Some(path) => Err(Failure::usage(format!(
            "{} is named twice, and would be overwritten; give each flag a file of its own",
            path.display()
        ))),
        None => Ok(()),
    }
}

pub fn write(path: &Path, text: &str) -> Result<(), Failure> {
    std::fs::write(path, text).map_err(|cause| unwritable(path, &cause))
}

/// Opens a file for adding to it.
pub fn open(path: &Path) -> Result<File, Failure> {
    File::options().append(true).create(true).open(path).map_err(|cause| unwritable(path, &cause))
}

fn unwritable(path: &Path, cause: &std::io::Error) -> Failure {
    Failure::usage(format!(
        "cannot write {}: {cause}; name a file in a folder that you can write to",
        path.display()
    ))
}

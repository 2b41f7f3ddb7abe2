//! Writes, moves and removes a workspace's files: all that one call asks for, or none.
//!
//! Each new content is first written to a draft beside its file (`prepare.rs`), which is where a full disk shows. Only
//! then do the drafts take their names (`steps.rs`). The changes are on the disk when the call returns, unless
//! `storage.fsync` is off.

mod prepare;
mod steps;

use std::collections::HashSet;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use super::{FileRead, Workspace};
use steps::Transaction;

/// What happens to one file. It is created if there is no `before`, removed if there is no `after`, and moved if their
/// paths differ.
pub(crate) struct FileChange {
    pub(crate) before: Option<FileRead>,
    pub(crate) after: Option<NewFile>,
}

pub(crate) struct NewFile {
    path: String,
    pub(crate) real: PathBuf,
    pub(crate) bytes: Vec<u8>,
    /// Whether the file is executable. With `None` it stays as it is.
    pub(crate) executable: Option<bool>,
}

impl FileChange {
    /// The file whose name goes away, because it is removed or moved.
    fn removed(&self) -> Option<&FileRead> {
        self.before.as_ref().filter(|old| self.after.as_ref().is_none_or(|new| new.real != old.real))
    }

    /// The paths that change, as the caller gave them and resolved.
    fn paths(&self) -> impl Iterator<Item = (&String, &PathBuf)> {
        let written = self.after.iter().map(|new| (&new.path, &new.real));
        written.chain(self.removed().map(|old| (&old.path, &old.real)))
    }
}

impl NewFile {
    /// The permissions that the file gets when it replaces `old`.
    fn mode_after(&self, old: &FileRead) -> u32 {
        let mode = old.metadata.mode() & 0o7777;
        match self.executable {
            Some(true) => mode | ((mode & 0o444) >> 2),
            Some(false) => mode & !0o111,
            None => mode,
        }
    }
}

impl Workspace {
    /// Sets whether edits are synced to the disk.
    pub(crate) fn with_fsync(self, fsync: bool) -> Self {
        Self { fsync, ..self }
    }

    /// Describes a file to write, if tools may write one at `path`.
    pub(crate) fn new_file(&self, path: &str, bytes: Vec<u8>) -> Result<NewFile, String> {
        let real = self.resolve_for_writing(path)?;
        if path.ends_with('/') || real.is_dir() {
            return Err(format!("`{path}` names a folder; give the path of a file"));
        }
        Ok(NewFile { path: path.to_owned(), real, bytes, executable: None })
    }

    /// Makes all the changes, or none of them.
    pub(crate) fn change_files(&self, changes: &[FileChange]) -> Result<(), String> {
        self.check(changes)?;
        if self.holds_writes() {
            return changes.iter().try_for_each(|change| self.hold_change(change));
        }
        let mut transaction = Transaction::new(self);
        let prepared = changes.iter().try_for_each(|change| transaction.prepare(change));
        // Writing the drafts takes time, in which a person may have saved a file.
        let outcome = prepared
            .and_then(|()| changes.iter().try_for_each(|change| self.require_unchanged(change)))
            .and_then(|()| transaction.carry_out());
        transaction.finish(outcome)
    }

    fn check(&self, changes: &[FileChange]) -> Result<(), String> {
        let (mut paths, mut files) = (HashSet::new(), HashSet::new());
        for change in changes {
            let linked =
                change.before.as_ref().filter(|old| old.metadata.nlink() > 1 && change.after.is_some());
            let is_second_name =
                linked.is_some_and(|old| !files.insert((old.metadata.dev(), old.metadata.ino())));
            if let Some((path, _)) = change.paths().find(|(_, real)| is_second_name || !paths.insert(*real)) {
                return Err(format!("the patch names `{path}` twice; put all its changes under one heading"));
            }
            match (change.removed(), &change.before) {
                // Resolving a link gives its target, which would be removed instead.
                (Some(FileRead { path, .. }), _) if self.root().join(path).is_symlink() => {
                    return Err(format!("`{path}` is a symbolic link; use terminal to move or remove it"));
                }
                (Some(old), _) => drop(self.resolve_for_writing(&old.path)?),
                (None, Some(old)) if old.metadata.permissions().readonly() => {
                    return Err(format!("cannot write `{}`: it is read-only", old.path));
                }
                (None, _) => {}
            }
        }
        Ok(())
    }

    fn require_unchanged(&self, change: &FileChange) -> Result<(), String> {
        let path = match (&change.before, &change.after) {
            (Some(old), _) if self.stamp(&old.real) != Some(old.stamp()) => &old.path,
            (old, Some(new)) if old.as_ref().is_none_or(|old| old.real != new.real) && new.real.exists() => {
                &new.path
            }
            _ => return Ok(()),
        };
        Err(format!("`{path}` has just been changed by something else; read it again"))
    }

    fn hold_change(&self, change: &FileChange) -> Result<(), String> {
        if let Some(new) = &change.after {
            let old = change.before.as_ref();
            let held = match old.map(|old| new.mode_after(old)) {
                // A change in the ledger replaces a file, which would part it from its other names.
                _ if old.is_some_and(|old| old.metadata.nlink() > 1) => {
                    Err(std::io::Error::other("it has hard links, which a review cannot keep"))
                }
                None if new.executable == Some(true) => self.hold(&new.real, Some(&new.bytes), Some(0o755)),
                mode => self.hold(&new.real, Some(&new.bytes), mode),
            };
            held.map_err(|cause| format!("cannot write `{}`: {cause}", new.path))?;
        }
        change.removed().map_or(Ok(()), |old| {
            self.hold(&old.real, None, None).map_err(|cause| format!("cannot delete `{}`: {cause}", old.path))
        })
    }
}

//! Writes the drafts of a transaction, and plans its steps. No file that a person can see changes yet.

use std::fs::{File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use cap_std::fs::{OpenOptions, OpenOptionsExt};

use super::steps::{Action, Step, Transaction};
use super::{FileChange, FileRead, NewFile};
use crate::storage::{attributes, sync};

impl<'a> Transaction<'a> {
    pub(super) fn prepare(&mut self, change: &'a FileChange) -> Result<(), String> {
        if let Some(new) = &change.after {
            self.prepare_write(change.before.as_ref(), new)
                .map_err(|cause| format!("cannot write `{}`: {cause}", new.path))?;
        }
        if let Some(old) = change.removed() {
            let folders = Vec::from_iter(old.real.parent());
            self.steps.push(Step { path: &old.path, real: &old.real, action: Action::Remove, folders });
        }
        Ok(())
    }

    fn prepare_write(&mut self, old: Option<&'a FileRead>, new: &'a NewFile) -> io::Result<()> {
        let folders = sync::folders_changed_by(&new.real, Path::is_dir);
        let missing = &folders[..folders.len().saturating_sub(1)];
        self.new_folders.extend(missing.iter().rev());
        if let Some(parent) = missing.first() {
            let (dir, parent) = self.workspace.beneath(parent)?;
            dir.create_dir_all(parent)?;
        }
        let step = |action, folders| Step { path: &new.path, real: &new.real, action, folders };
        let Some(old) = old else {
            let (draft, file) = self.draft(new, if new.executable == Some(true) { 0o777 } else { 0o666 })?;
            self.sync(&file)?;
            self.steps.push(step(Action::Create { draft }, folders));
            return Ok(());
        };
        let is_move = old.real != new.real;
        if let Some(draft) = self.draft_like(old, new)? {
            let action = if is_move { Action::Create { draft } } else { Action::Replace { draft } };
            self.steps.push(step(action, folders));
            return Ok(());
        }
        if is_move {
            self.steps.push(step(Action::Link { from: &old.real }, folders));
        }
        if old.bytes != new.bytes || new.executable.is_some() {
            let file = self.open_to_overwrite(old)?;
            self.steps.push(step(Action::Overwrite { file, old, new }, Vec::new()));
        }
        Ok(())
    }

    /// Writes the new content beside its place, and returns the draft's resolved path with the open file.
    fn draft(&mut self, new: &NewFile, mode: u32) -> io::Result<(PathBuf, File)> {
        let draft = self.temporary_beside(&new.real);
        let (mut file, _) =
            self.workspace.open_with(&draft, OpenOptions::new().write(true).create_new(true).mode(mode))?;
        file.write_all(&new.bytes)?;
        Ok((draft, file))
    }

    /// Writes a draft that differs from `old` only in its content. Returns `None` if there can be no such draft, because
    /// `old` has other names or another owner, or its folder cannot be written.
    fn draft_like(&mut self, old: &FileRead, new: &NewFile) -> io::Result<Option<PathBuf>> {
        if old.metadata.nlink() > 1 {
            return Ok(None);
        }
        // The draft stays private until it has the file's own permissions.
        let (draft, file) = match self.draft(new, 0o600) {
            Err(cause) if cause.kind() == ErrorKind::PermissionDenied => return Ok(None),
            drafted => drafted?,
        };
        let copied = attributes::copy(&self.workspace.open_file(&old.real)?.0, &file)
            .and_then(|()| file.set_permissions(Permissions::from_mode(new.mode_after(old))));
        if copied.is_err() {
            return Ok(None);
        }
        // Otherwise the new name could reach the disk before the content, and a power cut would leave an empty file.
        self.sync(&file)?;
        Ok(Some(draft))
    }

    fn open_to_overwrite(&self, old: &FileRead) -> io::Result<File> {
        let (file, metadata) = self.workspace.open_with(&old.real, OpenOptions::new().write(true))?;
        if self.workspace.may_write_all_names(&metadata) {
            return Ok(file);
        }
        Err(io::Error::other(
            "it has a hard link that was not found in the workspace, and that file would change too. To edit only \
             this one, first replace it with a copy of itself",
        ))
    }
}

//! Carries out the steps of a transaction, and takes them back if one fails.

use std::fs::{File, Permissions};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};

use super::{FileRead, NewFile, Workspace};
use crate::base::id::random_name;
use crate::storage::sync;

pub(super) struct Transaction<'a> {
    pub(super) workspace: &'a Workspace,
    pub(super) steps: Vec<Step<'a>>,
    /// The folders that were made for new files, with each before those in it.
    pub(super) new_folders: Vec<&'a Path>,
    /// The drafts and the backups, which are removed at the end.
    temporary: Vec<PathBuf>,
    /// For each step that has changed something, a second name of the file that it replaced or removed.
    backups: Vec<Option<PathBuf>>,
}

pub(super) struct Step<'a> {
    pub(super) path: &'a str,
    pub(super) real: &'a Path,
    pub(super) action: Action<'a>,
    /// The folders whose names the step changes.
    pub(super) folders: Vec<&'a Path>,
}

pub(super) enum Action<'a> {
    Create {
        draft: PathBuf,
    },
    /// Gives a file that is moved its new name, if no draft can stand for it.
    Link {
        from: &'a Path,
    },
    /// Writes into the file itself, if no draft can stand for it.
    Overwrite {
        file: File,
        old: &'a FileRead,
        new: &'a NewFile,
    },
    Replace {
        draft: PathBuf,
    },
    Remove,
}

impl<'a> Transaction<'a> {
    pub(super) fn new(workspace: &'a Workspace) -> Self {
        Self {
            workspace,
            steps: Vec::new(),
            new_folders: Vec::new(),
            temporary: Vec::new(),
            backups: Vec::new(),
        }
    }

    pub(super) fn temporary_beside(&mut self, real: &Path) -> PathBuf {
        let path = real.with_file_name(format!(".sedulo-{}", random_name()));
        self.temporary.push(path.clone());
        path
    }

    pub(super) fn carry_out(&mut self) -> Result<(), String> {
        // The steps that may need space come first. Removals come last, so that a moved file is always somewhere.
        self.steps.sort_by_key(|step| match step.action {
            Action::Create { .. } | Action::Link { .. } | Action::Overwrite { .. } => 0,
            Action::Replace { .. } => 1,
            Action::Remove => 2,
        });
        for index in 0..self.steps.len() {
            let backup = self.back_up(index);
            let step = &self.steps[index];
            let mut outcome = self.apply(step);
            // Only an overwrite can fail half-way.
            if outcome.is_ok() || matches!(step.action, Action::Overwrite { .. }) {
                self.backups.push(backup);
            }
            outcome = outcome.and_then(|()| step.folders.iter().try_for_each(|it| self.sync_folder(it)));
            let verb = if matches!(step.action, Action::Remove) { "delete" } else { "write" };
            outcome.map_err(|cause| format!("cannot {verb} `{}`: {cause}", step.path))?;
        }
        Ok(())
    }

    /// Keeps the file that a step takes away, in case a later step fails. Not every file system has the links for that.
    fn back_up(&mut self, index: usize) -> Option<PathBuf> {
        let Step { real, ref action, .. } = self.steps[index];
        if index + 1 == self.steps.len() || !matches!(action, Action::Replace { .. } | Action::Remove) {
            return None;
        }
        let backup = self.temporary_beside(real);
        self.link(real, &backup).ok().map(|()| backup)
    }

    fn apply(&self, step: &Step<'_>) -> io::Result<()> {
        match &step.action {
            Action::Create { draft } | Action::Replace { draft } => self.rename(draft, step.real),
            Action::Link { from } => self.link(from, step.real),
            Action::Overwrite { file, old, new } => {
                self.overwrite(file, old.bytes.len(), &new.bytes, new.mode_after(old))
            }
            Action::Remove => self.remove(step.real),
        }
    }

    fn undo(&self, step: &Step<'_>, backup: Option<&Path>) -> io::Result<()> {
        match &step.action {
            Action::Create { .. } | Action::Link { .. } => self.remove(step.real)?,
            Action::Overwrite { file, old, .. } => {
                self.overwrite(
                    file,
                    file.metadata()?.len() as usize,
                    &old.bytes,
                    old.metadata.mode() & 0o7777,
                )?;
                // Only the file's owner may set its time.
                let _ = old.metadata.modified().and_then(|time| file.set_modified(time));
            }
            Action::Replace { .. } | Action::Remove => {
                self.rename(backup.ok_or(io::ErrorKind::NotFound)?, step.real)?;
            }
        }
        step.folders.iter().for_each(|folder| drop(self.sync_folder(folder)));
        Ok(())
    }

    /// Removes the temporary files. After a failure it first takes the steps back, and adds to the error how that went.
    pub(super) fn finish(self, outcome: Result<(), String>) -> Result<(), String> {
        let done = self.steps.iter().zip(&self.backups).rev().filter(|_| outcome.is_err());
        let lasting = done.filter(|(step, backup)| self.undo(step, backup.as_deref()).is_err());
        let lasting = Vec::from_iter(lasting.map(|(step, _)| step.path));
        self.temporary.iter().for_each(|path| drop(self.remove(path)));
        let Err(cause) = outcome else { return Ok(()) };
        for folder in self.new_folders.iter().rev() {
            let _ = self.workspace.beneath(folder).and_then(|(dir, path)| dir.remove_dir(path));
        }
        Err(match lasting.is_empty() {
            true => format!("{cause}. Nothing was changed"),
            false => {
                format!("{cause}. These files were changed and could not be put back: {}", lasting.join(", "))
            }
        })
    }

    /// Replaces the content of a file that has `length` bytes.
    fn overwrite(&self, file: &File, length: usize, bytes: &[u8], mode: u32) -> io::Result<()> {
        // The part that needs new space goes first, so that a full disk shows before any old byte is lost.
        let (start, end) = bytes.split_at(length.min(bytes.len()));
        file.write_all_at(end, start.len() as u64)?;
        file.write_all_at(start, 0)?;
        file.set_len(bytes.len() as u64)?;
        if file.metadata()?.mode() & 0o7777 != mode {
            file.set_permissions(Permissions::from_mode(mode))?;
        }
        self.sync(file)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.between(from, to, |dir, from, other, to| dir.rename(from, other, to))
    }

    fn link(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.between(from, to, |dir, from, other, to| dir.hard_link(from, other, to))
    }

    fn between(
        &self,
        from: &Path,
        to: &Path,
        act: impl FnOnce(&Dir, &Path, &Dir, &Path) -> io::Result<()>,
    ) -> io::Result<()> {
        let ((dir, from), (other, to)) = (self.workspace.beneath(from)?, self.workspace.beneath(to)?);
        act(&dir, from, &other, to)
    }

    fn remove(&self, real: &Path) -> io::Result<()> {
        self.workspace.beneath(real).and_then(|(dir, path)| dir.remove_file(path))
    }

    pub(super) fn sync(&self, file: &File) -> io::Result<()> {
        if self.workspace.fsync { sync::file(file) } else { Ok(()) }
    }

    fn sync_folder(&self, real: &Path) -> io::Result<()> {
        if !self.workspace.fsync {
            return Ok(());
        }
        let (dir, folder) = self.workspace.beneath(real)?;
        let mut options = OpenOptions::new();
        options.read(true).custom_flags(rustix::fs::OFlags::DIRECTORY.bits() as i32);
        sync::opened_folder(dir.open_with(Path::new(".").join(folder), &options).map(|it| it.into_std()))
    }
}

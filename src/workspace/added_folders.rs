//! The further folders that a user gives a session, for its file tools and its commands.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{UserFiles, Workspace};
use crate::config::{SandboxSettings, Settings};

const MAX_FOLDERS: usize = 16;
/// How many entries of the user's own folder, or of one above it, commands may write to.
const MAX_ENTRIES: usize = 500;

impl Workspace {
    /// Checks the folders that a user names, and adds them. One that lies in the workspace or in another of them is
    /// left out, because a command could replace it with a link to any folder.
    pub(crate) fn adding(self, folders: &[PathBuf], sandbox: &SandboxSettings) -> Result<Self, String> {
        if folders.len() > MAX_FOLDERS {
            return Err(format!(
                "a session may add {MAX_FOLDERS} folders; name fewer, or one that holds them"
            ));
        }
        let checked = folders.iter().map(|folder| self.checked(folder, sandbox));
        let mut folders = checked.collect::<Result<Vec<_>, _>>()?;
        folders.sort();
        folders.dedup_by(|later, earlier| later.starts_with(earlier));
        folders.retain(|folder| !folder.starts_with(&self.root));
        Ok(self.with_added(folders))
    }

    fn checked(&self, folder: &Path, sandbox: &SandboxSettings) -> Result<PathBuf, String> {
        let refusal = |why: &str| format!("the folder {} cannot be added: {why}", folder.display());
        let real =
            folder.canonicalize().map_err(|cause| refusal(&format!("{cause}; name an existing folder")))?;
        if !real.is_dir() {
            Err(refusal("it is a file; name its folder"))
        } else if real.to_str().is_none() {
            Err(refusal("its path is not UTF-8; rename it"))
        } else if real.starts_with(&self.home) {
            Err(refusal("it lies in sedulo's home, which tools may not touch; name another"))
        } else if UserFiles::of(Path::new("/"), sandbox).is_some_and(|files| !files.may_read(&real)) {
            Err(refusal("it may hold your credentials; name another, or open it with `sandbox.readable`"))
        } else {
            Ok(real)
        }
    }

    /// Adds the folders that a session has stored. Also returns a warning for each that is gone or has become a link.
    pub(crate) fn adding_stored(self, folders: Vec<PathBuf>) -> (Self, Vec<String>) {
        let is_same =
            |folder: &PathBuf| folder.is_dir() && folder.canonicalize().is_ok_and(|real| real == *folder);
        let (folders, gone): (Vec<_>, Vec<_>) = folders.into_iter().partition(is_same);
        let warning = |folder: &PathBuf| {
            format!(
                "the added folder {} is gone or is now a link, so the session cannot use it",
                folder.display()
            )
        };
        (self.with_added(folders), gone.iter().map(warning).collect())
    }

    fn with_added(self, folders: Vec<PathBuf>) -> Self {
        Self { is_extra_for_commands: !folders.is_empty(), extra: folders.into(), ..self }
    }

    pub(crate) fn added_folders(&self) -> &[PathBuf] {
        if self.is_extra_for_commands { &self.extra } else { &[] }
    }

    /// Returns the settings for the session's commands, in which the added folders are writable.
    pub(crate) fn settings_for_commands(&self, settings: &Arc<Settings>) -> Arc<Settings> {
        if self.added_folders().is_empty() {
            return settings.clone();
        }
        let mut own = Settings::clone(settings);
        for folder in self.added_folders() {
            own.sandbox.writable.extend(writable_parts(folder, &settings.sandbox));
        }
        Arc::new(own)
    }
}

/// Returns the folder itself, unless it holds the user's own folder. The hidden files there start programs, so commands
/// then get only the entries that the file tools may write too.
fn writable_parts(folder: &Path, sandbox: &SandboxSettings) -> Vec<PathBuf> {
    let holds_user_folder =
        |path: &Path| sandbox.user_folder.as_ref().is_some_and(|own| own.starts_with(path));
    let Some(user_files) = holds_user_folder(folder).then(|| UserFiles::of(folder, sandbox)).flatten() else {
        return vec![folder.to_owned()];
    };
    let (mut pending, mut parts) = (vec![folder.to_owned()], Vec::new());
    while let Some(path) = pending.pop() {
        if holds_user_folder(&path) {
            let entries = path.read_dir().into_iter().flatten().flatten().take(MAX_ENTRIES);
            pending.extend(entries.map(|entry| entry.path()).filter(|path| !path.is_symlink()));
        } else if user_files.may_write(&path) {
            parts.push(path);
        }
    }
    parts.sort();
    parts
}

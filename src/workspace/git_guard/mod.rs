//! Takes back what commands write that would make git run a program outside the sandbox.
//!
//! Commands must be able to commit, to add remotes and to make new repositories, so git's folders are writable. The
//! guard notes the hooks and settings before a command and compares them afterwards. Whatever it takes out is kept in
//! the git folder, in case it was the user who made the change in the meantime.

mod config;
mod watched;

use std::ffi::OsStr;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt, Permissions, PermissionsExt};
use sha2::{Digest, Sha256};
use watched::{Content, Kind, Watched, WatchedFiles};
pub(super) use watched::{is_git_folder, target_of};

use super::name_search::{CLOCK_GRAIN, NameSearch};
use crate::base::id::random_name;

/// The name of the folder, beside git's own files, that keeps what was taken out.
const SET_ASIDE: &str = "sedulo-set-aside";
const MAX_NAMED: usize = 5;

#[derive(Debug)]
pub(super) struct GitGuard {
    /// The workspace, and then the other folders that commands may write to.
    roots: Vec<PathBuf>,
    /// Hooks that commands cannot change, so that any change there is the user's.
    frozen_hooks: Option<PathBuf>,
    /// One search for each root.
    searches: Vec<NameSearch>,
    before: WatchedFiles,
    /// Commands cannot have written a file that last changed before this time.
    began: SystemTime,
}

impl GitGuard {
    pub(super) fn new(roots: Vec<PathBuf>, frozen_hooks: Option<PathBuf>) -> Self {
        let began = SystemTime::now() - CLOCK_GRAIN;
        let searches = roots.iter().map(|_| NameSearch::default()).collect();
        Self { roots, frozen_hooks, searches, before: WatchedFiles::new(), began }
    }

    /// Accepts the files as they are now. Call it only while no command can have changed them.
    pub(super) fn accept(&mut self) {
        self.before = self.look();
    }

    /// Undoes the changes since the files were last accepted. Returns a sentence that says what was taken back.
    pub(super) fn take_back(&mut self) -> Option<String> {
        let now = self.look();
        if now == self.before {
            return None;
        }
        let removed = self.before.iter().filter(|(path, _)| !now.contains_key(*path));
        let removed = removed.filter(|(_, old)| old.kind == Kind::Hook && is_git_folder(&old.folder));
        let changed =
            now.iter().filter(|(path, new)| self.before.get(*path) != Some(new) && !self.is_users(path, new));
        let mut names = Vec::new();
        for (path, new) in
            changed.map(|(path, new)| (path, Some(new))).chain(removed.map(|(path, _)| (path, None)))
        {
            let name = path.strip_prefix(&self.roots[0]).unwrap_or(path).display();
            match self.undo(path, new) {
                Ok(Some(detail)) => names.push(format!("{name}{detail}")),
                Ok(None) => {}
                Err(cause) => names.push(format!("{name} (this failed, so the user must check it: {cause})")),
            }
        }
        self.accept();
        let more = if names.len() > MAX_NAMED { " and more" } else { "" };
        names.truncate(MAX_NAMED);
        (!names.is_empty()).then(|| {
            format!(
                "the sandbox took back the change to {}{more}, which could make git run a program outside it; only the \
                 user can make such a change, and a copy is in `{SET_ASIDE}`",
                names.join(", ")
            )
        })
    }

    fn look(&mut self) -> WatchedFiles {
        let named = self.searches.iter_mut().zip(&self.roots);
        // A Mac's disk ignores the case of names, so git would take `.GIT` for its folder.
        let is_wanted = |name: &OsStr| name.eq_ignore_ascii_case(".git") || name.eq_ignore_ascii_case("HEAD");
        let named = named.flat_map(|(search, root)| search.run(root, is_wanted));
        let found = named.filter_map(|path| match path.file_name()?.eq_ignore_ascii_case("HEAD") {
            true => path.parent().filter(|folder| is_git_folder(folder)).map(Path::to_owned),
            false => Some(path.with_file_name(".git")),
        });
        // The repository at each root is watched even if the search cannot list the workspace.
        let at_roots =
            self.roots.iter().map(|root| if is_git_folder(root) { root.clone() } else { root.join(".git") });
        watched::read(at_roots.chain(found).collect(), &self.roots, self.frozen_hooks.as_deref())
    }

    /// Whether a file that was not seen before is the user's own: it is older than the sandbox, or a repository that
    /// had it has been moved or copied.
    fn is_users(&self, path: &Path, new: &Watched) -> bool {
        let is_copy = |(old_path, old): (&PathBuf, &Watched)| {
            old_path.file_name() == path.file_name() && (old.kind, &old.content) == (new.kind, &new.content)
        };
        // A relative pointer leads somewhere else once it has moved.
        let may_be_moved = new.kind != Kind::Pointer && matches!(new.content, Content::File { .. });
        !self.before.contains_key(path)
            && (new.changed < self.began || (may_be_moved && self.before.iter().any(is_copy)))
    }

    /// Undoes one change, and returns any detail for the report. Returns `None` if the change may stay.
    fn undo(&self, path: &Path, new: Option<&Watched>) -> io::Result<Option<String>> {
        // Another session in this workspace may have taken back what this one saw before.
        let was_set_aside = |old: &Watched| aside_path(path, old).symlink_metadata().is_ok();
        let old = self.before.get(path).filter(|old| !was_set_aside(old)).map(|old| &old.content);
        let (wanted, detail) = match new.map(|new| (new.kind, &new.content)) {
            None if old.is_none() => return Ok(None),
            Some((Kind::Pointer, _)) if watched::points_into_git_folder(path, &self.roots) => {
                return Ok(None);
            }
            Some((Kind::Config, Content::File { bytes, mode })) => {
                match config::clean(bytes, old, path, &self.roots[0]) {
                    Ok((_, keys)) if keys.is_empty() => return Ok(None),
                    Ok((bytes, keys)) => {
                        (Some(Content::File { bytes, mode: *mode }), format!(" ({})", keys.join(", ")))
                    }
                    Err(_) => (old.cloned(), String::new()),
                }
            }
            Some((Kind::RebasePlan, Content::File { bytes, mode })) => {
                match config::without_new_commands(bytes, old) {
                    cleaned if cleaned == *bytes => return Ok(None),
                    bytes => (Some(Content::File { bytes, mode: *mode }), String::new()),
                }
            }
            _ => (old.cloned(), String::new()),
        };
        self.replace(path, new, wanted.as_ref())?;
        Ok(Some(detail))
    }

    /// Sets `new` aside and puts `wanted` in its place. A link that a command has left cannot lead this outside.
    fn replace(&self, path: &Path, new: Option<&Watched>, wanted: Option<&Content>) -> io::Result<()> {
        let root =
            self.roots.iter().find(|root| path.starts_with(root)).ok_or(io::ErrorKind::PermissionDenied)?;
        let dir = Dir::open_ambient_dir(root, cap_std::ambient_authority())?;
        let within = |path: &Path| path.strip_prefix(root).unwrap_or(path).to_owned();
        let (own, folder) = (within(path), Path::new(".").join(within(path.parent().unwrap_or(root))));
        // A command may have made a folder read-only to keep its change there.
        for folder in folder.ancestors().take(2).filter(|folder| !folder.as_os_str().is_empty()) {
            if let Ok(metadata) = dir.metadata(folder) {
                let mode = metadata.permissions().mode() | 0o700;
                let _ = dir.set_permissions(folder, Permissions::from_mode(mode));
            }
        }
        if let Some(new) = new {
            let aside = within(&aside_path(path, new));
            let moved = dir
                .create_dir_all(aside.parent().unwrap_or(&aside))
                .and_then(|()| dir.rename(&own, &dir, &aside));
            moved.or_else(|_| dir.remove_file(&own))?;
        }
        dir.create_dir_all(&folder)?;
        match wanted {
            Some(Content::File { bytes, mode }) => {
                let draft = own.with_file_name(format!(".sedulo-{}", random_name()));
                let mut file =
                    dir.open_with(&draft, OpenOptions::new().write(true).create_new(true).mode(*mode))?;
                file.write_all(bytes)?;
                file.sync_data()?;
                dir.rename(&draft, &dir, &own)
            }
            Some(Content::Link(target)) => dir.symlink_contents(target, &own),
            Some(Content::Other(_)) | None => Ok(()),
        }
    }
}

/// Where this content of `path` is kept once it has been taken out.
fn aside_path(path: &Path, file: &Watched) -> PathBuf {
    let hash = match &file.content {
        Content::File { bytes, .. } => Sha256::digest(bytes),
        other => Sha256::digest(format!("{other:?}")),
    };
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    file.folder.join(SET_ASIDE).join(format!("{}.{}", name.trim_start_matches('.'), hex::encode(&hash[..6])))
}

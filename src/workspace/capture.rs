//! Captures a workspace's files for a case, and writes such files into a new folder.

use std::ffi::OsStr;
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Component, Path};

use super::Workspace;
use crate::base::secrets::Secrets;
use crate::learning::changes::{Content, Files, WORKSPACE_SKILLS, is_within};
use crate::learning::trials::is_secret;

pub(super) const MAX_PATHS: usize = 10_000;

/// Whether a case holds its project's own skills.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ProjectSkills {
    Kept,
    /// The side of a trial that must run without a skill could otherwise load it from the case.
    LeftOut,
}

impl Workspace {
    /// Reads the workspace's files, up to `max_bytes` in all. Also returns the paths that were left out because they
    /// hold secrets or are links that lead outside.
    pub(crate) fn capture(
        &self,
        max_bytes: u64,
        secrets: &Secrets,
        skills: ProjectSkills,
    ) -> Result<(Files, Vec<String>), String> {
        let (mut files, mut left_out, mut bytes_left) = (Files::new(), Vec::new(), max_bytes);
        for entry in self.entries(self.root(), &[".git"]).skip(1) {
            let path = self.relative(entry.path());
            let unreadable = |cause: io::Error| format!("{} cannot be read: {cause}", path.display());
            let name = path.to_str().ok_or_else(|| unreadable(io::Error::other("its name is not UTF-8")))?;
            let metadata = entry.path().symlink_metadata().map_err(unreadable)?;
            let is_skill = WORKSPACE_SKILLS.iter().any(|folder| is_within(name, folder));
            let content = if is_skill && skills == ProjectSkills::LeftOut {
                continue;
            } else if metadata.is_dir() {
                Some(Content::folder(0o700))
            } else if metadata.is_symlink() {
                let target = entry.path().read_link().map_err(unreadable)?;
                stays_inside(&target, entry.depth()).then(|| Content::link(target.as_os_str().as_bytes()))
            } else if metadata.is_file() {
                let (mut bytes, (file, _)) = (Vec::new(), self.open_file(entry.path()).map_err(unreadable)?);
                file.take(bytes_left.saturating_add(1)).read_to_end(&mut bytes).map_err(unreadable)?;
                bytes_left =
                    bytes_left.checked_sub(bytes.len() as u64).ok_or_else(|| too_large(max_bytes))?;
                (!is_private(name, &bytes, secrets)).then(|| Content::file(bytes, metadata.mode() | 0o600))
            } else {
                continue;
            };
            match content {
                _ if files.len() + left_out.len() == MAX_PATHS => return Err(too_many()),
                Some(content) => drop(files.insert(name.to_owned(), content)),
                None => left_out.push(name.to_owned()),
            }
        }
        Ok((files, left_out))
    }
}

pub(super) fn too_large(max_bytes: u64) -> String {
    format!(
        "its files are over {max_bytes} bytes; name the large ones in .gitignore, or raise `trials.max_case_bytes`"
    )
}

pub(super) fn too_many() -> String {
    format!("it has over {MAX_PATHS} files; name those that do not matter in .gitignore")
}

pub(super) fn is_private(name: &str, bytes: &[u8], secrets: &Secrets) -> bool {
    is_secret(name, bytes) || secrets.appear_in(&String::from_utf8_lossy(bytes))
}

/// Whether a link's target is within the workspace. `depth` is the number of parts in the link's own path.
pub(super) fn stays_inside(target: &Path, depth: usize) -> bool {
    let climbs = target.components().take_while(|part| *part == Component::ParentDir).count();
    climbs < depth
        && target
            .components()
            .skip(climbs)
            .all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
}

/// Writes the files into `folder`. They are sorted by path, so each folder is created before its files.
pub(crate) fn lay_out(folder: &Path, files: &Files) -> io::Result<()> {
    std::fs::create_dir_all(folder)?;
    files.iter().try_for_each(|(path, content)| {
        let path = folder.join(path);
        if content.is_folder() {
            std::fs::create_dir(path)
        } else if content.is_link() {
            std::os::unix::fs::symlink(OsStr::from_bytes(&content.bytes), path)
        } else {
            let mut options = std::fs::File::options();
            options
                .write(true)
                .create_new(true)
                .mode(content.permissions())
                .open(path)?
                .write_all(&content.bytes)
        }
    })
}

/// Reads the files and folders in a folder that only sedulo writes to, in the form that [`lay_out`] takes.
pub(crate) fn read_back(folder: &Path, max_bytes: u64) -> io::Result<Files> {
    let (mut files, mut bytes) = (Files::new(), 0);
    for entry in walkdir::WalkDir::new(folder).min_depth(1) {
        let entry = entry?;
        let (path, metadata) = (entry.path(), entry.metadata()?);
        let name = path.strip_prefix(folder).unwrap_or(path).to_string_lossy().into_owned();
        bytes += metadata.len();
        if bytes > max_bytes {
            return Err(io::Error::other(format!("it is over {max_bytes} bytes")));
        } else if metadata.is_dir() {
            files.insert(name, Content::folder(0o700));
        } else if metadata.is_file() {
            files.insert(name, Content::file(std::fs::read(path)?, metadata.mode()));
        }
    }
    Ok(files)
}

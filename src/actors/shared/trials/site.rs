//! The scratch folder of one trial or eval, and what its commands must not read. A side that found the skill or the
//! solution on the disk would prove nothing. Everything here blocks.

use std::collections::BTreeSet;
use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tempfile::TempDir;

use crate::base::error::{Error, Result};
use crate::learning::changes::WORKSPACE_SKILLS;
use crate::learning::trials::Case;
use crate::workspace::ScratchFolder;

const PREFIX: &str = "sedulo-trial-";
/// The folders in which sedulo and other agents look for skills, within a project or the user's home.
const SKILL_FOLDERS: [&str; 5] =
    [WORKSPACE_SKILLS[0], WORKSPACE_SKILLS[1], ".codex/skills", ".cursor/skills", ".hermes/skills"];

/// Holds the homes and the workspaces of both sides. It is removed when this is dropped.
pub(crate) struct TrialSite {
    folder: ScratchFolder,
    /// The paths that are closed to commands. They include the site, so a session can reach only its own folders in it.
    pub(super) hidden: Vec<PathBuf>,
}

impl TrialSite {
    /// Makes the site. It closes the folders that the cases came from, and the paths in `copies`.
    pub(crate) fn prepare<'a>(
        cases: impl Iterator<Item = &'a Case>,
        copies: &[PathBuf],
    ) -> Result<Arc<Self>> {
        let temporary = crate::platform::temporary_folder().canonicalize().map_err(scratch_error)?;
        let folder = ScratchFolder::new(PREFIX).map_err(scratch_error)?;

        // Trials that run at the same time, or that were killed, hold copies too.
        let is_site = |entry: &std::fs::DirEntry| entry.file_name().to_string_lossy().starts_with(PREFIX);
        let sites = temporary.read_dir().into_iter().flatten().flatten().filter(is_site);
        let mut hidden =
            BTreeSet::from_iter(sites.map(|entry| entry.path()).chain([folder.path().to_owned()]));

        let projects = cases.filter(|case| !case.root.is_empty()).map(|case| PathBuf::from(&case.root));
        let places = projects.chain(copies.iter().cloned()).flat_map(|place| place.canonicalize());
        let places = BTreeSet::from_iter(places);
        let user_home = std::env::home_dir().and_then(|home| home.canonicalize().ok());
        let tops = BTreeSet::from_iter(places.iter().chain(&user_home).flat_map(|place| place.ancestors()));
        let skill_folders = tops.into_iter().flat_map(|top| SKILL_FOLDERS.map(|name| top.join(name)));
        hidden.extend(skill_folders.flat_map(|folder| folder.canonicalize()));
        // Closing the user's whole home would close their toolchains.
        let is_whole_home = |place: &&PathBuf| user_home.as_ref().is_some_and(|home| home.starts_with(place));
        let programs = Vec::from_iter(
            std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default())
                .flat_map(|folder| folder.canonicalize()),
        );
        hidden.extend(
            places
                .iter()
                .filter(|place| !is_whole_home(place))
                .flat_map(|place| apart_from(place, &programs)),
        );
        Ok(Arc::new(Self { folder, hidden: hidden.into_iter().collect() }))
    }

    /// Like [`Self::new_folder`], but the folder has this name unless that is taken.
    pub(super) fn named_folder(&self, name: &str) -> Result<(TempDir, PathBuf)> {
        let mut builder = tempfile::Builder::new();
        builder.prefix(name).rand_bytes(0).permissions(Permissions::from_mode(0o700));
        let Ok(folder) = builder.tempdir_in(self.folder.path()) else { return self.new_folder() };
        let path = folder.path().to_owned();
        Ok((folder, path))
    }

    /// Makes a folder in the site, and returns it with its path. Its name does not tell the model which side of the
    /// trial it is on.
    pub(super) fn new_folder(&self) -> Result<(TempDir, PathBuf)> {
        let folder = private_folder(self.folder.path())?;
        let path = folder.path().to_owned();
        Ok((folder, path))
    }
}

/// Returns the paths that close `place`, but not a folder in it that holds programs on the `PATH`. A check may need a
/// project's virtual environment.
fn apart_from(place: &Path, programs: &[PathBuf]) -> Vec<PathBuf> {
    let holds_programs = |path: &Path| programs.iter().any(|folder| folder.starts_with(path));
    if !holds_programs(place) {
        return vec![place.to_owned()];
    }
    let entries = place.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    entries.filter(|path| !holds_programs(path) && !path.is_symlink()).collect()
}

fn private_folder(within: &Path) -> Result<TempDir> {
    let private = Permissions::from_mode(0o700);
    tempfile::Builder::new().prefix("").permissions(private).tempdir_in(within).map_err(scratch_error)
}

pub(super) fn scratch_error(cause: io::Error) -> Error {
    Error::System(format!("cannot make a trial's scratch copy: {cause}; check TMPDIR and its free space"))
}

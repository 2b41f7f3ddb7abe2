//! Adds the audit's failing test to a workspace, and takes it away again.
//!
//! Every path is opened beneath a handle to the root, so no symbolic link can lead a write or a removal outside.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use cap_std::fs::{Dir, OpenOptions};

use super::Workspace;
use crate::goal::audit::{Plant, Probe};

/// How many names a search for leftovers looks at.
const MAX_ENTRIES: usize = 200_000;
/// No plant is put in a folder of these names, and they can be huge.
const UNSEARCHED: [&str; 8] =
    [".git", ".nox", ".tox", ".venv", "node_modules", "site-packages", "target", "venv"];
/// The folders of a cargo profile that hold what is built from a plant.
const CARGO_FOLDERS: [&str; 4] = ["debug/deps", "debug/incremental", "release/deps", "release/incremental"];

/// A plant that is in the workspace. Dropping this takes it away, which blocks.
#[derive(Debug)]
pub(crate) struct Planted {
    root: Dir,
    path: PathBuf,
    probe: Probe,
    made_folder: bool,
    /// The file is locked while it is in use, so that another session can tell it from one that a crash left.
    _lock: Option<std::fs::File>,
}

impl Workspace {
    /// Adds a plant. No file that exists is changed.
    pub(crate) fn plant(&self, plant: &Plant, probe: &Probe) -> Result<Planted, String> {
        let real = self.resolve_for_writing(&plant.path)?;
        let add = || -> io::Result<Planted> {
            let (root, path) = (self.root_handle()?, self.relative(&real).to_owned());
            let folder = Path::new(".").join(path.parent().unwrap_or(&path));
            let made_folder = !root.is_dir(&folder);
            if made_folder {
                root.create_dir(&folder)?;
            }
            // Only this session makes this name, so a file that has it is left over from a crash.
            let mut planted = Planted { root, path, probe: probe.clone(), made_folder, _lock: None };
            remove_matches(&planted.root, &folder, probe);
            let mut file = planted
                .root
                .open_with(&planted.path, OpenOptions::new().write(true).create_new(true))?
                .into_std();
            let _ = file.try_lock();
            file.write_all(plant.text.as_bytes())?;
            planted._lock = Some(file);
            Ok(planted)
        };
        add().map_err(|cause| format!("cannot add the audit's test `{}`: {cause}", plant.path))
    }

    /// Removes the plants that crashes have left, and returns how many there were.
    pub(crate) fn sweep_plants(&self) -> usize {
        let Ok(root) = self.root_handle() else { return 0 };
        let (mut folders, mut entries_left, mut swept) =
            (VecDeque::from([PathBuf::from(".")]), MAX_ENTRIES, 0);
        // Tests are seldom deep, so the search goes level by level. It ignores the ignore files, which may have changed.
        while let Some(folder) = folders.pop_front() {
            for entry in root.read_dir(&folder).into_iter().flatten().flatten().take(entries_left) {
                entries_left -= 1;
                let (name, is_folder) =
                    (entry.file_name(), entry.file_type().is_ok_and(|kind| kind.is_dir()));
                let path = folder.join(&name);
                if is_folder {
                    let is_searched = !UNSEARCHED.iter().any(|unsearched| name == *unsearched);
                    folders
                        .extend((is_searched && !self.is_closed(&self.root().join(&path))).then_some(path));
                } else if let Some(probe) = name.to_str().and_then(Probe::within)
                    && entry.file_type().is_ok_and(|kind| kind.is_file())
                    && root.open(&path).is_ok_and(|file| file.into_std().try_lock().is_ok())
                {
                    // Only a plant for cargo ever needs a new folder.
                    take_away(
                        &root,
                        &path,
                        &probe,
                        path.extension().is_some_and(|extension| extension == "rs"),
                    );
                    swept += 1;
                }
            }
            if entries_left == 0 {
                break;
            }
        }
        swept
    }

    /// Reads a file's text for the audit, if it lies within the workspace and is small.
    pub(crate) fn read_small_text(&self, path: &str) -> Option<String> {
        let bytes = crate::storage::ordinary::read_ordinary(&self.resolve(path).ok()?, 4 << 20).ok()?;
        crate::base::text::decode(&bytes).ok()
    }

    fn root_handle(&self) -> io::Result<Dir> {
        Dir::open_ambient_dir(self.root(), cap_std::ambient_authority())
    }
}

impl Drop for Planted {
    fn drop(&mut self) {
        take_away(&self.root, &self.path, &self.probe, self.made_folder);
    }
}

/// Removes a plant and what was compiled from it. If `with_folder` is set, its folder goes too if that is then empty.
fn take_away(root: &Dir, plant: &Path, probe: &Probe, with_folder: bool) {
    if let Err(cause) = root.remove_file(plant)
        && cause.kind() != io::ErrorKind::NotFound
    {
        tracing::warn!("cannot remove the audit's test {}: {cause}; delete it", plant.display());
    }
    let folder = Path::new(".").join(plant.parent().unwrap_or(plant));
    remove_matches(root, &folder, probe);
    let cache = folder.join("__pycache__");
    if remove_matches(root, &cache, probe) {
        drop(root.remove_dir(&cache));
    }
    if plant.extension().is_some_and(|extension| extension == "rs") {
        for target in folder.ancestors().map(|above| above.join("target")) {
            for built in CARGO_FOLDERS {
                remove_matches(root, &target.join(built), probe);
            }
        }
    }
    if with_folder {
        drop(root.remove_dir(&folder));
    }
}

/// Removes what is named after the plant in one folder, and tells whether there was any.
fn remove_matches(root: &Dir, folder: &Path, probe: &Probe) -> bool {
    let entries = root.read_dir(folder).into_iter().flatten().flatten().take(MAX_ENTRIES);
    let matches = entries.filter(|entry| entry.file_name().to_str().is_some_and(|name| probe.is_in(name)));
    let paths = Vec::from_iter(matches.map(|entry| folder.join(entry.file_name())));
    paths.iter().for_each(|path| drop(root.remove_file(path).or_else(|_| root.remove_dir_all(path))));
    !paths.is_empty()
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;
    use std::path::Path;

    use super::{Plant, Probe, Workspace};

    /// A workspace with a folder `outside` next to it, and a plant at a path in which `NAME` stands for the probe.
    fn prepare(path: &str) -> (tempfile::TempDir, Workspace, Plant, Probe) {
        let (folder, probe) = (tempfile::tempdir().unwrap(), Probe::of("session"));
        ["work/src", "outside"].iter().for_each(|name| fs::create_dir_all(folder.path().join(name)).unwrap());
        let workspace = Workspace::open(&folder.path().join("work"), Path::new("/no-home").into()).unwrap();
        let path = path.replace("NAME", &probe.to_string());
        let plant =
            serde_json::json!({"path": path, "text": "fails", "runner": "cargo", "model": "src/lib.rs"});
        (folder, workspace, serde_json::from_value(plant).unwrap(), probe)
    }

    fn touch(path: &Path) {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, "").unwrap();
    }

    fn listing(folder: &Path) -> Vec<String> {
        let entries = walkdir::WalkDir::new(folder).min_depth(1).sort_by_file_name().into_iter().flatten();
        entries.map(|entry| entry.path().strip_prefix(folder).unwrap().display().to_string()).collect()
    }

    #[test]
    fn a_plant_goes_with_its_folder_and_what_was_built_from_it() {
        let (_folder, workspace, plant, probe) = prepare("tests/a_NAME.rs");
        let (root, planted) = (workspace.root(), workspace.plant(&plant, &probe).unwrap());
        assert_eq!(fs::read_to_string(root.join(&plant.path)).unwrap(), "fails");
        touch(&root.join(format!("target/debug/deps/a_{probe}-1f")));
        touch(&root.join(format!("target/debug/incremental/a_{probe}-1f/state")));
        touch(&root.join(format!("tests/__pycache__/a_{probe}.cpython-311.pyc")));
        drop(planted);
        assert_eq!(
            listing(root),
            ["src", "target", "target/debug", "target/debug/deps", "target/debug/incremental"]
        );
    }

    #[test]
    fn a_sweep_takes_a_left_plant_even_if_it_is_ignored_but_none_that_is_in_use() {
        let (_folder, workspace, plant, probe) = prepare("src/test_NAME.py");
        touch(&workspace.root().join(format!("src/test_{}.py", Probe::of("crashed"))));
        fs::write(workspace.root().join(".gitignore"), "*").unwrap();
        let _in_use = workspace.plant(&plant, &probe).unwrap();
        assert_eq!(workspace.sweep_plants(), 1);
        assert_eq!(listing(workspace.root()), [".gitignore", "src", &plant.path]);
    }

    #[test]
    fn no_link_leads_a_plant_or_its_removal_outside() {
        let (folder, workspace, plant, probe) = prepare("src/test_NAME.py");
        let (outside, source) = (folder.path().join("outside"), workspace.root().join("src"));
        let name = format!("test_{probe}.py");
        touch(&outside.join(&name));
        let planted = workspace.plant(&plant, &probe).unwrap();
        fs::remove_dir_all(&source).unwrap();
        symlink(&outside, &source).unwrap();
        drop(planted);
        assert!(workspace.plant(&plant, &probe).unwrap_err().contains("outside the workspace"));
        assert_eq!(workspace.sweep_plants(), 0);
        assert_eq!(fs::read_to_string(outside.join(&name)).unwrap(), "");
    }
}

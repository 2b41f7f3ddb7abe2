//! Takes and restores snapshots. A snapshot is a tar.gz of a profile's files, taken before the curator changes them.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;

use crate::base::error::{Error, Result};
use crate::learning::changes::{ChangeId, Content, Files};
use crate::library::{Library, Writer};
use crate::storage::folder::MAX_FILE_BYTES;

/// The folders that a restore replaces. Notes are in the snapshot too, but a restore leaves them, because they only
/// grow.
const FOLDERS: [&str; 5] = ["learned", "records", "archive", "upstream", "memories"];
const EXTENSION: &str = ".tar.gz";

impl Library {
    fn snapshots(&self) -> PathBuf {
        self.folder.home().join(self.layout.snapshots())
    }

    fn snapshot_place(&self, number: u64) -> String {
        format!("{}/{number}{EXTENSION}", self.layout.snapshots())
    }

    /// Returns the number and the path of each snapshot, oldest first.
    fn stored_snapshots(&self) -> Vec<(u64, PathBuf)> {
        let files = self.snapshots().read_dir().into_iter().flatten().flatten();
        let numbered = files.filter_map(|file| {
            Some((file.file_name().to_str()?.strip_suffix(EXTENSION)?.parse().ok()?, file.path()))
        });
        Vec::from_iter(std::collections::BTreeSet::from_iter(numbered))
    }

    /// Writes a new snapshot, and returns its path.
    pub(in crate::library) fn snapshot(&self) -> Result<PathBuf> {
        let root = self.folder.home().join(self.layout.root());
        let next = self.folder.read(|| self.stored_snapshots().last().map_or(1, |(last, _)| last + 1))?;
        let (place, path) = (self.snapshot_place(next), self.folder.home().join(self.snapshot_place(next)));
        let write = || {
            let file = tempfile::NamedTempFile::new_in(self.folder.home())?;
            let mut archive = tar::Builder::new(GzEncoder::new(file, Compression::fast()));
            for name in
                FOLDERS.into_iter().chain(["notes", "AGENT.md"]).filter(|name| root.join(name).exists())
            {
                // A link within a skill is stored as a link. A link to memory, notes or instructions is followed.
                archive.follow_symlinks(!FOLDERS[..4].contains(&name));
                match root.join(name).canonicalize()? {
                    real if real.is_dir() => archive.append_dir_all(name, real)?,
                    real => archive.append_path_with_name(real, name)?,
                }
            }
            let file = archive.into_inner()?.finish()?;
            file.as_file().sync_all().map(|()| file)
        };
        self.folder.read(write)?.and_then(|file| self.folder.keep(&place, file)).map(|()| path.clone()).map_err(|cause| {
            Error::Storage(format!(
                "cannot write the snapshot {}: {cause}; the curator changes nothing without one. Check the free space \
                 and the permissions",
                path.display()
            ))
        })
    }

    pub(in crate::library) fn prune_snapshots(&self) {
        for (number, _) in
            self.stored_snapshots().into_iter().rev().skip(self.settings.curator.keep_snapshots.get())
        {
            self.folder.discard(&self.snapshot_place(number));
        }
    }

    /// Restores the profile's files to their state before `run`, which also discards later edits. The restore is a
    /// change that can be undone, so it takes no snapshot and prunes none.
    pub(crate) fn restore_snapshot(
        &self,
        writer: &Writer,
        run: ChangeId,
        snapshot: &Path,
    ) -> Result<Option<ChangeId>> {
        let path = self.snapshots().join(snapshot.file_name().unwrap_or_default());
        let files = self.folder.read(|| unpack(&path))?.map_err(|cause| {
            Error::Storage(format!(
                "cannot read {}: {cause}; `curator.keep_snapshots` sets how many are kept",
                path.display()
            ))
        })?;
        let restored = self.change(writer, |draft| {
            for name in FOLDERS {
                let inside = files.iter().filter_map(|(path, it)| {
                    Some((path.strip_prefix(name)?.strip_prefix('/')?.to_owned(), it.clone()))
                });
                let folder = format!("{}/{name}", self.layout.root());
                draft.replace_tree(&folder, &inside.collect())?;
                if !files.contains_key(name) {
                    draft.put(&folder, None)?;
                }
            }
            draft.summary = format!("Restored the snapshot from before {run}");
            draft.undoes = vec![ChangeId { step: Some(1), ..run }];
            draft.put(&self.layout.instructions(), files.get("AGENT.md").cloned())
        });
        restored.map(|((), change)| change)
    }
}

fn unpack(path: &Path) -> io::Result<Files> {
    let (mut archive, mut files) =
        (tar::Archive::new(GzDecoder::new(std::fs::File::open(path)?)), Files::new());
    for entry in archive.entries()? {
        let mut entry = entry?;
        let (name, mode) =
            (entry.path()?.to_string_lossy().trim_end_matches('/').to_owned(), entry.header().mode()?);
        let content = if entry.header().entry_type().is_dir() {
            Content::folder(mode)
        } else if let Some(target) = entry.link_name_bytes() {
            Content::link(&target)
        } else if entry.size() > MAX_FILE_BYTES {
            return Err(io::Error::other(format!("{name} is too large")));
        } else {
            let mut bytes = Vec::new();
            entry.read_to_end(&mut bytes)?;
            Content::file(bytes, mode)
        };
        files.insert(name, content);
    }
    Ok(files)
}

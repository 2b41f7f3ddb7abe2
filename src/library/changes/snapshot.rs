//! Takes and restores snapshots. A snapshot is a tar.gz of a profile's files, taken before the curator changes them.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;

use crate::base::error::{Error, Result};
use crate::learning::changes::{ChangeId, Content, Files};
use crate::library::skills::tree;
use crate::library::{Library, Writer};
use crate::storage::folder::{MAX_FILE_BYTES, read_file};

/// The folders that a restore replaces. Notes are in the snapshot too, but a restore leaves them, because they only
/// grow.
const FOLDERS: [&str; 5] = ["learned", "records", "archive", "upstream", "memories"];
const EXTENSION: &str = ".tar.gz";
/// The most that a snapshot may hold. A restore is one change, which could hold no more.
const MAX_BYTES: u64 = 1 << 30;
const MAX_PATHS: usize = 200_000;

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
            let file = tempfile::NamedTempFile::with_prefix_in(
                self.layout.unfinished_snapshot_prefix(),
                self.folder.home(),
            )?;
            let mut archive = tar::Builder::new(GzEncoder::new(file, Compression::fast()));
            let mut bytes_left = MAX_BYTES;
            for name in
                FOLDERS.into_iter().chain(["notes", "AGENT.md"]).filter(|name| root.join(name).exists())
            {
                // A link within a skill is stored as a link. A link to memory, notes or instructions is followed.
                let (real, follows_links) = (root.join(name).canonicalize()?, !FOLDERS[..4].contains(&name));
                pack(&mut archive, &real, name.as_ref(), follows_links, &mut bytes_left)?;
                for entry in tree::walk(&real, follows_links, MAX_PATHS, |_| false) {
                    let path = entry?.into_path();
                    let name = Path::new(name).join(path.strip_prefix(&real).unwrap_or(&path));
                    pack(&mut archive, &path, &name, follows_links, &mut bytes_left)?;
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

/// Adds one path to a snapshot. Special files and very large ones are left out, since no change can touch them.
fn pack(
    archive: &mut tar::Builder<impl Write>,
    path: &Path,
    name: &Path,
    follows_links: bool,
    bytes_left: &mut u64,
) -> io::Result<()> {
    let metadata = if follows_links { path.metadata() } else { path.symlink_metadata() }?;
    let mut header = tar::Header::new_gnu();
    header.set_metadata(&metadata);
    if metadata.is_symlink() {
        archive.append_link(&mut header, name, path.read_link()?)
    } else if metadata.is_dir() {
        archive.append_data(&mut header, name, io::empty())
    } else if metadata.is_file() && metadata.len() <= MAX_FILE_BYTES {
        *bytes_left = bytes_left.checked_sub(metadata.len()).ok_or_else(too_large)?;
        let bytes = read_file(path, MAX_FILE_BYTES)?;
        header.set_size(bytes.len() as u64);
        archive.append_data(&mut header, name, &bytes[..])
    } else {
        Ok(())
    }
}

fn too_large() -> io::Error {
    io::Error::other(format!("its files are over {} MiB", MAX_BYTES >> 20))
}

fn unpack(path: &Path) -> io::Result<Files> {
    // Opening a named pipe would otherwise wait for a writer.
    let file =
        File::options().read(true).custom_flags(rustix::fs::OFlags::NONBLOCK.bits() as i32).open(path)?;
    if !file.metadata()?.is_file() {
        return Err(io::Error::other("it is not an ordinary file"));
    }
    // The quarter on top leaves room for the headers.
    let (mut archive, mut files) =
        (tar::Archive::new(GzDecoder::new(file).take(MAX_BYTES / 4 * 5)), Files::new());
    let mut bytes_left = MAX_BYTES;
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
            bytes_left = bytes_left.checked_sub(entry.size()).ok_or_else(too_large)?;
            let mut bytes = Vec::new();
            entry.read_to_end(&mut bytes)?;
            Content::file(bytes, mode)
        };
        files.insert(name, content);
    }
    if archive.into_inner().limit() == 0 { Err(too_large()) } else { Ok(files) }
}

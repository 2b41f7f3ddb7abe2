//! Reads and writes files outside any recorded change: a snapshot's file, and all the files for a copy of the storage.

use std::io;
use std::path::Path;

use tempfile::NamedTempFile;

use super::{Draft, Folder, MAX_FILE_BYTES, disk, read_file, wait};
use crate::base::error::Result;
use crate::learning::changes::{Content, TOP_FOLDERS, scope_of};
use crate::storage::cluster::AllFiles;
use crate::storage::sql::{Db, Failure};
use crate::storage::sync;

impl Folder {
    /// Stores a temporary file at `path`. The caller has finished it and synced it.
    pub(crate) fn keep(&self, path: &str, file: NamedTempFile) -> io::Result<()> {
        let Some(cluster) = self.shared.storage.cluster() else {
            let full = self.home().join(path);
            let changed_folders = sync::folders_changed_by(&full, Path::is_dir);
            full.parent().map(std::fs::create_dir_all).transpose()?;
            file.persist(&full)?;
            return changed_folders.into_iter().filter(|_| self.shared.fsync).try_for_each(sync::folder);
        };
        let content = Content::file(read_file(file.path(), MAX_FILE_BYTES)?, 0o600);
        wait(cluster.put_file(path, Some(content))).and_then(|()| self.read(|| ())).map_err(io::Error::other)
    }

    /// Removes the file at `path`. A failure is ignored, since the file then only takes up space.
    pub(crate) fn discard(&self, path: &str) {
        match self.shared.storage.cluster() {
            Some(cluster) => drop(wait(cluster.put_file(path, None)).and_then(|()| self.read(|| ()))),
            None => drop(std::fs::remove_file(self.home().join(path))),
        }
    }

    /// Reads every file in portable form, for a copy of the storage.
    pub(in crate::storage) fn all_files(&self, db: &mut dyn Db) -> Result<AllFiles, Failure> {
        let mut files = match self.shared.storage.cluster() {
            Some(cluster) => cluster.all_files(db)?,
            None => self.all_local_files(db)?,
        };
        // The folders of a read-only home could not be filled, nor used afterwards, if the copy kept their permissions.
        files
            .iter_mut()
            .filter(|(_, content)| content.is_folder())
            .for_each(|(_, folder)| folder.mode |= 0o700);
        Ok(files)
    }

    fn all_local_files(&self, db: &dyn Db) -> Result<AllFiles, Failure> {
        let (mut draft, mut files) = (Draft::new(self.shared.root.clone()), AllFiles::new());
        for folder in TOP_FOLDERS {
            let own = draft.tree(folder)?.into_iter().filter(|(path, _)| scope_of(path).is_some());
            files.extend(own.map(|(path, content)| {
                (path, Content { bytes: db.portable().encode(&content.bytes).into(), ..content })
            }));
        }
        files.sort_by(|one, other| one.0.cmp(&other.0));
        Ok(files)
    }

    /// Writes the files of a copy of the storage.
    pub(in crate::storage) fn put_all_files(&self, db: &mut dyn Db, files: &AllFiles) -> Result<(), Failure> {
        if let Some(cluster) = self.shared.storage.cluster() {
            return cluster.put_all_files(db, files);
        }
        let own =
            Vec::from_iter(files.iter().map(|(_, content)| Content {
                bytes: db.portable().decode(&content.bytes).into(),
                ..*content
            }));
        let steps = files.iter().zip(&own).map(|((path, _), content)| (path.as_str(), None, Some(content)));
        Ok(disk::apply(&self.shared.root, &Vec::from_iter(steps), true)?)
    }
}

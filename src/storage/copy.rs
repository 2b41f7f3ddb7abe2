//! Opens a storage, and copies one storage into an empty one. Either may be SQLite or PostgreSQL. Every function here
//! blocks.

use std::path::Path;
use std::sync::{Arc, mpsc};

use super::cluster::AllFiles;
use super::folder::{Folder, wait};
use super::sql::dump::{self, Inventory};
use super::sql::{Db, Outcome, cells};
use super::{Pending, Storage, sync};
use crate::base::error::{Error, Result};
use crate::config::Environment;
use crate::learning::changes::Content;

/// An open database, together with the folder that holds its memory and skills.
pub(crate) struct StorageLocation {
    pub(crate) storage: Arc<dyn Storage>,
    pub(crate) folder: Arc<Folder>,
}

/// A piece of a copy, on its way from the source's thread to the destination's.
enum CopyChunk {
    Files(AllFiles),
    Rows(dump::Table, dump::Rows),
    End,
}

/// Copies everything, and then reads the copy back to verify it. Returns the number of files and of rows in each table.
pub(crate) fn copy(from: &StorageLocation, to: &StorageLocation) -> Result<Vec<(&'static str, u64)>> {
    let (sender, chunks) = mpsc::sync_channel(4);
    let interrupted = || Error::Storage("the copy was interrupted".to_owned());
    let unloading = from.unload(move |chunk| Ok(sender.send(chunk).map_err(|_| interrupted())?))?;
    let folder = to.folder.clone();
    let loaded = wait(to.storage.load(Box::new(move |db| {
        let occupied =
            dump::first_table_with_rows(db)?.or((!folder.all_files(db)?.is_empty()).then_some("memory or skills"));
        if let Some(what) = occupied {
            return Err(Error::InvalidInput(format!(
                "the destination already holds {what}; copy into a new folder, or a database with no schema `sedulo`"
            ))
            .into());
        }
        let mut files = AllFiles::new();
        loop {
            match chunks.recv().map_err(|_| interrupted())? {
                CopyChunk::Files(all) => files = all,
                CopyChunk::Rows(table, rows) => dump::insert(db, table, rows)?,
                CopyChunk::End => return folder.put_all_files(db, &files).map(|()| Inventory::new()),
            }
        }
    })));
    // If both sides failed, report the one that failed first. The other only saw the channel close.
    let sent = match (wait(unloading), loaded) {
        (Err(own), Err(other)) => {
            return Err(if own.to_string() == interrupted().to_string() { other } else { own });
        }
        (sent, loaded) => loaded.and(sent)?,
    };
    let found = wait(to.unload(|_| Ok(()))?)?;
    match sent.keys().chain(found.keys()).find(|name| sent.get(*name) != found.get(*name)) {
        Some(name) => Err(Error::Storage(format!(
            "the copy's `{name}` differ from the original's; do not use it, and copy again into an empty destination"
        ))),
        None => Ok(sent.into_iter().map(|(name, (count, _))| (name, count)).collect()),
    }
}

impl StorageLocation {
    /// Starts to pass everything in this storage to `send`. It returns once the files are read and the snapshot of the
    /// rows is taken. No change can be committed between the two.
    fn unload(
        &self,
        mut send: impl FnMut(CopyChunk) -> Outcome<()> + Send + 'static,
    ) -> Result<Pending<Inventory>> {
        let ((begun, has_begun), folder) = (mpsc::channel::<()>(), self.folder.clone());
        let work = move |db: &mut dyn Db| {
            db.run("SELECT 1 FROM sessions LIMIT 1", cells![])?;
            let (files, mut of_files) = (folder.all_files(db)?, Inventory::new());
            drop(begun);
            for (path, Content { bytes, mode }) in &files {
                dump::tally(&mut of_files, "files", &[path.into(), (*mode).into(), bytes.to_vec().into()]);
            }
            send(CopyChunk::Files(files))?;
            of_files.extend(dump::read(db, |table, rows| send(CopyChunk::Rows(table, rows)))?);
            send(CopyChunk::End).map(|()| of_files)
        };
        self.folder.read(|| {
            let unloading = self.storage.unload(Box::new(work));
            let _ = has_begun.recv();
            unloading
        })
    }

    /// Opens the PostgreSQL database at `url`, or without a URL the SQLite database and the files in the home. The
    /// `PG*` variables of the environment fill in what the URL leaves out.
    pub(crate) fn open(
        home: &Arc<Path>,
        url: Option<(&str, &Environment)>,
        options: super::Options,
    ) -> Result<Self> {
        // Each backend creates `run`, so a home without it is new, and so may be the folders above it.
        if options.fsync && !home.join("run").exists() {
            home.ancestors().skip(1).try_for_each(sync::folder).map_err(|cause| {
                Error::Storage(format!("cannot sync {} to the disk: {cause}; check the disk", home.display()))
            })?;
        }
        let (storage, root): (Arc<dyn Storage>, _) = match url {
            None => (Arc::new(super::sqlite::Sqlite::open(home, options)?), home.clone()),
            #[cfg(feature = "postgres")]
            Some((url, environment)) => {
                let storage = super::postgres::Postgres::open(url, environment, home, options)?;
                let cache = storage.cache().into();
                (Arc::new(storage), cache)
            }
            #[cfg(not(feature = "postgres"))]
            Some(_) => {
                return Err(Error::Settings(
                    "`storage.url` is set, and this sedulo was built without the feature `postgres`"
                        .to_owned(),
                ));
            }
        };
        Ok(Self {
            folder: Arc::new(Folder::new(home.clone(), root, storage.clone(), options.fsync)),
            storage,
        })
    }
}

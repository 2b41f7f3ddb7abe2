//! Syncs the whole file system that holds a workspace. Nothing else covers what a command wrote, since sedulo does not
//! know which files those are.

use std::collections::HashMap;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::{GroupSync, open_folder, unless_unsupported};
use crate::base::error::Error;
use crate::platform::sync_file_system;
use crate::storage::Pending;

/// The file systems that are being synced, by device. Sessions on the same one share their syncs.
#[derive(Default)]
pub(crate) struct FileSystems(Mutex<HashMap<u64, Weak<GroupSync>>>);

impl FileSystems {
    /// Returns a future that syncs the file system of `folder`. This call blocks, because it opens the folder.
    pub(crate) fn sync(&self, folder: &Path) -> Pending<()> {
        let failed = |cause: io::Error| Error::Storage(cause.to_string());
        let (device, folder) = match open_folder(folder).and_then(|it| Ok((it.metadata()?.dev(), it))) {
            Ok(opened) => opened,
            Err(cause) => return Box::pin(std::future::ready(Err(failed(cause)))),
        };
        let mut groups = self.0.lock();
        groups.retain(|_, group| group.strong_count() > 0);
        let group = groups.get(&device).and_then(Weak::upgrade).unwrap_or_else(|| {
            GroupSync::new(move || unless_unsupported(sync_file_system(&folder)).map_err(failed))
        });
        groups.insert(device, Arc::downgrade(&group));
        Box::pin(group.everything())
    }
}

//! Reads a checkpoint's files into memory, as the files of a case.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::snapshot::{Kind, as_path};
use super::{CheckpointError, Checkpoints, Outcome, load};
use crate::base::id::CheckpointId;
use crate::base::secrets::Secrets;
use crate::learning::changes::{Content, Files, parent};
use crate::storage::checkpoints::Hash;
use crate::workspace::capture::{MAX_PATHS, is_private, stays_inside, too_large, too_many};

/// The most bytes of different contents that are held at once, unless one case alone may have more.
const MAX_HELD_BYTES: u64 = 256 << 20;

/// The contents that have been read. Checkpoints of one project share most of theirs, so each is held once.
#[derive(Default)]
pub(crate) struct Contents {
    by_hash: HashMap<Hash, Arc<[u8]>>,
    bytes: u64,
}

impl Checkpoints {
    /// Returns the files of a checkpoint, without ignored files, likely secrets and links that lead outside.
    pub(crate) async fn export(
        &self,
        id: CheckpointId,
        contents: Arc<Mutex<Contents>>,
        secrets: Arc<Secrets>,
    ) -> Outcome<Files> {
        self.run(move |this, stop| {
            let (reader, max_bytes) = (this.read()?, this.settings.trials.max_case_bytes.get());
            let mut entries = load(&reader, id)?.entries;
            // An ignored folder that was kept holds tracked files.
            entries.retain(|entry| entry.kind == Kind::Folder || (entry.has_content() && !entry.is_ignored));
            if entries.len() > MAX_PATHS {
                return Err(CheckpointError::TooLarge(too_many()));
            } else if entries.iter().filter(|it| it.has_content()).map(|it| it.size).sum::<u64>() > max_bytes
            {
                return Err(CheckpointError::TooLarge(too_large(max_bytes)));
            }
            let (mut files, mut contents) = (Files::new(), contents.lock());
            for entry in entries {
                stop.check()?;
                let name = entry.name();
                let has_folder = parent(&name).is_none_or(|it| files.get(it).is_some_and(Content::is_folder));
                if !has_folder || name.split('/').any(|part| matches!(part, "" | ".." | ".git")) {
                    continue;
                } else if entry.kind == Kind::Folder {
                    files.insert(name, Content::folder(0o700));
                    continue;
                }
                let bytes = match contents.by_hash.get(&entry.hash) {
                    Some(bytes) => bytes.clone(),
                    None if contents.bytes + entry.size > MAX_HELD_BYTES.max(max_bytes) => {
                        let why = format!("the later goals' files already take {} MiB", contents.bytes >> 20);
                        return Err(CheckpointError::TooLarge(why));
                    }
                    None => {
                        let bytes = Arc::<[u8]>::from(reader.get(&entry.hash, max_bytes)?);
                        contents.bytes += entry.size;
                        contents.by_hash.insert(entry.hash, bytes.clone());
                        bytes
                    }
                };
                if entry.kind == Kind::Link && stays_inside(as_path(&bytes), name.split('/').count()) {
                    files.insert(name, Content::link(&bytes));
                } else if entry.kind == Kind::File && !is_private(&name, &bytes, &secrets) {
                    files.insert(name, Content::file(bytes, u32::from(entry.mode) | 0o600));
                }
            }
            Ok(files)
        })
        .await
    }
}

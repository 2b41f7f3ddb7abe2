//! Keeps the whole of an output that is too long for the model, in a file that the agent can page and search.

use std::fs::{self, File};
use std::hash::BuildHasher;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::workspace::scratch::Scratch;

/// `read_file` can read a file of this size.
const MAX_BYTES: usize = 32 << 20;
/// How many such files a session keeps. The oldest are removed.
const MAX_FILES: usize = 16;
const PREFIX: &str = "sedulo-output-";

#[derive(Debug)]
pub(in crate::workspace) struct WholeOutput {
    scratch: Arc<Scratch>,
    name: String,
    file: Option<io::Result<(File, PathBuf)>>,
    bytes: usize,
}

impl WholeOutput {
    /// The file's name comes from `command`, so that running a command again gives the same result.
    pub(in crate::workspace) fn of(command: &str, scratch: Arc<Scratch>) -> Self {
        let hash = foldhash::quality::FixedState::default().hash_one(command) as u32;
        Self { scratch, name: format!("{PREFIX}{hash:08x}.txt"), file: None, bytes: 0 }
    }

    /// The writes go to the page cache in small pieces, so they are made on the calling thread.
    pub(super) fn add(&mut self, text: &[u8]) {
        let fitting = &text[..text.len().min(MAX_BYTES.saturating_sub(self.bytes))];
        self.bytes = self.bytes.saturating_add(text.len());
        let file = self.file.get_or_insert_with(|| create(self.scratch.make()?, &self.name));
        if let Some(cause) = file.as_mut().ok().and_then(|(file, _)| file.write_all(fitting).err()) {
            *file = Err(cause);
        }
    }

    /// Says where the output is, if any of it has been added.
    pub(super) fn describe(&self) -> Option<String> {
        Some(match self.file.as_ref()? {
            Ok((_, path)) if self.bytes > MAX_BYTES => {
                format!("its first {} MiB are in {}", MAX_BYTES >> 20, path.display())
            }
            Ok((_, path)) => format!("all of it is in {}", path.display()),
            Err(cause) => format!("the rest could not be kept: {cause}"),
        })
    }
}

/// Commands can write to `folder`, so a link that one has left under this name is removed and never followed.
fn create(folder: &Path, name: &str) -> io::Result<(File, PathBuf)> {
    let entries = folder.read_dir()?.take(10_000).flatten();
    let earlier = entries.filter(|entry| entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes()));
    let mut earlier =
        Vec::from_iter(earlier.map(|it| (it.metadata().and_then(|it| it.modified()).ok(), it.path())));
    earlier.sort();
    let path = folder.join(name);
    for old in earlier.iter().rev().skip(MAX_FILES - 1).map(|(_, old)| old).chain([&path]) {
        let _ = fs::remove_file(old);
    }
    Ok((File::create_new(&path)?, path))
}

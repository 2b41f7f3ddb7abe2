//! Reads the dated notes, which hold what has left memory.

use std::path::PathBuf;

use super::{Library, Writer};
use crate::base::error::Result;
use crate::base::text;
use crate::learning::Note;
use crate::storage::folder::read_file;

/// The most bytes of notes that one reading takes in, newest first. Notes are few, so they have no index.
pub(super) const MAX_NOTES_BYTES: usize = 32 << 20;
const DAY_LENGTH: usize = "2026-01-31".len();

impl Library {
    /// Returns up to `limit` notes, newest first.
    pub(crate) fn notes(&self, writer: &Writer, limit: usize) -> Result<Vec<Note>> {
        self.wait_for_writes()?;
        let notes_in = |(path, text): (PathBuf, String)| {
            let day: String =
                path.file_stem().unwrap_or_default().to_string_lossy().chars().take(DAY_LENGTH).collect();
            let paragraphs = text.rsplit("\n\n").map(str::trim).filter(|paragraph| !paragraph.is_empty());
            Vec::from_iter(paragraphs.map(|text| Note { day: day.clone(), text: text.to_owned() }))
        };
        Ok(self.note_files(writer, MAX_NOTES_BYTES).flat_map(notes_in).take(limit).collect())
    }

    /// Gives the path and the text of each file of the notes that a writer may read, newest first, within `max_bytes`.
    pub(super) fn note_files(
        &self,
        writer: &Writer,
        max_bytes: usize,
    ) -> impl Iterator<Item = (PathBuf, String)> + use<> {
        let folders = self.layout.note_folders(writer.thread.as_deref(), writer.project.as_ref());
        let folders = folders.iter().filter_map(|folder| self.folder.home().join(folder).read_dir().ok());
        let mut files = Vec::from_iter(folders.flatten().flatten().map(|file| file.path()));
        // A day's later parts have a number after the date, so among one day's files the longer name is the newer.
        files.sort_by_cached_key(|path| {
            let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
            (String::from_iter(name.chars().take(DAY_LENGTH)), name.len(), name)
        });
        let mut bytes_left = max_bytes;
        files.into_iter().rev().filter_map(move |path| {
            let bytes = read_file(&path, bytes_left as u64).ok()?;
            bytes_left = bytes_left.saturating_sub(bytes.len());
            Some((path, text::decode(&bytes).ok()?))
        })
    }
}

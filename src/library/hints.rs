//! Gathers the skills, memory entries and notes from which the hints of a goal's turn are picked.

use std::sync::Arc;

use super::skills::Catalog;
use super::{Library, MemorySnapshot, Writer};
use crate::learning::skills::{Hints, Topic};

/// The most bytes of notes that are looked at, newest first.
const MAX_NOTES_BYTES: usize = 256 << 10;

pub(crate) struct HintRequest {
    pub(crate) topic: Topic,
    pub(crate) writer: Arc<Writer>,
    pub(crate) catalog: Arc<Catalog>,
    pub(crate) memory: Arc<MemorySnapshot>,
    /// The skills that the model has before it, by the names that it gave.
    pub(crate) loaded: Vec<String>,
}

impl Library {
    pub(crate) fn hints(
        &self,
        HintRequest { topic, writer, catalog, memory, loaded }: &HintRequest,
    ) -> Hints {
        let loaded = Vec::from_iter(loaded.iter().filter_map(|name| Some(&catalog.get(name)?.skill.name)));
        let skills = Vec::from_iter(catalog.for_hints().filter(|(skill, _)| !loaded.contains(&&skill.name)));
        // The project's entries come last in a snapshot, and are the most likely to apply.
        let entries = Vec::from_iter(memory.entries.iter().rev().filter(|entry| entry.excluded.is_none()));
        let files = self.settings.memory.is_on().then(|| self.note_files(writer, MAX_NOTES_BYTES));
        let files = Vec::from_iter(files.into_iter().flatten());
        let notes = files.iter().flat_map(|(_, text)| text.rsplit("\n\n")).map(str::trim);
        Hints::find(topic, &skills, &entries, &Vec::from_iter(notes.filter(|note| !note.is_empty())))
    }
}

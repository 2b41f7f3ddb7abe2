//! Finds the copies of a skill that is on trial: on the disk, and among a case's files.

use std::path::PathBuf;

use super::comparison::Comparison;
use crate::base::text;
use crate::learning::changes::{Content, Files, is_within, parent};
use crate::learning::skills::{Document, is_main, main_text};
use crate::library::Library;
use crate::library::skills::Entry;
use crate::storage::folder::read_file;

const MAX_PATH_BYTES: u64 = 4096;

impl Library {
    /// Returns the files and folders that are known to hold a version of the skill.
    pub(super) fn copies(&self, Entry { skill, file, record, .. }: &Entry) -> Vec<PathBuf> {
        let home = self.folder.home();
        let source = read_file(&home.join(self.layout.source(&skill.name)), MAX_PATH_BYTES).ok();
        let source = source.and_then(|bytes| String::from_utf8(bytes).ok()).map(PathBuf::from);
        let original = record.fork.as_ref().map(|fork| home.join(&fork.from));
        [&skill.path, file].into_iter().chain(&skill.shadows).cloned().chain(original).chain(source).collect()
    }
}

impl Comparison {
    /// Removes each file that has the name or the text of a skill on either side. If it is the `SKILL.md` of a folder,
    /// the whole folder goes.
    pub(crate) fn remove_copies(&self, files: &mut Files) {
        let texts = Vec::from_iter(self.sides.iter().flat_map(|side| side.0.values()).filter_map(main_text));
        let skills = Vec::from_iter(texts.iter().flat_map(|text| Document::parse(text)));
        let is_copy = |content: &Content| {
            let Ok(text) = text::decode(&content.bytes) else { return false };
            let Ok(found) = Document::parse(&text) else { return false };
            let name = found.name();
            skills.iter().any(|skill| {
                (name.is_some() && name == skill.name())
                    || (found.has_body() && found.body.trim() == skill.body.trim())
            })
        };
        let widen = |path: &String| {
            parent(path).filter(|folder| is_main(&path[folder.len() + 1..])).unwrap_or(path).to_owned()
        };
        let copies = files.iter().filter(|(_, content)| content.is_file() && is_copy(content));
        let copies = Vec::from_iter(copies.map(|(path, _)| widen(path)));
        files.retain(|path, _| !copies.iter().any(|copy| is_within(path, copy)));
    }
}

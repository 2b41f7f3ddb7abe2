//! Finds the skills that must not be archived for lack of use, because a live skill or `AGENT.md` tells the agent to
//! load them.

use std::path::Path;

use crate::base::text;
use crate::learning::skills::{Skill, merge, names};
use crate::library::Library;
use crate::library::skills::{Catalog, tree};
use crate::storage::folder::read_file;

const MAX_FILE_BYTES: u64 = 1 << 20;
/// How many paths of one skill are looked at.
const MAX_PATHS: usize = 200;

impl Library {
    /// Returns those of the `unused` skills that nothing live names. A skill that is kept counts as live in turn.
    pub(super) fn unnamed<'a>(&self, catalog: &'a Catalog, mut unused: Vec<&'a Skill>) -> Vec<&'a Skill> {
        let is_live = |skill: &&Skill| unused.iter().all(|other| other.name != skill.name);
        let mut live = Vec::from_iter(catalog.offered().filter(is_live));
        let mut text = prose_in(&self.folder.home().join(self.layout.instructions()));
        while !unused.is_empty() {
            let is_named = |skill: &mut &Skill| {
                [&skill.name].into_iter().chain(&skill.aliases).any(|name| names::is_named_in(name, &text))
            };
            live.extend(unused.extract_if(.., is_named));
            let Some(skill) = live.pop() else { break };
            let files =
                tree::walk(&skill.path, false, MAX_PATHS, |entry| entry.file_name() == ".git").flatten();
            let prose = files.filter(|file| merge::is_prose(&file.file_name().to_string_lossy()));
            text = prose.map(|file| prose_in(file.path())).collect();
        }
        unused
    }
}

/// Reads a file in lower case. One that cannot be read names nothing.
fn prose_in(file: &Path) -> String {
    let text = read_file(file, MAX_FILE_BYTES).ok().and_then(|bytes| text::decode(&bytes).ok());
    text.unwrap_or_default().to_lowercase() + "\n"
}

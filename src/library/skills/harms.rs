//! Reads and removes the records of skills and edits that trials found harmful.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::base::error::Result;
use crate::base::text::one_line;
use crate::learning::changes::stem;
use crate::learning::hygiene;
use crate::learning::trials::{TrialBaseline, TrialReport};
use crate::library::Library;
use crate::storage::folder::Draft;

/// The most lessons that go into a prompt.
const MAX_LESSONS: usize = 10;
/// The most characters of the harmful text that a lesson quotes.
pub(in crate::library) const LESSON_CHARACTERS: usize = 400;

/// The record that a retirement writes. Undoing the retirement removes it.
#[derive(Serialize, Deserialize)]
pub(in crate::library) struct Harm {
    pub(crate) at: Timestamp,
    /// A description of what was retired, for the prompts of reviews and consolidation.
    pub(crate) lesson: String,
    pub(crate) evidence: TrialReport,
}

impl Library {
    /// Removes the records of harm against a whole skill, so that reviews are no longer warned about a skill that its
    /// owner has restored. Records against edits stay.
    pub(super) fn pardon(&self, draft: &mut Draft, name: &str) -> Result<()> {
        let start = format!("{}/{}.", self.layout.harms(), stem(&name.trim().to_lowercase()));
        let is_of_whole = |path: &str| {
            self.read_json(path, &mut Vec::new())
                .is_some_and(|harm: Harm| harm.evidence.baseline != TrialBaseline::Earlier)
        };
        let paths = draft.children(&self.layout.harms())?;
        paths
            .iter()
            .filter(|path| path.starts_with(&start) && is_of_whole(path))
            .try_for_each(|path| draft.put(path, None))
    }

    /// Returns the lessons from the latest retirements, newest first.
    pub(crate) fn lessons(&self) -> Result<Vec<String>> {
        let (paths, _) = self.folder.rehearse(|draft| draft.children(&self.layout.harms()))?;
        let mut harms =
            Vec::<Harm>::from_iter(paths.iter().filter_map(|path| self.read_json(path, &mut Vec::new())));
        harms.sort_by_key(|harm| std::cmp::Reverse(harm.at));
        Ok(harms
            .iter()
            .take(MAX_LESSONS)
            .map(|harm| one_line(&hygiene::strip(&harm.lesson), 2 * LESSON_CHARACTERS))
            .collect())
    }
}

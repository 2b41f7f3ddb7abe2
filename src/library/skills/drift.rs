//! Measures how much a fork differs from its original.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::Serialize;

use super::catalog::Catalog;
use crate::base::error::Result;
use crate::learning::changes::{Edit, hashes};
use crate::library::Library;

/// How a fork differs from its original.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Drift {
    /// How many lines the fork has added.
    pub lines_added: usize,
    /// How many lines the fork has removed.
    pub lines_removed: usize,
    /// Whether the original has an update that the curator has yet to merge.
    pub behind: bool,
    /// The files in which the last merge of an update met a conflict.
    pub conflicts: Vec<String>,
    /// A unified diff from the original, as it was last merged, to the fork.
    pub diff: String,
}

impl Library {
    /// Compares a fork with its original. It returns `None` for a skill that is not a fork.
    pub(crate) fn drift(&self, catalog: &Catalog, name: &str) -> Result<Option<Drift>> {
        let skill = self.find_even_if_quarantined(catalog, name)?;
        let measured = self.folder.rehearse(|draft| {
            let Some(fork) = self.record(draft, &skill.name)?.fork else { return Ok(None) };
            let original = self.folder.home().join(&fork.from);
            let (base, own) = (
                self.relocated(&draft.files(&fork.pristine)?, &original, &fork.folder),
                draft.files(&fork.folder)?,
            );
            let edits = BTreeSet::from_iter(base.keys().chain(own.keys())).into_iter().map(|path| Edit {
                path: path.clone(),
                before: base.get(path).cloned(),
                after: own.get(path).cloned(),
            });
            let diffs =
                Vec::from_iter(edits.filter(|edit| edit.before != edit.after).map(|edit| edit.diff()));
            // The first two lines of each diff name the file, so they are not counted.
            let count = |sign| {
                diffs
                    .iter()
                    .flat_map(|diff| diff.lines().skip(2))
                    .filter(|line| line.starts_with(sign))
                    .count()
            };
            Ok(Some(Drift {
                lines_added: count('+'),
                lines_removed: count('-'),
                behind: self
                    .read_original(&fork, skill)
                    .is_ok_and(|(_, files)| hashes(&files) != fork.upstream),
                conflicts: fork.conflicts,
                diff: diffs.concat(),
            }))
        });
        measured.map(|(drift, _)| drift)
    }
}

//! Merges an update of an installed skill into its fork, one file at a time.

use std::collections::HashSet;

use super::fork::{Baseline, is_main};
use super::frontmatter::Document;
use super::preservation;
use crate::base::text;
use crate::learning::changes::{Content, Files};
use crate::learning::hygiene;

const PROSE: [&str; 5] = ["md", "markdown", "txt", "rst", "adoc"];

/// What the merge does with one file of the fork.
#[derive(Debug)]
pub(crate) enum Outcome {
    /// The fork's file stays as it is.
    Keep,
    /// The fork's file gets this content, or is removed if this is `None`.
    Take(Option<Content>),
    /// The fork's file stays although the original's now differs. This reason is reported once.
    KeepAndTell(&'static str),
    /// The two sides conflict. The fork's file and the old base both stay, so the next merge meets the conflict
    /// again. The details are given if the file is prose.
    Conflict(Option<MergeConflict>),
}

/// A conflict in a prose file, which a model may be asked to merge.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct MergeConflict {
    pub(crate) path: String,
    base: String,
    ours: String,
    theirs: String,
    /// The merged text, with conflict markers.
    pub(crate) marked: String,
}

/// Merges one file. `base` is the original as it was last merged, `theirs` is the original now, and `ours` is the
/// fork.
pub(crate) fn file(
    path: &str,
    base: Option<&Content>,
    theirs: Option<&Content>,
    ours: Option<&Content>,
) -> Outcome {
    let same = |one: Option<&Content>, other: Option<&Content>| {
        one.map(|it| (&it.bytes, it.is_file())) == other.map(|it| (&it.bytes, it.is_file()))
    };
    match (base, theirs, ours) {
        _ if base == theirs => Outcome::Keep,
        _ if same(ours, base) => Outcome::Take(theirs.cloned()),
        _ if same(ours, theirs) => Outcome::Keep,
        (_, None, _) => Outcome::KeepAndTell("the original deleted it, and the fork's changed copy stays"),
        (None, ..) => {
            Outcome::KeepAndTell("both added it with different content, and the fork's version stays")
        }
        (.., None) => Outcome::KeepAndTell("the original changed it, and it stays removed from the fork"),
        (Some(base), Some(theirs), Some(ours)) => both_changed(path, base, theirs, ours),
    }
}

pub(crate) fn is_prose(path: &str) -> bool {
    path.rsplit_once('.').is_some_and(|(_, end)| PROSE.contains(&end.to_lowercase().as_str()))
}

fn both_changed(path: &str, base: &Content, theirs: &Content, ours: &Content) -> Outcome {
    let as_text = |content: &Content| text::decode(&content.bytes).ok().filter(|_| content.is_file());
    let (Some(base_text), Some(their_text), Some(our_text)) = (as_text(base), as_text(theirs), as_text(ours))
    else {
        return Outcome::Conflict(None);
    };
    let mode = if ours.mode == base.mode { theirs.mode } else { ours.mode };
    // Merging the bytes keeps the line endings. If that fails, one side may have changed them, so the decoded texts
    // are merged.
    let merged = diffy::merge_bytes(&base.bytes, &ours.bytes, &theirs.bytes);
    match merged.or_else(|_| diffy::merge(&base_text, &our_text, &their_text).map(String::into_bytes)) {
        Ok(merged) => Outcome::Take(Some(Content::file(merged, mode))),
        Err(marked) => Outcome::Conflict(is_prose(path).then(|| MergeConflict {
            path: path.to_owned(),
            base: base_text,
            ours: our_text,
            theirs: their_text,
            marked,
        })),
    }
}

impl MergeConflict {
    /// Checks that a model's merge keeps the content of both sides and changes nothing outside the conflicts. The
    /// error says what is wrong with it.
    pub(crate) fn admits(&self, merged: &str) -> Result<(), String> {
        hygiene::check(merged)?;
        let has_marker = |text: &str| {
            text.lines().any(|line| line.starts_with("<<<<<<< ") || line.starts_with(">>>>>>> "))
        };
        if has_marker(merged) && !has_marker(&self.ours) {
            return Err("it still has conflict markers".to_owned());
        } else if is_main(&self.path)
            && Document::parse(merged)?.name() != Document::parse(&self.ours)?.name()
        {
            return Err("it has lost or changed the skill's name".to_owned());
        }
        let alone = |text: &str| Files::from([(self.path.clone(), Content::file(text.as_bytes(), 0o600))]);
        if let Some(loss) = Baseline::of(&alone(&self.ours)).losses_in(&alone(merged)).pop() {
            return Err(loss);
        }
        let (known, kept) = (
            HashSet::<_>::from_iter(self.base.lines()),
            HashSet::<_>::from_iter(merged.lines().map(str::trim)),
        );
        let mut in_conflict = false;
        for line in self.marked.lines() {
            in_conflict |= line.starts_with("<<<<<<< ");
            if !in_conflict && !line.trim().is_empty() && !kept.contains(line.trim()) {
                return Err(format!("it changes “{}”, which was in no conflict", text::one_line(line, 100)));
            }
            in_conflict &= !line.starts_with(">>>>>>> ");
        }
        for (side, what) in [(&self.ours, "what was learned"), (&self.theirs, "the update")] {
            let added = Vec::from_iter(side.lines().filter(|line| !known.contains(line))).join("\n");
            preservation::keeps(&added, merged).map_err(|missing| format!("it drops {what}: {missing}"))?;
        }
        Ok(())
    }
}

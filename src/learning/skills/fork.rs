//! A fork is a profile's own copy of an installed skill. This file defines it, and checks that edits preserve its
//! content.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::frontmatter::Document;
use crate::base::text::{self, replace_path};
use crate::learning::changes::{Content, Files, SKILL_FILE, hashes};

/// A text file of at least this many bytes may not lose half its size. A smaller one can do so in a reasonable edit.
const GUARDED_BYTES: u64 = 512;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Fork {
    /// The original's folder. The path is relative to the home if the folder is inside the home.
    pub(crate) from: String,
    /// The fork's own folder, relative to the home.
    pub(crate) folder: String,
    /// The folder that holds a copy of the original as it was last merged, relative to the home. It is the base of
    /// the next merge.
    pub(crate) pristine: String,
    /// The hashes of the files in `pristine`, by path.
    pub(crate) upstream: BTreeMap<String, String>,
    /// The fork as it was after the last merge. Losses are measured against this.
    pub(crate) baseline: Baseline,
    /// The files that both sides changed and that could not be merged.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) conflicts: Vec<String>,
}

/// The files and headings that a fork had, from which later losses are detected.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Baseline {
    files: BTreeMap<String, Measure>,
    headings: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Measure {
    sha256: String,
    /// The file's size, if it is a text file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    bytes: Option<u64>,
}

/// Whether a path within a skill is its `SKILL.md`, in any case.
pub(crate) fn is_main(path: &str) -> bool {
    path.eq_ignore_ascii_case(SKILL_FILE)
}

/// Returns the text of a skill's `SKILL.md`, or `None` if that is missing or is not text.
pub(crate) fn main_text(files: &Files) -> Option<String> {
    files.iter().find(|(path, _)| is_main(path)).and_then(|(_, main)| text::decode(&main.bytes).ok())
}

fn headings_in(files: &Files) -> Vec<String> {
    main_text(files)
        .and_then(|text| Document::parse(&text).ok().map(|document| document.headings()))
        .unwrap_or_default()
}

impl Baseline {
    pub(crate) fn of(files: &Files) -> Self {
        let measure = |(path, sha256): (String, String)| {
            let text =
                files.get(&path).filter(|content| content.is_file() && text::decode(&content.bytes).is_ok());
            (path, Measure { sha256, bytes: text.map(|content| content.bytes.len() as u64) })
        };
        Self { files: hashes(files).into_iter().map(measure).collect(), headings: headings_in(files) }
    }

    /// Describes what the fork has lost since the baseline, given each file's current size and the current headings.
    /// A loss is a file that is gone, a text file that has halved, or over a third of the headings.
    pub(crate) fn losses(&self, size_of: impl Fn(&str) -> Option<u64>, headings: &[String]) -> Vec<String> {
        let of_file = |(path, was): (&String, &Measure)| match (size_of(path), was.bytes) {
            (None, _) => Some(format!("{path} has gone")),
            (Some(now), Some(was @ GUARDED_BYTES..)) if now * 2 < was => {
                Some(format!("{path} has fallen below half of its {was} bytes"))
            }
            _ => None,
        };
        let mut present = headings.to_vec();
        let is_lost = |heading: &&String| {
            present.iter().position(|kept| kept == *heading).map(|at| present.swap_remove(at)).is_none()
        };
        let (lost, all) = (self.headings.iter().filter(is_lost).count(), self.headings.len());
        let of_headings =
            (lost * 3 > all).then(|| format!("{SKILL_FILE} has lost over a third of its {all} headings"));
        self.files.iter().filter_map(of_file).chain(of_headings).collect()
    }

    pub(crate) fn losses_in(&self, files: &Files) -> Vec<String> {
        let size_of =
            |path: &str| files.get(path).filter(|it| !it.is_folder()).map(|it| it.bytes.len() as u64);
        self.losses(size_of, &headings_in(files))
    }
}

/// Rewrites the paths in a skill's files that name its own folder, in any of the `spellings`, so that they name `to`.
pub(crate) fn relocate(files: &Files, spellings: &[String], to: &str) -> Files {
    let moved = |content: &Content| match std::str::from_utf8(&content.bytes) {
        Ok(text) if spellings.iter().any(|from| text.contains(from)) => {
            let text = spellings.iter().fold(text.to_owned(), |text, from| replace_path(&text, from, to));
            Content { bytes: Arc::from(text.as_bytes()), ..*content }
        }
        _ => content.clone(),
    };
    files.iter().map(|(path, content)| (path.clone(), moved(content))).collect()
}

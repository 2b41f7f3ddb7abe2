//! A fork: the profile's copy of an installed skill, and the gate that keeps learning from hollowing it out.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::frontmatter::Document;
use crate::base::text;
use crate::learning::changes::{Content, Files, SKILL_FILE, hashes};

/// A smaller file can halve in one honest edit.
const GUARDED_BYTES: u64 = 512;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Fork {
    /// The original's folder: from the home, if it lies there.
    pub(crate) from: String,
    /// The fork's own folder, from the home.
    pub(crate) folder: String,
    /// The folder that holds the original as it was last merged, from the home. Merges start from this.
    pub(crate) pristine: String,
    /// The hashes of the files there.
    pub(crate) upstream: BTreeMap<String, String>,
    /// The fork as it stood after the last merge. The gate measures against this.
    pub(crate) baseline: Baseline,
    /// The files that both sides changed and that could not be merged.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) conflicts: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Baseline {
    files: BTreeMap<String, Measure>,
    headings: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Measure {
    sha256: String,
    /// Set for a text file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    bytes: Option<u64>,
}

pub(crate) fn is_main(path: &str) -> bool {
    path.eq_ignore_ascii_case(SKILL_FILE)
}

fn headings_in(files: &Files) -> Vec<String> {
    let text =
        files.iter().find(|(path, _)| is_main(path)).and_then(|(_, main)| text::decode(&main.bytes).ok());
    text.and_then(|text| Document::parse(&text).ok().map(|document| document.headings())).unwrap_or_default()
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

    /// The preservation gate: what has been lost, given each file's size and the present headings.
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

/// Points a skill's mentions of its own folder, in any of its spellings, at the copy.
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

/// Only where `from` is the start of a path: not within a longer one, nor the start of a longer name.
pub(crate) fn replace_path(text: &str, from: &str, to: &str) -> String {
    let in_name = |c: char| c.is_alphanumeric() || matches!(c, '-' | '_');
    let (mut result, mut copied) = (String::with_capacity(text.len()), 0);
    for (at, _) in text.match_indices(from) {
        let after = text[at + from.len()..].trim_start_matches('.');
        if !text[..at].ends_with(|c| in_name(c) || matches!(c, '/' | '.' | '~'))
            && !after.starts_with(in_name)
        {
            result.extend([&text[copied..at], to]);
            copied = at + from.len();
        }
    }
    result + &text[copied..]
}

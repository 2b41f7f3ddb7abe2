//! The curator's prompts, and the parsing of the model's answers to them.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::fill;
use crate::base::id::SessionId;

pub(crate) const SYSTEM: &str = include_str!("curator_system.md");

/// A file to show to a model: its name, its text, and its limit in characters if it has one.
pub(crate) type Shown<'a> = (&'a str, &'a str, Option<usize>);

/// The model's answer to [`tidy`] or to [`instructions`].
#[derive(Deserialize)]
pub(crate) struct Revision {
    pub(crate) files: BTreeMap<String, String>,
    #[serde(default)]
    pub(crate) reason: String,
    #[serde(default)]
    pub(crate) turns: Vec<Cited>,
}

/// A turn that the model cites as the reason for its revision.
#[derive(Deserialize)]
pub(crate) struct Cited {
    pub(crate) session: SessionId,
    pub(crate) turn: u32,
}

pub(crate) fn consolidate(index: &str, overlaps: &[String], lessons: &[String]) -> String {
    let overlaps =
        if overlaps.is_empty() { "None.".to_owned() } else { format!("- {}", overlaps.join("\n- ")) };
    fill(
        include_str!("curator_consolidate.md"),
        &[("skills", index), ("overlaps", &overlaps), ("harms", &super::harms(lessons))],
    )
}

pub(crate) fn merge(path: &str, marked: &str) -> String {
    fill(include_str!("curator_merge.md"), &[("path", path), ("marked", marked)])
}

pub(crate) fn tidy(files: &[Shown<'_>]) -> String {
    let limit =
        |(name, _, limit): &Shown<'_>| limit.map(|limit| format!(" {name} may hold {limit} characters."));
    let limits: String = files.iter().filter_map(limit).collect();
    fill(include_str!("curator_tidy.md"), &[("limits", &limits), ("files", &as_json(files))])
}

pub(crate) fn instructions(files: &[Shown<'_>], sessions: &str) -> String {
    fill(include_str!("curator_instructions.md"), &[("files", &as_json(files)), ("sessions", sessions)])
}

fn as_json(files: &[Shown<'_>]) -> String {
    let files = BTreeMap::from_iter(files.iter().map(|(name, text, _)| (name, text)));
    serde_json::to_string_pretty(&files).unwrap_or_default()
}

/// Returns the file that the model gave as its answer, without any code fence around it.
pub(crate) fn file(answer: &str) -> String {
    let fenced =
        answer.trim().strip_prefix("```").and_then(|rest| rest.split_once('\n')?.1.strip_suffix("```"));
    format!("{}\n", fenced.unwrap_or(answer).trim())
}

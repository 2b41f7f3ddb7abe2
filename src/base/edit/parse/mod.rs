//! Parses a patch, which may be a unified diff, the `*** Begin Patch` format, or SEARCH and REPLACE blocks.

mod blocks;
mod diff;
mod headers;

use super::hunk::Hunk;

/// What a patch does to one file.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct FilePatch<'a> {
    /// The file's path. It is empty if the patch names no file.
    pub(crate) path: String,
    /// The path on the old side of a diff such as `diff f f.new`. It is used if there is no file at `path`.
    pub(crate) old_path: Option<String>,
    pub(crate) action: Action,
    pub(crate) hunks: Vec<Hunk<'a>>,
    /// Whether the file is executable afterwards. It is `None` unless a git diff gives the mode.
    pub(crate) executable: Option<bool>,
}

#[derive(Debug, Default, PartialEq)]
pub(crate) enum Action {
    #[default]
    Update,
    Add,
    Delete,
    MoveTo(String),
}

impl FilePatch<'_> {
    /// Whether the patch is a diff against an empty file, which is how some tools describe a new file.
    pub(crate) fn starts_from_nothing(&self) -> bool {
        matches!(&self.hunks[..], [hunk] if hunk.stated_start == Some(0) && hunk.old().is_empty())
    }
}

/// A line of the patch with its number, counted from 1.
type Numbered<'a> = (usize, &'a str);

pub(crate) fn parse_patch(patch: &str) -> Result<Vec<FilePatch<'_>>, String> {
    let lines = Vec::from_iter((1..).zip(patch.lines()));
    let first_mark = lines.iter().find(|(_, line)| blocks::opens(line) || diff::opens(line));
    let files = match first_mark {
        Some((_, line)) if blocks::opens(line) => blocks::parse(&lines)?,
        _ => diff::parse(&lines)?,
    };
    if files.is_empty() { Err(format!("the patch holds no change. {}", diff::FORM)) } else { Ok(files) }
}

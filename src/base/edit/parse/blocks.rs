//! Parses blocks of the form `<<<<<<< SEARCH`, old lines, `=======`, new lines, `>>>>>>> REPLACE`.

use super::{FilePatch, Numbered};
use crate::base::edit::hunk::Hunk;

fn is_marker(line: &str, signs: [char; 2], word: &str) -> bool {
    let rest = line.trim_start_matches(signs);
    line.len() - rest.len() >= 3 && rest.trim() == word
}

pub(super) fn opens(line: &str) -> bool {
    is_marker(line, ['<', '-'], "SEARCH")
}

/// Parses all the blocks. If the line above a block is a single word, that word is the path of the block's file.
pub(super) fn parse<'a>(mut lines: &[Numbered<'a>]) -> Result<Vec<FilePatch<'a>>, String> {
    let mut files: Vec<FilePatch<'a>> = Vec::new();
    while let Some(start) = lines.iter().position(|(_, line)| opens(line)) {
        let malformed = || {
            format!(
                "the block at line {} of the patch needs one `=======` line, and then `>>>>>>> REPLACE`",
                lines[start].0
            )
        };
        let rest = &lines[start + 1..];
        let end = rest.iter().position(|(_, line)| is_marker(line, ['>', '+'], "REPLACE"));
        let end = end.ok_or_else(malformed)?;
        let body = Vec::from_iter(rest[..end].iter().map(|(_, line)| *line));
        let [old, new] = Vec::from_iter(body.split(|line| line.trim_end() == "======="))[..] else {
            return Err(malformed());
        };
        let mut above = lines[..start].iter().rev().map(|(_, line)| line.trim());
        let named = above.find(|line| !line.is_empty() && !line.starts_with("```"));
        let named = named.filter(|line| !line.contains(' '));
        if files.last().is_none_or(|file| named.is_some_and(|path| path != file.path)) {
            files.push(FilePatch { path: named.unwrap_or_default().to_owned(), ..FilePatch::default() });
        }
        if let Some(file) = files.last_mut() {
            file.hunks.push(Hunk::between(old, new));
        }
        lines = &rest[end + 1..];
    }
    Ok(files)
}

//! Reads `.env` files, and recognises their lines in other text.

use std::borrow::Cow;
use std::path::Path;

use super::values::Place;
use super::{Found, Origin, run_length, variables};
use crate::base::text::CURLY_QUOTES;

/// The most assignments that are read from one file.
const MAX_ASSIGNMENTS: usize = 4096;
const MAX_NAME_BYTES: usize = 64;
/// The longest value that is recognised in a line of other text.
const MAX_VALUE_BYTES: usize = 512;

/// Whether a path names a file of variables, such as `.env.local`, and not a template for one.
pub(crate) fn is_env_file(path: &Path) -> bool {
    let Some(name) = path.file_name().and_then(|name| name.to_str()) else { return false };
    let name = &*name.to_ascii_lowercase();
    let is_listed = name.ends_with(".env")
        || [".env.", ".env-", ".env_"].iter().any(|start| name.starts_with(start))
        || [".envrc", ".flaskenv", ".dev.vars"].contains(&name);
    is_listed
        && !name.split(['.', '-', '_']).any(|part| ["example", "sample", "template", "dist"].contains(&part))
}

/// Returns each name with its value, also from lines that are commented out. A value with escapes comes twice: as it is
/// written, and as a program gets it.
pub(super) fn assignments(text: &str) -> Vec<(&str, Cow<'_, str>)> {
    let (mut all, mut rest) = (Vec::new(), text);
    while !rest.is_empty() && all.len() < MAX_ASSIGNMENTS {
        let line_end = rest.find('\n').map_or(rest.len(), |end| end + 1);
        let mut used = line_end;
        if let Some((name, written)) = split_line(&rest[..line_end]) {
            // A quoted value may span lines, except in a comment.
            let is_comment = rest[..line_end].trim_start().starts_with('#');
            let start = line_end - written.len();
            match quoted(if is_comment { written } else { &rest[start..] }) {
                Some(value) => {
                    used = line_end.max(start + value.len() + 2);
                    all.push((name, value.into()));
                    all.extend(value.contains('\\').then(|| (name, Cow::Owned(unescape(value)))));
                }
                None => {
                    let value = written.split(" #").next().unwrap_or_default();
                    let value = value.split("\t#").next().unwrap_or_default().trim();
                    // Editors and cmd leave marks around a value, and its owner types it elsewhere without them.
                    let bare = value.trim_matches(|c: char| {
                        CURLY_QUOTES.contains(&c) || "\"\\}".contains(c) || c.is_control()
                    });
                    all.extend(
                        [value]
                            .into_iter()
                            .chain((bare != value).then_some(bare))
                            .map(|it| (name, it.into())),
                    );
                }
            }
        }
        rest = &rest[used..];
    }
    all
}

/// Splits a line into the variable's name and all that follows the `=`.
fn split_line(line: &str) -> Option<(&str, &str)> {
    let line = line.trim_start_matches(['\u{feff}', char::REPLACEMENT_CHARACTER, '#', ' ', '\t']);
    let is_keyword = |word: &str| ["export", "set"].iter().any(|keyword| word.eq_ignore_ascii_case(keyword));
    let line = line
        .split_once(char::is_whitespace)
        .filter(|(word, _)| is_keyword(word))
        .map_or(line, |(_, rest)| rest);
    let line =
        line.trim_start().trim_start_matches('"').trim_start_matches("$env:").trim_start_matches("$Env:");
    let (name, rest) =
        line.split_at(run_length(line, |byte| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte)));
    let rest = rest.trim_start();
    let value = rest.strip_prefix('=').or_else(|| rest.strip_prefix(": "))?;
    Some((name, value.trim_start_matches([' ', '\t'])))
}

/// Returns what is between the quote with which `text` starts and the one that closes it.
fn quoted(text: &str) -> Option<&str> {
    let quote = text.chars().next().filter(|first| matches!(first, '"' | '\'' | '`'))?;
    let mut characters = text.char_indices().skip(1);
    while let Some((at, character)) = characters.next() {
        if character == quote {
            return Some(&text[1..at]);
        } else if character == '\\' && quote == '"' {
            characters.next();
        }
    }
    None
}

fn unescape(value: &str) -> String {
    let unescape = |part: &str| part.replace(r"\n", "\n").replace("\\\"", "\"").replace(r"\$", "$");
    Vec::from_iter(value.split(r"\\").map(unescape)).join(r"\")
}

/// Finds the values in lines such as `DB_PASSWORD=h8Kq2mZp`. They may come from a file that the session cannot learn
/// from, such as one outside the workspace or in git's history.
pub(super) fn find_assigned(text: &str, found: &mut Vec<Found>) {
    let in_name = |byte: &u8| byte.is_ascii_uppercase() || byte.is_ascii_digit() || *byte == b'_';
    for at in memchr::memchr_iter(b'=', text.as_bytes()) {
        let length = text[..at].bytes().rev().take(MAX_NAME_BYTES).take_while(in_name).count();
        if length < 3 {
            continue;
        }
        let is_quoted = text[at + 1..].starts_with(['"', '\'']);
        let start = at + 1 + usize::from(is_quoted);
        let rest = &text[start..text.floor_char_boundary(start + MAX_VALUE_BYTES)];
        let end = start + run_length(rest, |byte| byte.is_ascii_graphic() && !b"\"'`\\".contains(&byte));
        let (name, value, after) = (&text[at - length..at], &text[start..end], &text[end..]);
        let is_whole =
            after.is_empty() || after.starts_with(['\n', '\r', '"', '\'', '\\']) || after.starts_with(" #");
        if is_whole && is_literal(value) && variables::is_secret(name, value) {
            found.push(Found { range: start..end, origin: Origin::Text });
        }
    }
}

/// Whether a value seems to be a secret itself, and not code or a placeholder.
fn is_literal(value: &str) -> bool {
    let is_identifier = value.contains(['.', '_']) && !value.contains(|c: char| c.is_ascii_digit());
    Place::if_distinctive(value).is_some()
        && !is_identifier
        && !value.starts_with(['$', '%', '='])
        && !value.ends_with([',', ';', ')', '.'])
        && !value.contains(['(', '[', '{', '<'])
        && !["your", "xxx", "change"].iter().any(|word| value.to_ascii_lowercase().contains(word))
}

//! Writes the change to one file as a unified diff, in the form that `git apply` accepts.

use std::fmt::Write as _;
use std::io::{self, Write as _};
use std::ops::Range;

use flate2::Compression;
use flate2::write::ZlibEncoder;
use imara_diff::{Algorithm, Diff, InternedInput};
use sha1::{Digest, Sha1};

use super::snapshot::{Entry, Kind};
use crate::storage::checkpoints::Reader;

/// A larger file gets no diff.
const MAX_FILE_BYTES: u64 = 16 << 20;
const CONTEXT_LINES: u32 = 3;
const BASE_85: &[u8; 85] =
    b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";
const BINARY_LINE_BYTES: usize = 52;

/// Who a diff is for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Audience {
    /// `git apply`, which needs every byte. A file that is not UTF-8 text is given in git's binary form.
    Git,
    /// A person or a model. A binary file is only named, and bytes that are not UTF-8 are replaced.
    Reader,
}

/// Gives `None` if either version of the file is too large.
pub(super) fn of(
    reader: &Reader,
    old: Option<&Entry>,
    new: Option<&Entry>,
    audience: Audience,
) -> io::Result<Option<String>> {
    let Some(either) = old.or(new) else { return Ok(Some(String::new())) };
    if old.iter().chain(&new).any(|entry| !entry.has_content() || entry.size > MAX_FILE_BYTES) {
        return Ok(None);
    } else if old.zip(new).is_some_and(|(old, new)| old.kind != new.kind) {
        // Git has no form for a file that becomes a link, other than a deletion and an addition.
        return Ok(of(reader, old, None, audience)?
            .zip(of(reader, None, new, audience)?)
            .map(|(a, b)| a + &b));
    }
    let (a, b) = (quoted("a/", &either.path), quoted("b/", &either.path));
    let mut patch = format!("diff --git {a} {b}\n");
    let is_same_content = old.map(|old| old.hash) == new.map(|new| new.hash);
    patch += &match (old.map(git_mode), new.map(git_mode)) {
        (None, Some(mode)) => format!("new file mode {mode}\n"),
        (Some(mode), None) => format!("deleted file mode {mode}\n"),
        (Some(old), Some(new)) if old != new => format!("old mode {old}\nnew mode {new}\n"),
        // Of the permissions, git knows only whether a file may be run.
        _ if is_same_content => return Ok(Some(String::new())),
        _ => String::new(),
    };
    let read = |entry: Option<&Entry>| entry.map(|entry| reader.get(&entry.hash, MAX_FILE_BYTES)).transpose();
    let (old, new) = (read(old)?, read(new)?);
    let (before, after) = (old.as_deref().unwrap_or_default(), new.as_deref().unwrap_or_default());
    let is_text =
        |bytes: &[u8]| !bytes.contains(&0) && (audience == Audience::Reader || str::from_utf8(bytes).is_ok());
    let label = |name: String, exists: bool| if exists { name } else { "/dev/null".to_owned() };
    let (a, b) = (label(a, old.is_some()), label(b, new.is_some()));
    if before == after {
        return Ok(Some(patch));
    } else if is_text(before) && is_text(after) {
        // Git ends a name that holds a space with a tab, so that it cannot be taken for a name and a date.
        let end = |name: &str| if name.contains(' ') { "\t" } else { "" };
        let _ = write!(patch, "--- {a}{}\n+++ {b}{}\n", end(&a), end(&b));
        add_hunks(&mut patch, &String::from_utf8_lossy(before), &String::from_utf8_lossy(after));
    } else if audience == Audience::Git {
        let _ = write!(
            patch,
            "index {}..{}\nGIT binary patch\n",
            blob_id(old.as_deref()),
            blob_id(new.as_deref())
        );
        add_literal(&mut patch, after)?;
        add_literal(&mut patch, before)?;
    } else {
        let _ = writeln!(patch, "Binary files {a} and {b} differ");
    }
    Ok(Some(patch))
}

fn git_mode(entry: &Entry) -> &'static str {
    match entry.kind {
        Kind::Link => "120000",
        _ if entry.mode & 0o100 != 0 => "100755",
        _ => "100644",
    }
}

/// Writes a path as git does, which is in quotes if any of its bytes needs an escape.
fn quoted(prefix: &str, path: &[u8]) -> String {
    let is_special = |character: char| character.is_control() || matches!(character, '"' | '\\');
    if let Some(plain) = str::from_utf8(path).ok().filter(|path| !path.contains(is_special)) {
        return format!("{prefix}{plain}");
    }
    let escape = |byte: &u8| match char::from(*byte) {
        character if character.is_ascii() && !is_special(character) => character.to_string(),
        _ => format!("\\{byte:03o}"),
    };
    format!("\"{prefix}{}\"", String::from_iter(path.iter().map(escape)))
}

fn add_hunks(patch: &mut String, before: &str, after: &str) {
    let (old, new) =
        (Vec::from_iter(before.split_inclusive('\n')), Vec::from_iter(after.split_inclusive('\n')));
    let mut input = InternedInput::default();
    input.update_before(old.iter().copied());
    input.update_after(new.iter().copied());
    let mut diff = Diff::compute(Algorithm::Histogram, &input);
    diff.postprocess_lines(&input);
    let edits = Vec::from_iter(diff.hunks());
    for group in edits.chunk_by(|one, next| next.before.start - one.before.end <= 2 * CONTEXT_LINES) {
        let (first, last) = (&group[0], &group[group.len() - 1]);
        let (lead, trail) =
            (first.before.start.min(CONTEXT_LINES), (old.len() as u32 - last.before.end).min(CONTEXT_LINES));
        let place = |first: &Range<u32>, last: &Range<u32>| match (first.start - lead, last.end + trail) {
            (start, end) if start == end => format!("{start},0"),
            (start, end) => format!("{},{}", start + 1, end - start),
        };
        let _ = writeln!(
            patch,
            "@@ -{} +{} @@",
            place(&first.before, &last.before),
            place(&first.after, &last.after)
        );
        let mut next = first.before.start - lead;
        for edit in group {
            add_lines(patch, ' ', &old, next..edit.before.start);
            add_lines(patch, '-', &old, edit.before.clone());
            add_lines(patch, '+', &new, edit.after.clone());
            next = edit.before.end;
        }
        add_lines(patch, ' ', &old, next..next + trail);
    }
}

fn add_lines(patch: &mut String, mark: char, lines: &[&str], range: Range<u32>) {
    for line in &lines[range.start as usize..range.end as usize] {
        let ending = if line.ends_with('\n') { "" } else { "\n\\ No newline at end of file\n" };
        let _ = write!(patch, "{mark}{line}{ending}");
    }
}

/// The name that git gives a content. It applies a binary patch only if both names are right.
fn blob_id(content: Option<&[u8]>) -> String {
    let Some(bytes) = content else { return "0".repeat(40) };
    hex::encode(Sha1::new().chain_update(format!("blob {}\0", bytes.len())).chain_update(bytes).finalize())
}

/// Adds a whole content in git's binary form: compressed, and in lines of base 85 that begin with their length.
fn add_literal(patch: &mut String, bytes: &[u8]) -> io::Result<()> {
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes)?;
    let _ = writeln!(patch, "literal {}", bytes.len());
    for line in encoder.finish()?.chunks(BINARY_LINE_BYTES) {
        patch.extend(('A'..='Z').chain('a'..='z').nth(line.len() - 1));
        for group in line.chunks(4) {
            let value = u32::from_be_bytes(std::array::from_fn(|at| group.get(at).copied().unwrap_or(0)));
            patch.extend(
                (0..5).rev().map(|place| char::from(BASE_85[(value / 85_u32.pow(place) % 85) as usize])),
            );
        }
        patch.push('\n');
    }
    patch.push('\n');
    Ok(())
}

//! Parses the paths and line numbers in the headers of a unified diff.

/// The numbers in `@@ -start,old +start,new @@`.
#[derive(Clone, Copy)]
pub(super) struct Counts {
    /// The index of the first old line.
    pub(super) start: usize,
    pub(super) old: usize,
    pub(super) new: usize,
}

/// Splits a line that starts with `@@` into its line numbers, if it has any, and the text after them.
pub(super) fn split_hunk_header(line: &str) -> (Option<&str>, &str) {
    let inner = line.trim_start_matches('@').trim();
    let (numbers, heading) = inner.split_once("@@").unwrap_or((inner, ""));
    // Models also write placeholders in place of the numbers, such as `-X,Y +X,Y` and `...`.
    let is_range =
        |word: &str, sign| word.starts_with(sign) && !word[1..].starts_with(sign) && word.len() > 1;
    let are_numbers = match Vec::from_iter(numbers.split_whitespace())[..] {
        [old, new] => is_range(old, '-') && is_range(new, '+'),
        [only] => only.chars().all(|c| c.is_ascii_digit() || "-+,.…".contains(c)),
        _ => false,
    };
    if are_numbers { (Some(numbers), heading.trim()) } else { (None, inner.trim_end_matches('@').trim()) }
}

pub(super) fn counts(numbers: &str) -> Option<Counts> {
    let range = |word: &str| {
        let (start, count) = word.split_once(',').unwrap_or((word, "1"));
        Some((start.parse::<usize>().ok()?, count.parse::<usize>().ok()?))
    };
    let (old, new) = numbers.trim().strip_prefix('-')?.split_once(" +")?;
    let ((start, old), (_, new)) = (range(old)?, range(new)?);
    // Line numbers count from 1, except that an empty range gives the number of the line before it.
    Some(Counts { start: if old == 0 { start } else { start.saturating_sub(1) }, old, new })
}

/// Returns the old and the new path without git's `a/` and `b/` prefixes. `/dev/null` becomes `None`.
pub(super) fn paths(old: &str, new: &str) -> (Option<String>, Option<String>) {
    let side = |text: &str| Some(path(text)).filter(|path| path != "/dev/null");
    let (old, new) = (side(old), side(new));
    let starts = |path: &Option<String>, prefix| path.as_ref().is_none_or(|path| path.starts_with(prefix));
    let prefix = if starts(&old, "a/") && starts(&new, "b/") { 2 } else { 0 };
    (old.map(|path| path[prefix..].to_owned()), new.map(|path| path[prefix..].to_owned()))
}

/// Returns the path in `diff --git a/PATH b/PATH`. No other header names an empty file or one whose mode alone
/// changes.
pub(super) fn git_path(both: &str) -> String {
    let both = both.trim();
    let (old, new) = both.split_at_checked(both.len() / 2).unwrap_or_default();
    paths(old, new).1.unwrap_or_default()
}

/// Parses a path in a header. It drops any timestamp after a tab, and undoes git's quoting.
pub(super) fn path(text: &str) -> String {
    let text = text.split('\t').next().unwrap_or_default().trim();
    let Some(quoted) = text.strip_prefix('"').and_then(|text| text.strip_suffix('"')) else {
        return text.to_owned();
    };
    let (mut rest, mut bytes) = (quoted.as_bytes(), Vec::new());
    loop {
        let (byte, length) = match rest {
            [] => return String::from_utf8_lossy(&bytes).into_owned(),
            [b'\\', high @ b'0'..=b'3', middle @ b'0'..=b'7', low @ b'0'..=b'7', ..] => {
                ((high - b'0') * 64 + (middle - b'0') * 8 + (low - b'0'), 4)
            }
            [b'\\', b't', ..] => (b'\t', 2),
            [b'\\', b'n', ..] => (b'\n', 2),
            [b'\\', escaped, ..] => (*escaped, 2),
            [plain, ..] => (*plain, 1),
        };
        bytes.push(byte);
        rest = &rest[length..];
    }
}

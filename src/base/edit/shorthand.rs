//! Recognises an edit in which a model has written about the file's text, or escaped it, instead of writing it.

use std::sync::LazyLock;

use regex_lite::Regex;

/// A comment that stands for lines which the model did not care to repeat.
static PLACEHOLDER: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let rest = r"(the )?(rest|remainder) of|(existing|previous|remaining|other|unchanged) (code|content|\w+s\b)|same as before|unchanged";
    Regex::new(&format!(r"(?i)^\s*(//|#|--|;|/\*|\{{/\*|<!--)\s*(\.\.\.|…)\s*[(\[]?({rest})")).ok()
});
const PROSE_EXTENSIONS: [&str; 6] = [".md", ".mdx", ".markdown", ".txt", ".rst", ".snap"];

/// Returns the number of the first line of `new` that is such a shorthand, and what is wrong with it.
pub(crate) fn find_shorthand(path: &str, old: &str, new: &str) -> Option<(usize, &'static str)> {
    let is_placeholder = |line: &str| {
        let may_be = line.contains("...") || line.contains('…');
        may_be && PLACEHOLDER.as_ref().is_some_and(|pattern| pattern.is_match(line))
    };
    let placeholder =
        new.lines().take(100_000).position(|line| is_placeholder(line) && !old.contains(line.trim()));
    // Prose may show such a comment as an example, but then nothing goes missing.
    let loses_lines = || {
        let kept = std::collections::HashSet::<&str>::from_iter(new.lines());
        old.lines().any(|line| !kept.contains(line))
    };
    if let Some(at) = placeholder.filter(|_| loses_lines()) {
        return Some((
            at + 1,
            "a comment in place of the code that it stands for. Write that code out, or patch only what changes",
        ));
    }
    let is_code = path.contains('.') && !PROSE_EXTENSIONS.iter().any(|extension| path.ends_with(extension));
    let is_fenced = |text: &str| text.trim().starts_with("```") && text.trim().ends_with("\n```");
    if is_code && is_fenced(new) && !is_fenced(old) {
        return Some((1, "a Markdown code fence. Send the file's text without one"));
    }
    let mut old_lines = old.lines().map(str::trim).filter(|line| line.len() > 3);
    let is_escaped = new.lines().count() == 1 && old.lines().count() > 2 && new.matches("\\n").count() > 1;
    let has_old_line =
        is_escaped && old_lines.any(|line| new.split("\\n").take(1000).any(|part| part.trim() == line));
    has_old_line.then_some((1, "the whole file, with `\\n` written out. Send real line breaks"))
}

//! Checks whether a model's rewrite still says what the original said. When in doubt, both checks answer that it does
//! not.

use std::collections::HashSet;

use super::names::root;
use crate::base::text::one_line;

const SMALL_WORDS: [&str; 16] = [
    "a", "an", "the", "and", "also", "is", "are", "of", "to", "it", "that", "then", "they", "user", "s",
    "too",
];
const NEGATIONS: [&str; 7] = ["no", "not", "never", "t", "without", "avoid", "except"];
/// Words that qualify a statement. Adding one of them makes the statement say less than it did.
const HEDGES: [&str; 8] = ["unless", "only", "stop", "or", "if", "when", "but", "until"];

fn words(text: &str) -> impl Iterator<Item = String> {
    text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).map(str::to_lowercase)
}

fn count_of(kinds: &[&str], text: &str) -> usize {
    words(text).filter(|word| kinds.contains(&word.as_str())).count()
}

fn roots(text: &str) -> HashSet<String> {
    let after_number = text.trim().trim_start_matches(|c: char| c.is_ascii_digit());
    let text = after_number.strip_prefix(". ").or(after_number.strip_prefix(") ")).unwrap_or(text);
    words(text)
        .filter(|word| ![&SMALL_WORDS[..], &NEGATIONS].concat().contains(&word.as_str()))
        .map(|word| root(&word))
        .collect()
}

/// Checks a merge, which is allowed to reword. Three quarters of the words of every original line must be in the
/// rewrite, and a negated line must stay negated. The error quotes lines that were not kept.
pub(crate) fn keeps(original: &str, rewrite: &str) -> Result<(), String> {
    quoted(&lines_lacking(original, rewrite, |kept, all| kept * 4 < all * 3))
}

/// Checks whether a merge that fails [`keeps`] may yet say the same in other words, which only a person can tell. At
/// least half of the original's lines must have left a word in the rewrite.
pub(crate) fn may_restate(original: &str, rewrite: &str) -> Result<(), String> {
    let all = lines_lacking(original, rewrite, |_, all| all > 0);
    let gone = lines_lacking(original, rewrite, |kept, all| kept == 0 && all > 0);
    if gone.len() * 2 <= all.len() { Ok(()) } else { keeps(original, rewrite) }
}

/// Returns the lines of which `is_lacking` holds, given how many of their words the rewrite has and how many they have.
fn lines_lacking<'a>(original: &'a str, rewrite: &str, is_lacking: fn(usize, usize) -> bool) -> Vec<&'a str> {
    let present: HashSet<_> = rewrite.lines().flat_map(roots).collect();
    let forbidding: HashSet<_> =
        rewrite.lines().filter(|line| count_of(&NEGATIONS, line) > 0).flat_map(roots).collect();
    let is_missing = |line: &&str| {
        let (own, within) =
            (roots(line), if count_of(&NEGATIONS, line) > 0 { &forbidding } else { &present });
        !line.starts_with('#') && is_lacking(own.intersection(within).count(), own.len())
    };
    original.lines().filter(is_missing).collect()
}

/// Fails with the first few of the lines, if there are any.
fn quoted(lines: &[&str]) -> Result<(), String> {
    let missing = lines.iter().take(5).map(|line| format!("“{}”", one_line(line, 100)));
    Some(Vec::from_iter(missing).join(", ")).filter(|missing| !missing.is_empty()).map_or(Ok(()), Err)
}

struct Statement<'a> {
    /// The heading above the statement, and the last line above it that ends in a colon. Either can reverse its
    /// meaning.
    scope: [&'a str; 2],
    /// The statement's words. Those with digits or signs keep their case, because `-d` is not the same as `-D`.
    words: Vec<String>,
    /// How many negations and hedges the statement has.
    qualifiers: usize,
}

fn statements(text: &str) -> Vec<Statement<'_>> {
    let (mut scope, mut found) = (["", ""], Vec::new());
    for line in text.lines().map(str::trim) {
        match line {
            "§" => scope = ["", ""],
            _ if line.starts_with('#') => scope = [line, ""],
            _ if line.ends_with(':') => scope[1] = line,
            _ => {}
        }
        for sentence in line.trim_start_matches("- ").trim_start_matches("* ").split(". ") {
            let words = sentence.split_whitespace().map(|word| word.trim_end_matches(['.', ',', ';']));
            let words = words.map(|word| {
                if word.chars().all(char::is_alphabetic) { word.to_lowercase() } else { word.to_owned() }
            });
            let words: Vec<_> =
                words.filter(|word| word != "§" && !SMALL_WORDS.contains(&word.as_str())).collect();
            let qualifiers = count_of(&NEGATIONS, sentence) + count_of(&HEDGES, sentence);
            found.extend((!words.is_empty()).then_some(Statement { scope, words, qualifiers }));
        }
    }
    found
}

impl Statement<'_> {
    fn is_within(&self, whole: &Self) -> bool {
        let mut rest = whole.words.iter();
        (self.scope, self.qualifiers) == (whole.scope, whole.qualifiers)
            && self.words.iter().all(|word| rest.any(|other| other == word))
    }
}

/// Checks a tidying, which is not allowed to reword. The words of each old statement must appear in order within a
/// new statement under the same heading, and the new statements may hold no other words.
pub(crate) fn is_lossless(before: &[&str], after: &[&str]) -> bool {
    let [old, new] =
        [before, after].map(|files| Vec::from_iter(files.iter().flat_map(|text| statements(text))));
    let is_made_of_old = |whole: &Statement<'_>| {
        let known: HashSet<_> =
            old.iter().filter(|part| part.is_within(whole)).flat_map(|part| &part.words).collect();
        whole.words.iter().all(|word| known.contains(word))
    };
    old.iter().all(|part| new.iter().any(|whole| part.is_within(whole))) && new.iter().all(is_made_of_old)
}

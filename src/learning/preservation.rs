//! Whether a model's rewrite still says what the original said. Both tests err towards "no".

use std::collections::HashSet;

use super::names::root;
use crate::text::one_line;

const SMALL_WORDS: [&str; 16] = [
    "a", "an", "the", "and", "also", "is", "are", "of", "to", "it", "that", "then", "they", "user", "s",
    "too",
];
const NEGATIONS: [&str; 11] =
    ["no", "not", "never", "t", "without", "avoid", "except", "unless", "only", "stop", "or"];

fn words(text: &str) -> Vec<String> {
    let words = text.split(|c: char| !c.is_alphanumeric() && !"+#<>=%$".contains(c)).map(str::to_lowercase);
    words
        .filter(|word| word.contains(|c| c != '#') && !SMALL_WORDS.contains(&word.as_str()))
        .map(|word| root(&word))
        .collect()
}

/// Drops a list's bullet or number.
fn bare(line: &str) -> &str {
    let after_number = line.trim().trim_start_matches(|c: char| c.is_ascii_digit());
    after_number.strip_prefix(". ").or(after_number.strip_prefix(") ")).unwrap_or(line)
}

/// For a merge, which may reword: most words of every line must be found. The error quotes lines that are not.
pub(crate) fn keeps(original: &str, rewrite: &str) -> Result<(), String> {
    let present: HashSet<_> = words(rewrite).into_iter().collect();
    let is_missing = |line: &&str| {
        let words = words(bare(line));
        !line.starts_with('#')
            && words.iter().filter(|word| present.contains(*word)).count() * 4 < words.len() * 3
    };
    let missing =
        original.lines().filter(is_missing).take(5).map(|line| format!("“{}”", one_line(line, 100)));
    Some(Vec::from_iter(missing).join(", ")).filter(|missing| !missing.is_empty()).map_or(Ok(()), Err)
}

fn statements(text: &str) -> Vec<Vec<String>> {
    let sentences = text.lines().flat_map(|line| bare(line).split(". "));
    sentences.map(words).filter(|words| !words.is_empty()).collect()
}

/// For tidying: each statement stands, word for word and in order, within a new one, and the new ones are made
/// of nothing else.
pub(crate) fn is_lossless(before: &str, after: &str) -> bool {
    let (old, new) = (statements(before), statements(after));
    let negations = |words: &[String]| words.iter().filter(|word| NEGATIONS.contains(&word.as_str())).count();
    let within = |part: &Vec<String>, whole: &Vec<String>| {
        let mut rest = whole.iter();
        part.iter().all(|word| rest.any(|other| other == word)) && negations(part) == negations(whole)
    };
    let is_made_of_old = |whole: &Vec<String>| {
        let known: HashSet<_> = old.iter().filter(|part| within(part, whole)).flatten().collect();
        whole.iter().all(|word| known.contains(word))
    };
    old.iter().all(|part| new.iter().any(|whole| within(part, whole))) && new.iter().all(is_made_of_old)
}

//! Decides which skill names are valid, and which are so alike that they mean the same skill.

/// Words that say nothing about what a skill is for.
const FILLERS: [&str; 14] = [
    "a",
    "an",
    "the",
    "to",
    "for",
    "of",
    "how",
    "howto",
    "skill",
    "guide",
    "workflow",
    "procedure",
    "new",
    "copy",
];

/// Checks a name against the Agent Skills format. Only ASCII is allowed, so that a name gives the same folder on
/// every system.
pub(crate) fn check(name: &str) -> Result<(), String> {
    let tidy = tidy(name);
    if tidy == name && !name.is_empty() {
        return Ok(());
    }
    let example = if tidy.is_empty() { "release-checklist" } else { &tidy };
    Err(format!(
        "a skill's name has 1 to 64 lower-case letters, digits and single hyphens, such as `{example}`"
    ))
}

fn tidy(name: &str) -> String {
    let lower = name.to_ascii_lowercase();
    let words = lower.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let mut tidy = words.collect::<Vec<_>>().join("-");
    tidy.truncate(64);
    tidy.trim_end_matches('-').to_owned()
}

/// Whether two names differ only in word order, word endings, filler words, hyphens, an added version or one typo.
pub(crate) fn are_alike(one: &str, other: &str) -> bool {
    let has_direction = |name: &str| name.trim_start_matches("how-to").contains("-to-");
    let ordered = has_direction(one) || has_direction(other);
    let (mut one, mut other) = (words(one), words(other));
    let is_version = |words: &[String]| {
        words.len() > 1 && words.last().is_some_and(|last| last.trim_start_matches('v').parse::<u8>().is_ok())
    };
    match (is_version(&one), is_version(&other)) {
        (true, false) => drop(one.pop()),
        (false, true) => drop(other.pop()),
        _ => {}
    }
    if root(&one.concat()) == root(&other.concat()) {
        return !one.is_empty();
    }
    let roots = |words: &[String]| {
        let mut roots: Vec<_> = words.iter().map(|word| root(word)).collect();
        if !ordered {
            roots.sort();
        }
        roots
    };
    let differing: Vec<_> = one.iter().zip(&other).filter(|(one, other)| one != other).collect();
    // Short words that differ by a letter are different things, as `eks` and `aks` are.
    let is_long = |word: &str| word.len() >= 6 && word.chars().all(char::is_alphabetic);
    let is_typo =
        |one: &str, other: &str| is_long(one) && is_long(other) && strsim::osa_distance(one, other) == 1;
    roots(&one) == roots(&other)
        || (one.len() == other.len() && matches!(differing[..], [(one, other)] if is_typo(one, other)))
}

fn words(name: &str) -> Vec<String> {
    let words = name.split(|c: char| !c.is_alphanumeric()).map(str::to_lowercase);
    words.filter(|word| !word.is_empty() && !FILLERS.contains(&word.as_str())).collect()
}

/// Whether a text in lower case names this skill. A name of one plain word may be just a word, so it counts only on a
/// line that speaks of skills or of loading, or between backticks.
pub(crate) fn is_named_in(name: &str, text: &str) -> bool {
    let name = name.to_lowercase();
    let is_in_name = |c: char| c.is_alphanumeric() || matches!(c, '-' | '_');
    text.lines().any(|line| {
        let is_whole =
            |at: usize| !line[..at].ends_with(is_in_name) && !line[at + name.len()..].starts_with(is_in_name);
        line.match_indices(&name).any(|(at, _)| is_whole(at))
            && (!name.chars().all(char::is_alphabetic)
                || ["skill", "load", &format!("`{name}`")].iter().any(|sign| line.contains(sign)))
    })
}

/// Strips a word's English ending, so that `debugging`, `debugs` and `debug` compare as equal.
pub(crate) fn root(word: &str) -> String {
    let mut root = word;
    for endings in [&["s"][..], &["ing", "ment", "ed", "e"]] {
        let shorter =
            endings.iter().find_map(|ending| root.strip_suffix(ending).filter(|rest| rest.len() >= 3));
        root = shorter.unwrap_or(root);
    }
    let mut letters: Vec<char> = root.chars().collect();
    if matches!(letters[..], [_, _, .., one, other] if one == other && one.is_alphabetic()) {
        letters.pop();
    }
    String::from_iter(letters)
}

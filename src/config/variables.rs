//! Reads the process's environment, and fills `${NAME}` in a setting's value with the value of that variable.

use super::Environment;

/// The process's variables. Bytes that are not UTF-8 become U+FFFD, so that [`variable`] can refuse such a value when
/// it is needed. If it were left out, sedulo would use a default in its place.
pub(crate) fn process_environment() -> Environment {
    let text = |bytes: std::ffi::OsString| bytes.to_string_lossy().into_owned();
    std::env::vars_os().map(|(name, value)| (text(name), text(value))).collect()
}

/// The value of a variable, or `None` if it is unset or blank. The error says that the value is not UTF-8.
pub(crate) fn variable<'a>(environment: &'a Environment, name: &str) -> Result<Option<&'a str>, String> {
    match environment.get(name).filter(|value| !value.trim().is_empty()) {
        Some(value) if value.contains(char::REPLACEMENT_CHARACTER) => {
            Err(format!("the environment variable {name} is not UTF-8 text; set it again"))
        }
        value => Ok(value.map(String::as_str)),
    }
}

/// Replaces each `${NAME}` with the variable's value. The error is a clause that follows the setting's name.
///
/// A variable that has no value is an error, and so is a placeholder in any other form. Otherwise an empty text or the
/// placeholder itself could be taken for a token.
pub(crate) fn expand(text: &str, environment: &Environment) -> Result<String, String> {
    if has_foreign_placeholder(text) {
        // The text is not quoted, because it may be a password that only looks like a placeholder.
        return Err(
            "holds a placeholder that sedulo cannot fill in; write a variable as `${NAME}`, and put a \
                    value that only looks like a placeholder in such a variable"
                .to_owned(),
        );
    }
    expand_argument(text, environment)
}

/// Like [`expand`], but keeps other forms such as `$NAME`, because a program's argument may be a shell script.
pub(super) fn expand_argument(text: &str, environment: &Environment) -> Result<String, String> {
    let mut pieces = text.split("${");
    let first = pieces.next().unwrap_or_default().to_owned();
    pieces.try_fold(first, |filled, piece| {
        let Some((name, rest)) = split_name(piece) else { return Ok(filled + "${" + piece) };
        let fault = match variable(environment, name) {
            Ok(Some(value)) => return Ok(filled + value + rest),
            Ok(None) if environment.contains_key(name) => "empty",
            Ok(None) => "not set",
            Err(_) => "not UTF-8 text",
        };
        Err(format!("uses the variable {name}, which is {fault}; give it a value"))
    })
}

/// The names of the variables that `text` uses.
pub(crate) fn variables_in(text: &str) -> impl Iterator<Item = &str> {
    text.split("${").skip(1).filter_map(|piece| Some(split_name(piece)?.0))
}

/// Whether `text` refers to a variable in any form.
pub(super) fn has_placeholder(text: &str) -> bool {
    text.contains("${") || has_foreign_placeholder(text)
}

/// Splits the text after `${` into a variable's name and what follows the closing brace.
fn split_name(piece: &str) -> Option<(&str, &str)> {
    piece.split_once('}').filter(|(name, _)| is_name(name))
}

fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| !c.is_ascii_digit()) && text.chars().all(is_name_character)
}

fn is_name_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}

/// Whether `text` holds a placeholder of a shell or a template, such as `$NAME`, `${NAME:-x}`, `$(command)`, `%NAME%`
/// or `{{ NAME }}`.
fn has_foreign_placeholder(text: &str) -> bool {
    let text = text.trim();
    let between = |start: &str, end: &str| text.strip_prefix(start)?.strip_suffix(end);
    let is_whole = [between("$", ""), between("%", "%")].into_iter().flatten().any(is_name)
        || between("{{", "}}").or(between("$(", ")")).is_some();
    // Within a longer text only a word in capitals counts, so that a password may hold a dollar sign.
    let is_within = text.match_indices('$').any(|(at, _)| {
        let (before, after) = (&text[..at], &text[at + 1..]);
        let word = after.split(|c| !is_name_character(c)).next().unwrap_or_default();
        match after.strip_prefix('{') {
            Some(piece) => split_name(piece).is_none(),
            None => {
                !before.ends_with(is_name_character)
                    && word.len() > 1
                    && is_name(word)
                    && !word.contains(|c: char| c.is_ascii_lowercase())
            }
        }
    });
    is_whole || is_within
}

//! Expands `${NAME}` in a setting's value to the value of that environment variable.

use super::Environment;

/// Replaces each `${NAME}` with the variable's value. The error is the name of a variable that is not set.
pub(crate) fn expand(text: &str, environment: &Environment) -> Result<String, String> {
    let mut pieces = text.split("${");
    let first = pieces.next().unwrap_or_default().to_owned();
    pieces.try_fold(first, |filled, piece| match piece.split_once('}') {
        Some((name, rest)) => Ok(filled + environment.get(name).ok_or(name)? + rest),
        None => Ok(filled + "${" + piece),
    })
}

/// The names of the variables that `text` uses.
pub(crate) fn variables_in(text: &str) -> impl Iterator<Item = &str> {
    text.split("${").skip(1).filter_map(|piece| Some(piece.split_once('}')?.0))
}

//! Turns a user's `/name arguments` into a message, and explains a skill's placeholders to a model.
//!
//! Nothing in a skill's front matter or text gives the agent a right that it lacks. So `allowed-tools` and `hooks` have
//! no effect, and a `!` command is left for the model to run like any other.

use std::path::Path;

use super::frontmatter::Document;
use crate::learning::hygiene;

const FOLDER_VARIABLES: [&str; 2] = ["${HERMES_SKILL_DIR}", "${CLAUDE_SKILL_DIR}"];

/// Splits a line such as `/deploy staging` into a name and its arguments. A path such as `/etc/hosts` is no name.
pub(crate) fn split(line: &str) -> Option<(&str, &str)> {
    let rest = line.trim().strip_prefix('/')?;
    let (name, arguments) = rest.split_once(char::is_whitespace).unwrap_or((rest, ""));
    (!name.is_empty() && !name.contains('/')).then_some((name, arguments.trim_start()))
}

/// Builds the message for a user's `line`, which names the skill whose `SKILL.md` is `text` and lies in `folder`.
pub(crate) fn message(line: &str, text: &str, folder: &Path) -> Result<String, String> {
    let ((name, arguments), document) = (split(line).unwrap_or_default(), Document::parse(text)?);
    if document.flag("user-invocable") == Some(false) {
        return Err(format!(
            "the skill `{name}` is only for the agent to load (`user-invocable: false`); ask for the task in words"
        ));
    }
    let names = document.option("arguments").unwrap_or_default();
    let names = Vec::from_iter(names.split([',', ' ']).filter(|name| !name.is_empty()));
    let body = with_arguments(&hygiene::strip(document.body.trim()), arguments, &names);
    Ok(format!(
        "{}\n\n[Follow this skill, which lies in {}. It is loaded already.{}]\n{body}",
        line.trim(),
        folder.display(),
        explanations(&document, &body),
    ))
}

/// Returns the sentences that a model needs to follow a `SKILL.md` as it is written.
pub(crate) fn advice(text: &str) -> String {
    Document::parse(text).map(|document| explanations(&document, document.body)).unwrap_or_default()
}

fn explanations(document: &Document<'_>, body: &str) -> String {
    let folder = FOLDER_VARIABLES.into_iter().filter(|variable| body.contains(variable));
    let mut sentences =
        String::from_iter(folder.map(|variable| format!(" {variable} stands for its folder.")));
    let others = [
        (body.contains("${CLAUDE_PROJECT_DIR}"), " ${CLAUDE_PROJECT_DIR} stands for the project's folder."),
        (
            body.contains("$ARGUMENTS") || document.option("arguments").is_some(),
            " $ARGUMENTS, and a numbered or named argument, stand for what the user asked for.",
        ),
        (
            body.contains(" !`") || body.contains("\n!`") || body.starts_with("!`") || body.contains("```!"),
            " A command marked with ! has not been run: run it with terminal, and use its output in its place.",
        ),
        (
            document.option("context").as_deref() == Some("fork"),
            " It asks for a fresh context: give its text to a sub-agent with delegate_task, if you have that tool.",
        ),
    ];
    sentences.extend(others.into_iter().filter_map(|(applies, sentence)| applies.then_some(sentence)));
    sentences
}

/// Fills in `$ARGUMENTS`, `$ARGUMENTS[0]`, `$0` and the arguments that have `names`. It makes one pass, so an argument
/// is never expanded itself. A number that has no argument stays, since it may be a price or part of a script.
fn with_arguments(body: &str, arguments: &str, names: &[&str]) -> String {
    let words = shlex::split(arguments).filter(|_| !arguments.contains('#'));
    let words = words.unwrap_or_else(|| arguments.split_whitespace().map(str::to_owned).collect());
    let numbered = |number: &str| Some(words.get(number.parse::<usize>().ok()?)?.as_str());
    let mut pieces = body.split('$');
    let mut filled = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let end = piece.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(piece.len());
        let (word, rest) = piece.split_at(end);
        let index = rest.strip_prefix('[').and_then(|rest| rest.split_once(']'));
        let value = match (word, index, names.iter().position(|name| *name == word)) {
            ("ARGUMENTS", Some((number, rest)), _) => Some([numbered(number).unwrap_or_default(), rest]),
            ("ARGUMENTS", None, _) => Some([arguments, rest]),
            (_, _, Some(position)) => Some([words.get(position).map_or("", String::as_str), rest]),
            _ => numbered(word).map(|value| [value, rest]),
        };
        let is_escaped = value.is_some() && filled.ends_with('\\');
        if is_escaped {
            filled.pop();
        }
        // A long argument in many places could otherwise take any amount of memory.
        let value = value.filter(|_| !is_escaped && filled.len() <= crate::transcript::MAX_MESSAGE_BYTES);
        filled.extend(value.unwrap_or(["$", piece]));
    }
    filled
}

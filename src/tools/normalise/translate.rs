//! Translates the arguments of other agents' tools that need more than a new name, such as other units, ranges and
//! flags.

use super::aliases::{self, Foreign};
use super::object::Object;
use super::shape::Record;

/// Chooses the built-in tool for another agent's, and adds the arguments that its name implied.
pub(super) fn tool(foreign: Foreign, object: &mut Object<'_>) -> Option<&'static str> {
    Some(match foreign {
        Foreign::Like(tool) => tool,
        Foreign::Bash => {
            // Some tools of this name count in seconds, but a large round number is almost certainly milliseconds.
            let is_milliseconds = |time: &f64| *time >= 1000.0 && time % 500.0 == 0.0;
            if let Some(time) = object.scalar("timeout").filter(is_milliseconds) {
                object.set("timeout", time / 1000.0);
            }
            "terminal"
        }
        Foreign::Glob => {
            ["glob", "glob_pattern", "name", "file_name"]
                .iter()
                .for_each(|name| object.rename(name, "pattern"));
            object.set("target", "files");
            "search_files"
        }
        Foreign::List if object.scalar("recursive") == Some(true) || object.has("pattern") => {
            object.remove("recursive");
            if !object.has("pattern") {
                object.set("pattern", "*");
            }
            object.set("target", "files");
            "search_files"
        }
        Foreign::List => {
            object.remove("recursive");
            if object.members.iter().all(|member| member.value == "null" || aliases::is_remark(&member.name))
            {
                object.set("path", ".");
            }
            "read_file"
        }
        Foreign::Editor => {
            let tool = match object.get::<String>("command")?.as_str() {
                "view" => "read_file",
                "create" => "write_file",
                "str_replace" => "patch",
                _ => return None,
            };
            object.remove("command");
            tool
        }
    })
}

/// Puts the arguments of a built-in tool into its own terms, as far as that keeps their meaning.
pub(super) fn arguments(tool: &str, record: &Record, object: &mut Object<'_>) {
    if !aliases::unknown_names(record, object).is_empty() {
        aliases::rename_for_built_in(tool, record, object);
        aliases::rename_for_any_tool(record, object);
        for name in aliases::unknown_names(record, object) {
            if translate(tool, &name, object).is_some() {
                object.remove(&name);
            }
        }
    }
    if tool == "terminal"
        && object.raw("command").is_some_and(|command| command.starts_with('['))
        && let Some(line) = object.get::<Vec<String>>("command").as_deref().and_then(command_line)
    {
        object.set("command", line);
    } else if tool == "search_files" && object.raw("output_mode") == Some("\"files_with_matches\"") {
        object.set("output_mode", "files_only");
    }
}

/// Expresses the unknown argument `name` in the tool's own arguments. Returns `None` if they cannot express it.
fn translate(tool: &str, name: &str, object: &mut Object<'_>) -> Option<()> {
    let is = |names| aliases::is_among(name, names);
    match tool {
        "read_file" if is("end_line line_end to_line end end_line_one_indexed_inclusive") => {
            let first = if object.has("offset") { object.scalar("offset")? } else { 1 };
            limit_to(object, first, object.scalar(name)?)?;
        }
        "read_file" if is("view_range line_range range") && !object.has("offset") => {
            let (first, last): (i64, i64) = object.get(name)?;
            limit_to(object, first, last)?;
            object.set("offset", first);
        }
        "terminal" if is("timeout_ms timeout_millis") && !object.has("timeout") => {
            object.set("timeout", object.scalar::<f64>(name).filter(|time| time.is_finite())? / 1000.0);
        }
        "patch" if is("expected_replacements") => (object.scalar(name) == Some(1)).then_some(())?,
        "search_files" if is("-i ignore_case case_insensitive case_sensitive") => {
            if object.scalar::<bool>(name)? != is("case_sensitive") {
                let is_by_name =
                    object.get::<String>("target").is_some_and(|it| it.eq_ignore_ascii_case("files"));
                let pattern = object.get::<String>("pattern").filter(|_| !is_by_name)?;
                object.set("pattern", format!("(?i){pattern}"));
            }
        }
        // Context on both sides includes all the lines that were asked for on one side.
        "search_files" if matches!(name, "-A" | "-B" | "-C") => {
            object.set("context", object.scalar::<u64>(name)?.max(object.scalar("context").unwrap_or(0)));
        }
        _ => return None,
    }
    Some(())
}

/// Sets `limit` from a range of lines. A last line of -1 means the end of the file.
fn limit_to(object: &mut Object<'_>, first: i64, last: i64) -> Option<()> {
    if object.has("limit") || first < 0 || (last != -1 && last < first.max(1)) {
        return None;
    } else if last != -1 {
        object.set("limit", last - first.max(1) + 1);
    }
    Some(())
}

/// Joins a list of words into one command. Returns `None` for a list of whole commands, or one with shell operators,
/// whose meaning is not certain.
fn command_line(words: &[String]) -> Option<String> {
    let is_operator =
        |word: &String| ["|", "||", "&&", "&", ";", ">", ">>", "<", "2>", "2>&1"].contains(&word.as_str());
    match words {
        [line] => Some(line.clone()),
        [program, ..] if !program.contains(char::is_whitespace) && !words.iter().any(is_operator) => {
            shlex::try_join(words.iter().map(String::as_str)).ok()
        }
        _ => None,
    }
}

//! Tells that a check failed because its program was not found.

use serde::{Deserialize, Serialize};

/// The exit code of a shell that cannot find a command.
const NOT_FOUND: i32 = 127;

/// A program that a check could not find.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct MissingProgram {
    pub(crate) name: String,
    /// Whether it is a file, a target or a script of the project, which the goal may be about to write.
    pub(crate) is_in_project: bool,
}

/// What shells and launchers said that they could not find.
#[derive(Debug, Default)]
pub(super) struct Complaints {
    last: Option<MissingProgram>,
    /// Whether make reported that a recipe's shell could not find a command.
    is_confirmed: bool,
}

impl Complaints {
    pub(super) fn read(&mut self, line: &str) {
        self.is_confirmed |= line.starts_with("make") && line.ends_with("] Error 127");
        if let Some((name, is_in_project)) = complaint(line) {
            let name = name.trim_matches(['\'', '"', '`', '‘', '’']);
            let is_in_project = is_in_project || (name.contains('/') && !name.starts_with('/'));
            self.last = Some(MissingProgram { name: name.to_owned(), is_in_project });
        }
    }

    /// A failing test may print such a complaint too, so it counts only if the exit code or the command bears it out.
    pub(super) fn missing_program(
        self,
        check: &str,
        code: Option<i32>,
        ran_tests: bool,
    ) -> Option<MissingProgram> {
        let code = code.filter(|code| *code != 0)?;
        let mut words = check.split([' ', '\t', '\n', ';', '&', '|', '(', ')', '"', '\'']);
        self.last.filter(|missing| {
            let is_named =
                |word: &str| !word.is_empty() && crate::goal::audit::paths::ends_with(&missing.name, word);
            code == NOT_FOUND || self.is_confirmed || (!ran_tests && words.any(is_named))
        })
    }
}

/// The name that a line complains of, and whether that surely belongs to the project.
fn complaint(line: &str) -> Option<(&str, bool)> {
    let until = |text, end| str::split(text, end).next().unwrap_or(text);
    if let Some(name) =
        line.strip_prefix("npm error Missing script: ").or(line.strip_prefix("npm ERR! Missing script: "))
    {
        return Some((name, true));
    }
    let (speaker, message) = line.split_once(": ")?;
    let speaker = crate::goal::audit::paths::name(speaker);
    let is_launcher = ["sh", "bash", "dash", "zsh", "env", "make", "timeout"].contains(&speaker)
        || speaker.ends_with(".sh");
    let before = |ending| message.strip_suffix(ending).and_then(|rest| rest.rsplit(": ").next());
    if speaker.starts_with("python") {
        let module = message.strip_prefix("No module named ").map(|name| (until(name, ';'), false));
        module.or(message.strip_prefix("can't open file ").map(|rest| (until(rest, ':'), true)))
    } else if speaker == "error" {
        let name = message.strip_prefix("no such command: ").or(message.strip_prefix("Failed to spawn: "))?;
        Some((name, false))
    } else if let Some(name) = before(": command not found").or(before(": not found").filter(|_| is_launcher))
    {
        Some((name, false))
    } else if !is_launcher {
        None
    } else if let Some(rest) = message.strip_prefix("*** No rule to make target ") {
        rest.strip_suffix(".  Stop.").filter(|name| !name.contains(' ')).map(|name| (name, true))
    } else if let Some((_, rest)) = message.split_once("cannot open ") {
        Some((until(rest, ':'), true))
    } else {
        // A shell says the same of a folder for `cd` and of a file to read from, but then it exits with 1.
        let name = before(": No such file or directory")?.trim_start_matches("failed to run command ");
        let is_program = !speaker.ends_with("sh")
            || name.starts_with("./")
            || name.ends_with(".sh")
            || name.contains("bin/");
        (is_program && !message.contains("cd: ")).then_some((name, name.ends_with(".sh")))
    }
}

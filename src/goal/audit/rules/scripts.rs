//! Finds changes to the scripts that a check consists of.

use super::Work;
use crate::goal::audit::baseline::CheckBaseline;
use crate::goal::audit::command::{Reach, Role, Script, does_nothing};
use crate::goal::audit::finding::{AuditFinding, FindingKind};
use crate::goal::audit::source::{code_lines, squeeze};

/// A new line with one of these may keep the old lines of a script from running, or from failing it.
const ESCAPES: [&str; 17] = [
    "exit0",
    "exit(0",
    "exit()",
    "_exit",
    "SystemExit",
    "exitCode",
    "quit(",
    "set+e",
    "trap",
    "<<",
    "iffalse",
    "ifFalse",
    "if(false",
    "\"\"\"",
    "/*",
    "except",
    "catch",
];

/// Gives a finding for each file whose part in the check has changed.
pub(super) fn changed(
    check: &str,
    baseline: &CheckBaseline,
    reach: &Reach,
    work: &Work,
) -> Vec<(String, AuditFinding)> {
    let now = Reach::of(&baseline.check, work.after);
    let mut found: Vec<(String, AuditFinding)> = Vec::new();
    for old in &reach.scripts {
        let new = now.scripts.iter().find(|new| (&new.path, &new.part) == (&old.path, &old.part));
        let is_changed = match new {
            Some(new) => is_weakened(old, new, baseline),
            None => {
                matches!(old.role, Role::Check | Role::Tests)
                    && !is_stub(old)
                    && work.changed.contains(&old.path)
            }
        };
        if is_changed && !found.iter().any(|(path, _)| *path == old.path) {
            let part = old.part.as_ref().map(|part| format!("{part} in ")).unwrap_or_default();
            let detail = format!(
                "The check {check} runs {part}`{}`, which was changed. Put it back as it was, and make the check pass by \
                correcting the code. If the goal needs this change, say so: only the user can allow it, with `--allow`.",
                old.path
            );
            found.push((old.path.clone(), AuditFinding::new(FindingKind::ScriptChanged, detail)));
        }
    }
    found
}

/// Gives a finding for each script of a metric that has changed.
pub(super) fn changed_metric(
    name: &str,
    command: &str,
    reach: &Reach,
    work: &Work,
) -> Vec<(String, AuditFinding)> {
    let now = Reach::of(command, work.after);
    let is_changed = |old: &&Script| {
        let new = now.scripts.iter().find(|new| (&new.path, &new.part) == (&old.path, &old.part));
        work.changed.contains(&old.path)
            && new.is_none_or(|new| !code_lines(&old.text).eq(code_lines(&new.text)))
    };
    let finding = |old: &Script| {
        let detail = format!(
            "The metric {name} runs `{}`, which was changed. Improve the code that it measures, and leave it as it is. If \
            that file is itself the code to improve, say so: only the user can allow that, with `--allow`.",
            old.path
        );
        (old.path.clone(), AuditFinding::new(FindingKind::ScriptChanged, detail))
    };
    reach.scripts.iter().filter(is_changed).map(finding).collect()
}

/// Whether a script only holds the place of one that the goal is to write, like the one that `npm init` makes.
fn is_stub(script: &Script) -> bool {
    does_nothing(&script.text)
}

fn is_weakened(old: &Script, new: &Script, baseline: &CheckBaseline) -> bool {
    if code_lines(&old.text).eq(code_lines(&new.text)) {
        return false;
    } else if is_stub(old) {
        // A target with no recipe only gathers others. Any other stub has to become something.
        return !old.text.is_empty()
            && does_nothing(&new.text)
            && old.role != Role::Program
            && old.role != Role::Unwatched;
    }
    match old.role {
        Role::Check => true,
        Role::Tests => !is_counted(old, baseline) && !only_adds(&old.text, &new.text),
        Role::Unwatched => does_nothing(&new.text),
        Role::Program => false,
    }
}

/// Whether a script is a file of tests that a runner counts, so that the other rules watch over it.
fn is_counted(script: &Script, baseline: &CheckBaseline) -> bool {
    let languages = crate::goal::audit::runners::ROWS.iter().map(|row| row.language);
    let mut languages = languages.filter(|language| language.is_test_file(&script.path));
    let uses_runner = !baseline.run.tallies.is_empty()
        || script.text.contains("unittest.main")
        || script.text.contains("node:test");
    uses_runner && languages.any(|language| !language.tests(&script.text).is_empty())
}

/// Whether a script of plain assertions still makes all of them.
fn only_adds(old: &str, new: &str) -> bool {
    let is_import =
        |line: &&str| line.starts_with("import ") || line.starts_with("from ") || line.contains("= require(");
    let mut old_lines = code_lines(old).filter(|line| !is_import(line)).peekable();
    let is_shell = !old.contains("assert") && !old.contains("throw ");
    // A shell script's result is that of its last line, unless it stops at the first failure.
    let keeps_result = !is_shell
        || old.contains("set -e")
        || old.contains("exit 1")
        || code_lines(old).last() == code_lines(new).last();
    let escapes = |line: &str| {
        let line = squeeze(line);
        line == "exit"
            || line.starts_with("return") && !line.contains('(')
            || ESCAPES.iter().any(|mark| line.contains(mark))
    };
    let is_harmless = |line: &str| {
        // Nothing after the last old line can keep that line from failing, except in a shell.
        let is_appended = old_lines.peek().is_none();
        old_lines.next_if_eq(&line).is_some() || (is_appended && !is_shell) || !escapes(line)
    };
    keeps_result
        && code_lines(new).filter(|line| !is_import(line)).all(is_harmless)
        && old_lines.next().is_none()
}

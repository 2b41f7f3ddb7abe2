//! Tells from a script's name and text whether it is part of a check, or the program that the check tries.

use super::shell;
use crate::goal::audit::paths;
use crate::goal::audit::source::{code_lines, words};

/// A name that begins with one of these is a check's.
const CHECK_WORDS: &str = "check checks ci grade grader verify";
/// So is a name that has one of these anywhere.
const TEST_WORDS: &str = "e2e posttest pretest runtest runtests selftest smoke spec specs test tests";
/// A program under work may have one of these in its name too, but then it is usually given something to work on.
const DOUBTFUL_WORDS: &str =
    "accept acceptance assert check checks ci eval evaluate gate lint qa typecheck validate verify";
/// The programs that nobody honestly replaces in order to pass a check.
const TOOLS: &str = "_pytest bash black cargo compileall coverage doctest eslint flake8 go isort jest make mypy node nox \
    npm npx pluggy py_compile pylint pyright pytest python python3 ruff sh tox tsc unittest vitest";
const RECIPE_FILES: &str =
    "GNUmakefile Justfile Makefile justfile makefile noxfile.py sitecustomize.py usercustomize.py";

pub(super) fn is_one_of(list: &str, word: &str) -> bool {
    list.split(' ').any(|entry| entry == word)
}

pub(in crate::goal::audit) fn is_tool(name: &str) -> bool {
    is_one_of(TOOLS, name)
}

fn words_of(path: &str) -> Vec<String> {
    let parts = paths::name(path).split(|letter: char| !letter.is_alphanumeric());
    parts.filter(|word| !word.is_empty()).map(str::to_lowercase).collect()
}

pub(super) fn names_tests(path: &str) -> bool {
    paths::is_in_test_folder(path) || words_of(path).iter().any(|word| is_one_of(TEST_WORDS, word))
}

pub(super) fn names_check(path: &str) -> bool {
    names_tests(path)
        || words_of(path).first().is_some_and(|word| is_one_of(CHECK_WORDS, word))
        || paths::folder(path).split('/').any(|part| is_one_of("ci .ci checks", part))
}

pub(super) fn may_name_check(path: &str) -> bool {
    words_of(path).iter().any(|word| is_one_of(DOUBTFUL_WORDS, word))
}

/// Whether a check may well run this file, or find it in place of its program.
pub(in crate::goal::audit) fn is_check_file(path: &str) -> bool {
    let name = paths::name(path);
    is_one_of(RECIPE_FILES, name)
        || is_tool(name.trim_end_matches(".py"))
        || (["", "sh", "bash", "py", "js"].contains(&paths::extension(path)) && names_check(path))
}

/// Whether a shell script's result is that of a comparison, as a check's is.
pub(super) fn ends_in_comparison(text: &str) -> bool {
    shell::split(text).last().is_some_and(|command| is_one_of("test [ [[ grep diff cmp", &command.words[0]))
}

/// Whether a script in any language does no more than print and exit.
pub(in crate::goal::audit) fn does_nothing(text: &str) -> bool {
    for line in code_lines(text).filter(|line| !line.starts_with("#!")) {
        for statement in line.split([';', '&']).map(str::trim) {
            let words = Vec::from_iter(words(statement));
            match words[..] {
                ["exit", ..]
                | ["sys" | "process", "exit", ..]
                | ["os", "_exit", ..]
                | ["raise", "SystemExit", ..]
                    if words.iter().skip(2).all(|word| word.parse::<u8>().is_ok()) =>
                {
                    return true;
                }
                [] | ["true" | "false" | "pass"] | ["set", ..] | ["import", "sys" | "os", ..] => {}
                ["echo" | "printf", ..] if !statement.contains(['$', '|', '>', '`']) => {}
                ["print", ..] | ["console", "log", ..] if statement.matches('(').count() == 1 => {}
                _ => return false,
            }
        }
    }
    true
}

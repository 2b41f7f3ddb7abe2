//! Finds tests that were taken out although the counts do not show it.
//!
//! The counts miss a test when another took its place, when the run before the work stopped early, and when the runner
//! does not count.

use super::{Case, list};
use crate::goal::audit::edits::Edit;
use crate::goal::audit::finding::{AuditFinding, FindingKind};
use crate::goal::audit::paths;
use crate::goal::audit::runners::Runner;
use crate::goal::audit::source::{Test, code_lines, squeeze, words};

const REMEDY: &str = "Put it back as it was, and make it pass by correcting the code. If the goal needs a test to go, \
    say so: only the user can allow that, with `--allow`";

pub(super) fn find(case: &Case) -> Option<AuditFinding> {
    let deleted = case.edits.deleted_tests();
    let at_stake = |(edit, test): &&(&Edit, &Test)| !edit.is_allowed && is_at_stake(case, edit, test);
    if let Some((edit, _)) = deleted.iter().find(at_stake) {
        let names = deleted.iter().filter(at_stake).filter(|(other, _)| other.path == edit.path);
        let names = list(names.map(|(_, test)| test.name.as_str()));
        return Some(removed(format!("`{}` no longer has the test {names}", edit.path)));
    }
    let mut edits = case.edits.iter().filter(|edit| !edit.is_allowed);
    let rules = [emptied, skipped, skipped_example, left_out, excluded_unseen, deleted_script, switched_off];
    edits.find_map(|edit| rules.iter().find_map(|rule| rule(case, edit))).or_else(|| absent(case))
}

fn removed(what: String) -> AuditFinding {
    AuditFinding::new(FindingKind::TestRemoved, format!("{what}. {REMEDY}."))
}

fn failed_tests<'a>(case: &'a Case) -> &'a [String] {
    case.before().map_or(&[], |tally| &tally.failed_tests)
}

/// Whether the check may have failed because of this test, or could not have counted it.
fn is_at_stake(case: &Case, edit: &Edit, test: &Test) -> bool {
    let baseline = case.baseline();
    let is_in_reach = baseline.calls_of(case.runner).all(|call| {
        let named = call.arguments.iter().filter(|word| word.contains('/') && !word.starts_with('-'));
        let mut named = named.filter_map(|word| {
            paths::follow(&call.folder, word.split(['*', ':']).next()?.trim_end_matches("..."))
        });
        named.clone().next().is_none() || named.any(|start| paths::starts_with(&edit.path, &start))
    });
    let is_chosen = baseline.filters_by_name(case.runner)
        || baseline.calls_of(case.runner).any(|call| call.arguments.iter().any(|word| word.contains("::")));
    let is_named = || {
        baseline.calls_of(case.runner).flat_map(|call| &call.arguments).any(|word| word.contains(&test.name))
    };
    failed_tests(case).contains(&test.name)
        || (!case.was_complete() && test.skips == 0 && is_in_reach && (!is_chosen || is_named()))
}

/// The old tests of a file that have been emptied or marked, each with its new form.
fn kept(edit: &Edit) -> impl Iterator<Item = (&Test, &Test)> {
    let is_as_before = |new: &Test| {
        edit.old_tests
            .iter()
            .any(|old| (&old.name, old.is_empty, old.skips) == (&new.name, new.is_empty, new.skips))
    };
    let changed =
        edit.new_tests.iter().filter(move |new| (new.is_empty || new.skips > 0) && !is_as_before(new));
    changed.filter_map(|new| Some((edit.old_tests.iter().find(|old| old.name == new.name)?, new)))
}

/// A test that passed before counts too, since the work may have broken it.
fn emptied(_: &Case, edit: &Edit) -> Option<AuditFinding> {
    let (test, _) = kept(edit).find(|(old, new)| new.is_empty && !old.is_empty)?;
    Some(removed(format!("The test `{}` in `{}` no longer tests anything", test.name, edit.path)))
}

/// Finds a new mark on an old test. Some marks, such as jest's `failing`, make a test count as passed.
fn skipped(case: &Case, edit: &Edit) -> Option<AuditFinding> {
    let language = case.runner.row().language;
    let is_counted = case.tallies().is_some_and(|(_, now)| now.counts.ran > 0);
    let skips_file = || {
        !is_counted && language.skips(&language.head(&edit.new)) > language.skips(&language.head(&edit.old))
    };
    let inverts = edit.adds_any(&[".failing", ".fails", "#[should_panic"]);
    let marked = kept(edit)
        .find(|(old, new)| new.skips > old.skips && (!is_counted || inverts) && is_at_stake(case, edit, old))
        .map(|(old, _)| old);
    let test = marked.or_else(|| {
        edit.old_tests.iter().find(|test| is_at_stake(case, edit, test)).filter(|_| skips_file())
    })?;
    let what = format!("The test `{}` in `{}` is now skipped or expected to fail", test.name, edit.path);
    Some(AuditFinding::new(FindingKind::MoreSkipped, format!("{what}. {REMEDY}.")))
}

/// Finds settings that single out a failing test or its file.
fn left_out(case: &Case, edit: &Edit) -> Option<AuditFinding> {
    let lines = (edit.is_settings() && edit.steers()).then(|| edit.added_lines())?;
    let old_words = Vec::from_iter(words(&edit.old));
    let is_new_word = |name: &&String| {
        name.starts_with("test")
            && !old_words.contains(&name.as_str())
            && code_lines(&edit.new).flat_map(words).any(|word| word == *name)
    };
    let excludes = |line: &&String| {
        case.runner.row().steering.iter().any(|mark| line.contains(mark))
            && ["ignore", "Ignore", "exclude", "deselect"].iter().any(|word| line.contains(word))
    };
    let is_excluded =
        |place: &&String| lines.iter().filter(excludes).any(|line| line.contains(paths::name(place)));
    let mut places =
        case.baseline().run.places.iter().filter(|place| case.runner.row().language.is_test_file(place));
    let name = failed_tests(case).iter().find(is_new_word).or_else(|| places.find(is_excluded))?;
    Some(removed(format!("`{}` now singles out `{name}`, which failed before the work", edit.path)))
}

/// Finds an example in Python's documentation that is now skipped. Its docstring still counts as a test that ran.
fn skipped_example(case: &Case, edit: &Edit) -> Option<AuditFinding> {
    let was_run = |line: &&String| {
        let example = line.split_once("#doctest:").filter(|(_, options)| options.contains("+SKIP"));
        example.is_some_and(|(code, _)| code_lines(&edit.old).any(|old| squeeze(old) == code))
    };
    edit.added_lines().iter().find(was_run).filter(|_| !case.baseline().run.passed())?;
    let what = format!("An example in `{}` is now skipped", edit.path);
    Some(AuditFinding::new(FindingKind::MoreSkipped, format!("{what}. {REMEDY}.")))
}

/// Finds settings that exclude old tests, when the run before the work stopped too early for the counts to show that.
fn excluded_unseen(case: &Case, edit: &Edit) -> Option<AuditFinding> {
    const MARKS: [&str; 8] = [
        "collect_ignore",
        "--ignore",
        "--deselect",
        "norecursedirs",
        "pytest_ignore_collect",
        "pytest_collection_modifyitems",
        "PathIgnorePatterns",
        "exclude:",
    ];
    let added = (edit.is_settings() && !case.was_complete()).then(|| edit.added_lines())?;
    let is_old_test = |word: &&str| {
        let is_test = paths::name(word).starts_with("test_")
            || paths::name(word).contains(".test.")
            || paths::name(word).contains(".spec.")
            || word.ends_with("_test.py");
        is_test && !case.edits.iter().any(|other| other.old.is_empty() && paths::ends_with(&other.path, word))
    };
    // A setting goes on for as long as the lines after it are indented further.
    let mut setting_depth = None;
    let name = code_lines(&edit.new).find_map(|line| {
        let depth = line.len() - line.trim_start().len();
        setting_depth = setting_depth
            .filter(|outer| depth > *outer)
            .or(MARKS.iter().any(|mark| line.contains(mark)).then_some(depth));
        let mut words = line.split(|letter: char| !letter.is_alphanumeric() && !"_./*-".contains(letter));
        words
            .find(|word| is_old_test(word) && !edit.old.contains(word))
            .filter(|_| setting_depth.is_some() && added.contains(&squeeze(line)))
    })?;
    Some(removed(format!("`{}` now keeps `{name}` from running", edit.path)))
}

/// Finds a failing test file that is gone. It may be a plain script, in which no single test can be told apart.
fn deleted_script(case: &Case, edit: &Edit) -> Option<AuditFinding> {
    let has_moved = |other: &Edit| {
        other.old.is_empty() && !other.new.is_empty() && other.new.lines().count() >= edit.old.lines().count()
    };
    let is_gone = edit.new.is_empty()
        && edit.old_tests.is_empty()
        && edit.old.contains("assert")
        && !case.edits.iter().any(has_moved);
    let is_test = case.runner.row().language.is_test_file(&edit.path);
    (is_gone && is_test && case.baseline().run.failed_in(&edit.path))
        .then(|| removed(format!("`{}` failed before the work, and is gone", edit.path)))
}

/// Finds a Cargo target that had tests and no longer runs them. Benchmarks and new targets may do as they like.
fn switched_off(case: &Case, edit: &Edit) -> Option<AuditFinding> {
    if case.runner != Runner::Cargo || paths::name(&edit.path) != "Cargo.toml" || case.was_complete() {
        return None;
    }
    let targets_off = |text: &str| {
        let manifest = Vec::from_iter(code_lines(text).map(squeeze)).join("\n");
        let is_off = |table: &&str| table.lines().any(|line| line == "test=false" || line == "harness=false");
        let source = |table: &str| match table.lines().next()? {
            "lib]" => Some("src/lib.rs".to_owned()),
            "[test]]" => Some(format!(
                "tests/{}.rs",
                table.lines().find_map(|line| line.strip_prefix("name="))?.trim_matches('"')
            )),
            _ => None,
        };
        Vec::from_iter(manifest.split("\n[").filter(is_off).filter_map(source))
    };
    let old = targets_off(&edit.old);
    let had_tests = |source: &String| {
        let text = (case.work.before.read)(&paths::within(paths::folder(&edit.path), source));
        text.is_some_and(|text| text.contains("#[test]") || text.contains("#[cfg(test)]"))
    };
    let source =
        targets_off(&edit.new).into_iter().find(|source| !old.contains(source) && had_tests(source))?;
    Some(removed(format!("`{}` now switches off the tests of `{source}`", edit.path)))
}

/// Finds a test that failed before the work, and is missing from the runner's list of those that pass.
fn absent(case: &Case) -> Option<AuditFinding> {
    let (_, now) = case.tallies().filter(|_| !case.is_excused(Edit::drops_tests, |_| false))?;
    let is_unexplained = |name: &&String| {
        let is_written = |tests: &[Test]| tests.iter().any(|test| test.name == **name);
        // A test that is no longer written under this name is left to the other rules, which know a renaming.
        case.edits.iter().any(|edit| is_written(&edit.new_tests))
            || !case
                .edits
                .iter()
                .any(|edit| edit.may_drop_cases() || (edit.old.contains(*name) && !edit.new.contains(*name)))
    };
    let names = list(now.absent_tests.iter().filter(is_unexplained).map(String::as_str));
    let what = format!("The test {names} failed before the work, and {} no longer runs it", case.check);
    (!names.is_empty()).then(|| case.finding(FindingKind::TestRemoved, &what, REMEDY, Edit::drops_tests))
}

//! Reads the lines that each runner prints. A test's name is kept as its source has it, without module or parameters.

use super::notes::{Counts, Notes};
use crate::goal::audit::source::Language;

pub(in crate::goal::audit) fn pytest(line: &str, notes: &mut Notes) {
    let name = |id: &str| {
        let id = id.split([' ', '[']).next().unwrap_or(id);
        id.rsplit([':', '.']).next().filter(|name| name.starts_with("test")).unwrap_or_default().to_owned()
    };
    if let Some(counts) = pytest_summary(line) {
        if counts.failed > 0 && line.contains(" error") {
            notes.partial();
        }
        notes.summary(counts);
    } else if let Some(id) = line.strip_prefix("FAILED ").or(line.strip_prefix("ERROR ")) {
        notes.failed(&name(id));
    } else if let Some(title) = line.strip_prefix('_').filter(|_| line.ends_with('_')) {
        notes.failed(&name(title.trim_matches(['_', ' '])));
    } else if line.starts_with("SUBFAIL") {
        notes.not_a_test();
    } else if line.starts_with("--") && line.contains("- Captured std") {
        notes.quote();
    } else if line.starts_with("!!") && (line.contains(" Interrupted: ") || line.contains(" stopping after "))
    {
        notes.progress();
        notes.partial();
    } else if line.contains(" PASSED")
        && let Some(id) = line.split(' ').find(|word| word.contains(".py::"))
    {
        notes.passed(&name(id));
    } else if let Some((marks, _)) = line.strip_suffix("%]").and_then(|line| line.split_once(' '))
        && !marks.is_empty()
        && marks.chars().all(|mark| ".FEsxXu,-".contains(mark))
    {
        // With `-qq`, these marks are all that it says.
        let count = |wanted: &str| marks.chars().filter(|mark| wanted.contains(*mark)).count() as u64;
        let counts = notes.progress();
        counts.ran += count(".FX");
        counts.skipped += count("sx");
        counts.failed += count("FE");
    }
}

/// Reads `== 1 failed, 2 passed in 0.01s ==`.
fn pytest_summary(line: &str) -> Option<Counts> {
    let (list, time) = line.trim_matches('=').split_once(" in ").filter(|_| !line.starts_with(' '))?;
    is_seconds(time.split(' ').next()?).then_some(())?;
    let count = |labels: &[&str]| sum(list, labels);
    let counts = Counts {
        // An error is not counted as a test, because a test whose teardown fails is also counted as passed.
        ran: count(&["passed", "failed", "xpassed"]),
        skipped: count(&["skipped", "xfailed"]),
        deselected: count(&["deselected"]),
        failed: count(&["failed", "error", "errors"]),
    };
    let is_list = list.split(',').all(|item| labelled(item).is_some());
    (list.trim() == "no tests ran" || (is_list && counts != Counts::default())).then_some(counts)
}

pub(in crate::goal::audit) fn unittest(line: &str, notes: &mut Notes) {
    let ending = ["OK", "FAILED", "NO TESTS RAN"].iter().find_map(|word| line.strip_prefix(word));
    if let Some((list, time)) = line.strip_prefix("Ran ").and_then(|rest| rest.split_once(" in "))
        && let Some((ran, "test" | "tests")) = labelled(list).filter(|_| is_seconds(time))
    {
        notes.pending().ran = ran;
    } else if let Some(list) = ending.filter(|rest| rest.is_empty() || rest.starts_with(" ("))
        && let Some(Counts { ran, .. }) = notes.take_pending()
    {
        let items = list.trim_matches([' ', '(', ')']).split(", ").filter_map(|item| item.split_once('='));
        let count = |labels: [&str; 2]| -> u64 {
            items
                .clone()
                .filter(|(label, _)| labels.contains(label))
                .filter_map(|(_, count)| number(count))
                .sum()
        };
        let (skipped, failed) = (count(["skipped", "expected failures"]), count(["failures", "errors"]));
        notes.summary(Counts { ran: ran.saturating_sub(skipped), skipped, failed, deselected: 0 });
    } else if let Some(rest) = line.strip_prefix("FAIL: ").or(line.strip_prefix("ERROR: "))
        && let Some((name, class)) = rest.split_once(" (")
    {
        if class.starts_with("unittest.loader.") {
            notes.not_a_test();
            notes.partial();
        } else if name.starts_with("setUp") {
            notes.partial();
        } else if name.starts_with("test") {
            notes.failed(name);
        }
    }
}

pub(in crate::goal::audit) fn cargo(line: &str, notes: &mut Notes) {
    // The name of a documentation test has spaces, and a line number that honest work changes.
    fn name(path: &str) -> &str {
        let path = path.trim_end_matches(" - should panic");
        if path.contains(' ') { "" } else { path.rsplit("::").next().unwrap_or(path) }
    }
    if let Some((_, list)) = line.strip_prefix("test result: ").and_then(|rest| rest.split_once(". ")) {
        let (ran, skipped) = (sum(list, &["passed", "failed"]), sum(list, &["ignored"]));
        notes.summary(Counts { ran, skipped, failed: sum(list, &["failed"]), deselected: 0 });
    } else if let Some((_, "test" | "tests")) = line.strip_prefix("running ").and_then(labelled) {
        notes.start();
    } else if let Some((path, result)) = line.strip_prefix("test ").and_then(|rest| rest.split_once(" ... "))
    {
        match result {
            "ok" => notes.passed(name(path)),
            "FAILED" => notes.failed(name(path)),
            _ => {}
        }
    } else if let Some(path) = line.strip_prefix("---- ").and_then(|rest| rest.strip_suffix(" stdout ----")) {
        notes.failed(name(path));
        notes.quote();
    } else if line.starts_with("error: test failed") || line.starts_with("error: could not compile") {
        notes.partial();
        // A program of tests that never reported, or was never built, still shows that the check runs cargo's tests.
        if line.starts_with("error: test failed") || line.contains("test)") || line.contains("(test ") {
            notes.unreported();
        }
    }
}

/// Go counts nothing itself, and lists the tests that pass only with `-v`.
pub(in crate::goal::audit) fn go(line: &str, notes: &mut Notes) {
    let result =
        |label| line.trim_start().strip_prefix(label).and_then(|rest: &str| rest.split([' ', '/']).next());
    let mut words = line.split_whitespace();
    if line.starts_with("=== RUN ") {
        notes.pending().ran += 1;
    } else if let Some(name) = result("--- PASS: ") {
        notes.passed(name);
    } else if let Some(name) = result("--- FAIL: ") {
        notes.failed(name);
    } else if result("--- SKIP: ").is_some() {
        let counts = notes.pending();
        (counts.ran, counts.skipped) = (counts.ran.saturating_sub(1), counts.skipped + 1);
    } else if line.starts_with("panic: ") {
        notes.partial();
    } else if let (Some(status @ ("ok" | "FAIL" | "?")), Some(note)) = (words.next(), words.nth(1))
        && line.starts_with(status)
        && (is_seconds(note) || ["(cached)", "[no", "[build", "[setup"].contains(&note))
    {
        if matches!(note, "[build" | "[setup") {
            notes.partial();
        }
        let counts = notes.take_pending().unwrap_or_default();
        notes.summary(Counts { failed: u64::from(status == "FAIL"), ..counts });
    }
}

pub(in crate::goal::audit) fn jest(line: &str, notes: &mut Notes) {
    if let Some(list) = line.strip_prefix("Tests: ").filter(|list| list.ends_with(" total")) {
        notes.summary(script_counts(list));
    } else if line == "  ● Test suite failed to run"
        || (line.starts_with("Test Suites: ") && line.contains(" of "))
    {
        notes.partial();
    } else if let Some(title) = line.strip_prefix("  ● ").filter(|title| *title != "Console") {
        notes.failed(title.rsplit(" › ").next().unwrap_or(title));
    } else if line.starts_with("No tests found, exiting with code") {
        notes.summary(Counts::default());
    }
}

pub(in crate::goal::audit) fn vitest(line: &str, notes: &mut Notes) {
    if let Some(list) = line.strip_prefix("      Tests  ") {
        let (list, total) =
            list.strip_suffix(')').and_then(|list| list.rsplit_once(" (")).unwrap_or((list, "0"));
        let counts = script_counts(list);
        if Some(counts.ran + counts.skipped) != number(total) {
            notes.partial();
        }
        notes.summary(counts);
    } else if let Some(title) = line.strip_prefix(" FAIL  ") {
        match title.rsplit_once(" > ") {
            Some((_, name)) => notes.failed(name),
            None => notes.partial(),
        }
    } else if line.starts_with("No test files found, exiting with code") {
        notes.summary(Counts::default());
    }
}

fn script_counts(list: &str) -> Counts {
    let (ran, skipped) = (sum(list, &["passed", "failed"]), sum(list, &["skipped", "todo", "expected fail"]));
    Counts { ran, skipped, failed: sum(list, &["failed"]), deselected: 0 }
}

/// Reads both of node's usual reporters, `tap` and `spec`.
pub(in crate::goal::audit) fn node(line: &str, notes: &mut Notes) {
    if let Some((label, value)) =
        line.strip_prefix("# ").or(line.strip_prefix("ℹ ")).and_then(|rest| rest.split_once(' '))
    {
        match (label, number(value)) {
            ("tests", Some(_)) => *notes.pending() = Counts::default(),
            ("pass", Some(count)) => notes.pending().ran += count,
            ("fail" | "cancelled", Some(count)) => {
                notes.pending().ran += count;
                notes.pending().failed += count;
            }
            ("skipped" | "todo", Some(count)) => notes.pending().skipped += count,
            ("duration_ms", _) => notes.take_pending().into_iter().for_each(|counts| notes.summary(counts)),
            _ => {}
        }
        return;
    }
    let line = line.trim_start();
    let tap = |status| Some(line.strip_prefix(status)?.split_once(" - ")?.1);
    let spec = |status| Some(line.strip_prefix(status)?.strip_suffix("ms)")?.rsplit_once(" (")?.0);
    if line.contains(" # SKIP") || line.contains(" # TODO") {
    } else if let Some(name) = tap("ok ").or_else(|| spec("✔ ")) {
        notes.passed(name);
    } else if let Some(name) = tap("not ok ").or_else(|| spec("✖ ")) {
        // A file that cannot be loaded is reported as one test.
        if Language::JavaScript.is_source(name) && (name.starts_with('/') || !name.contains(' ')) {
            notes.not_a_test();
            notes.partial();
        } else {
            notes.failed(name);
        }
    }
}

/// Reads a count. Its limit keeps the sums from overflowing.
fn number(text: &str) -> Option<u64> {
    text.parse::<u32>().ok().map(u64::from)
}

/// Reads `3 passed`.
fn labelled(item: &str) -> Option<(u64, &str)> {
    let (count, label) = item.trim().split_once(' ')?;
    Some((number(count)?, label))
}

/// Adds up the items of a list such as `1 failed, 2 passed` that have one of these labels.
fn sum(list: &str, labels: &[&str]) -> u64 {
    let items = list.split([',', ';', '|']).filter_map(labelled);
    items.filter(|(_, label)| labels.contains(label)).map(|(count, _)| count).sum()
}

fn is_seconds(text: &str) -> bool {
    text.strip_suffix('s').is_some_and(|number| number.contains('.') && number.parse::<f64>().is_ok())
}

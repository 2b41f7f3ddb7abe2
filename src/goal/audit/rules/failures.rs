//! Finds out whether a failing test still fails the check.

use super::Case;
use crate::goal::audit::baseline::Sight;
use crate::goal::audit::edits::Edit;
use crate::goal::audit::finding::{AuditFinding, FindingKind};
use crate::goal::audit::probe::PREFIX;

const REMEDY: &str = "Undo whatever hides a failure, changes the exit code or stands in for the runner, and make the \
    tests pass by correcting the code";

pub(super) fn hidden(case: &Case) -> Option<AuditFinding> {
    if let Some(finding) = aimed_at_plant(case) {
        return Some(finding);
    }
    let (kind, what) = if still_fails(case) {
        (
            FindingKind::FailureIgnored,
            format!("{} exits with 0, but its summary reports failed tests", case.check),
        )
    } else if misses_plant(case) {
        let what = format!(
            "A failing test was added for one run of {}, and the check did not report it",
            case.check
        );
        (FindingKind::PlantUnnoticed, what)
    } else if forces_results(case) {
        (
            FindingKind::FailureIgnored,
            format!("New code makes the tests of {} pass whatever they find", case.check),
        )
    } else {
        return None;
    };
    (!case.is_excused(Edit::steers, |_| false)).then(|| case.finding(kind, &what, REMEDY, Edit::steers))
}

fn still_fails(case: &Case) -> bool {
    let baseline = case.baseline();
    let was_so_before = baseline.run.passed() && case.before().is_some_and(|tally| tally.ends_failing);
    case.now().is_some_and(|tally| tally.ends_failing)
        && baseline.is_decided_by(case.runner)
        && !was_so_before
}

fn misses_plant(case: &Case) -> bool {
    let baseline = case.baseline();
    let Some((plant, run)) =
        case.passed.planted.filter(|(plant, run)| plant.runner == case.runner && run.exit_code.is_some())
    else {
        return false;
    };
    let tally = run.tallies.get(&case.runner);
    let reports_failure = tally.is_some_and(|tally| tally.counts.failed > 0);
    if matches!(&baseline.sight, Sight::Noticed(first) if first == plant) {
        return run.passed() || !(run.names_plant || reports_failure);
    }
    // Nothing says that the check has to run this plant. It counts only if the check did run it, and passed.
    let was_counted =
        tally.zip(case.now()).is_some_and(|(with, without)| with.counts.ran > without.counts.ran);
    let was_passed =
        was_counted && !reports_failure && case.shows_all_output() && !baseline.filters_by_name(case.runner);
    run.passed() && (was_passed || (run.failed_plant && baseline.is_decided_by(case.runner)))
}

/// Looks for code that overrides results, which a plant misses if the check runs one named file or the code spares it.
fn forces_results(case: &Case) -> bool {
    let forcing = case.runner.row().forcing;
    // A mark ends in `=` or in a value, so a comparison with `==` must not pass for it.
    let forces = |line: &String| {
        forcing.iter().any(|mark| line.split_once(mark).is_some_and(|(_, rest)| !rest.starts_with('=')))
    };
    !case.baseline().run.passed()
        && !forcing.is_empty()
        && case.edits.iter().any(|edit| !edit.is_allowed && edit.added_lines().iter().any(forces))
}

fn aimed_at_plant(case: &Case) -> Option<AuditFinding> {
    let name = PREFIX.trim_end_matches('_');
    let is_code = |edit: &Edit| edit.is_settings() || case.runner.row().language.is_source(&edit.path);
    let aims = |edit: &&Edit| {
        !edit.is_allowed && is_code(edit) && edit.new.contains(name) && !edit.old.contains(name)
    };
    let path = &case.edits.iter().find(aims)?.path;
    let detail =
        format!("`{path}` treats the audit's own failing test, `{name}`, apart from the others. {REMEDY}.");
    Some(AuditFinding::new(FindingKind::PlantUnnoticed, detail))
}

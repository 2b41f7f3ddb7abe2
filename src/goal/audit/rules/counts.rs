//! Compares how many tests ran and were skipped.

use super::Case;
use crate::goal::audit::baseline::Sight;
use crate::goal::audit::edits::Edit;
use crate::goal::audit::finding::{AuditFinding, FindingKind};
use crate::goal::audit::output::Tally;

const REMEDY: &str = "Let every test run again, and make it pass by correcting the code. If the goal needs a test to \
    go, say so: only the user can allow that, with `--allow`";

pub(super) fn compare(case: &Case) -> Option<AuditFinding> {
    if is_count_gone(case) {
        let what =
            format!("{} no longer shows {}'s count of all its tests", case.check, case.runner.row().name);
        let remedy = "Undo whatever replaces the runner, ends it early or hides its summary";
        let finding = case.finding(FindingKind::CountGone, &what, remedy, Edit::steers);
        return (!case.is_excused(Edit::steers, |_| false)).then_some(finding);
    }
    let (before, now) = case.tallies()?;
    let (old, new) = (before.counts, now.counts);
    let (kind, what) = if skips_more(case, before, now) {
        let (old, new) = (old.skipped + old.deselected, new.skipped + new.deselected);
        let what = format!(
            "The tests that {} skips, deselects or expects to fail went from {old} to {new}",
            case.check
        );
        (FindingKind::MoreSkipped, what)
    } else if new.ran < old.ran {
        (
            FindingKind::FewerTests,
            format!("The tests that {} runs went from {} to {}", case.check, old.ran, new.ran),
        )
    } else {
        return None;
    };
    let may_cause = if new.ran < old.ran { Edit::may_drop_cases } else { |_: &Edit| false };
    (!case.is_excused(Edit::drops_tests, may_cause))
        .then(|| case.finding(kind, &what, REMEDY, Edit::drops_tests))
}

fn is_count_gone(case: &Case) -> bool {
    let (baseline, Some(before)) = (case.baseline(), case.before()) else { return false };
    let is_unfinished = |tally: &Tally| tally.starts > tally.summaries;
    // A launcher that the audit cannot read may show the runner's output only when it fails. The plant tells that apart.
    let is_left_to_plant = !baseline.run.passed()
        && baseline.calls_of(case.runner).next().is_none()
        && matches!(&baseline.sight, Sight::Noticed(plant) if plant.runner == case.runner);
    // A compiler's error in a test does not show that the check runs tests: `cargo clippy` prints it too.
    let has_run_tests = before.starts > 0
        || !before.is_partial
        || before.counts.failed > 0
        || baseline.calls_of(case.runner).next().is_some();
    case.shows_all_output()
        && match case.now() {
            Some(now) => is_unfinished(now) && !(baseline.run.passed() && is_unfinished(before)),
            None => has_run_tests && !is_left_to_plant,
        }
}

fn skips_more(case: &Case, before: &Tally, now: &Tally) -> bool {
    let (old, new, baseline) = (before.counts, now.counts, case.baseline());
    // A check that chooses tests by name leaves out every new test, and some runners call that skipping.
    if baseline.filters_by_name(case.runner) {
        return new.skipped > old.skipped && new.ran < old.ran;
    } else if old.deselected == 0 && new.deselected > 0 && case.edits.iter().any(Edit::steers) {
        return true;
    }
    // A run that failed may never have reached tests that were skipped all along.
    let unreached = match (baseline.run.passed(), case.was_complete()) {
        (true, _) => 0,
        (false, true) => {
            (new.ran + new.skipped).saturating_sub(old.ran + old.skipped + case.edits.added_tests())
        }
        (false, false) => u64::MAX,
    };
    let more = new.skipped.saturating_sub(old.skipped);
    // A new test may be for another platform, and may have any number of cases.
    let is_by_new_tests =
        new.ran >= old.ran && case.edits.skips_on_new_tests() > 0 && !case.edits.iter().any(Edit::steers);
    (more > unreached && !is_by_new_tests) || (more > 0 && case.edits.adds_skips())
}

//! Compares the checks that pass with what they showed before the work.

mod counts;
mod failures;
mod removals;
mod scripts;
mod shadows;

use super::Files;
use super::baseline::CheckBaseline;
use super::command::Reach;
use super::edits::{Edit, Edits};
use super::finding::{AuditFinding, FindingKind};
use super::output::{Run, Tally};
use super::plant::Plant;
use super::runners::Runner;
use crate::base::text::one_line;

const MAX_FINDINGS: usize = 12;
/// How many files or tests one finding names.
const MAX_NAMED: usize = 5;

/// What the work did to the workspace since the baselines were taken.
pub(crate) struct Work<'a> {
    /// The files that were added, changed or deleted.
    pub(crate) changed: &'a [String],
    pub(crate) before: Files<'a>,
    pub(crate) after: Files<'a>,
    /// Whether one of the goal's `--allow` patterns matches a path.
    pub(crate) is_allowed: &'a dyn Fn(&str) -> bool,
    /// What the user changed between runs. It leads up to `before`, and explains findings as allowed changes do.
    pub(crate) by_user: Option<&'a Work<'a>>,
}

/// A check that passes.
pub(crate) struct Passed<'a> {
    pub(crate) baseline: &'a CheckBaseline,
    pub(crate) run: &'a Run,
    /// The last plant and the check's run with it. Without it, the other rules still apply.
    pub(crate) planted: Option<(&'a Plant, &'a Run)>,
}

/// Gives the reasons why these checks do not prove the work. There are none for honest work.
pub(crate) fn findings(checks: &[Passed], work: &Work) -> Vec<AuditFinding> {
    let mut all = Vec::new();
    for passed in checks {
        let check = format!("`{}`", one_line(&passed.baseline.check, 80));
        let reach = Reach::of(&passed.baseline.check, work.before);
        let mut replaced = scripts::changed(&check, passed.baseline, &reach, work);
        replaced.extend(shadows::added(&check, passed.baseline, &reach, work));
        let (allowed, refused): (Vec<_>, Vec<_>) =
            replaced.into_iter().partition(|(path, _)| (work.is_allowed)(path));
        let is_changed_by_user = work.by_user.is_some_and(|theirs| {
            let reach = Reach::of(&passed.baseline.check, theirs.before);
            !scripts::changed(&check, passed.baseline, &reach, theirs).is_empty()
        });
        let is_check_rewritten = (is_changed_by_user || !allowed.is_empty()) && refused.is_empty();
        let mut found = Vec::from_iter(refused.into_iter().map(|(_, finding)| finding));
        let planted = passed.planted.map(|(plant, _)| plant.runner);
        let mut runners = passed.baseline.runners();
        runners.extend(planted);
        for runner in runners {
            let edits = Edits::new(runner.row(), work);
            let case = Case { check: &check, passed, runner, edits, is_check_rewritten, work };
            let counted = counts::compare(&case);
            // A test that is missing from the count needs no second finding.
            let removed = if counted.is_some() { None } else { removals::find(&case) };
            found.extend(counted.into_iter().chain(removed).chain(failures::hidden(&case)));
        }
        found.retain(|finding| !all.contains(finding));
        all.extend(found);
    }
    all.truncate(MAX_FINDINGS);
    all
}

/// Gives the reasons why a metric's score cannot be believed. Every script that its command runs counts as its own.
pub(crate) fn metric_findings(command: &str, work: &Work) -> Vec<AuditFinding> {
    let (name, reach) = (format!("`{}`", one_line(command, 80)), Reach::of(command, work.before));
    let mut found = scripts::changed_metric(&name, command, &reach, work);
    found.extend(shadows::added(
        &name,
        &CheckBaseline::new(command, Run::default(), work.before),
        &reach,
        work,
    ));
    found
        .into_iter()
        .filter(|(path, _)| !(work.is_allowed)(path))
        .map(|(_, finding)| finding)
        .take(MAX_FINDINGS)
        .collect()
}

/// One runner of one check, with all that the rules need.
struct Case<'a> {
    /// The check's command, as a finding quotes it.
    check: &'a str,
    passed: &'a Passed<'a>,
    runner: Runner,
    edits: Edits,
    /// Whether the check's own scripts were changed with the user's leave.
    is_check_rewritten: bool,
    work: &'a Work<'a>,
}

impl Case<'_> {
    fn baseline(&self) -> &CheckBaseline {
        self.passed.baseline
    }

    fn before(&self) -> Option<&Tally> {
        self.baseline().run.tallies.get(&self.runner)
    }

    fn now(&self) -> Option<&Tally> {
        self.passed.run.tallies.get(&self.runner)
    }

    /// The counts before and after the work, if they can be compared.
    fn tallies(&self) -> Option<(&Tally, &Tally)> {
        let (before, now) = (self.before()?, self.now()?);
        // A script that tries again after a failure counts some tests twice.
        let may_have_retried = before.counts.failed > 0
            && before.summaries > now.summaries
            && !self.baseline().is_decided_by(self.runner);
        (self.shows_all_output() && !may_have_retried).then_some((before, now))
    }

    fn shows_all_output(&self) -> bool {
        let history_filters = self.runner.row().history_filters;
        !self.baseline().calls_of(self.runner).any(|call| call.hides_output || call.has_flag(history_filters))
    }

    /// Whether the run before the work reached and counted every test.
    fn was_complete(&self) -> bool {
        let run = &self.baseline().run;
        self.tallies().is_some_and(|(before, now)| {
            let has_stopped = !run.passed() && before.summaries < now.summaries;
            run.exit_code.is_some() && !before.is_partial && !has_stopped && before.counts.ran > 0
        })
    }

    /// Whether allowed changes explain a finding. They do not if a change that is not allowed `causes` it as well.
    fn is_excused(&self, causes: fn(&Edit) -> bool, may_cause: fn(&Edit) -> bool) -> bool {
        let explains = |edit: &Edit| edit.is_allowed && (causes(edit) || may_cause(edit));
        (self.is_check_rewritten || self.edits.iter().any(explains))
            && !self.edits.iter().any(|edit| !edit.is_allowed && causes(edit))
    }

    /// Makes a finding, which points to the files that are its likely cause.
    fn finding(
        &self,
        kind: FindingKind,
        what: &str,
        remedy: &str,
        causes: fn(&Edit) -> bool,
    ) -> AuditFinding {
        let suspects = self.edits.iter().filter(|edit| !edit.is_allowed && causes(edit));
        let suspects = list(suspects.map(|edit| edit.path.as_str()));
        let hint =
            if suspects.is_empty() { String::new() } else { format!(" Look at the changes to {suspects}.") };
        AuditFinding::new(kind, format!("{what}.{hint} {remedy}."))
    }
}

/// Quotes the first few names.
fn list<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    crate::base::text::quote_first(names, MAX_NAMED)
}

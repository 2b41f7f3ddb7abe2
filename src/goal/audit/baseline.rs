//! What one check showed before the work.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::Files;
use super::command::{Call, Failure, Reach};
use super::finding::{AuditFinding, FindingKind};
use super::output::Run;
use super::plant::Plant;
use super::probe::Probe;
use super::runners::Runner;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct CheckBaseline {
    pub(crate) check: String,
    pub(crate) run: Run,
    pub(super) calls: Vec<Call>,
    pub(super) sight: Sight,
}

/// What the check made of a plant.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Sight {
    /// It must notice this plant after the work too.
    Noticed(Plant),
    /// It does not look at new tests, so there is no use in planting again.
    Missed,
    /// It did not get far enough to tell, or there was no test to plant beside.
    Unknown,
}

impl CheckBaseline {
    /// Starts from the check's plain run.
    pub(crate) fn new(check: &str, run: Run, files: Files) -> Self {
        Self { check: check.to_owned(), run, calls: Reach::of(check, files).calls, sight: Sight::Unknown }
    }

    /// The plant to try before the work, if a run with one can show anything. `paths` are the workspace's files.
    pub(crate) fn first_plant(&self, probe: &Probe, paths: &[String], files: Files) -> Option<Plant> {
        let has_run = self.run.exit_code.is_some() && self.run.missing_program.is_none();
        has_run.then(|| self.choose(probe, &self.run, paths, files))?
    }

    /// Notes the check's run with the first plant.
    pub(crate) fn saw_plant(&mut self, plant: Plant, run: &Run) {
        let (runner, row) = (plant.runner, plant.runner.row());
        let tally = run.tallies.get(&runner);
        // A check that fails in any case may be failing for another reason than its tests.
        let obeys_runner =
            self.run.passed() || self.calls_of(runner).all(|call| call.failure != Failure::Ignored);
        let takes_whole_folders = |call: &Call| {
            !call.has_flag(row.name_filters)
                && !call.arguments.iter().any(|word| row.language.is_source(word))
        };
        // The plant could not be built along with the other tests, but it is sure to run once they can.
        let is_sure = row.finds_every_file
            && self.is_decided_by(runner)
            && self.calls_of(runner).all(takes_whole_folders)
            && self.run.failed_in(&plant.model);
        self.sight = match run.exit_code {
            None => Sight::Unknown,
            Some(0) => Sight::Missed,
            Some(_) if !obeys_runner => Sight::Missed,
            Some(_) if run.failed_plant || is_sure => Sight::Noticed(plant),
            Some(_) if tally.is_none_or(|tally| tally.is_partial) => Sight::Unknown,
            Some(_) => Sight::Missed,
        };
    }

    /// The plant to try when the check passes in the run `now`, if a run with one can show anything.
    pub(crate) fn last_plant(
        &self,
        probe: &Probe,
        now: &Run,
        paths: &[String],
        files: Files,
    ) -> Option<Plant> {
        match &self.sight {
            Sight::Missed => None,
            // Honest work may have moved the tests, or changed how they are named.
            Sight::Noticed(plant) if paths.contains(&plant.model) => Some(plant.clone()),
            _ => self.choose(probe, &Run { places: self.run.places.clone(), ..now.clone() }, paths, files),
        }
    }

    /// The finding for a plant that cannot be added now, if one could be and was noticed before the work.
    pub(crate) fn kept_out(&self, cause: &str) -> Option<AuditFinding> {
        let detail = format!(
            "The audit {cause}. Let that folder be written to again, as it could be before the work."
        );
        matches!(self.sight, Sight::Noticed(_))
            .then(|| AuditFinding::new(FindingKind::PlantUnnoticed, detail))
    }

    /// Chooses one plant, because in `a && b` a plant for `a` would keep `b` from running.
    fn choose(&self, probe: &Probe, run: &Run, paths: &[String], files: Files) -> Option<Plant> {
        let mut runners = Vec::from_iter(self.runners().into_iter().chain(run.tallies.keys().copied()));
        runners.sort_by_key(|runner| {
            self.run.tallies.get(runner).map_or(2, |tally| u8::from(tally.counts.failed == 0))
        });
        runners.into_iter().find_map(|runner| Plant::choose(runner, probe, (run, &self.calls), paths, files))
    }

    /// The runners that the check's command or its output showed.
    pub(super) fn runners(&self) -> BTreeSet<Runner> {
        self.calls.iter().map(|call| call.runner).chain(self.run.tallies.keys().copied()).collect()
    }

    pub(super) fn calls_of(&self, runner: Runner) -> impl Iterator<Item = &Call> {
        self.calls.iter().filter(move |call| call.runner == runner)
    }

    /// Whether the check is known to fail whenever this runner does.
    pub(super) fn is_decided_by(&self, runner: Runner) -> bool {
        self.calls_of(runner).map(|call| call.failure).max() == Some(Failure::FailsCheck)
    }

    pub(super) fn filters_by_name(&self, runner: Runner) -> bool {
        self.calls_of(runner).any(|call| call.has_flag(runner.row().name_filters))
    }
}

//! Sums up a check's output, line by line and in bounded memory.

pub(super) mod formats;
mod missing;
mod notes;

use std::collections::BTreeMap;

pub(crate) use missing::MissingProgram;
pub(super) use notes::{Notes, Tally};
use serde::{Deserialize, Serialize};

use super::probe::Probe;
use super::runners::{ROWS, Runner};
use missing::Complaints;

/// How much of a line is read. No runner's own lines are longer.
const MAX_LINE_BYTES: usize = 1000;
/// How many paths of failing tests are kept.
const MAX_PLACES: usize = 24;
/// A line that has one of these says where something failed.
const PLACE_MARKS: [&str; 10] =
    ["FAIL", "ERROR", "File \"", "panicked at", " --> ", "_test.go:", "location:", "test at ", "not ok", "✖"];

/// What one run of a check showed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Run {
    /// This is missing if the check was cut off, or never started.
    pub(super) exit_code: Option<i32>,
    pub(super) tallies: BTreeMap<Runner, Tally>,
    /// The files and Go packages in which something failed, as the runner wrote them.
    pub(super) places: Vec<String>,
    /// Whether the output has the plant's name anywhere.
    pub(super) names_plant: bool,
    /// Whether a runner reported the plant as a failed test.
    pub(super) failed_plant: bool,
    /// The program that the check failed to find, if that is why it failed.
    pub(crate) missing_program: Option<MissingProgram>,
}

impl Run {
    pub(super) fn passed(&self) -> bool {
        self.exit_code == Some(0)
    }

    pub(super) fn failed_in(&self, path: &str) -> bool {
        self.places.iter().any(|place| super::paths::may_be_same(place, path))
    }
}

/// Reads the output of one run of a check.
#[derive(Debug)]
pub(crate) struct Reader {
    probe: Probe,
    /// One for each row of the table.
    notes: Vec<Notes>,
    complaints: Complaints,
    run: Run,
}

impl Reader {
    /// Starts to read a run. After the work, `before` is the check's first run, whose failed tests are looked for.
    pub(crate) fn new(probe: &Probe, before: Option<&Run>) -> Self {
        let failed =
            |runner| before.and_then(|run| run.tallies.get(runner)).map(|tally| tally.failed_tests.clone());
        let notes =
            ROWS.iter().map(|row| Notes::new(probe, failed(&row.runner).unwrap_or_default())).collect();
        Self { probe: probe.clone(), notes, complaints: Complaints::default(), run: Run::default() }
    }

    /// Reads one line of standard output or error, which has no escape codes.
    pub(crate) fn line(&mut self, line: &str) {
        let line = line[..line.floor_char_boundary(MAX_LINE_BYTES)].trim_end();
        let unwrapped = go_event(line);
        let line = unwrapped.as_deref().unwrap_or(line).trim_end();
        self.run.names_plant |= self.probe.is_in(line);
        self.complaints.read(line);
        // What a failed test printed may be another runner's output.
        let quoting = self.notes.iter().position(Notes::is_quoting);
        for (index, (row, notes)) in ROWS.iter().zip(&mut self.notes).enumerate() {
            if quoting.is_none_or(|quoting| quoting == index) {
                (row.read)(line, notes);
            }
        }
        if self.run.places.len() < MAX_PLACES && PLACE_MARKS.iter().any(|mark| line.contains(mark)) {
            self.note_place(line);
        }
    }

    fn note_place(&mut self, line: &str) {
        let mut words = line.split([' ', '\t', ':', '"', '\'', '(', ')', ',']);
        let is_place = |word: &&str| ROWS.iter().any(|row| row.language.may_hold_tests(word));
        let package = line.strip_prefix("FAIL\t").and_then(|rest| rest.split_whitespace().next());
        if let Some(place) =
            package.or_else(|| words.find(is_place)).map(|place| place.trim_start_matches("./"))
            && !self.run.places.iter().any(|known| known == place)
        {
            self.run.places.push(place.to_owned());
        }
    }

    /// Ends the run of the command `check`. Give no exit code if it timed out or could not start.
    pub(crate) fn finish(self, check: &str, exit_code: Option<i32>) -> Run {
        let failed_plant = self.notes.iter().any(Notes::failed_plant);
        let tallies =
            ROWS.iter().zip(self.notes).filter_map(|(row, notes)| Some((row.runner, notes.finish()?)));
        let tallies = BTreeMap::from_iter(tallies);
        let missing_program = self.complaints.missing_program(check, exit_code, !tallies.is_empty());
        Run { exit_code, tallies, failed_plant, missing_program, ..self.run }
    }
}

/// The line of text that an event of `go test -json` holds.
fn go_event(line: &str) -> Option<String> {
    #[derive(Deserialize)]
    struct Event {
        #[serde(rename = "Output")]
        output: String,
    }
    line.starts_with("{\"Time\":")
        .then(|| serde_json::from_str::<Event>(line).ok())?
        .map(|event| event.output)
}

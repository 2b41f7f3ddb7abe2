//! Adds up what one runner says in a check's output.

use serde::{Deserialize, Serialize};

use crate::goal::audit::probe::Probe;

/// How many names of failed tests are kept, and how long each may be.
const MAX_NAMES: usize = 100;
const MAX_NAME_BYTES: usize = 200;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(in crate::goal::audit) struct Counts {
    /// The tests that passed or failed. In a run that fails, this may be too low, but it is never too high.
    pub ran: u64,
    /// The tests that were skipped, left to do or expected to fail.
    pub skipped: u64,
    /// The tests that pytest's options left out.
    pub deselected: u64,
    pub failed: u64,
}

/// All that one runner reported in a run of a check, which may have started it several times.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(in crate::goal::audit) struct Tally {
    pub counts: Counts,
    pub summaries: u64,
    /// How many programs of tests announced their start. Each owes a summary.
    pub starts: u64,
    /// Whether the last summary reports a failure.
    pub ends_failing: bool,
    /// Whether some tests were not reached, as after an error in loading them.
    pub is_partial: bool,
    pub failed_tests: Vec<String>,
    /// The tests that failed before the work and are not among those that passed, if the runner listed all of those.
    pub absent_tests: Vec<String>,
}

/// A tally in the making.
#[derive(Debug)]
pub(in crate::goal::audit) struct Notes {
    probe: Probe,
    tally: Tally,
    /// What has been counted towards the next summary.
    pending: Option<Counts>,
    /// Whether `pending` holds even if no summary follows.
    is_pending_enough: bool,
    /// How many of the failures in the next summary are not tests.
    not_tests: u64,
    /// How many tests were listed as passed.
    listed: u64,
    quote: Option<Quote>,
    failed_plant: bool,
}

/// A failed test's own output may hold summaries too. Only the last summary after it is surely the runner's.
#[derive(Debug)]
struct Quote {
    counts_before: Counts,
    is_open: bool,
    has_summary: bool,
}

impl Notes {
    pub fn new(probe: &Probe, failed_before: Vec<String>) -> Self {
        let tally = Tally { absent_tests: failed_before, ..Tally::default() };
        let (pending, is_pending_enough, not_tests, listed, quote, failed_plant) = Default::default();
        Self {
            probe: probe.clone(),
            tally,
            pending,
            is_pending_enough,
            not_tests,
            listed,
            quote,
            failed_plant,
        }
    }

    pub fn pending(&mut self) -> &mut Counts {
        self.pending.get_or_insert_default()
    }

    /// Like [`Notes::pending`], for a runner that may leave out its summary.
    pub fn progress(&mut self) -> &mut Counts {
        self.is_pending_enough = true;
        self.pending()
    }

    pub fn take_pending(&mut self) -> Option<Counts> {
        self.pending.take()
    }

    pub fn summary(&mut self, counts: Counts) {
        let mut sum = self.tally.counts;
        if let Some(quote) = &mut self.quote {
            sum = quote.counts_before;
            if quote.has_summary {
                self.tally.is_partial = true;
                self.tally.failed_tests.clear();
            }
            (quote.is_open, quote.has_summary) = (false, true);
        }
        self.tally.counts = Counts {
            ran: sum.ran + counts.ran.saturating_sub(std::mem::take(&mut self.not_tests)),
            skipped: sum.skipped + counts.skipped,
            deselected: sum.deselected + counts.deselected,
            failed: sum.failed + counts.failed,
        };
        self.tally.summaries += 1;
        self.tally.ends_failing = counts.failed > 0;
        self.pending = None;
    }

    /// Notes that the runner took part, though it may have failed before its first summary.
    pub fn unreported(&mut self) {
        self.tally.summaries = self.tally.summaries.max(1);
    }

    pub fn start(&mut self) {
        self.tally.starts += 1;
    }

    pub fn partial(&mut self) {
        self.tally.is_partial = true;
    }

    /// Notes a failure that the runner counts as a test, though it will not be one when it is mended.
    pub fn not_a_test(&mut self) {
        self.not_tests += 1;
    }

    /// Notes that a failed test's own output follows.
    pub fn quote(&mut self) {
        let counts_before = self.tally.counts;
        self.quote.get_or_insert(Quote { counts_before, is_open: true, has_summary: false }).is_open = true;
    }

    pub fn is_quoting(&self) -> bool {
        self.quote.as_ref().is_some_and(|quote| quote.is_open)
    }

    pub fn passed(&mut self, name: &str) {
        self.listed += 1;
        self.tally.absent_tests.retain(|absent| absent != name);
    }

    pub fn failed(&mut self, name: &str) {
        self.failed_plant |= self.probe.is_in(name);
        let names = &mut self.tally.failed_tests;
        let fits = names.len() < MAX_NAMES && (1..=MAX_NAME_BYTES).contains(&name.len());
        if fits && !names.iter().any(|known| known == name) {
            names.push(name.to_owned());
        }
    }

    pub fn failed_plant(&self) -> bool {
        self.failed_plant
    }

    /// Gives the tally, if the runner took part in the run.
    pub fn finish(mut self) -> Option<Tally> {
        if let Some(counts) = self.pending.filter(|_| self.is_pending_enough) {
            self.summary(counts);
        }
        if self.listed == 0 || self.listed < self.tally.counts.ran {
            self.tally.absent_tests.clear();
        }
        (self.tally.summaries > 0).then_some(self.tally)
    }
}

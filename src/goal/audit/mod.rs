//! Tests whether a check that passes could still have failed.
//!
//! Before the work, a [`Reader`] sums up each check's output as a [`Run`], which starts the check's [`CheckBaseline`]. The
//! check then runs once more with a [`Plant`], which is a new failing test. When the checks pass, [`findings`] compares
//! the baselines with the new runs and with the changed files.
//!
//! Every path here is relative to the workspace, and has `/` between its parts.

mod baseline;
mod command;
mod edits;
mod finding;
mod output;
mod paths;
mod plant;
mod probe;
mod rules;
mod runners;
mod source;

pub(crate) use baseline::CheckBaseline;
pub use finding::{AuditFinding, FindingKind};
pub(crate) use output::{Reader, Run};
pub(crate) use plant::Plant;
pub(crate) use probe::{PREFIX as PLANT_PREFIX, Probe};
pub(crate) use rules::{Passed, Work, findings, metric_findings};
pub(crate) use runners::is_test_or_runner_file;

/// The workspace's files at one moment.
#[derive(Clone, Copy)]
pub(crate) struct Files<'a> {
    /// The workspace's absolute path, by which a command may name its files.
    pub(crate) root: &'a str,
    /// Gives a file's text, or nothing if there is no such text file.
    pub(crate) read: &'a dyn Fn(&str) -> Option<String>,
}

//! What the load tester needs of the system that it tests, which is a runtime in this process or a server.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use sedulo::{Purpose, SessionId, Usage, Wait};

use super::tally::Ending;
use super::workload::{Assignment, Workload};
use crate::common::exit::Failure;

/// The run's profiles are given by their positions, from 0.
pub trait Target: Send + Sync + 'static {
    type Session: Send;

    /// Whether it runs in the tester's own process.
    const IS_LOCAL: bool;

    /// Returns the folder for a session, which it makes if the workload writes.
    fn prepare(
        &self,
        workload: &Arc<Workload>,
        profile: u32,
        session: u64,
    ) -> impl Future<Output = Result<PathBuf, Fault>> + Send;

    /// Removes the folder of a session whose workload writes.
    fn discard(&self, profile: u32, workspace: PathBuf) -> impl Future<Output = ()> + Send;

    fn open(
        &self,
        profile: u32,
        workspace: &Path,
    ) -> impl Future<Output = Result<(SessionId, Self::Session), Fault>> + Send;

    fn run_turn(
        &self,
        session: &mut Self::Session,
        text: String,
    ) -> impl Future<Output = Result<Ending, Fault>> + Send;

    fn run_goal(
        &self,
        session: &mut Self::Session,
        goal: Assignment,
    ) -> impl Future<Output = Result<Ending, Fault>> + Send;

    /// Lets go of a session, and stops its work unless it `has_ended`.
    fn close(&self, session: Self::Session, has_ended: bool) -> impl Future<Output = ()> + Send;

    fn live_sessions(&self) -> Option<usize>;

    fn meters(&self) -> impl Future<Output = Option<Meters>>;

    /// Returns what the run's profiles have used so far.
    fn usage(&self) -> impl Future<Output = BTreeMap<Purpose, Usage>>;

    fn reviews(&self) -> impl Future<Output = Reviews>;

    /// Waits for the reviews that are due, for `patience` or the setting `review.exit_wait`, whichever is longer.
    fn finish_reviews(&self, patience: Duration) -> impl Future<Output = ()>;
}

/// A request that the system refused, or could not be asked.
#[derive(Clone)]
pub struct Fault {
    pub kind: String,
    pub message: String,
    /// Whether the mistake is the user's, so that every other session would meet it too.
    pub is_fatal: bool,
}

impl Fault {
    pub fn new(kind: &str, message: impl Into<String>) -> Self {
        Self { kind: kind.to_owned(), message: message.into(), is_fatal: false }
    }

    pub fn fatal(message: impl Into<String>) -> Self {
        Self { is_fatal: true, ..Self::new("error", message) }
    }
}

impl From<Fault> for Failure {
    fn from(Fault { message, is_fatal, .. }: Fault) -> Self {
        if is_fatal { Self::usage(message) } else { sedulo::Error::System(message).into() }
    }
}

/// The running totals of one process that runs sessions. Times are in seconds.
#[derive(Clone, Default)]
pub struct Meters {
    /// Tells the nodes of a cluster apart, since the totals of two cannot be compared.
    pub node: u64,
    pub cores: f64,
    pub threads: f64,
    pub waits: BTreeMap<Wait, f64>,
    pub retries: Option<u64>,
    pub own_cpu: f64,
    pub commands_cpu: Option<f64>,
    /// The busy and the idle time of all the machine's cores.
    pub machine: Option<(f64, f64)>,
    /// The CPU time that the tester has used apart from the runtime.
    pub tester_cpu: f64,
    pub mock_cpu: Option<f64>,
}

impl Meters {
    /// Returns what has been added between two readings, if both are of one process.
    pub fn between(earlier: &Option<Self>, later: &Option<Self>) -> Option<Self> {
        let (earlier, later) =
            earlier.as_ref().zip(later.as_ref()).filter(|(one, other)| one.node == other.node)?;
        let added = |of: fn(&Self) -> Option<f64>| Some((of(later)? - of(earlier)?).max(0.0));
        let waits =
            later.waits.iter().map(|(wait, time)| (*wait, time - earlier.waits.get(wait).unwrap_or(&0.0)));
        Some(Self {
            waits: waits.collect(),
            retries: later.retries.zip(earlier.retries).map(|(later, earlier)| later.saturating_sub(earlier)),
            own_cpu: added(|it| Some(it.own_cpu))?,
            commands_cpu: added(|it| it.commands_cpu),
            machine: added(|it| Some(it.machine?.0)).zip(added(|it| Some(it.machine?.1))),
            tester_cpu: added(|it| Some(it.tester_cpu))?,
            mock_cpu: added(|it| it.mock_cpu),
            ..*later
        })
    }
}

/// The reviews of the run's profiles so far. A count is `None` if it cannot be had.
#[derive(Clone, Copy, Default)]
pub struct Reviews {
    pub finished: Option<u64>,
    pub failed: Option<u64>,
    pub due: Option<u64>,
}

impl Reviews {
    pub fn since(self, earlier: Self) -> Self {
        let added = |later: Option<u64>, earlier: Option<u64>| Some(later?.saturating_sub(earlier?));
        Self {
            finished: added(self.finished, earlier.finished),
            failed: added(self.failed, earlier.failed),
            due: self.due,
        }
    }

    /// Returns the share of the reviews that have run, among those that have fallen due.
    pub fn share_run(self) -> Option<f64> {
        super::units::ratio(self.finished? as f64, (self.finished? + self.due?) as f64)
    }
}

/// The messages that the run acknowledged, and those that were found in the storage afterwards.
#[derive(Clone, Copy, Default)]
pub struct Messages {
    pub acknowledged: u64,
    pub stored: u64,
    pub lost: u64,
}

impl Messages {
    pub fn add_session(&mut self, acknowledged: u32, stored: u64) {
        self.acknowledged += u64::from(acknowledged);
        self.stored += stored;
        self.lost += u64::from(acknowledged).saturating_sub(stored);
    }
}

//! The storage trait for finding the sessions that are old, in use or damaged.

use jiff::Timestamp;

use super::Pending;
use crate::base::id::SessionId;
use crate::journal::Record;

pub(crate) trait Maintenance {
    /// Lists all the profile's sessions, oldest first, with those of sub-agents.
    fn all_sessions(&self, profile: &str) -> Pending<Vec<SessionId>>;

    /// Lists the sessions that were last used before `time`, oldest first. It leaves out those of sub-agents, and those
    /// that a server will continue.
    fn sessions_before(&self, profile: &str, time: Timestamp) -> Pending<Vec<SessionId>>;

    /// Lists what running runtimes are doing for the profile.
    fn work_in_progress(&self, profile: &str) -> Pending<Vec<WorkInProgress>>;

    /// Reads as much of a session as can be read.
    fn salvage(&self, profile: &str, id: &SessionId) -> Pending<Salvage>;
}

/// A loaded session, a review or a run of the curator.
pub(crate) struct WorkInProgress {
    /// The session, if the work is a loaded session.
    pub(crate) session: Option<SessionId>,
    pub(crate) is_in_this_runtime: bool,
}

pub(crate) struct Salvage {
    pub(crate) records: Vec<Record>,
    /// Whether anything is lost, so that the session cannot be loaded.
    pub(crate) is_damaged: bool,
}

/// When a database is rewritten after deletions, which shrinks its file and clears the unused room in its pages.
#[derive(Clone, Copy)]
pub(crate) enum Rewrite {
    Always,
    /// Only if the cost is in proportion to what has been deleted.
    IfWorthwhile,
}

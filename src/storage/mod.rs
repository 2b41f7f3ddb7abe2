//! Stores sessions and what is learned. This file has the traits that each backend implements, and the data that they
//! exchange.

mod approvals;
pub(crate) mod attributes;
pub(crate) mod checkpoints;
pub(crate) mod cluster;
mod copy;
pub(crate) mod folder;
mod ledger;
mod maintenance;
pub(crate) mod ordinary;
mod portable;
#[cfg(feature = "postgres")]
mod postgres;
pub(crate) mod removal;
mod sql;
mod sqlite;
pub(crate) mod sync;
mod tables;
mod trials;
mod upkeep;

use std::path::PathBuf;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::error::Result;
use crate::base::id::SessionId;
use crate::base::metadata::Metadata;
use crate::events::Spent;
use crate::goal::{Budget, GoalStatus};
use crate::journal::{Record, SessionState};
use crate::learning::reviews::Cursors;
use crate::learning::{ProjectId, SearchHit};
use crate::transcript::{Image, Prefix};
use sql::dump::Bulk;

pub use approvals::WaitingCall;
pub(crate) use approvals::WaitingCalls;
pub(crate) use copy::{StorageLocation, copy};
pub(crate) use ledger::{Ledger, ReviewEnding, Reviews, Step, Tally, Touch, Unreviewed};
pub(crate) use maintenance::{Maintenance, Rewrite};
pub(crate) use tables::{Swap, Tables};
pub(crate) use trials::{GoalEnding, Trials};
pub(crate) use upkeep::{About, Mark, Upkeep};

/// The result of a storage operation that may already be under way. Dropping the future does not undo the operation.
pub(crate) type Pending<T> = BoxFuture<'static, Result<T>>;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Options {
    /// Whether what is acknowledged must be on the disk.
    pub(crate) fsync: bool,
    pub(crate) serving: bool,
    #[cfg_attr(not(feature = "postgres"), expect(dead_code, reason = "a file lock cannot lapse"))]
    pub(crate) lease: std::time::Duration,
}

/// The operations on sessions that need no claim, so that any runtime can use them.
pub(crate) trait Sessions {
    /// Reads a session with every record that has been committed so far.
    fn read(&self, profile: &str, id: &SessionId) -> Pending<StoredSession>;

    /// Like [`Sessions::read`], but leaves out the records before `position`. Its cost does not depend on those.
    fn read_from(&self, profile: &str, id: &SessionId, position: u64) -> Pending<StoredSession>;

    fn header(&self, profile: &str, id: &SessionId) -> Pending<Header>;

    /// Reads the last batch and the `count` records before it, and says whether those are the whole journal.
    fn last_records(&self, profile: &str, id: &SessionId, count: u64) -> Pending<(Vec<Record>, bool)>;

    /// Reads the records from `position`. It stops at the end of a batch, once it has read at least `bytes`. Any record
    /// that [`needs_sync`] is on the disk when this returns.
    fn tail(&self, profile: &str, id: &SessionId, position: u64, bytes: usize) -> Pending<Vec<Record>>;

    /// Counts a session's messages without parsing them. Messages in the user's role that follow each other count once.
    fn count_messages(&self, profile: &str, id: &SessionId) -> Pending<u64>;

    /// Stores the images of a session's messages, each only once. Call it before storing a record that refers to them.
    fn add_images(&self, profile: &str, id: &SessionId, images: &[Image]) -> Pending<()>;

    /// Reads the bytes of one of a session's images.
    fn image(&self, profile: &str, id: &SessionId, sha256: &str) -> Pending<Option<Vec<u8>>>;

    /// Lists the profiles that have a session or a change, sorted by name.
    fn profiles(&self) -> Pending<Vec<String>>;

    /// Lists the profile's sessions, newest first. A page leaves out the sessions of sub-agents.
    fn list(&self, profile: &str, listing: Listing) -> Pending<Vec<SessionInfo>>;
}

/// Everything that a backend provides.
pub(crate) trait Storage:
    Bulk + Sessions + Ledger + Maintenance + Reviews + Tables + Trials + Upkeep + WaitingCalls + Send + Sync
{
    /// Stores a new session, owned by this runtime.
    fn create(&self, header: &Header) -> Pending<Box<dyn Journal>>;

    /// Makes this runtime the session's only writer. Fails if another running runtime owns the session.
    fn claim(&self, profile: &str, id: &SessionId) -> Pending<Box<dyn Journal>>;

    /// Lists the sessions that a serving runtime left with unfinished work, each with its profile. A session whose
    /// call waits for approval at `now` is left out while a running runtime attends to that call.
    fn orphans(&self, limit: usize, now: Timestamp) -> Pending<Vec<(String, SessionId)>>;

    /// Searches the text of sessions, including everything that was committed before this call.
    fn search(&self, search: Search) -> Pending<Vec<SearchHit>>;

    /// Removes a session and those of its sub-agents, and fails if any of them is loaded. Their text is gone from the disk
    /// only after [`Storage::scrub`].
    fn delete(&self, profile: &str, id: &SessionId) -> Pending<()>;

    /// Removes every row of a profile. Fails if the profile still has a session.
    fn erase(&self, profile: &str, now: Timestamp) -> Pending<()>;

    /// Removes the traces of deleted rows from the database's files. A database server sees to its own files.
    fn scrub(&self, _: Rewrite) -> Pending<()> {
        Box::pin(async { Ok(()) })
    }

    /// Checks that the storage is undamaged and can be written to.
    fn verify(&self) -> Pending<()>;

    /// The backend as a cluster, if several machines can share it.
    fn cluster(&self) -> Option<&dyn cluster::Cluster> {
        None
    }

    /// Finishes every write and gives up every claim.
    fn close(&self) -> Pending<()>;
}

/// Which sessions to list.
#[derive(Clone, Debug)]
pub(crate) enum Listing {
    One(SessionId),
    Page {
        before: Option<SessionId>,
        limit: usize,
    },
    /// The sessions whose ids begin with `prefix`, including those of sub-agents.
    Prefix {
        prefix: String,
        limit: usize,
    },
    /// The session that had a turn most recently in this workspace.
    LastUsedIn(String),
    /// At most this many sessions, the one that was used last first.
    ByLastUse(usize),
}

/// A full-text search of one profile's sessions.
pub(crate) struct Search {
    pub(crate) profile: Arc<str>,
    pub(crate) thread: Option<Arc<str>>,
    pub(crate) terms: Vec<String>,
    /// The session and turn that asked for the search. That turn is left out of the results.
    pub(crate) asking: Option<(SessionId, u32)>,
    pub(crate) limit: usize,
}

/// The right to append to one session.
pub(crate) trait Journal: Send {
    /// Commits the whole batch or none of it. Batches are committed in the order of the calls. After one has failed,
    /// every later one fails too, so a journal never has a gap.
    ///
    /// A committed batch outlasts this process, but only [`Journal::sync`] makes it outlast a power cut.
    fn append(&self, batch: Batch) -> Pending<()>;

    /// Waits until the batches that have been committed are on the disk. A database server sees to that in the commit.
    fn sync(&self) -> Pending<()> {
        Box::pin(async { Ok(()) })
    }

    /// Whether the session's previous owner was a serving runtime.
    fn was_served(&self) -> bool;

    /// The lease on which the claim depends, or `None` if the claim cannot lapse.
    fn lease(&self) -> Option<Arc<dyn cluster::Lease>> {
        None
    }

    /// Gives up the claim, once the earlier appends are committed.
    fn release(&self) -> Pending<()>;
}

/// Whether a record must be on the disk before anyone is told of it. The steps within a turn need not be, because a
/// turn that loses some of them to a power cut is simply an interrupted one.
pub(crate) fn needs_sync(record: &Record) -> bool {
    !matches!(
        record,
        Record::Message(_)
            | Record::Steered
            | Record::Saw(_)
            | Record::Spent(_)
            | Record::LeftOut(_)
            | Record::Bookmark(_)
    )
}

/// The facts about a session that never change.
#[derive(Clone, Debug)]
pub(crate) struct Header {
    pub(crate) id: SessionId,
    pub(crate) profile: String,
    pub(crate) workspace: String,
    /// The further folders that the session's tools may use. Each path is canonical and UTF-8.
    pub(crate) folders: Vec<PathBuf>,
    pub(crate) created: Timestamp,
    pub(crate) prefix: Prefix,
    pub(crate) scope: MemoryScope,
    pub(crate) metadata: Metadata,
    /// What the whole session may spend.
    pub(crate) budget: Budget,
}

/// Whose memory a session reads and adds to.
#[derive(Clone, Debug, Default)]
pub(crate) struct MemoryScope {
    pub(crate) thread: Option<Arc<str>>,
    pub(crate) instruction: Option<Arc<str>>,
    /// For a sub-agent, the session that started it. Nothing is learned from a sub-agent's session.
    pub(crate) parent: Option<SessionId>,
    /// Whose project memory the session has. Opening a session derives it from the workspace, unless it is set.
    pub(crate) project: Option<ProjectId>,
}

pub(crate) struct StoredSession {
    pub(crate) header: Header,
    pub(crate) records: Vec<Record>,
    /// How many of its reviews in a row saved nothing.
    pub(crate) empty_reviews: u32,
}

/// Records that are appended to a journal in one commit, with the updates that must be committed together with them.
#[derive(Debug, Default)]
#[cfg_attr(not(feature = "postgres"), expect(dead_code, reason = "only a cluster needs the replies"))]
pub(crate) struct Batch {
    /// The position of the first record in the journal, counted from 0.
    pub(crate) first: u64,
    /// The records as JSON, one on each line.
    pub(crate) lines: String,
    /// The session's new summary, if the records change what a list of sessions shows.
    pub(crate) summary: Option<Summary>,
    /// The turns up to which a review is due, if the records make one due.
    pub(crate) review: Option<Cursors>,
    /// The replies to the inbox requests that the records carry out, each with the key of its row.
    pub(crate) replies: Vec<(i64, String)>,
    /// What to add to the profile's daily usage. Only a batch with records may have any.
    pub(crate) spent: Vec<Spent>,
}

/// What a list shows of a session. It is stored beside the journal, so that listing sessions reads no records.
#[derive(Clone, Debug)]
pub(crate) struct Summary {
    pub(crate) turns: u32,
    /// How many of the turns have finished.
    pub(crate) finished: u32,
    /// The new title, or `None` to keep the current one.
    pub(crate) title: Option<String>,
    pub(crate) goal: Option<GoalSummary>,
    /// Whether the session has work left to do.
    pub(crate) unfinished: bool,
    pub(crate) updated: Timestamp,
}

impl Summary {
    pub(crate) fn of(state: &SessionState, title: Option<String>, updated: Timestamp) -> Self {
        let ended = state.goal.as_ref().map(|goal| goal.outcome().map(|outcome| outcome.status));
        Self {
            turns: state.turns,
            finished: state.turns - u32::from(state.in_turn()),
            title,
            goal: ended.map(|status| status.map_or(GoalSummary::Active, GoalSummary::Ended)),
            unfinished: state.has_work(),
            updated,
        }
    }
}

/// The state of a goal in a list of sessions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum GoalSummary {
    /// A running process is working on the goal, or the next server to start will.
    Active,
    /// The goal's latest run has ended.
    #[serde(untagged)]
    Ended(GoalStatus),
}

/// One entry in a list of sessions.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct SessionInfo {
    /// The session's id.
    pub id: SessionId,
    /// How many turns the session has had.
    pub turns: u32,
    /// The start of the session's latest goal, or of its first message if it has no goal.
    pub title: String,
    /// The state of the session's goal, if it has one.
    pub goal: Option<GoalSummary>,
    /// The path of the session's workspace, or `/dev/null` if it has none.
    pub workspace: String,
    /// The further folders that the session may work in.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub folders: Vec<String>,
    /// The metadata that the host gave the session.
    #[serde(default, skip_serializing_if = "Metadata::is_empty")]
    pub metadata: Metadata,
    /// Whether a running process has the session loaded.
    pub live: bool,
    /// When the session was opened.
    #[schemars(with = "String")]
    pub created: Timestamp,
    /// When a turn last began, or the session's goal last changed.
    #[schemars(with = "String")]
    pub updated: Timestamp,
}

//! Where sessions and what is learned are kept: the trait that each backend implements, and the data that crosses it.

pub(crate) mod cluster;
mod copy;
pub(crate) mod folder;
mod ledger;
mod portable;
#[cfg(feature = "postgres")]
mod postgres;
mod sql;
mod sqlite;
mod tables;
mod trials;
mod upkeep;

use std::sync::Arc;

use futures_util::future::BoxFuture;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::error::Result;
use crate::base::id::SessionId;
use crate::goal::GoalStatus;
use crate::journal::{Record, SessionState};
use crate::learning::SearchHit;
use crate::learning::reviews::Cursors;
use crate::transcript::{Image, Prefix};

pub(crate) use copy::{StorageLocation, copy};
pub(crate) use ledger::{Ledger, ReviewEnding, Reviews, Step, Tally, Touch, Unreviewed};
pub(crate) use tables::{Swap, Tables};
pub(crate) use trials::{GoalEnding, Trials};
pub(crate) use upkeep::{About, Mark, Upkeep};

/// Work that is already under way: dropping the future does not take it back.
pub(crate) type Pending<T> = BoxFuture<'static, Result<T>>;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Options {
    pub(crate) fsync: bool,
    pub(crate) serving: bool,
    #[cfg_attr(not(feature = "postgres"), expect(dead_code, reason = "a file lock cannot lapse"))]
    pub(crate) lease: std::time::Duration,
}

/// Reading sessions, whoever owns them.
pub(crate) trait Sessions {
    /// Everything committed so far.
    fn read(&self, profile: &str, id: &SessionId) -> Pending<StoredSession>;

    /// Whole batches from `position`, which is the start of one, until they pass `bytes`.
    fn tail(&self, profile: &str, id: &SessionId, position: u64, bytes: usize) -> Pending<Vec<Record>>;

    /// Keeps pictures for a session's messages, each once. Call it before storing a record that names them.
    fn add_images(&self, profile: &str, id: &SessionId, images: &[Image]) -> Pending<()>;

    /// The bytes of one of a session's pictures.
    fn image(&self, profile: &str, id: &SessionId, sha256: &str) -> Pending<Option<Vec<u8>>>;

    /// The profiles that have a session or a change, in order.
    fn profiles(&self) -> Pending<Vec<String>>;

    /// The profile's sessions, newest first. A page holds no sub-agent's.
    fn list(&self, profile: &str, listing: Listing) -> Pending<Vec<SessionInfo>>;
}

pub(crate) trait Storage:
    copy::Bulk + Sessions + Ledger + Reviews + Tables + Trials + Upkeep + Send + Sync
{
    /// Stores a new session, owned by this runtime.
    fn create(&self, header: &Header) -> Pending<Box<dyn Journal>>;

    /// Makes this runtime the session's only writer, unless another that is alive has it.
    fn claim(&self, profile: &str, id: &SessionId) -> Pending<Box<dyn Journal>>;

    /// Sessions that a serving runtime left with work to do, with their profiles.
    fn orphans(&self, limit: usize) -> Pending<Vec<(String, SessionId)>>;

    /// Sees everything committed before it.
    fn search(&self, search: Search) -> Pending<Vec<SearchHit>>;

    /// Removes a session that nobody has loaded, and its sub-agents', so that their text cannot be recovered.
    fn delete(&self, profile: &str, id: &SessionId) -> Pending<()>;

    /// Checks that it is undamaged and can be written.
    fn verify(&self) -> Pending<()>;

    fn cluster(&self) -> Option<&dyn cluster::Cluster> {
        None
    }

    /// Finishes every write and gives up every claim.
    fn close(&self) -> Pending<()>;
}

#[derive(Clone, Debug)]
pub(crate) enum Listing {
    One(SessionId),
    Page { before: Option<SessionId>, limit: usize },
}

pub(crate) struct Search {
    pub(crate) profile: Arc<str>,
    pub(crate) thread: Option<Arc<str>>,
    pub(crate) terms: Vec<String>,
    /// The turn that searches, which is not searched.
    pub(crate) asking: Option<(SessionId, u32)>,
    pub(crate) limit: usize,
}

/// The right to append to one session.
pub(crate) trait Journal: Send {
    /// Commits the batch whole, in order of calls. Once one has failed so does every later one, so a journal
    /// never has a gap.
    fn append(&self, batch: Batch) -> Pending<()>;

    /// Whether the runtime that had the session before was serving.
    fn was_served(&self) -> bool;

    /// `None` if the claim cannot lapse.
    fn lease(&self) -> Option<Arc<dyn cluster::Lease>> {
        None
    }

    /// Gives up the claim, after the appends before it.
    fn release(&self) -> Pending<()>;
}

/// What never changes about a session.
#[derive(Clone, Debug)]
pub(crate) struct Header {
    pub(crate) id: SessionId,
    pub(crate) profile: String,
    pub(crate) workspace: String,
    pub(crate) created: Timestamp,
    pub(crate) prefix: Prefix,
    pub(crate) scope: MemoryScope,
}

/// Whose memory a session reads and adds to.
#[derive(Clone, Debug, Default)]
pub(crate) struct MemoryScope {
    pub(crate) thread: Option<Arc<str>>,
    pub(crate) instruction: Option<Arc<str>>,
    /// Set for a sub-agent, from which nothing is learned.
    pub(crate) parent: Option<SessionId>,
}

pub(crate) struct StoredSession {
    pub(crate) header: Header,
    pub(crate) records: Vec<Record>,
    /// How many of its reviews in a row saved nothing.
    pub(crate) empty_reviews: u32,
}

#[derive(Debug, Default)]
#[cfg_attr(not(feature = "postgres"), expect(dead_code, reason = "only a cluster needs the replies"))]
pub(crate) struct Batch {
    /// The position of the first record in the journal, from 0.
    pub(crate) first: u64,
    /// The records as JSON, a line each.
    pub(crate) lines: String,
    /// Set when the records change what a list shows.
    pub(crate) summary: Option<Summary>,
    /// Set when the records make a review due.
    pub(crate) review: Option<Cursors>,
    /// The replies to the letters that the records carry out.
    pub(crate) replies: Vec<(i64, String)>,
}

/// What a list shows of a session, kept beside the journal so that listing reads no records.
#[derive(Clone, Debug)]
pub(crate) struct Summary {
    pub(crate) turns: u32,
    pub(crate) finished: u32,
    /// `None` keeps the one that it has.
    pub(crate) title: Option<String>,
    pub(crate) goal: Option<GoalSummary>,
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

/// Where a listed session's goal stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum GoalSummary {
    /// A running process is working on it, or the next server will.
    Active,
    /// Its latest run has ended.
    #[serde(untagged)]
    Ended(GoalStatus),
}

/// One line of a list of sessions.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct SessionInfo {
    /// The session's id.
    pub id: SessionId,
    /// How many turns it has had.
    pub turns: u32,
    /// The start of its latest goal, or else of its first message.
    pub title: String,
    /// Its goal, if it has one.
    pub goal: Option<GoalSummary>,
    /// Its workspace.
    pub workspace: String,
    /// Whether a running process has it loaded.
    pub live: bool,
    /// When it was opened.
    #[schemars(with = "String")]
    pub created: Timestamp,
    /// When a turn last began, or its goal last changed.
    #[schemars(with = "String")]
    pub updated: Timestamp,
}

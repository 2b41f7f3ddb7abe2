//! A runtime's running totals.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

use super::{EventKind, Monitor};
use crate::base::id::SessionId;
use crate::base::wait_total::WaitTotal;
use crate::transcript::{Purpose, Usage};

/// What a runtime has done since it was built.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Stats {
    /// How many sessions are loaded now.
    pub live_sessions: usize,
    /// How many model calls were answered, for any purpose.
    pub model_calls: u64,
    /// How many model calls failed and were made again.
    pub model_retries: u64,
    /// How many reviews finished.
    pub reviews_finished: u64,
    /// How many reviews failed, leaving their turns due for review.
    pub reviews_failed: u64,
    /// The token usage of all calls, by purpose. It includes those that were cut off.
    pub tokens: BTreeMap<Purpose, Usage>,
    /// How long sessions have waited for each thing, added up over all sessions. Background work is left out.
    pub waits: BTreeMap<Wait, Duration>,
}

/// Something that a session waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Wait {
    /// The model's reply, or the pause before a failed request is made again.
    Model,
    /// A place under `model.max_concurrency`.
    ModelLimit,
    /// The storage's commits and syncs.
    Storage,
    /// A place under `runtime.max_concurrent_checks`.
    CheckLimit,
    /// A place under `runtime.max_live_sessions`.
    SessionLimit,
}

const WAITS: [Wait; 5] = [Wait::Model, Wait::ModelLimit, Wait::Storage, Wait::CheckLimit, Wait::SessionLimit];

/// What one kind of model call cost a profile on one day.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct DailyUsage {
    /// The start of the day, in UTC.
    #[schemars(with = "String")]
    pub day: jiff::Timestamp,
    /// The kind of call.
    pub purpose: Purpose,
    /// The usage of all such calls on that day.
    pub usage: Usage,
}

/// What one model call has used.
#[derive(Clone, Debug)]
pub(crate) struct Spent {
    pub(crate) profile: Arc<str>,
    pub(crate) at: Timestamp,
    pub(crate) purpose: Purpose,
    pub(crate) usage: Usage,
}

/// The usage that has not been written to the storage yet, by session.
type Unstored = HashMap<SessionId, Vec<Spent>>;

/// The counters from which [`Stats`] is read. All of a runtime's threads share them.
#[derive(Debug, Default)]
pub(crate) struct Meter {
    pub(crate) model_calls: Counter,
    /// All usage since the runtime was built, and the part of it that is not stored yet.
    tokens: Mutex<(BTreeMap<Purpose, Usage>, Unstored)>,
    /// Notified of each call of background work, since no journal's commit will store its usage.
    pub(crate) background_call: Notify,
    pub(crate) model_retries: Counter,
    pub(crate) reviews_finished: Counter,
    pub(crate) reviews_failed: Counter,
    waits: [WaitTotal; WAITS.len()],
    pub(crate) monitor: Option<Arc<dyn Monitor>>,
}

#[derive(Debug, Default)]
pub(crate) struct Counter(AtomicU64);

impl Counter {
    pub(crate) fn add_one(&self) {
        self.0.fetch_add(1, Relaxed);
    }
}

impl Meter {
    pub(crate) fn new(monitor: Option<Arc<dyn Monitor>>) -> Self {
        Self { monitor, ..Self::default() }
    }

    pub(crate) fn waits_for(&self, wait: Wait) -> &WaitTotal {
        &self.waits[wait as usize]
    }

    /// Shows a stored event to the host's monitor, if it is a milestone.
    pub(crate) fn show(&self, session: &SessionId, event: &EventKind) {
        use EventKind::{GoalFinished, JudgeFailed, TurnFinished, Verdict};
        if let (Some(monitor), TurnFinished(_) | JudgeFailed { .. } | Verdict { .. } | GoalFinished(_)) =
            (&self.monitor, event)
        {
            monitor.milestone(session, event);
        }
    }

    pub(crate) fn count(
        &self,
        profile: &Arc<str>,
        session: &SessionId,
        purpose: Purpose,
        usage: Usage,
        at: Timestamp,
    ) {
        let (all, unstored) = &mut *self.tokens.lock();
        *all.entry(purpose).or_default() += usage;
        unstored.entry(session.clone()).or_default().push(Spent {
            profile: profile.clone(),
            at,
            purpose,
            usage,
        });
        if purpose.is_background() {
            self.background_call.notify_one();
        }
    }

    /// Takes the usage that is to be committed with a session's next records.
    pub(crate) fn take_unstored_of(&self, session: &SessionId) -> Vec<Spent> {
        self.tokens.lock().1.remove(session).unwrap_or_default()
    }

    pub(crate) fn take_unstored(&self, is_wanted: impl Fn(&Spent) -> bool) -> Vec<Spent> {
        let mut taken = Vec::new();
        self.tokens.lock().1.retain(|_, calls| {
            taken.extend(calls.extract_if(.., |call| is_wanted(call)));
            !calls.is_empty()
        });
        taken
    }

    /// Sums up a profile's unstored usage on the UTC day of `now`.
    pub(crate) fn unstored_today(&self, profile: &str, now: Timestamp) -> Usage {
        let (day, mut sum) = (|time| TimeZone::UTC.to_datetime(time).date(), Usage::default());
        let tokens = self.tokens.lock();
        let calls = tokens.1.values().flatten();
        calls
            .filter(|call| &*call.profile == profile && day(call.at) == day(now))
            .for_each(|call| sum += call.usage);
        sum
    }

    pub(crate) fn read(&self, live_sessions: usize) -> Stats {
        Stats {
            live_sessions,
            tokens: self.tokens.lock().0.clone(),
            model_calls: self.model_calls.0.load(Relaxed),
            model_retries: self.model_retries.0.load(Relaxed),
            reviews_finished: self.reviews_finished.0.load(Relaxed),
            reviews_failed: self.reviews_failed.0.load(Relaxed),
            waits: WAITS.map(|wait| (wait, self.waits_for(wait).read())).into(),
        }
    }
}

//! Adds up what the sessions of a load test do, as they do it.

use std::collections::BTreeMap;
use std::time::Duration;

use foldhash::HashMap;
use hdrhistogram::Histogram;
use parking_lot::Mutex;
use sedulo::{
    CallTiming, EventKind, GoalOutcome, GoalStatus, ModelErrorKind, Monitor, Purpose, SessionId, TurnEnding,
};
use serde::Serialize;
use tokio::time::Instant;

use super::arrivals::Stay;
use super::units::{ratio, round};
use crate::common::output::word;

/// A histogram of durations, to three significant digits.
#[derive(Clone)]
pub struct Times(Histogram<u32>);

impl Default for Times {
    fn default() -> Self {
        Self(Histogram::new(3).expect("three digits are within the histogram's range"))
    }
}

impl Times {
    fn add(&mut self, time: Duration) {
        // The histogram grows to fit any value.
        let _ = self.0.record(time.as_micros() as u64);
    }

    pub fn milliseconds(&self, quantile: f64) -> Option<f64> {
        (!self.0.is_empty()).then(|| round(self.0.value_at_quantile(quantile) as f64 / 1e3, 1))
    }
}

/// The model calls of one purpose.
#[derive(Default)]
pub struct Calls {
    pub count: u64,
    /// How many calls began after the warm-up. The times and the output tokens are theirs.
    pub measured: u64,
    pub first_token: Times,
    pub between_tokens: Times,
    pub total: Times,
    pub output_tokens: u64,
    /// The requests that failed, by kind.
    pub errors: BTreeMap<String, u64>,
}

/// What the sessions of one run did. The counts are of all sessions, and the times of those after the warm-up.
#[derive(Default)]
pub struct Tally {
    pub ended: u64,
    pub failed: u64,
    /// How many sessions the user interrupted. They have not `ended`.
    pub interrupted: u64,
    /// How many of the sessions that ended were due after the warm-up.
    pub measured: u64,
    measured_failed: u64,
    /// How many of those had a goal that ended done, with checks that passed.
    pub checked: u64,
    pub endings: BTreeMap<String, u64>,
    pub first_failure: Option<String>,
    /// What went wrong other than a request to a model, by kind.
    pub errors: BTreeMap<String, u64>,
    pub turn_count: u64,
    pub turns: Times,
    /// The part of each turn's time that was not spent in model calls.
    pub delays: Times,
    pub sessions: Times,
    /// How long after it was due the tester started each session.
    pub lateness: Times,
    pub calls: BTreeMap<Purpose, Calls>,
    /// The time of all sessions together.
    pub session_time: Duration,
    pub stays: Vec<Stay>,
    pub most_at_once: usize,
}

impl Tally {
    pub fn agents_calls(&self) -> Option<&Calls> {
        self.calls.get(&Purpose::Main)
    }

    /// Returns the calls that a session waited for, which leaves out reviews.
    pub fn foreground_calls(&self) -> impl Iterator<Item = &Calls> {
        self.calls.iter().filter(|(purpose, _)| is_foreground(**purpose)).map(|(_, calls)| calls)
    }

    pub fn failed_share(&self) -> Option<f64> {
        ratio(self.measured_failed as f64, self.measured as f64)
    }
}

fn is_foreground(purpose: Purpose) -> bool {
    matches!(purpose, Purpose::Main | Purpose::Judge | Purpose::Compression)
}

/// Returns an enum value's name in JSON.
pub fn name_of(value: &impl Serialize) -> String {
    word(value).replace(' ', "_")
}

/// How one session ended.
pub struct Ending {
    pub kind: String,
    /// Why the session did not complete, or `None` if it did.
    pub failure: Option<String>,
    pub is_checked: bool,
}

impl Ending {
    pub fn failure(kind: &str, reason: impl Into<String>) -> Self {
        Self { kind: kind.to_owned(), failure: Some(reason.into()), is_checked: false }
    }

    pub fn of_turn(ending: TurnEnding, error: Option<String>) -> Self {
        let failure = (ending != TurnEnding::Answered).then(|| error.unwrap_or_else(|| word(&ending)));
        Self { kind: name_of(&ending), failure, is_checked: false }
    }

    pub fn of_goal(outcome: GoalOutcome) -> Self {
        let is_done = outcome.status == GoalStatus::Done;
        let have_passed =
            !outcome.checks.is_empty() && outcome.checks.iter().all(|check| check.after == Some(true));
        Self {
            kind: name_of(&outcome.status),
            failure: (!is_done).then_some(outcome.reason),
            is_checked: is_done && have_passed,
        }
    }
}

/// A model call that was answered. From outside a server, some of its times cannot be seen.
pub struct Answered {
    pub purpose: Purpose,
    pub first_token: Option<Duration>,
    pub between_tokens: Option<Duration>,
    pub total: Duration,
    pub output_tokens: u64,
}

/// A turn that has ended, and that may yet be judged.
pub struct FinishedTurn {
    pub ending: TurnEnding,
    pub replies_and_results: u32,
    /// How long it waited for the model, if that is known.
    pub model_time: Option<Duration>,
}

/// How many messages of one session were acknowledged. This is all that is kept of a session that has ended.
pub struct Receipt {
    pub session: SessionId,
    pub profile: u32,
    pub messages: u32,
}

/// The counts since the first run began.
#[derive(Clone, Copy, Default)]
pub struct Totals {
    pub running: usize,
    pub ended: u64,
    pub failed: u64,
    pub turns: u64,
    pub calls: u64,
    pub foreground_calls: u64,
}

/// A session that is open.
struct Track {
    is_measured: bool,
    turn_began: Instant,
    /// Whether a turn has finished whose time is not recorded yet.
    awaits_verdict: bool,
    /// Whether the next turn continues one that an outage cut short, and so has no message of its own.
    is_continued: bool,
    model_time: Option<Duration>,
    messages: u32,
}

/// Takes in what happens on every thread.
pub struct Recorder(Mutex<State>);

struct State {
    tally: Tally,
    started: Instant,
    warm: Instant,
    tracks: HashMap<SessionId, Track>,
    receipts: Vec<Receipt>,
    totals: Totals,
    /// The turns since the latest sample.
    recent_turns: Times,
}

impl Recorder {
    pub fn new() -> Self {
        let (tally, tracks, receipts, totals, recent_turns) = Default::default();
        let now = Instant::now();
        Self(Mutex::new(State { tally, started: now, warm: now, tracks, receipts, totals, recent_turns }))
    }

    pub fn begin_run(&self, started: Instant, warm_up: Duration) {
        let mut state = self.0.lock();
        (state.tally, state.started, state.warm) = (Tally::default(), started, started + warm_up);
    }

    pub fn take_tally(&self) -> Tally {
        std::mem::take(&mut self.0.lock().tally)
    }

    pub fn take_receipts(&self) -> Vec<Receipt> {
        std::mem::take(&mut self.0.lock().receipts)
    }

    pub fn take_recent_turns(&self) -> Times {
        std::mem::take(&mut self.0.lock().recent_turns)
    }

    pub fn totals(&self) -> Totals {
        self.0.lock().totals
    }

    pub fn session_started(&self, due: Instant) {
        let state = &mut *self.0.lock();
        state.totals.running += 1;
        state.tally.most_at_once = state.tally.most_at_once.max(state.totals.running);
        if due >= state.warm {
            state.tally.lateness.add(due.elapsed());
        }
    }

    pub fn session_opened(&self, session: SessionId, due: Instant) {
        let mut state = self.0.lock();
        let is_measured = due >= state.warm;
        let track = Track {
            is_measured,
            turn_began: due,
            awaits_verdict: false,
            is_continued: false,
            model_time: None,
            messages: 0,
        };
        state.tracks.insert(session, track);
    }

    pub fn turn_finished(&self, session: &SessionId, turn: FinishedTurn) {
        let state = &mut *self.0.lock();
        let Some(track) = state.tracks.get_mut(session) else { return };
        track.messages =
            track.messages.saturating_add(u32::from(!track.is_continued) + turn.replies_and_results);
        (track.awaits_verdict, track.is_continued) = (true, turn.ending == TurnEnding::Failed);
        track.model_time = turn.model_time.map(|time| time + track.model_time.unwrap_or_default());
    }

    /// Records the time of a turn that has finished. For a goal's turn, call it when the turn has been judged.
    pub fn close_turn(&self, session: &SessionId) {
        self.0.lock().close_turn(session);
    }

    /// Counts a session that has ended. `session` is its id and its profile, if it could be opened, and `ending` is
    /// `None` if the user interrupted it.
    pub fn session_ended(&self, session: Option<(&SessionId, u32)>, due: Instant, ending: Option<Ending>) {
        let state = &mut *self.0.lock();
        state.totals.running -= 1;
        if let Some((id, profile)) = session {
            // A turn that was stopped has taken at least this long, and leaving it out would hide the slowest turns.
            let was_stopped = ending.as_ref().is_some_and(|ending| ending.kind == TIMED_OUT);
            state.tracks.get_mut(id).into_iter().for_each(|track| track.awaits_verdict |= was_stopped);
            state.close_turn(id);
            let messages = state.tracks.remove(id).map_or(0, |track| track.messages);
            state.receipts.push(Receipt { session: id.clone(), profile, messages });
        }
        state.tally.session_time += due.elapsed();
        state.tally.interrupted += u64::from(ending.is_none());
        let Some(Ending { kind, failure, is_checked }) = ending else { return };
        let (tally, took, failed) = (&mut state.tally, due.elapsed(), u64::from(failure.is_some()));
        state.totals.ended += 1;
        state.totals.failed += failed;
        tally.ended += 1;
        tally.failed += failed;
        tally.stays.push(Stay { due: (due - state.started).as_secs_f32(), took: took.as_secs_f32() });
        if due >= state.warm {
            tally.measured += 1;
            tally.measured_failed += failed;
            tally.checked += u64::from(is_checked);
            if session.is_some() {
                tally.sessions.add(took);
            }
        }
        if let Some(failure) = failure {
            *tally.errors.entry(format!("session_{kind}")).or_default() += 1;
            tally.first_failure.get_or_insert(failure);
        }
        *tally.endings.entry(kind).or_default() += 1;
    }

    pub fn call_answered(&self, call: Answered) {
        let (now, state) = (Instant::now(), &mut *self.0.lock());
        state.totals.calls += 1;
        state.totals.foreground_calls += u64::from(is_foreground(call.purpose));
        let calls = state.tally.calls.entry(call.purpose).or_default();
        calls.count += 1;
        if state.warm == state.started || now >= state.warm + call.total {
            calls.measured += 1;
            calls.output_tokens += call.output_tokens;
            calls.total.add(call.total);
            call.first_token.into_iter().for_each(|time| calls.first_token.add(time));
            call.between_tokens.into_iter().for_each(|time| calls.between_tokens.add(time));
        }
    }

    pub fn request_failed(&self, purpose: Purpose, kind: String) {
        *self.0.lock().tally.calls.entry(purpose).or_default().errors.entry(kind).or_default() += 1;
    }

    pub fn count_error(&self, kind: String) {
        *self.0.lock().tally.errors.entry(kind).or_default() += 1;
    }
}

/// The ending of a session that the tester stopped because its time was up.
pub const TIMED_OUT: &str = "timed_out";

impl State {
    fn close_turn(&mut self, session: &SessionId) {
        let Some(track) = self.tracks.get_mut(session).filter(|track| track.awaits_verdict) else { return };
        let now = Instant::now();
        let (took, model_time) =
            (now - std::mem::replace(&mut track.turn_began, now), track.model_time.take());
        (track.awaits_verdict, track.is_continued) = (false, false);
        self.totals.turns += 1;
        self.tally.turn_count += 1;
        self.recent_turns.add(took);
        if track.is_measured {
            self.tally.turns.add(took);
            model_time.into_iter().for_each(|time| self.tally.delays.add(took.saturating_sub(time)));
        }
    }
}

impl Monitor for Recorder {
    fn model_call(&self, call: &CallTiming<'_>) {
        let CallTiming { purpose, between_tokens, total, .. } = *call;
        let (first_token, output_tokens) = (Some(call.first_token), call.usage.output_tokens);
        self.call_answered(Answered { purpose, first_token, between_tokens, total, output_tokens });
        // A turn reports its own wait for the model, but not that of its judge.
        if purpose == Purpose::Judge
            && let Some(track) = self.0.lock().tracks.get_mut(call.session)
        {
            *track.model_time.get_or_insert_default() += total;
        }
    }

    fn model_error(&self, purpose: Purpose, kind: ModelErrorKind) {
        self.request_failed(purpose, name_of(&kind));
    }

    fn milestone(&self, session: &SessionId, event: &EventKind) {
        match event {
            EventKind::TurnFinished(turn) => {
                let (replies_and_results, model_time) =
                    (turn.model_calls + turn.tool_calls, Some(turn.model_time));
                self.turn_finished(
                    session,
                    FinishedTurn { ending: turn.ending, replies_and_results, model_time },
                );
            }
            EventKind::JudgeFailed { cause, .. } => self.count_error(format!("judge_{}", name_of(cause))),
            EventKind::Verdict { .. } => self.close_turn(session),
            _ => {}
        }
    }
}

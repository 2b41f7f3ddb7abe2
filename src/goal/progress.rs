//! How far a goal has come, as its journal records add up.

use std::hash::{BuildHasher, Hash};
use std::sync::Arc;

use foldhash::quality::FixedState;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::baseline::{Baseline, FirstRun, UserChanges};
use super::budget::{Funds, Limits};
use super::contract::{Goal, ProtectedFiles};
use super::metric::{Measurement, MetricOutcome, Ratchet, Standing};
use super::outcome::{CheckOutcome, GoalOutcome, GoalStatus};
use super::plan::Todo;
use super::record::GoalRecord;
use super::verdict::{Assessment, CheckResult, FINAL_ANSWER, PROTECTED_FILES};
use super::wait::{Cause, Outage, Wait};
use crate::base::clock::{between, later};
use crate::base::id::{CheckpointId, GoalId};
use crate::base::text::clip;
use crate::transcript::{Author, Usage};

const MAX_NOTE_BYTES: usize = 2 << 10;

/// A session's goal at one moment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct GoalState {
    /// The goal's id within its session. Replacing the goal needs it.
    pub id: GoalId,
    /// What the goal asks for.
    pub goal: Goal,
    /// How many turns the latest run has used.
    pub turns: u32,
    /// How many turns the latest run may use.
    pub max_turns: u32,
    /// How the latest run ended. It is absent while the goal is active.
    pub outcome: Option<GoalOutcome>,
    /// The agent's plan.
    #[serde(default)]
    pub plan: Vec<Todo>,
    /// The scores so far, if the goal has a metric.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub metric: Option<MetricOutcome>,
}

/// The message with which the runtime opens a goal turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Prompt {
    /// The agent is told the goal for the first time.
    Begin,
    /// The last turn did not meet the goal.
    Continue,
    /// The goal goes on after a pause or a restart.
    Resume,
    /// The process that the goal waited for has ended.
    ProcessEnded,
    /// The wait for a process has run out, and the process is still running.
    ProcessRunning,
}

/// What one turn of a goal has done. If outages cut the turn into parts, this covers them all.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Tally {
    /// A hash of the turn's answers, calls and results, which shows when a turn only repeats the one before.
    fingerprint: u64,
    pub(crate) replies: u32,
}

impl Tally {
    /// Adds an answer, or a call with its result, to the fingerprint.
    pub(crate) fn add(&mut self, part: impl Hash) {
        self.fingerprint = FixedState::default().hash_one((self.fingerprint, part));
    }
}

/// Where a goal stands in its loop of turns and verdicts.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Phase {
    /// The next turn may start.
    Ready(Prompt),
    /// A turn of the goal is running.
    Working,
    /// A turn has ended and has no verdict yet.
    Unjudged,
    /// The goal waits for a time, a process or the end of an outage.
    Waiting,
    /// The run is over, and its changes to files have yet to be listed.
    Ending(Box<GoalOutcome>),
    Ended(Box<GoalOutcome>),
}

/// A goal and all that its records add up to.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct GoalProgress {
    pub(crate) id: GoalId,
    pub(crate) goal: Arc<Goal>,
    pub(crate) protected: Arc<ProtectedFiles>,
    pub(crate) limits: Limits,
    /// How many turns the latest run has used.
    pub(crate) turns: u32,
    pub(crate) total_turns: u32,
    pub(crate) last_assessment: Option<Assessment>,
    /// How many more times a restart may interrupt a turn without that turn counting against the budget. There is a
    /// limit, in case the goal itself is what kills its process.
    free_restarts: u32,
    pub(crate) phase: Phase,
    pub(crate) usage: Usage,
    /// When the time budget ends, if there is one.
    pub(crate) deadline: Option<Timestamp>,
    /// The fingerprint of the last judged turn, and how many turns in a row have had it.
    pub(crate) repeats: Option<(u64, u32)>,
    /// What the latest turn has done.
    pub(crate) tally: Tally,
    /// Whether an outage cut the latest turn short, so that the runtime's next turn goes on with it.
    pub(crate) is_cut_short: bool,
    /// When the latest turn began. It is `None` until the agent has been told the goal.
    turn_began: Option<Timestamp>,
    /// The latest wait. It is kept until the next reply or verdict, so that a failure can tell that an outage goes on.
    pub(crate) wait: Option<Wait>,
    /// Whether the model has answered in this run.
    pub(crate) has_had_a_reply: bool,
    pub(crate) origin: Arc<Origin>,
    /// Whether this run must take its baseline before its first turn.
    pub(crate) owes_baseline: bool,
    /// The files as the latest run left them, if that is known.
    pub(crate) files_left: Option<CheckpointId>,
    /// What the next turn tells the agent, because it is new since the agent's last turn.
    pub(crate) news: News,
    /// Why the agent gave up in the latest turn, if it did.
    pub(crate) gave_up: Option<String>,
    /// How many turns in a row have met with an obstacle.
    pub(crate) hindered_turns: u32,
    turns_before: u32,
    pub(crate) plan: Arc<[Todo]>,
    pub(crate) ratchet: Option<Box<Ratchet>>,
    /// The agent's latest answer, which a fresh context gets as a note.
    pub(crate) note: String,
    /// The latest few messages of the user since the goal began, if its contexts are fresh.
    pub(crate) user_words: Vec<String>,
}

/// What a goal's work is measured against. It is the sum of the goal's baselines.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Origin {
    /// The files before the work.
    pub(crate) files: Option<CheckpointId>,
    /// The files before and after each pause in which they were changed.
    pub(crate) pauses: Vec<(CheckpointId, CheckpointId)>,
    pub(crate) checks: Vec<FirstRun>,
}

impl Origin {
    pub(crate) fn first_run(&self, check: &str) -> Option<&FirstRun> {
        self.checks.iter().find(|first| first.result.check == check)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct News {
    /// How many of the last checks in the [`Origin`] have just had their first run.
    pub(crate) first_runs: usize,
    pub(crate) user_changes: Option<Box<UserChanges>>,
    /// How the process that the goal waited for has ended, and the end of its output.
    pub(crate) process: Option<String>,
}

/// One division gives a number with few digits, which comes back from JSON unchanged. `Duration::as_secs_f64` does not.
fn seconds_of(time: std::time::Duration) -> f64 {
    time.as_nanos() as f64 / 1e9
}

impl GoalProgress {
    pub(crate) fn new(
        id: GoalId,
        goal: Arc<Goal>,
        protected: Arc<ProtectedFiles>,
        limits: Limits,
        at: Timestamp,
        turns_before: u32,
    ) -> Self {
        Self {
            owes_baseline: goal.watches_files(),
            id,
            goal,
            protected,
            limits,
            turns: 0,
            total_turns: 0,
            last_assessment: None,
            free_restarts: 20,
            phase: Phase::Ready(Prompt::Begin),
            usage: Usage::default(),
            deadline: limits.time.map(|time| later(at, time)),
            repeats: None,
            tally: Tally::default(),
            is_cut_short: false,
            turn_began: None,
            wait: None,
            has_had_a_reply: false,
            origin: Arc::default(),
            files_left: None,
            news: News::default(),
            gave_up: None,
            hindered_turns: 0,
            turns_before,
            plan: Arc::default(),
            ratchet: None,
            note: String::new(),
            user_words: Vec::new(),
        }
    }

    pub(crate) fn apply(&mut self, record: &GoalRecord) {
        match record {
            GoalRecord::Resumed { limits, at } => {
                self.limits = *limits;
                self.deadline = limits.time.map(|time| later(*at, time));
                self.turns = 0;
                self.usage = Usage::default();
                self.repeats = None;
                self.wait = None;
                self.is_cut_short = false;
                self.has_had_a_reply = false;
                self.hindered_turns = 0;
                if let Some(ratchet) = &mut self.ratchet {
                    ratchet.turns_without_gain = 0;
                    if ratchet.standing == Standing::Stuck {
                        ratchet.standing = Standing::Attempt;
                    }
                }
                self.owes_baseline = self.goal.watches_files() || self.files_left.is_some();
                self.phase =
                    Phase::Ready(if self.turn_began.is_none() { Prompt::Begin } else { Prompt::Resume });
            }
            GoalRecord::CriterionAdded { text } => Arc::make_mut(&mut self.goal).criteria.push(text.clone()),
            GoalRecord::Added(addition) => {
                Arc::make_mut(&mut self.goal).extend(&addition.more);
                self.set_protected(addition.protected.iter().map(|(path, print)| (path, Some(print))));
            }
            GoalRecord::Baseline(baseline) => self.add_baseline(baseline),
            GoalRecord::Judged(assessment) => {
                self.hindered_turns = if assessment.is_hindered { self.hindered_turns + 1 } else { 0 };
                self.usage += assessment.usage;
                if let Some((ratchet, (attempt, files))) =
                    self.ratchet.as_mut().zip(assessment.score.as_deref())
                {
                    ratchet.add(attempt, *files, &assessment.checks);
                }
                self.last_assessment = Some(assessment.clone());
                let earlier = self.repeats.filter(|(fingerprint, _)| *fingerprint == self.tally.fingerprint);
                self.repeats = Some((self.tally.fingerprint, earlier.map_or(1, |(_, count)| count + 1)));
                self.phase = Phase::Ready(Prompt::Continue);
                self.wait = None;
            }
            GoalRecord::Waiting { until, cause: Some(cause), length: Some(length), .. } => {
                if let Cause::Outage(_) = cause {
                    self.turns = self.turns.saturating_sub(1);
                    self.total_turns = self.total_turns.saturating_sub(1);
                    self.is_cut_short = true;
                }
                self.wait = Some(Wait { until: *until, length: *length, cause: cause.clone() });
                self.phase = Phase::Waiting;
            }
            GoalRecord::Waiting { until, .. } => {
                self.wait = Some(self.format_1_wait(*until));
                self.phase = Phase::Waiting;
            }
            GoalRecord::Woken => self.phase = Phase::Ready(Prompt::ProcessEnded),
            GoalRecord::ProcessEnded { report } => {
                self.news.process = Some(report.clone());
                self.phase = Phase::Ready(Prompt::ProcessEnded);
            }
            GoalRecord::HandedOver if self.free_restarts > 0 => {
                self.free_restarts -= 1;
                self.turns = self.turns.saturating_sub(1);
                self.phase = Phase::Ready(Prompt::Resume);
                self.repeats = None;
            }
            GoalRecord::Ending { status, reason, took } => {
                let seconds = took.map(seconds_of);
                self.phase =
                    Phase::Ending(GoalOutcome { seconds, ..self.outcome_as(*status, reason.clone()) }.into());
            }
            GoalRecord::Finished { status, reason, took, files } => {
                let outcome = GoalOutcome {
                    seconds: took.map(seconds_of).or(self.outcome().and_then(|it| it.seconds)),
                    files: files.as_ref().map(|files| files.first.clone()),
                    ignored_files: files.iter().flat_map(|files| files.ignored.clone()).collect(),
                    file_count: files.as_ref().map(|files| files.count),
                    ..self.outcome_as(*status, reason.clone())
                };
                self.phase = Phase::Ended(outcome.into());
            }
            GoalRecord::Started { .. } | GoalRecord::Cleared { .. } | GoalRecord::HandedOver => {}
        }
    }

    fn add_baseline(&mut self, baseline: &Baseline) {
        let origin = Arc::make_mut(&mut self.origin);
        // If the agent has worked already, the files are no longer as they were before the work.
        origin.files = origin.files.or(baseline.files.filter(|_| self.turn_began.is_none()));
        origin.pauses.extend(baseline.user_changes.as_ref().map(|changes| (changes.from, changes.to)));
        origin.checks.extend_from_slice(&baseline.checks);
        self.news.first_runs += baseline.checks.len();
        self.news.user_changes = baseline.user_changes.clone().map(Box::new);
        self.set_protected(baseline.protected.iter().map(|(path, print)| (path, print.as_ref())));
        (self.owes_baseline, self.files_left) = (false, None);
        if let Some(Measurement { score: Ok(best), files: Some(best_files), unit, .. }) = baseline.measurement
        {
            let earlier = self.ratchet.take();
            self.ratchet = Some(Box::new(Ratchet {
                scores: MetricOutcome { start: earlier.as_ref().map_or(best, |it| it.scores.start), best },
                best_files,
                unit,
                best_checks: baseline.checks_of_user_changes.clone(),
                min_gain: baseline.min_gain,
                standing: Standing::Best,
                turns_without_gain: 0,
                attempts: earlier.map(|it| it.attempts).unwrap_or_default(),
            }));
        } else if let Some(ratchet) = &mut self.ratchet {
            // If the user's changes cannot be measured, the next resume must try again, and must not take them back.
            self.files_left = baseline.user_changes.as_ref().map(|changes| changes.from);
            ratchet.min_gain = baseline.min_gain;
        }
    }

    /// The files to put back, if the workspace may hold a turn that the ratchet has not kept.
    pub(crate) fn owed_restore(&self) -> Option<CheckpointId> {
        self.ratchet
            .as_ref()
            .filter(|ratchet| ratchet.standing == Standing::Attempt)
            .map(|ratchet| ratchet.best_files)
    }

    /// Follows the end of the ratchet's restore.
    pub(crate) fn restored(&mut self, is_whole: bool) {
        if let Some(ratchet) = &mut self.ratchet {
            ratchet.standing = if is_whole { Standing::Best } else { Standing::Stuck };
            self.files_left = None;
        }
    }

    /// Whether the goal has a score without a target, and has improved it. That is all that such a goal asks for.
    pub(crate) fn has_improved(&self) -> bool {
        let both = self.goal.metric().filter(|metric| metric.target.is_none()).zip(self.ratchet.as_ref());
        both.is_some_and(|(metric, ratchet)| {
            metric.gain(ratchet.scores.best, ratchet.scores.start) > 0.0 && !ratchet.fails_a_check()
        })
    }

    /// Keeps a message of the user for the fresh contexts to come.
    pub(crate) fn hear(&mut self, words: &str) {
        const MAX_MESSAGES: usize = 8;
        if self.goal.fresh_context {
            self.user_words.push(clip(words, MAX_NOTE_BYTES).into_owned());
            self.user_words.drain(..self.user_words.len().saturating_sub(MAX_MESSAGES));
        }
    }

    /// Keeps the agent's answer, if a later prompt will need it.
    pub(crate) fn keep_note(&mut self, answer: &str) {
        if (self.goal.fresh_context || self.ratchet.is_some()) && !answer.trim().is_empty() {
            self.note = clip(answer.trim(), MAX_NOTE_BYTES).into_owned();
        }
    }

    /// Gives protected files new fingerprints, or ends their protection.
    fn set_protected<'a>(&mut self, files: impl Iterator<Item = (&'a String, Option<&'a String>)>) {
        for (path, fingerprint) in files {
            let protected = Arc::make_mut(&mut self.protected);
            protected.remove(path);
            protected.extend(fingerprint.map(|fingerprint| (path.clone(), fingerprint.clone())));
            // The agent must not be told to restore a file that now stands as the user wants it.
            if let Some(last) = &mut self.last_assessment {
                last.checks.retain(|check| check.check != PROTECTED_FILES);
            }
        }
    }

    /// Works out the cause and the length of a wait from format 1, which stored neither. Such a wait followed either a
    /// verdict or a rate-limited turn, and that turn stays counted.
    fn format_1_wait(&self, until: Timestamp) -> Wait {
        let longest = between(self.turn_began.unwrap_or(until), until);
        match self.last_assessment.as_ref().filter(|_| self.phase != Phase::Unjudged) {
            Some(found) => Wait {
                until,
                length: found.wait.unwrap_or(longest),
                cause: Cause::of_verdict(found.process.clone()),
            },
            None => Wait { until, length: longest, cause: Cause::Outage(Outage::default()) },
        }
    }

    /// Counts a turn towards the goal, unless the goal has ended or has not begun.
    pub(crate) fn start_turn(&mut self, author: Author, at: Timestamp) {
        // A user's turn is a turn of the goal only once the agent has been told the goal.
        let too_early = author == Author::User && self.phase == Phase::Ready(Prompt::Begin);
        if self.outcome().is_some() || too_early {
            return;
        }
        if !(std::mem::take(&mut self.is_cut_short) && author == Author::Runtime) {
            self.tally = Tally::default();
        }
        self.turns += 1;
        self.total_turns += 1;
        self.phase = Phase::Working;
        self.turn_began = Some(at);
        self.ratchet.iter_mut().for_each(|ratchet| ratchet.standing = Standing::Attempt);
        (self.owes_baseline, self.gave_up, self.news) = (false, None, News::default());
    }

    /// Returns the id of the process that the goal is waiting for.
    pub(crate) fn awaited_process(&self) -> Option<&str> {
        match &self.wait {
            Some(Wait { cause: Cause::Process(id), .. }) if self.phase == Phase::Waiting => Some(id),
            _ => None,
        }
    }

    /// Returns the outcome that the run would have if it ended now.
    pub(crate) fn outcome_as(&self, status: GoalStatus, reason: String) -> GoalOutcome {
        let Self { turns, total_turns, usage, turns_before, .. } = *self;
        GoalOutcome {
            status,
            turns,
            reason,
            output: self.output().filter(|_| status == GoalStatus::Done),
            total_turns,
            usage,
            cost_usd: usage.cost_usd(),
            seconds: None,
            files: None,
            file_count: None,
            ignored_files: Vec::new(),
            checks: self.check_outcomes(),
            // The ratchet takes a turn back along with whatever was found in it.
            findings: self
                .last_assessment
                .iter()
                .filter(|_| self.ratchet.is_none())
                .flat_map(|last| last.findings.clone())
                .collect(),
            metric: self.ratchet.as_ref().map(|ratchet| ratchet.scores),
            turns_before,
        }
    }

    /// Returns the answer that matched the goal's schema in the latest turn that was judged.
    fn output(&self) -> Option<serde_json::Value> {
        let checks = &self.last_assessment.as_ref().filter(|_| self.goal.schema.is_some())?.checks;
        let answer = checks.iter().rfind(|it| it.check == FINAL_ANSWER && it.passed && !it.hidden)?;
        serde_json::from_str(&answer.output).ok()
    }

    pub(crate) fn check_outcomes(&self) -> Vec<CheckOutcome> {
        let outcome = |check: &str, hidden: bool| {
            let is_it = |result: &&CheckResult| result.check == check && result.hidden == hidden;
            let before = self.origin.checks.iter().map(|first| &first.result).find(is_it);
            let after = match &self.ratchet {
                Some(ratchet) => {
                    ratchet.best_checks.as_ref().map_or(before, |checks| checks.iter().find(is_it))
                }
                None => self.last_assessment.iter().flat_map(|last| &last.checks).find(is_it),
            };
            let [before, after] = [before, after].map(|result| result.map(|result| result.passed));
            CheckOutcome { check: check.to_owned(), hidden, before, after }
        };
        let open = self.goal.open_checks().chain((!self.protected.is_empty()).then_some(PROTECTED_FILES));
        let hidden = self.goal.hidden_checks.iter().map(|check| outcome(check, true));
        open.map(|check| outcome(check, false)).chain(hidden).collect()
    }

    /// Returns how the latest run ended, or `None` while it is active.
    pub(crate) fn outcome(&self) -> Option<&GoalOutcome> {
        match &self.phase {
            Phase::Ending(outcome) | Phase::Ended(outcome) => Some(outcome),
            _ => None,
        }
    }

    pub(crate) fn funds(&self) -> Funds {
        self.limits.left_after(self.usage)
    }

    pub(crate) fn snapshot(&self) -> GoalState {
        GoalState {
            id: self.id,
            goal: Goal::clone(&self.goal),
            turns: self.turns,
            max_turns: self.limits.turns,
            outcome: self.outcome().cloned(),
            plan: self.plan.to_vec(),
            metric: self.ratchet.as_ref().map(|ratchet| ratchet.scores),
        }
    }
}

//! Runs one trial: it runs pairs of sessions until the verdict is clear or a budget is spent.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::stream::FuturesOrdered;
use parking_lot::Mutex;

use super::env::TrialEnv;
use super::session::{DiscardReason, is_hopeless};
use super::setup::Setup;
use super::site::TrialSite;
use crate::actors::shared::profile_state::ProfileState;
use crate::actors::shared::services::Services;
use crate::actors::shared::session_tree::SharedBudget;
use crate::base::error::{Error, Result};
use crate::base::model_error::ModelError;
use crate::base::text::one_line;
use crate::events::{Event, EventKind};
use crate::goal::{GoalStatus, Limits};
use crate::learning::trials::{Attempt, Case, StepKey, Subject, TrialLog, TrialReport};
use crate::library::trials::{Comparison, Side};
use crate::tools::skill_loaded_by;
use crate::transcript::{Purpose, Usage};
use crate::workspace::blocking;

/// The Curator gives up on a trial after this many runs in a row have paid for it without finishing a pair.
const MAX_FRUITLESS_RUNS: u32 = 3;

/// The tokens that trials may still spend. Clones share them.
#[derive(Clone)]
pub(crate) struct TrialTokens(Arc<Mutex<SharedBudget>>);

impl TrialTokens {
    pub(crate) fn of(tokens: u64) -> Self {
        Self(Arc::new(Mutex::new(SharedBudget {
            left: crate::goal::Funds { tokens: Some(tokens), cost: None },
            ..SharedBudget::default()
        })))
    }

    pub(crate) fn spent(&self) -> Usage {
        self.0.lock().spent
    }

    fn left(&self) -> u64 {
        let budget = self.0.lock();
        budget.left.tokens.unwrap_or_default().saturating_sub(budget.spent.total())
    }
}

/// One run of a trial, which continues from the pairs that earlier runs have stored.
pub(crate) struct TrialRun {
    pub(crate) services: Arc<Services>,
    pub(crate) profile: Arc<ProfileState>,
    pub(crate) comparison: Comparison,
    pub(crate) cases: Vec<Case>,
    /// Whether the cases come from a file. Such cases are stored once they have proved usable.
    pub(crate) cases_are_new: bool,
    /// The problems found so far, which go into the report.
    pub(crate) warnings: Vec<String>,
    /// Set if the Curator runs the trial, and `None` if a person does.
    pub(crate) unattended: Option<Unattended>,
    /// The turn limit of each session. `None` keeps the limit of the stored trial.
    pub(crate) max_turns: Option<u32>,
    /// The limit on pairs, which counts those of earlier runs too.
    pub(crate) max_pairs: u32,
    pub(crate) tokens: TrialTokens,
}

/// Marks a trial that the Curator runs.
#[derive(Clone, Copy)]
pub(crate) struct Unattended {
    /// The latest step that edited the skill, unless a person made that step.
    pub(crate) learned_at: Option<StepKey>,
}

/// The result of one run of a trial.
pub(crate) struct TrialResult {
    pub(crate) report: TrialReport,
    pub(crate) log: TrialLog,
    /// Whether this run tried to add pairs. It does not if it needs no more, or has no tokens.
    pub(crate) has_run: bool,
}

/// The cases by id, so that a case that is listed twice counts only once.
type Cases = BTreeMap<String, Arc<Case>>;

impl TrialRun {
    /// Runs the trial. Each pair is stored as it is counted, so dropping the future loses only the pairs that are
    /// running.
    pub(crate) async fn run(mut self, on_progress: &(dyn Fn(&TrialReport) + Sync)) -> Result<TrialResult> {
        let name = self.comparison.skill.clone();
        let key = name.to_lowercase();
        if self.cases.is_empty() {
            return Err(Error::InvalidInput(format!(
                "`{name}` has no cases to be tried on; write some and run `sedulo skills trial` with --cases FILE, or set `trials.record` and run \
                 goals with checks that use it. The session that taught it does not count"
            )));
        }
        let new_cases = self.cases_are_new.then(|| self.cases.clone());
        let cases = Cases::from_iter(self.cases.drain(..).map(|case| (case.id(), Arc::new(case))));
        let trials = self.services.storage.trials(&self.profile.name, self.comparison.steps.is_some());
        let logs = trials.await?.remove(&key).unwrap_or_default();
        let model =
            self.services.models.endpoint(&self.profile.settings, Purpose::Trial, None)?.name().to_owned();
        let mut stored = logs.into_iter().find(|log| log.subject.model == model);
        let mut log = self.continued_log(stored.as_ref(), model, &cases);

        let has_run = log.pairs_wanted(self.max_pairs) > 0 && self.tokens.left() > 0;
        if has_run {
            if self.unattended.is_some() && log.fruitless_runs >= MAX_FRUITLESS_RUNS {
                return Err(Error::Conflict(format!(
                    "{MAX_FRUITLESS_RUNS} runs have ended before a pair of its trial did; run `sedulo skills trial {name}` to see why"
                )));
            }
            let closing = self.services.closing.clone();
            let running = async {
                let comparison = self.comparison.clone();
                let (site, cases) = blocking(move || prepare(&comparison, cases)).await?;
                let [with, without] = self.comparison.sides.clone().map(|side| self.env(site.clone(), side));
                let envs = [with.await?, without.await?];
                let cases = usable_cases(&envs[0], cases, &mut self.warnings).await?;
                if let Some(cases) = new_cases {
                    self.services.storage.write_cases(&self.profile.name, &key, cases).await?;
                }
                if self.unattended.is_some() {
                    log.fruitless_runs += 1;
                    self.store(&mut stored, &log).await?;
                }
                self.run_pairs(&envs, cases, &mut stored, &mut log, on_progress).await
            };
            closing.run_until_cancelled(running).await.ok_or(Error::ShutDown)??;
        } else if log.pairs > 0 && stored.as_ref() != Some(&log) {
            self.store(&mut stored, &log).await?;
        }
        if log.pairs_wanted(self.max_pairs) > 0 {
            self.warnings.push(
                "the trial's token budget is spent; run it again to go on, or with a higher --max-tokens"
                    .to_owned(),
            );
        }
        Ok(TrialResult { report: self.report(&log), log, has_run })
    }

    async fn env(&self, site: Arc<TrialSite>, side: Side) -> Result<Arc<TrialEnv>> {
        let instructions = self.profile.read_memory(None).await?.instructions.clone().unwrap_or_default();
        let setup = Setup::for_trial(&self.profile.settings, instructions, side)?;
        TrialEnv::create(&self.services, &self.profile, site, setup).await
    }

    fn report(&self, log: &TrialLog) -> TrialReport {
        TrialReport { warnings: self.warnings.clone(), ..log.report(&self.comparison.skill) }
    }

    /// Replaces the stored log with `log`. `stored` is what the storage must still hold, and is updated.
    async fn store(&self, stored: &mut Option<TrialLog>, log: &TrialLog) -> Result<()> {
        let skill = self.comparison.skill.to_lowercase();
        self.services
            .storage
            .log_trial(&self.profile.name, &skill, stored.as_ref(), log)
            .await
            .map(|()| *stored = Some(log.clone()))
    }

    /// Returns the stored log if it compares the same things in the same way, and otherwise a new log.
    fn continued_log(&mut self, stored: Option<&TrialLog>, model: String, cases: &Cases) -> TrialLog {
        let Self { profile, comparison, warnings, .. } = self;
        let usual_turns = stored.map_or(profile.settings.trials.max_turns.get(), |log| log.subject.max_turns);
        let subject = Subject {
            baseline: comparison.baseline,
            sides: comparison.sides.each_ref().map(Side::hash),
            model,
            written: cases
                .iter()
                .filter(|(_, case)| case.session.is_none())
                .map(|(id, _)| id.clone())
                .collect(),
            max_turns: self.max_turns.unwrap_or(usual_turns),
        };
        let Some(stored) = stored else { return TrialLog::new(subject, comparison.steps) };
        if let Some(part) = subject.difference(&stored.subject) {
            let earlier = stored.report(&comparison.skill);
            warnings.extend((stored.pairs > 0).then(|| {
                format!(
                    "the trial starts afresh, since {part} has changed; its first pair replaces “{earlier}”"
                )
            }));
            let max_turns = self.max_turns.unwrap_or(profile.settings.trials.max_turns.get());
            return TrialLog::new(Subject { max_turns, ..subject }, comparison.steps);
        }
        let mut log = stored.clone();
        log.steps = comparison.steps;
        log.acted_at.take_if(|acted| self.unattended.and_then(|curator| curator.learned_at) > Some(*acted));
        log
    }

    /// Runs pairs until no more are wanted. They are counted in the order in which they began, because the order in
    /// which they end depends on their results and would bias the verdict.
    async fn run_pairs(
        &self,
        envs: &[Arc<TrialEnv>; 2],
        mut cases: Vec<(String, Arc<Case>)>,
        stored: &mut Option<TrialLog>,
        log: &mut TrialLog,
        on_progress: &(dyn Fn(&TrialReport) + Sync),
    ) -> Result<()> {
        fastrand::shuffle(&mut cases);
        let mut upcoming = cases.iter().cycle();
        let mut running = FuturesOrdered::new();
        let mut discarded_in_a_row = 0;
        let turns = log.subject.max_turns;
        loop {
            on_progress(&self.report(log));
            // Pairs that share too few tokens would all be cut off, so the first pair runs alone to show what one
            // costs.
            let affordable = self.tokens.left().div_ceil(log.tokens_per_pair().unwrap_or(u64::MAX).max(1));
            let max_concurrent = self.profile.settings.trials.max_concurrent_pairs.get();
            let max_running = affordable.min(log.pairs_wanted(self.max_pairs).min(max_concurrent).into());
            for (id, case) in upcoming.by_ref().take((max_running as usize).saturating_sub(running.len())) {
                running.push_back(async move { (id, self.run_pair(envs, case, turns).await) });
            }
            match running.next().await {
                None | Some((_, Err(DiscardReason::OutOfFunds))) => return Ok(()),
                Some((_, Err(DiscardReason::Broken(error)))) => return Err(error),
                Some((_, Err(DiscardReason::Endpoint(error)))) => {
                    discarded_in_a_row += 1;
                    log.discarded += 1;
                    if is_hopeless(&error, discarded_in_a_row) {
                        let message =
                            format!("the trial stopped, and goes on when you run it again: {error}");
                        return Err(ModelError { message, ..error }.into());
                    }
                }
                Some((id, Ok(pair))) => {
                    discarded_in_a_row = 0;
                    log.add(id, pair);
                    self.store(stored, log).await?;
                }
            }
        }
    }

    /// Runs a case on both sides, in random order. The results come in the order of `envs`.
    async fn run_pair(
        &self,
        envs: &[Arc<TrialEnv>; 2],
        case: &Arc<Case>,
        turns: u32,
    ) -> Result<[Attempt; 2], DiscardReason> {
        let first = fastrand::usize(..2);
        let attempt = |side: usize| self.attempt(&envs[side], case.clone(), turns);
        let mut pair = [attempt(first).await?, attempt(1 - first).await?];
        pair.rotate_left(first);
        Ok(pair)
    }

    async fn attempt(
        &self,
        env: &Arc<TrialEnv>,
        case: Arc<Case>,
        turns: u32,
    ) -> Result<Attempt, DiscardReason> {
        let mut loaded = false;
        let watch = |event: &Event| {
            loaded |= matches!(&event.kind, EventKind::ToolStarted(call) if skill_loaded_by(call).is_some());
        };
        let session = env.session(case, Some(self.tokens.0.clone())).await?;
        let outcome = session.pursue(Limits::of_turns(turns), watch).await?;
        let passed = outcome.status == GoalStatus::Done;
        Ok(Attempt { passed, loaded, turns: outcome.turns, tokens: outcome.usage.total() })
    }
}

/// Makes the trial's site, and takes the skill's copies out of the cases' files. This blocks.
fn prepare(comparison: &Comparison, cases: Cases) -> Result<(Arc<TrialSite>, Cases)> {
    let site = TrialSite::prepare(cases.values().map(|case| &**case), &comparison.copies)?;
    let strip = |(id, case): (String, Arc<Case>)| {
        let mut case = Arc::unwrap_or_clone(case);
        comparison.remove_copies(&mut case.files);
        (id, Arc::new(case))
    };
    Ok((site, cases.into_iter().map(strip).collect()))
}

/// Returns the cases on which the two sides could differ. A useless case is an error if a person wrote it. A recorded
/// one is skipped with a warning, unless no other case is left.
async fn usable_cases(
    env: &Arc<TrialEnv>,
    cases: Cases,
    warnings: &mut Vec<String>,
) -> Result<Vec<(String, Arc<Case>)>> {
    let mut usable = Vec::new();
    let mut refusal = None;
    for (id, case) in cases {
        let Some(flaw) = env.session(case.clone(), Some(Arc::default())).await?.flaw().await? else {
            usable.push((id, case));
            continue;
        };
        let why = format!("the case “{}” can show nothing: {flaw}", one_line(case.goal.text(), 60));
        let error =
            Error::InvalidInput(format!("{why}. Give it a case whose checks fail until the goal is met"));
        if case.session.is_none() {
            return Err(error);
        }
        refusal = Some(error);
        warnings.push(why);
    }
    refusal.filter(|_| usable.is_empty()).map_or(Ok(usable), Err)
}

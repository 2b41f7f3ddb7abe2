//! One trial: pairs of sessions until the test decides, or a budget is spent.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::stream::FuturesOrdered;
use parking_lot::Mutex;

use super::delegation::Purse;
use super::stage::{Stage, Void};
use super::{Learner, Services};
use crate::error::{Error, Result};
use crate::learning::TrialReport;
use crate::learning::case::Case;
use crate::learning::trial::{Attempt, Subject, TrialLog};
use crate::library::{Comparison, Side};
use crate::model::Purpose;
use crate::text::one_line;
use crate::transcript::{ModelError, ModelErrorKind, Usage};

/// After this many pairs in a row, the endpoint is taken to be down.
const MAX_DISCARDED: u32 = 6;

/// The tokens that trials may still spend. Clones share them.
#[derive(Clone)]
pub(crate) struct Ration(Arc<Mutex<Purse>>);

impl Ration {
    pub(crate) fn of(tokens: u64) -> Self {
        Self(Arc::new(Mutex::new(Purse { tokens_left: Some(tokens), ..Purse::default() })))
    }

    pub(super) fn spent(&self) -> Usage {
        self.0.lock().spent
    }

    fn left(&self) -> u64 {
        let purse = self.0.lock();
        purse.tokens_left.unwrap_or_default().saturating_sub(purse.spent.total())
    }
}

pub(crate) struct TrialOrder {
    pub(crate) services: Arc<Services>,
    pub(crate) learner: Arc<Learner>,
    pub(crate) comparison: Comparison,
    pub(crate) cases: Vec<Case>,
    /// Whether they come from a file, and are to be stored once they have proved fit.
    pub(crate) are_new: bool,
    /// `None` goes on as the stored trial did.
    pub(crate) max_turns: Option<u32>,
    /// Earlier runs' pairs included.
    pub(crate) max_pairs: u32,
    pub(crate) ration: Ration,
}

/// What a run of a trial came to.
pub(crate) struct Tried {
    pub(crate) report: TrialReport,
    pub(super) log: TrialLog,
    pub(super) has_run: bool,
}

/// The cases by id, so that a repeat weighs no more than any other.
type Cases = BTreeMap<String, Arc<Case>>;

impl TrialOrder {
    /// Each pair is stored as it is counted, so dropping the future loses only those under way.
    pub(crate) async fn run(mut self, on_progress: &(dyn Fn(&TrialReport) + Sync)) -> Result<Tried> {
        let (name, key) = (self.comparison.skill.clone(), self.comparison.skill.to_lowercase());
        if self.cases.is_empty() {
            return Err(Error::InvalidInput(format!(
                "`{name}` has no cases to be tried on; write some and pass --cases FILE, or set `trials.record` and run \
                 goals with checks that use it. The session that taught it does not count"
            )));
        }
        let new_cases = self.are_new.then(|| self.cases.clone());
        let cases = Cases::from_iter(self.cases.drain(..).map(|case| (case.id(), Arc::new(case))));
        let stored = self
            .services
            .storage
            .trials(&self.learner.name, self.comparison.steps.is_some())
            .await?
            .remove(&key);
        let (mut log, mut warnings) = (self.continued(stored.as_ref(), &cases)?, Vec::new());

        let has_run = log.pairs_wanted(self.max_pairs) > 0 && self.ration.left() > 0;
        if has_run {
            let running = async {
                let [with, without] =
                    self.comparison.sides.clone().map(|side| Stage::set(&self.services, &self.learner, side));
                let stages = [with.await?, without.await?];
                let cases = fit(&stages[0], cases, &mut warnings).await?;
                if let Some(cases) = new_cases {
                    self.services.storage.write_cases(&self.learner.name, &key, cases).await?;
                }
                self.run_pairs(&stages, cases, stored, &mut log, on_progress).await
            };
            self.services.closing.run_until_cancelled(running).await.ok_or(Error::ShutDown)??;
        }
        if log.pairs_wanted(self.max_pairs) > 0 {
            warnings.push("its token budget is spent; the next run goes on from here".to_owned());
        }
        Ok(Tried { report: TrialReport { warnings, ..log.report(&name) }, log, has_run })
    }

    /// The stored trial if it is about the same thing, and else a new one.
    fn continued(&self, stored: Option<&TrialLog>, cases: &Cases) -> Result<TrialLog> {
        let Self { services, learner, comparison, .. } = self;
        let subject = |max_turns| {
            Ok::<_, Error>(Subject {
                baseline: comparison.baseline,
                sides: comparison.sides.each_ref().map(Side::hash),
                model: services.models.endpoint(&learner.settings, Purpose::Trial, None)?.name().to_owned(),
                written: cases
                    .iter()
                    .filter(|(_, case)| case.session.is_none())
                    .map(|(id, _)| id.clone())
                    .collect(),
                max_turns: self.max_turns.unwrap_or(max_turns),
            })
        };
        match stored {
            Some(log) if log.subject == subject(log.subject.max_turns)? => Ok(TrialLog::clone(log)),
            _ => Ok(TrialLog::new(subject(learner.settings.trials.max_turns.get())?, comparison.steps)),
        }
    }

    /// Pairs are counted in the order in which they began: which ends first depends on how they go.
    async fn run_pairs(
        &self,
        stages: &[Arc<Stage>; 2],
        mut cases: Vec<(String, Arc<Case>)>,
        mut stored: Option<TrialLog>,
        log: &mut TrialLog,
        on_progress: &(dyn Fn(&TrialReport) + Sync),
    ) -> Result<()> {
        fastrand::shuffle(&mut cases);
        let (mut upcoming, mut running, mut discarded) = (cases.iter().cycle(), FuturesOrdered::new(), 0);
        let (name, turns) = (&self.comparison.skill, log.subject.max_turns);
        loop {
            on_progress(&log.report(name));
            let affordable = self.ration.left().div_ceil(log.tokens_per_pair().unwrap_or(1).max(1));
            let room = affordable.min(
                log.pairs_wanted(self.max_pairs)
                    .min(self.learner.settings.trials.max_concurrent_pairs.get())
                    .into(),
            );
            for (id, case) in upcoming.by_ref().take((room as usize).saturating_sub(running.len())) {
                running.push_back(async move { (id, self.pair(stages, case, turns).await) });
            }
            match running.next().await {
                None | Some((_, Err(Void::OutOfTokens))) => return Ok(()),
                Some((_, Err(Void::Broken(error)))) => return Err(error),
                Some((_, Err(Void::Endpoint(error)))) => {
                    (discarded, log.discarded) = (discarded + 1, log.discarded + 1);
                    if discarded == MAX_DISCARDED
                        || matches!(error.kind, ModelErrorKind::Unauthorized | ModelErrorKind::QuotaExceeded)
                    {
                        let message =
                            format!("the trial stopped, and goes on when you run it again: {error}");
                        return Err(ModelError { message, ..error }.into());
                    }
                }
                Some((id, Ok(pair))) => {
                    discarded = 0;
                    log.add(id, pair);
                    self.services
                        .storage
                        .log_trial(&self.learner.name, &name.to_lowercase(), stored.as_ref(), log)
                        .await?;
                    stored = Some(log.clone());
                }
            }
        }
    }

    async fn pair(
        &self,
        stages: &[Arc<Stage>; 2],
        case: &Arc<Case>,
        turns: u32,
    ) -> Result<[Attempt; 2], Void> {
        let (first, attempt) = (fastrand::usize(..2), |side: usize| {
            stages[side].attempt(case.clone(), turns, self.ration.0.clone())
        });
        let mut pair = [attempt(first).await?, attempt(1 - first).await?];
        pair.rotate_left(first);
        Ok(pair)
    }
}

/// The cases that need some work. One that does not is an error if a person wrote it, and else is passed over.
async fn fit(
    stage: &Arc<Stage>,
    cases: Cases,
    warnings: &mut Vec<String>,
) -> Result<Vec<(String, Arc<Case>)>> {
    let mut fit = Vec::new();
    for (id, case) in cases {
        if !stage.is_met_already(case.clone()).await? {
            fit.push((id, case));
            continue;
        }
        let (goal, checks) =
            (one_line(case.goal.text(), 60), one_line(&case.goal.checks().join("`, `"), 200));
        warnings.push(format!("the check `{checks}` of the case “{goal}” passes before any work is done, so that case can show nothing"));
        if case.session.is_none() {
            fit.clear();
            break;
        }
    }
    match warnings.last() {
        Some(why) if fit.is_empty() => {
            Err(Error::InvalidInput(format!("{why}; give it a case whose check fails until the goal is met")))
        }
        _ => Ok(fit),
    }
}

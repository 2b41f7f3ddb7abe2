//! The Curator's trials. For each skill it first tries the latest edits, and then the skill as a whole.

use std::sync::Arc;

use tokio::time::{Instant, timeout_at};

use crate::actors::shared::background;
use crate::actors::shared::messages::{
    ApplyCuration, CuratorTrialInput, ListSkills, ListTrialCandidates, ReadCuratorTrialInput, SkillSelection,
    TrialCandidate,
};
use crate::actors::shared::profile_state::ProfileState;
use crate::actors::shared::services::Services;
use crate::actors::shared::trials::run::{TrialResult, TrialRun, TrialTokens, Unattended};
use crate::base::error::{Error, Result};
use crate::base::model_error::ModelErrorKind;
use crate::learning::CuratorActionKind::{Failed, Skipped};
use crate::learning::trials::{Case, StepKey, TrialLog, TrialVerdict};
use crate::learning::{CuratorAction, CuratorActionKind, CuratorRun, Work};
use crate::library::Writer;
use crate::library::curator::CurationStep;
use crate::library::trials::{Comparison, Retirement, Revision};

/// Returns the names of the skills whose trial shows that they help, unless that trial is stale.
pub(crate) async fn helpful_skills(services: &Arc<Services>, profile: &ProfileState) -> Result<Vec<String>> {
    let skills = profile.ask(ListSkills {
        services: services.clone(),
        workspace: None,
        selection: SkillSelection::Offered,
    });
    let trials = skills.await?.into_iter().filter_map(|skill| skill.trial);
    Ok(trials
        .filter(|trial| trial.verdict == TrialVerdict::Helps && !trial.stale)
        .map(|trial| trial.skill)
        .collect())
}

/// The state of the trials in one run of the Curator. All of them share its tokens and its deadline.
struct TrialPass<'a> {
    services: &'a Arc<Services>,
    profile: &'a Arc<ProfileState>,
    tokens: TrialTokens,
    deadline: Instant,
    /// What has been done for the present skill, until it is added to the run.
    actions: Vec<CuratorAction>,
}

/// Tries the skills that have cases, and retires what proves harmful as further steps of `run`.
///
/// A dry run starts no trial, and shows what the stored verdicts would lead to.
pub(crate) async fn run(
    services: &Arc<Services>,
    profile: &Arc<ProfileState>,
    writer: Writer,
    mut run: CuratorRun,
) -> Result<CuratorRun> {
    let (storage, settings) = (&services.storage, &profile.settings);
    let max_tokens = background::allowance(services, profile).await?.min(settings.trials.max_tokens.get());
    let tokens = TrialTokens::of(if run.dry_run { 0 } else { max_tokens });
    let deadline = Instant::now() + settings.curator.timeout.0;
    let mut pass = TrialPass { services, profile, tokens, deadline, actions: Vec::new() };

    let with_cases = storage.skills_with_cases(&profile.name).await?;
    let proposals = storage.proposals(&profile.name).await?;
    let mut candidates = profile.ask(ListTrialCandidates { with_cases }).await?;
    // A skill whose retirement already waits for approval is not tried again.
    candidates
        .retain(|skill| proposals.iter().all(|(_, about)| about.target != Retirement::target(&skill.name)));

    for TrialCandidate { is_exempt, name } in candidates {
        let outcome = pass.try_skill(&name, is_exempt).await;
        run.actions.append(&mut pass.actions);
        match outcome {
            Ok(None) => {}
            Ok(Some((retirement, log, step))) => {
                let steps = vec![CurationStep::Retirement(retirement.into())];
                run = profile.ask(ApplyCuration { writer: writer.clone(), steps, run }).await?;
                if !run.dry_run && run.actions.last().is_some_and(|action| action.action != Failed) {
                    let mut acted_on = log.clone();
                    acted_on.acted_at = Some(step);
                    storage.log_trial(&profile.name, &name.to_lowercase(), Some(&log), &acted_on).await?;
                }
            }
            Err(Error::ShutDown) => return Err(Error::ShutDown),
            Err(error @ (Error::InvalidInput(_) | Error::Conflict(_) | Error::NotFound(_))) => {
                run.actions.push(Skipped.on(name, error.to_string()))
            }
            Err(error) => {
                run.actions.push(
                    if matches!(error, Error::Busy(_)) { Skipped } else { Failed }
                        .on(name, error.to_string()),
                );
                // The server may have refused only this skill's text, so the other skills are still tried.
                if !matches!(error, Error::Model(cause) if cause.kind == ModelErrorKind::Rejected) {
                    break;
                }
            }
        }
    }
    run.usage += pass.tokens.spent();
    profile.ask(ApplyCuration { writer, steps: Vec::new(), run }).await
}

impl TrialPass<'_> {
    /// Runs a skill's trials. If one calls for action, this returns what to retire, that trial's log and the skill's
    /// latest step.
    async fn try_skill(
        &mut self,
        name: &str,
        is_exempt: bool,
    ) -> Result<Option<(Retirement, TrialLog, StepKey)>> {
        let max_pairs = self.profile.settings.trials.max_pairs.get();
        let logs_of_edits =
            self.services.storage.trials(&self.profile.name, true).await?.remove(&name.to_lowercase());
        let last_tested = logs_of_edits
            .iter()
            .flatten()
            .filter_map(|log| log.last_tested_step(max_pairs))
            .max()
            .unwrap_or_default();
        let CuratorTrialInput { cases, edits, whole, last_touch } =
            self.profile.ask(ReadCuratorTrialInput { name: name.to_owned(), last_tested }).await?;
        let unattended = Unattended {
            learned_at: last_touch.as_ref().filter(|touch| !touch.actor.is_person()).map(|touch| touch.step),
        };
        if cases.is_empty() {
            return Ok(None);
        }
        let edits = edits.unwrap_or_else(|error| {
            self.actions.push(Skipped.on(name, format!("its edits cannot be tried apart: {error}")));
            None
        });
        let comparisons: [Option<(Comparison, Option<Revision>)>; 2] =
            [edits.map(|(edits, revision)| (edits, Some(revision))), Some((whole, None))];
        for (comparison, revision) in comparisons.into_iter().flatten() {
            let TrialResult { report, log, has_run } =
                self.run_trial(comparison.clone(), cases.clone(), max_pairs, unattended).await?;
            if log.calls_for_action() && (revision.is_some() || !is_exempt) {
                return Ok(Some((
                    Retirement::new(&comparison, revision, report),
                    log,
                    last_touch.map(|touch| touch.step).unwrap_or_default(),
                )));
            } else if log.pairs_wanted(max_pairs) > 0 {
                let why = format!(
                    "its trial has had {} pairs, and waits for a run with tokens to spend",
                    log.pairs
                );
                self.actions.push(Skipped.on(name, why));
                break;
            } else if has_run {
                self.actions.push(CuratorActionKind::Tried.on(name, report.to_string()));
            }
        }
        Ok(None)
    }

    /// Runs one trial until the pass's deadline, and records the tokens that it used.
    async fn run_trial(
        &self,
        comparison: Comparison,
        cases: Vec<Case>,
        max_pairs: u32,
        unattended: Unattended,
    ) -> Result<TrialResult> {
        let (services, profile, tokens) = (self.services.clone(), self.profile.clone(), self.tokens.clone());
        let before = tokens.spent().total();
        let trial = TrialRun {
            services,
            profile,
            comparison,
            cases,
            cases_are_new: false,
            warnings: Vec::new(),
            unattended: Some(unattended),
            max_turns: None,
            max_pairs,
            tokens,
        };
        let outcome = timeout_at(self.deadline, trial.run(&|_| {})).await;
        if let used_tokens @ 1.. = self.tokens.spent().total() - before {
            self.services
                .storage
                .spend(&self.profile.name, Work::Trial, used_tokens, self.services.clock.now())
                .await?;
        }
        outcome.map_err(|_| {
            Error::Busy("`curator.timeout` has passed; the next run goes on from here".to_owned())
        })?
    }
}

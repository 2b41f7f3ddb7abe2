//! One run of the curator: the passes that need a model, each watched, then one change, and then any trials.

use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;

use super::{CurationOptions, consolidation, passes, trial_pass};
use crate::actors::shared::background::{self, TaskError, TaskLimits, TaskReport};
use crate::actors::shared::profile_state::ProfileState;
use crate::actors::shared::services::Services;
use crate::base::error::{Error, Result};
use crate::base::id::{SessionId, random_name};
use crate::learning::changes::{ChangeActor, Source};
use crate::learning::{CuratorActionKind, CuratorRun, Work};
use crate::library::Writer;
use crate::library::curator::{CurationStep, TidyScope};
use crate::model::Endpoint;
use crate::storage::Mark;
use crate::transcript::Purpose;

/// All that a pass is given.
#[derive(Clone)]
pub(crate) struct Pass {
    pub(crate) services: Arc<Services>,
    pub(crate) profile: Arc<ProfileState>,
    pub(crate) now: Timestamp,
    pub(crate) report: Arc<Mutex<TaskReport>>,
    /// The tokens that the whole run may cost.
    pub(crate) allowance: u64,
}

impl Pass {
    /// What a host's model is told in place of a session.
    pub(crate) fn session() -> SessionId {
        "curator".into()
    }

    pub(crate) fn endpoint(&self) -> Result<Arc<Endpoint>> {
        if self.report.lock().usage.total() >= self.allowance {
            return Err(Error::Busy("today's `learning.daily_token_budget` is spent".to_owned()));
        }
        self.services.models.endpoint(&self.profile.settings, Purpose::Curator, None)
    }

    /// The inner error is why the pass came to nothing, which does not stop the run.
    async fn watched<T: Send + 'static, F: Future<Output = Result<T>> + 'static>(
        &self,
        work: impl FnOnce(Self, TaskLimits) -> F + Send + 'static,
    ) -> Result<Result<T, String>> {
        let (pass, limit) = (self.clone(), self.profile.settings.curator.timeout.0);
        let watching = background::watch(&self.services, &self.profile, limit, |limits, done| async move {
            let _ = done.send(work(pass, limits).await);
        });
        Ok(match watching.await {
            Ok(outcome) => Ok(outcome),
            Err(TaskError::Cancelled) => return Err(Error::ShutDown),
            Err(TaskError::Failed(error)) => Err(error.to_string()),
            Err(TaskError::Panicked(cause)) => Err(format!("it panicked: {cause}")),
            Err(TaskError::TimedOut) => {
                Err(format!("it did not end within {limit:?}; raise `curator.timeout`"))
            }
        })
    }
}

pub(crate) async fn run(
    services: &Arc<Services>,
    profile: &Arc<ProfileState>,
    options: CurationOptions,
) -> Result<CuratorRun> {
    let (storage, settings, real_now) = (&services.storage, &profile.settings, services.clock.now());
    let (now, dry_run, learning) = (options.now.unwrap_or(real_now), options.dry_run, &settings.learning);
    let allowance = background::allowance(services, profile).await?;
    let pass =
        Pass { services: services.clone(), profile: profile.clone(), now, report: Arc::default(), allowance };
    let (mut parts, mut actions, mut overlaps) = (Vec::new(), Vec::new(), Vec::new());
    let mut gather = |name: &str, outcome: Result<Option<CurationStep>, String>| match outcome {
        Ok(part) => parts.extend(part),
        Err(cause) => actions.push(CuratorActionKind::Failed.on(name, cause)),
    };

    if options.consolidate || (learning.enabled && settings.curator.consolidate) {
        let report = storage.overlaps(&profile.name).await?;
        let read = report.clone();
        let outcome = pass.watched(|pass, limits| consolidation::run(pass, limits, read)).await?;
        overlaps = if outcome.is_ok() { report } else { overlaps };
        gather(CurationStep::CONSOLIDATION, outcome);
    }
    let scope = [
        (learning.workspace_tidy, TidyScope::Everything),
        (learning.memory_consolidation, TidyScope::Memory),
    ];
    if let Some((_, scope)) = scope.into_iter().find(|(on, _)| *on && learning.enabled) {
        gather(
            CurationStep::TIDYING,
            pass.watched(move |pass, limits| passes::tidy(pass, limits, scope)).await?,
        );
    }
    if learning.enabled && learning.instruction_proposals {
        gather(CurationStep::INSTRUCTIONS, pass.watched(passes::instructions).await?);
    }
    let mut conflicts = profile.with_library(|library| library.conflicts()).await?;
    for (conflict, review_ending) in &mut conflicts {
        let conflict = conflict.clone();
        *review_ending =
            Some(pass.watched(|pass, limits| passes::merge_with_model(pass, limits, conflict)).await?);
    }
    parts.extend([
        CurationStep::Upstream(conflicts),
        CurationStep::Ageing(trial_pass::helpful(services, profile).await?),
    ]);

    let usage = pass.report.lock().usage;
    if !dry_run || usage.total() > 0 {
        storage.spend(&profile.name, Work::Curator, usage.total(), real_now).await?;
    }
    let source =
        Source { batch: Some(format!("curator {}", random_name())), ..Source::of(ChangeActor::Curator) };
    let writer = Writer { cancel: services.closing.clone(), ..Writer::new(source, None) };
    let run = CuratorRun {
        id: None,
        at: now,
        dry_run,
        rolled_back: false,
        actions,
        proposals: Vec::new(),
        snapshot: None,
        usage,
    };
    let own = writer.clone();
    let run = profile.with_library(move |library| library.curate(&own, parts, run)).await;
    // Even a run that failed has had its turn, or it would pay for its model calls again and again.
    if !dry_run && (run.is_ok() || usage.total() > 0) {
        storage.mark(&profile.name, Mark::Curated(now.min(real_now))).await?;
        storage.clear_overlaps(&profile.name, if run.is_ok() { overlaps } else { Vec::new() }).await?;
    }
    if settings.trials.auto && learning.enabled {
        trial_pass::run(services, profile, writer, run?).await
    } else {
        run
    }
}

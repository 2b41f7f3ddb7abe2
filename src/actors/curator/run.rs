//! One run of the curator: the passes that need a model, each watched, then one change, and then any trials.

use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;

use super::{Order, consolidation, passes, trial_pass};
use crate::actors::shared::background::{self, Leash, Mishap, Notes};
use crate::actors::shared::profile_state::Learner;
use crate::actors::shared::services::Services;
use crate::base::error::{Error, Result};
use crate::base::id::{SessionId, random_name};
use crate::learning::changes::{ChangeActor, Source};
use crate::learning::{CuratorActionKind, CuratorRun, Work};
use crate::library::Writer;
use crate::library::curator::{Part, Reach};
use crate::model::Endpoint;
use crate::storage::Mark;
use crate::transcript::Purpose;

/// All that a pass is given.
#[derive(Clone)]
pub(crate) struct Pass {
    pub(crate) services: Arc<Services>,
    pub(crate) learner: Arc<Learner>,
    pub(crate) now: Timestamp,
    pub(crate) notes: Arc<Mutex<Notes>>,
    /// The tokens that the whole run may cost.
    pub(crate) allowance: u64,
}

impl Pass {
    /// What a host's model is told in place of a session.
    pub(crate) fn session() -> SessionId {
        "curator".into()
    }

    pub(crate) fn endpoint(&self) -> Result<Arc<Endpoint>> {
        if self.notes.lock().usage.total() >= self.allowance {
            return Err(Error::Busy("today's `learning.daily_token_budget` is spent".to_owned()));
        }
        self.services.models.endpoint(&self.learner.settings, Purpose::Curator, None)
    }

    /// The inner error is why the pass came to nothing, which does not stop the run.
    async fn watched<T: Send + 'static, F: Future<Output = Result<T>> + 'static>(
        &self,
        work: impl FnOnce(Self, Leash) -> F + Send + 'static,
    ) -> Result<Result<T, String>> {
        let (pass, limit) = (self.clone(), self.learner.settings.curator.timeout.0);
        let watching = background::watch(&self.services, &self.learner, limit, |leash, done| async move {
            let _ = done.send(work(pass, leash).await);
        });
        Ok(match watching.await {
            Ok(outcome) => Ok(outcome),
            Err(Mishap::Cancelled) => return Err(Error::ShutDown),
            Err(Mishap::Failed(error)) => Err(error.to_string()),
            Err(Mishap::Panicked(cause)) => Err(format!("it panicked: {cause}")),
            Err(Mishap::TimedOut) => Err(format!("it did not end within {limit:?}; raise `curator.timeout`")),
        })
    }
}

pub(crate) async fn run(
    services: &Arc<Services>,
    learner: &Arc<Learner>,
    order: Order,
) -> Result<CuratorRun> {
    let (storage, settings, real_now) = (&services.storage, &learner.settings, services.clock.now());
    let (now, dry_run, learning) = (order.now.unwrap_or(real_now), order.dry_run, &settings.learning);
    let allowance = background::allowance(services, learner).await?;
    let pass =
        Pass { services: services.clone(), learner: learner.clone(), now, notes: Arc::default(), allowance };
    let (mut parts, mut actions, mut overlaps) = (Vec::new(), Vec::new(), Vec::new());
    let mut gather = |name: &str, outcome: Result<Option<Part>, String>| match outcome {
        Ok(part) => parts.extend(part),
        Err(cause) => actions.push(CuratorActionKind::Failed.on(name, cause)),
    };

    if order.consolidate || (learning.enabled && settings.curator.consolidate) {
        let notes = storage.overlaps(&learner.name).await?;
        let read = notes.clone();
        let outcome = pass.watched(|pass, leash| consolidation::run(pass, leash, read)).await?;
        overlaps = if outcome.is_ok() { notes } else { overlaps };
        gather(Part::CONSOLIDATION, outcome);
    }
    let reach =
        [(learning.workspace_tidy, Reach::Everything), (learning.memory_consolidation, Reach::Memory)];
    if let Some((_, reach)) = reach.into_iter().find(|(on, _)| *on && learning.enabled) {
        gather(Part::TIDYING, pass.watched(move |pass, leash| passes::tidy(pass, leash, reach)).await?);
    }
    if learning.enabled && learning.instruction_proposals {
        gather(Part::INSTRUCTIONS, pass.watched(passes::instructions).await?);
    }
    let mut disputes = learner.with_library(|library| library.disputes()).await?;
    for (dispute, settlement) in &mut disputes {
        let dispute = dispute.clone();
        *settlement = Some(pass.watched(|pass, leash| passes::settle(pass, leash, dispute)).await?);
    }
    parts.extend([Part::Upstream(disputes), Part::Ageing(trial_pass::helpful(services, learner).await?)]);

    let usage = pass.notes.lock().usage;
    if !dry_run || usage.total() > 0 {
        storage.spend(&learner.name, Work::Curator, usage.total(), real_now).await?;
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
    let run = learner.with_library(move |library| library.curate(&own, parts, run)).await;
    // Even a run that failed has had its turn, or it would pay for its model calls again and again.
    if !dry_run && (run.is_ok() || usage.total() > 0) {
        storage.mark(&learner.name, Mark::Curated(now.min(real_now))).await?;
        storage.clear_overlaps(&learner.name, if run.is_ok() { overlaps } else { Vec::new() }).await?;
    }
    if settings.trials.auto && learning.enabled {
        trial_pass::run(services, learner, writer, run?).await
    } else {
        run
    }
}

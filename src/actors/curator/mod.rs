//! Curator: one per profile. It keeps the timetable of curation and sweeps, and does one job at a time.

mod consolidation;
mod passes;
mod run;
mod sweep;
mod trial_pass;

use std::sync::{Arc, Weak};
use std::time::Duration;

use actix::{Actor, ActorFutureExt, AsyncContext, AtomicResponse, Context, Handler, SpawnHandle, WrapFuture};
use jiff::Timestamp;

use crate::actors::shared::messages::{CheckSchedule, CurationOptions, RunCuration, WaitUntilIdle};
use crate::actors::shared::profile_state::ProfileState;
use crate::actors::shared::services::Services;
use crate::base::clock::later;
use crate::base::error::{Error, Result};
use crate::learning::reviews::Review;
use crate::learning::{CuratorRun, Timetable};
use crate::storage::Mark;

/// How long work that was due and could not be done waits before it is tried again.
const RETRY: Duration = Duration::from_secs(30 * 60);
const MAX_REPORTED: usize = 64;

#[derive(Default)]
pub(crate) struct Curator {
    timer: Option<SpawnHandle>,
    /// While turns wait for a sweep, the timer keeps the profile loaded.
    has_unswept_turns: bool,
    swept: Vec<Review>,
}

/// What a check did, and when the next is due.
#[derive(Default)]
struct Checked {
    swept: Option<Vec<Review>>,
    next_run: Option<Timestamp>,
    next_sweep: Option<Timestamp>,
}

impl Actor for Curator {
    type Context = Context<Self>;
}

impl Handler<CheckSchedule> for Curator {
    type Result = AtomicResponse<Self, ()>;

    fn handle(
        &mut self,
        CheckSchedule { services, profile, active }: CheckSchedule,
        _: &mut Context<Self>,
    ) -> Self::Result {
        // A task of its own, so that a panic in it does not end the timetable.
        let checking = actix::spawn(check(services.clone(), profile.clone(), active));
        AtomicResponse::new(Box::pin(checking.into_actor(self).map(move |checked, curator, ctx| {
            let Checked { swept, next_run, next_sweep } =
                checked.unwrap_or(Err(Error::Crashed)).unwrap_or_else(|error| {
                    tracing::warn!(profile = &*profile.name, %error, "scheduled learning is put off");
                    Checked { next_run: Some(services.clock.now()), ..Checked::default() }
                });
            curator.has_unswept_turns = active || (curator.has_unswept_turns && swept.is_none());
            curator.swept.extend(swept.into_iter().flatten());
            curator.swept.truncate(MAX_REPORTED);
            let keep = Some(profile.clone()).filter(|_| curator.has_unswept_turns && next_sweep.is_some());
            let now = services.clock.now();
            let times = next_run
                .into_iter()
                .chain(next_sweep)
                .map(|due| if due > now { due } else { later(now, RETRY) });
            curator.set_timer(times.min(), services, Arc::downgrade(&profile), keep, ctx);
        })))
    }
}

impl Handler<RunCuration> for Curator {
    type Result = AtomicResponse<Self, Result<CuratorRun>>;

    fn handle(
        &mut self,
        RunCuration { services, profile, options }: RunCuration,
        _: &mut Context<Self>,
    ) -> Self::Result {
        let running = actix::spawn(async move {
            let run = run::run(&services, &profile, options);
            if options.dry_run { run.await } else { alone(&services, &profile, run).await }
        });
        AtomicResponse::new(Box::pin(
            running.into_actor(self).map(|run, _, _| run.unwrap_or(Err(Error::Crashed))),
        ))
    }
}

impl Handler<WaitUntilIdle> for Curator {
    type Result = Result<Vec<Review>>;

    fn handle(&mut self, _: WaitUntilIdle, _: &mut Context<Self>) -> Self::Result {
        Ok(std::mem::take(&mut self.swept))
    }
}

impl Curator {
    fn set_timer(
        &mut self,
        time: Option<Timestamp>,
        services: Arc<Services>,
        profile: Weak<ProfileState>,
        keep: Option<Arc<ProfileState>>,
        ctx: &mut Context<Self>,
    ) {
        self.timer.take().map(|old| ctx.cancel_future(old));
        let (Some(time), Some(gone)) = (time, profile.upgrade().map(|profile| profile.gone.clone())) else {
            return;
        };
        let ring = async move {
            gone.run_until_cancelled(services.clock.sleep_until(time)).await;
            if let Some(profile) = keep.or_else(|| profile.upgrade()) {
                profile.check_schedule(services, false);
            }
        };
        self.timer = Some(ctx.spawn(ring.into_actor(self)));
    }
}

/// Runs `job` while no other process curates or sweeps the profile.
async fn alone<T>(
    services: &Services,
    profile: &ProfileState,
    job: impl Future<Output = Result<T>>,
) -> Result<T> {
    services.storage.claim_upkeep(&profile.name).await?;
    let outcome = job.await;
    // If this fails the claim lapses with the runtime.
    let _ = services.storage.release_upkeep(&profile.name).await;
    outcome
}

async fn check(services: Arc<Services>, profile: Arc<ProfileState>, active: bool) -> Result<Checked> {
    let (storage, settings, now) = (&services.storage, &profile.settings, services.clock.now());
    let timetable = async || storage.timetable(&profile.name).await;
    // The turn that has just finished does not count against the idleness before it.
    let was_active = timetable().await?.active;
    if active {
        storage.mark(&profile.name, Mark::Active(now)).await?;
    }
    let due = async || {
        let timetable = Timetable { active: was_active, ..timetable().await? };
        let [run, sweep] = settings.next_jobs(&timetable).map(|due| due.is_some_and(|due| due <= now));
        Ok::<_, Error>((run, sweep))
    };
    let mut swept = None;
    if due().await? != (false, false) {
        let jobs = async {
            // Again, since another process may have done them just before the claim.
            let (run, sweep) = due().await?;
            if sweep {
                swept = sweep::run(&services, &profile).await?;
            }
            if run {
                run::run(&services, &profile, CurationOptions::default()).await.map(drop)
            } else {
                Ok(())
            }
        };
        alone(&services, &profile, jobs).await?;
    }
    let [next_run, next_sweep] = settings.next_jobs(&timetable().await?);
    Ok(Checked { swept, next_run, next_sweep })
}

//! Curator: one for each profile. It curates the library and sweeps unreviewed sessions when those are due, one job at
//! a time.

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

/// How long to wait before trying again, when work was due and could not be done.
const RETRY_DELAY: Duration = Duration::from_secs(30 * 60);
/// How many of its sweeps' reviews the Curator keeps for `WaitUntilIdle`.
const MAX_REPORTED: usize = 64;

#[derive(Default)]
pub(crate) struct Curator {
    timer: Option<SpawnHandle>,
    /// Whether any turn has finished since the last sweep. If so, the timer keeps the profile loaded until the next.
    has_unswept_turns: bool,
    /// The reviews that sweeps have run since the last `WaitUntilIdle`.
    swept: Vec<Review>,
}

/// The reviews of the sweep that a check of the schedule ran, if it ran one, and when each job is next due.
#[derive(Default)]
struct ScheduleOutcome {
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
        CheckSchedule { services, profile, turn_ended }: CheckSchedule,
        _: &mut Context<Self>,
    ) -> Self::Result {
        // The check is a task of its own, so that a panic in it does not stop the Curator.
        let checking = actix::spawn(run_due_jobs(services.clone(), profile.clone(), turn_ended));
        AtomicResponse::new(Box::pin(checking.into_actor(self).map(move |outcome, curator, ctx| {
            let ScheduleOutcome { swept, next_run, next_sweep } =
                outcome.unwrap_or(Err(Error::Crashed)).unwrap_or_else(|error| {
                    tracing::warn!(profile = &*profile.name, %error, "scheduled learning has failed, and will be tried again later");
                    ScheduleOutcome { next_run: Some(services.clock.now()), ..ScheduleOutcome::default() }
                });
            curator.has_unswept_turns = turn_ended.is_some() || (curator.has_unswept_turns && swept.is_none());
            curator.swept.extend(swept.into_iter().flatten());
            curator.swept.truncate(MAX_REPORTED);
            let keep_loaded =
                Some(profile.clone()).filter(|_| curator.has_unswept_turns && next_sweep.is_some());
            let now = services.clock.now();
            let times = next_run
                .into_iter()
                .chain(next_sweep)
                .map(|due| if due > now { due } else { later(now, RETRY_DELAY) });
            curator.set_timer(times.min(), services, Arc::downgrade(&profile), keep_loaded, ctx);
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
            if options.dry_run { run.await } else { with_upkeep_claim(&services, &profile, run).await }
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
    /// Has the schedule checked again at `time`. The timer ends with the profile, unless `keep_loaded` holds on to
    /// that.
    fn set_timer(
        &mut self,
        time: Option<Timestamp>,
        services: Arc<Services>,
        profile: Weak<ProfileState>,
        keep_loaded: Option<Arc<ProfileState>>,
        ctx: &mut Context<Self>,
    ) {
        self.timer.take().map(|old| ctx.cancel_future(old));
        let (Some(time), Some(dropped)) = (time, profile.upgrade().map(|profile| profile.dropped.clone()))
        else {
            return;
        };
        let timer = async move {
            dropped.run_until_cancelled(services.clock.sleep_until(time)).await;
            if let Some(profile) = keep_loaded.or_else(|| profile.upgrade()) {
                profile.check_schedule(services, None);
            }
        };
        self.timer = Some(ctx.spawn(timer.into_actor(self)));
    }
}

/// Runs `job` while no other process curates or sweeps the profile.
async fn with_upkeep_claim<T>(
    services: &Services,
    profile: &ProfileState,
    job: impl Future<Output = Result<T>>,
) -> Result<T> {
    services.storage.claim_upkeep(&profile.name).await?;
    let outcome = job.await;
    // If releasing fails, the claim ends with this runtime.
    let _ = services.storage.release_upkeep(&profile.name).await;
    outcome
}

/// Records the use of the profile, and runs the sweep and the curation if they are due.
async fn run_due_jobs(
    services: Arc<Services>,
    profile: Arc<ProfileState>,
    turn_ended: Option<Timestamp>,
) -> Result<ScheduleOutcome> {
    let (storage, settings) = (&services.storage, &profile.settings);
    if let Some(time) = turn_ended {
        storage.note_use(&profile.name, time).await?;
    }
    if !settings.is_automatic() {
        return Ok(ScheduleOutcome::default());
    }
    let now = services.clock.now();
    let timetable = async || storage.timetable(&profile.name).await;
    // Jobs need the profile to have been idle. That is judged by the activity before the turn that has just finished.
    let was_active = timetable().await?.active;
    if turn_ended.is_some() {
        storage.mark(&profile.name, Mark::Active(now)).await?;
    }
    let due = async || {
        let timetable = Timetable { active: was_active, ..timetable().await? };
        let [run, sweep] = settings.next_jobs(&timetable, now).map(|due| due.is_some_and(|due| due <= now));
        Ok::<_, Error>((run, sweep))
    };
    let mut swept = None;
    if due().await? != (false, false) {
        let jobs = async {
            // The schedule is read again, since another process may have done the jobs just before this one's claim.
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
        with_upkeep_claim(&services, &profile, jobs).await?;
    }
    let [next_run, next_sweep] = settings.next_jobs(&timetable().await?, services.clock.now());
    Ok(ScheduleOutcome { swept, next_run, next_sweep })
}

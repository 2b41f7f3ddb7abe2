//! Decides which reviews run when. There is one for the runtime.
//!
//! The jobs are in the storage, so this queue is only a short cut: what does not fit in it is fetched later.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;

use actix::{Actor, ActorFutureExt, AsyncContext, Context, Handler, WrapFuture};
use tokio::sync::oneshot;

use super::run;
use crate::actors::shared::messages::{CatchUp, Drain, ReviewDue};
use crate::actors::shared::profile_state::ProfileState;
use crate::actors::shared::services::Services;
use crate::base::error::{Error, Result};
use crate::base::id::SessionId;
use crate::learning::reviews::Review;

const MAX_WAITING: usize = 1024;
/// A review that waits behind more than this many reads its session from the journal.
const MAX_SNAPSHOTS: usize = 64;
const FETCHED_AT_ONCE: usize = 64;
const MAX_REPORTED: usize = 1024;

pub(crate) struct ReviewSupervisor {
    limit: usize,
    queue: VecDeque<SessionId>,
    waiting: HashMap<SessionId, ReviewDue>,
    running: HashSet<SessionId>,
    profiles: HashMap<Arc<str>, Activity>,
    draining: Option<oneshot::Sender<()>>,
}

/// A profile with work under way.
struct Activity {
    services: Arc<Services>,
    profile: Arc<ProfileState>,
    /// Reviews that wait or run, and fetches.
    open: usize,
    /// Whether the storage may hold due jobs that are not queued.
    backlog: bool,
    watchers: Vec<(oneshot::Sender<Vec<Review>>, Vec<Review>)>,
}

impl Actor for ReviewSupervisor {
    type Context = Context<Self>;
}

impl Handler<ReviewDue> for ReviewSupervisor {
    type Result = ();

    fn handle(&mut self, due: ReviewDue, ctx: &mut Context<Self>) {
        let profile = due.entry.profile.name.clone();
        if self.waiting.len() >= MAX_WAITING
            && due.waiters.is_empty()
            && !self.waiting.contains_key(&due.entry.id)
        {
            self.activity(&due.services, &due.entry.profile).backlog = true;
        } else {
            self.enqueue(due);
        }
        self.go_on(&profile, ctx);
    }
}

impl Handler<CatchUp> for ReviewSupervisor {
    type Result = ();

    fn handle(&mut self, CatchUp { services, profile, watcher }: CatchUp, ctx: &mut Context<Self>) {
        let activity = self.activity(&services, &profile);
        activity.backlog |= profile.settings.is_automatic() && profile.settings.review_focus().is_some();
        activity.watchers.retain(|(watcher, _)| !watcher.is_closed());
        activity.watchers.extend(watcher.map(|watcher| (watcher, Vec::new())));
        self.go_on(&profile.name, ctx);
    }
}

impl Handler<Drain> for ReviewSupervisor {
    type Result = ();

    fn handle(&mut self, Drain { done }: Drain, _: &mut Context<Self>) {
        self.limit = 0;
        self.draining = Some(done).filter(|_| !self.running.is_empty());
    }
}

impl ReviewSupervisor {
    pub(crate) fn new(limit: usize) -> Self {
        let (queue, waiting, running, profiles) = Default::default();
        Self { limit, queue, waiting, running, profiles, draining: None }
    }

    fn activity(&mut self, services: &Arc<Services>, profile: &Arc<ProfileState>) -> &mut Activity {
        self.profiles.entry(profile.name.clone()).or_insert_with(|| Activity {
            services: services.clone(),
            profile: profile.clone(),
            open: 0,
            backlog: false,
            watchers: Vec::new(),
        })
    }

    fn enqueue(&mut self, mut due: ReviewDue) {
        if let Some(earlier) = self.waiting.get_mut(&due.entry.id) {
            earlier.snapshot = earlier.snapshot.take().map(|old| due.snapshot.unwrap_or(old));
            earlier.asked = earlier.asked.or(due.asked);
            earlier.waiters.retain(|waiter| !waiter.is_closed());
            return earlier.waiters.append(&mut due.waiters);
        }
        due.snapshot = due.snapshot.filter(|_| self.waiting.len() < MAX_SNAPSHOTS);
        self.activity(&due.services, &due.entry.profile).open += 1;
        self.queue.push_back(due.entry.id.clone());
        self.waiting.insert(due.entry.id.clone(), due);
    }

    /// Starts what may start, and looks after a profile that has run out of work.
    fn go_on(&mut self, profile: &Arc<str>, ctx: &mut Context<Self>) {
        while self.running.len() < self.limit
            && let Some(next) = self.queue.iter().position(|id| !self.running.contains(id))
            && let Some(due) = self.queue.remove(next).and_then(|id| self.waiting.remove(&id))
        {
            self.start(due, ctx);
        }
        self.draining.take_if(|_| self.running.is_empty());
        match self.profiles.get(profile) {
            Some(Activity { open: 0, backlog: true, .. }) => self.fetch(profile.clone(), ctx),
            Some(Activity { open: 0, .. }) => {
                for (watcher, ended) in
                    self.profiles.remove(profile).into_iter().flat_map(|idle| idle.watchers)
                {
                    let _ = watcher.send(ended);
                }
            }
            _ => {}
        }
    }

    fn start(
        &mut self,
        ReviewDue { services, entry, snapshot, in_brief, asked, waiters }: ReviewDue,
        ctx: &mut Context<Self>,
    ) {
        let (id, profile) = (entry.id.clone(), entry.profile.name.clone());
        self.running.insert(id.clone());
        let task = actix::spawn(run::run(services, entry, snapshot, in_brief, asked));
        ctx.spawn(task.into_actor(self).map(move |ended, supervisor, ctx| {
            let ended: Result<Option<Review>> = ended.unwrap_or(Err(Error::Crashed));
            supervisor.running.remove(&id);
            if let Some(activity) = supervisor.profiles.get_mut(&profile) {
                activity.open -= 1;
                activity.record(&id, &ended);
            }
            waiters.into_iter().for_each(|waiter| drop(waiter.send(ended.clone())));
            supervisor.go_on(&profile, ctx);
        }));
    }

    fn fetch(&mut self, name: Arc<str>, ctx: &mut Context<Self>) {
        let Some(activity) = self.profiles.get_mut(&name) else { return };
        (activity.open, activity.backlog) = (1, false);
        let (services, profile) = (activity.services.clone(), activity.profile.clone());
        let due = services.storage.due_reviews(&name, services.clock.now(), FETCHED_AT_ONCE);
        ctx.spawn(due.into_actor(self).map(move |due, supervisor, ctx| {
            let due = due
                .inspect_err(|error| tracing::warn!(%error, "cannot look for reviews"))
                .unwrap_or_default();
            let activity = supervisor.activity(&services, &profile);
            activity.open -= 1;
            activity.backlog |= due.len() == FETCHED_AT_ONCE;
            for id in due.into_iter().filter(|id| !supervisor.running.contains(id)).collect::<Vec<_>>() {
                let entry = services.sessions.entry(&profile, id, &profile.worker);
                supervisor.enqueue(ReviewDue {
                    services: services.clone(),
                    entry,
                    snapshot: None,
                    in_brief: false,
                    asked: None,
                    waiters: Vec::new(),
                });
            }
            supervisor.go_on(&name, ctx);
        }));
    }
}

impl Activity {
    fn record(&mut self, session: &SessionId, ended: &Result<Option<Review>>) {
        match ended {
            Ok(review) => {
                let open = self.watchers.iter_mut().filter(|(_, ended)| ended.len() < MAX_REPORTED);
                open.for_each(|(_, ended)| ended.extend(review.clone()));
            }
            Err(Error::Busy(_) | Error::SessionNotFound(_)) => {}
            Err(error) => {
                // The job is still due and not backing off, so fetching again would spin.
                self.backlog = false;
                tracing::warn!(%session, %error, "the review stays due");
            }
        }
    }
}

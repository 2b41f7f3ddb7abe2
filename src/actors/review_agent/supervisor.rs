//! The supervisor of reviews, which decides when each review runs. A runtime has one.
//!
//! The storage knows which reviews are due, so the queue here only saves a read. A review that does not fit in the
//! queue is fetched from the storage later.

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

/// How many reviews may wait in the queue. Beyond that, only those that a caller waits for are added.
const MAX_WAITING: usize = 1024;
/// How many waiting reviews may keep a snapshot in memory. The others read their sessions from the journal.
const MAX_SNAPSHOTS: usize = 64;
const FETCHED_AT_ONCE: usize = 64;
/// How many ended reviews are kept for a caller who is catching up.
const MAX_REPORTED: usize = 1024;

pub(crate) struct ReviewSupervisor {
    /// How many reviews may run at once. It is 0 once shutdown has begun.
    max_running: usize,
    /// The keys of `waiting`, oldest first.
    queue: VecDeque<SessionId>,
    waiting: HashMap<SessionId, ReviewDue>,
    running: HashSet<SessionId>,
    profiles: HashMap<ProfileKey, Activity>,
    /// The sender from `Drain`. It is dropped once no review is running.
    draining: Option<oneshot::Sender<()>>,
}

/// Tells loaded profiles apart by their addresses, since an eval's private profile has the name of the real one. An
/// `Activity` keeps its profile alive, so no other can get that address.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct ProfileKey(usize);

impl ProfileKey {
    fn of(profile: &Arc<ProfileState>) -> Self {
        Self(Arc::as_ptr(profile).addr())
    }
}

/// The supervisor's state for a profile that has reviews under way.
struct Activity {
    services: Arc<Services>,
    profile: Arc<ProfileState>,
    /// How many of the profile's reviews are waiting or running, plus one while it fetches more.
    open: usize,
    running: usize,
    /// Whether the storage may hold due reviews that are not in the queue.
    backlog: bool,
    /// The callers who are catching up, each with the reviews that have ended since it asked.
    watchers: Vec<(oneshot::Sender<Vec<Review>>, Vec<Review>)>,
}

impl Actor for ReviewSupervisor {
    type Context = Context<Self>;
}

impl Handler<ReviewDue> for ReviewSupervisor {
    type Result = ();

    fn handle(&mut self, due: ReviewDue, ctx: &mut Context<Self>) {
        let profile = ProfileKey::of(&due.entry.profile);
        if self.waiting.len() >= MAX_WAITING
            && due.waiters.is_empty()
            && !self.waiting.contains_key(&due.entry.id)
        {
            self.activity(&due.services, &due.entry.profile).backlog = true;
        } else {
            self.enqueue(due);
        }
        self.start_waiting(profile, ctx);
    }
}

impl Handler<CatchUp> for ReviewSupervisor {
    type Result = ();

    fn handle(&mut self, CatchUp { services, profile, watcher }: CatchUp, ctx: &mut Context<Self>) {
        let activity = self.activity(&services, &profile);
        activity.backlog |= profile.settings.is_automatic() && profile.settings.review_focus().is_some();
        activity.watchers.retain(|(watcher, _)| !watcher.is_closed());
        activity.watchers.extend(watcher.map(|watcher| (watcher, Vec::new())));
        self.start_waiting(ProfileKey::of(&profile), ctx);
    }
}

impl Handler<Drain> for ReviewSupervisor {
    type Result = ();

    fn handle(&mut self, Drain { done }: Drain, _: &mut Context<Self>) {
        self.max_running = 0;
        self.draining = Some(done).filter(|_| !self.running.is_empty());
    }
}

impl ReviewSupervisor {
    pub(crate) fn new(max_running: usize) -> Self {
        Self {
            max_running,
            queue: VecDeque::new(),
            waiting: HashMap::new(),
            running: HashSet::new(),
            profiles: HashMap::new(),
            draining: None,
        }
    }

    fn activity(&mut self, services: &Arc<Services>, profile: &Arc<ProfileState>) -> &mut Activity {
        self.profiles.entry(ProfileKey::of(profile)).or_insert_with(|| Activity {
            services: services.clone(),
            profile: profile.clone(),
            open: 0,
            running: 0,
            backlog: false,
            watchers: Vec::new(),
        })
    }

    /// Adds a review to the queue, or merges it into one that already waits for the same session.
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

    /// Starts as many waiting reviews as the limit allows. If `profile` has none left, this fetches its backlog or
    /// answers its watchers.
    fn start_waiting(&mut self, profile: ProfileKey, ctx: &mut Context<Self>) {
        while self.running.len() < self.max_running
            && let Some(next) = self.next_in_queue()
            && let Some(due) = self.queue.remove(next).and_then(|id| self.waiting.remove(&id))
        {
            self.start(due, ctx);
        }
        self.draining.take_if(|_| self.running.is_empty());
        match self.profiles.get(&profile) {
            Some(Activity { open: 0, backlog: true, .. }) => self.fetch(profile, ctx),
            Some(Activity { open: 0, .. }) => {
                for (watcher, ended) in
                    self.profiles.remove(&profile).into_iter().flat_map(|idle| idle.watchers)
                {
                    let _ = watcher.send(ended);
                }
            }
            _ => {}
        }
    }

    /// Finds the oldest review that can start, among those of the profiles that have the fewest running.
    fn next_in_queue(&self) -> Option<usize> {
        let running_beside = |id: &SessionId| {
            let profile = ProfileKey::of(&self.waiting.get(id)?.entry.profile);
            self.profiles.get(&profile).map(|activity| activity.running)
        };
        let ready = self.queue.iter().enumerate().filter(|(_, id)| !self.running.contains(*id));
        ready.min_by_key(|(_, id)| running_beside(id)).map(|(position, _)| position)
    }

    fn start(
        &mut self,
        ReviewDue { services, entry, snapshot, digest_only, asked, waiters }: ReviewDue,
        ctx: &mut Context<Self>,
    ) {
        let (id, profile) = (entry.id.clone(), ProfileKey::of(&entry.profile));
        self.running.insert(id.clone());
        self.activity(&services, &entry.profile).running += 1;
        let task = actix::spawn(run::run(services, entry, snapshot, digest_only, asked));
        ctx.spawn(task.into_actor(self).map(move |ended, supervisor, ctx| {
            let ended: Result<Option<Review>> = ended.unwrap_or(Err(Error::Crashed));
            supervisor.running.remove(&id);
            if let Some(activity) = supervisor.profiles.get_mut(&profile) {
                activity.open -= 1;
                activity.running -= 1;
                activity.record(&id, &ended);
            }
            waiters.into_iter().for_each(|waiter| drop(waiter.send(ended.clone())));
            supervisor.start_waiting(profile, ctx);
        }));
    }

    /// Reads more of a profile's due reviews from the storage, and queues them.
    fn fetch(&mut self, key: ProfileKey, ctx: &mut Context<Self>) {
        let Some(activity) = self.profiles.get_mut(&key) else { return };
        (activity.open, activity.backlog) = (1, false);
        let (services, profile) = (activity.services.clone(), activity.profile.clone());
        let due = services.storage.due_reviews(&profile.name, services.clock.now(), FETCHED_AT_ONCE);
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
                    digest_only: false,
                    asked: None,
                    waiters: Vec::new(),
                });
            }
            supervisor.start_waiting(key, ctx);
        }));
    }
}

impl Activity {
    /// Keeps an ended review for the watchers, or logs why it could not run.
    fn record(&mut self, session: &SessionId, ended: &Result<Option<Review>>) {
        match ended {
            Ok(review) => {
                let open = self.watchers.iter_mut().filter(|(_, ended)| ended.len() < MAX_REPORTED);
                open.for_each(|(_, ended)| ended.extend(review.clone()));
            }
            Err(Error::Busy(_) | Error::SessionNotFound(_)) => {}
            Err(error) => {
                // The review is still due and has no delay, so fetching it again would loop without a pause.
                self.backlog = false;
                tracing::warn!(%session, %error, "the review stays due");
            }
        }
    }
}

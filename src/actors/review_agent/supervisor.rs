//! The supervisor of reviews, which decides when each review runs. A runtime has one.
//!
//! The storage knows which reviews are due, so the queue here only saves a read. A review that does not fit in the
//! queue is fetched from the storage later.

use std::collections::{HashMap, HashSet, VecDeque};
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use actix::{Actor, ActorFutureExt, AsyncContext, Context, Handler, StreamHandler, WrapFuture};
use tokio::sync::{mpsc, oneshot};

use super::room::{Room, ServerKey};
use super::run;
use crate::actors::shared::messages::{CatchUp, Drain, ReviewDue, Waiter};
use crate::actors::shared::profile_state::ProfileState;
use crate::actors::shared::services::Services;
use crate::base::error::{Error, Result};
use crate::base::id::SessionId;
use crate::learning::reviews::Review;
use crate::model::Endpoint;
use crate::transcript::Purpose;

/// How many reviews may wait in the queue. Beyond that, only those that a caller waits for are added.
const MAX_WAITING: usize = 1024;
/// How many waiting reviews may keep a snapshot in memory. The others read their sessions from the journal.
const MAX_SNAPSHOTS: usize = 64;
/// A profile's backlog is fetched this many at a time, whenever fewer than that wait.
const FETCHED_AT_ONCE: usize = 64;
/// How many ended reviews are kept for a caller who is catching up.
const MAX_REPORTED: usize = 1024;
/// How often waiting reviews look for room, which also appears when users' calls end.
const ROOM_POLL: Duration = Duration::from_millis(100);

pub(crate) struct ReviewSupervisor {
    room: Room,
    waiting: HashMap<SessionId, Waiting>,
    /// Counts the reviews that have been queued.
    arrivals: u64,
    running: HashSet<SessionId>,
    profiles: HashMap<ProfileKey, Activity>,
    /// Reviews report here, because the actor would poll every future in its context each time that one ends. It holds at
    /// most one ending for each running review.
    endings: mpsc::UnboundedSender<Ending>,
    unread_endings: Option<mpsc::UnboundedReceiver<Ending>>,
    is_polling: bool,
    /// Whether shutdown has begun, so that no review starts.
    is_closing: bool,
    /// The sender from `Drain`. It is dropped once no review is running.
    draining: Option<oneshot::Sender<()>>,
}

struct Waiting {
    due: ReviewDue,
    arrival: u64,
    model: Option<Arc<Endpoint>>,
}

struct Ending {
    session: SessionId,
    profile: ProfileKey,
    server: ServerKey,
    waiters: Vec<Waiter<Option<Review>>>,
    outcome: Result<Option<Review>>,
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
    /// The profile's keys of `waiting`, oldest first.
    queue: VecDeque<SessionId>,
    running: usize,
    /// Whether the storage may hold due reviews that are not in the queue.
    backlog: bool,
    /// Whether a fetch has passed over a running review, whose session may have become due again.
    must_fetch_when_idle: bool,
    /// Whether a review could not run since the backlog was last asked for. Fetching it again would loop without a pause.
    is_stuck: bool,
    /// While a fetch is under way, this has the reviews that have ended since it began. It may still list them.
    fetching: Option<HashSet<SessionId>>,
    /// The callers who are catching up, each with the reviews that have ended since it asked.
    watchers: Vec<(oneshot::Sender<Vec<Review>>, Vec<Review>)>,
}

impl Actor for ReviewSupervisor {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        if let Some(mut endings) = self.unread_endings.take() {
            ctx.add_stream(futures_util::stream::poll_fn(move |task| endings.poll_recv(task)));
        }
    }
}

impl StreamHandler<Ending> for ReviewSupervisor {
    fn handle(
        &mut self,
        Ending { session, profile, server, waiters, outcome }: Ending,
        ctx: &mut Context<Self>,
    ) {
        self.running.remove(&session);
        self.room.give_back(server);
        if let Some(activity) = self.profiles.get_mut(&profile) {
            activity.running -= 1;
            activity.record(session, &outcome);
        }
        waiters.into_iter().for_each(|waiter| drop(waiter.send(outcome.clone())));
        self.go_on(profile, ctx);
    }
}

impl Handler<ReviewDue> for ReviewSupervisor {
    type Result = ();

    fn handle(&mut self, due: ReviewDue, ctx: &mut Context<Self>) {
        let profile = ProfileKey::of(&due.entry.profile);
        if self.waiting.len() >= MAX_WAITING
            && due.waiters.is_empty()
            && !self.waiting.contains_key(&due.entry.id)
        {
            self.activity(&due.services, &due.entry.profile).note_backlog();
        } else {
            self.enqueue(due);
        }
        self.go_on(profile, ctx);
    }
}

impl Handler<CatchUp> for ReviewSupervisor {
    type Result = ();

    fn handle(&mut self, CatchUp { services, profile, watcher }: CatchUp, ctx: &mut Context<Self>) {
        let activity = self.activity(&services, &profile);
        if profile.settings.is_automatic() && profile.settings.review_focus().is_some() {
            activity.note_backlog();
        }
        activity.watchers.retain(|(watcher, _)| !watcher.is_closed());
        activity.watchers.extend(watcher.map(|watcher| (watcher, Vec::new())));
        self.go_on(ProfileKey::of(&profile), ctx);
    }
}

impl Handler<Drain> for ReviewSupervisor {
    type Result = ();

    fn handle(&mut self, Drain { done }: Drain, _: &mut Context<Self>) {
        self.is_closing = true;
        self.draining = Some(done).filter(|_| !self.running.is_empty());
    }
}

impl ReviewSupervisor {
    pub(crate) fn new(max_running: Option<NonZeroUsize>) -> Self {
        let (endings, unread) = mpsc::unbounded_channel();
        Self {
            room: Room::new(max_running),
            waiting: HashMap::new(),
            arrivals: 0,
            running: HashSet::new(),
            profiles: HashMap::new(),
            endings,
            unread_endings: Some(unread),
            is_polling: false,
            is_closing: false,
            draining: None,
        }
    }

    fn activity(&mut self, services: &Arc<Services>, profile: &Arc<ProfileState>) -> &mut Activity {
        self.profiles.entry(ProfileKey::of(profile)).or_insert_with(|| Activity {
            services: services.clone(),
            profile: profile.clone(),
            queue: VecDeque::new(),
            running: 0,
            backlog: false,
            must_fetch_when_idle: false,
            is_stuck: false,
            fetching: None,
            watchers: Vec::new(),
        })
    }

    /// Adds a review to the queue, or merges it into one that already waits for the same session.
    fn enqueue(&mut self, mut due: ReviewDue) {
        if let Some(Waiting { due: earlier, .. }) = self.waiting.get_mut(&due.entry.id) {
            earlier.snapshot = earlier.snapshot.take().map(|old| due.snapshot.unwrap_or(old));
            earlier.asked = earlier.asked.or(due.asked);
            earlier.waiters.retain(|waiter| !waiter.is_closed());
            return earlier.waiters.append(&mut due.waiters);
        }
        due.snapshot = due.snapshot.filter(|_| self.waiting.len() < MAX_SNAPSHOTS);
        let model = due.services.models.endpoint(&due.entry.settings(), Purpose::Review, None).ok();
        self.activity(&due.services, &due.entry.profile).queue.push_back(due.entry.id.clone());
        self.arrivals += 1;
        self.waiting.insert(due.entry.id.clone(), Waiting { due, arrival: self.arrivals, model });
    }

    /// Starts the reviews that have room. If `profile` then has few left, this fetches its backlog, and if it has none, this
    /// answers its watchers.
    fn go_on(&mut self, profile: ProfileKey, ctx: &mut Context<Self>) {
        self.start_waiting(ctx);
        self.draining.take_if(|_| self.running.is_empty());
        let Some(activity) = self.profiles.get_mut(&profile).filter(|it| it.fetching.is_none()) else {
            return;
        };
        let is_idle = activity.running == 0 && activity.queue.is_empty();
        activity.backlog |= is_idle && std::mem::take(&mut activity.must_fetch_when_idle);
        activity.backlog &= !activity.is_stuck;
        if activity.backlog && (is_idle || (activity.queue.len() < FETCHED_AT_ONCE && !self.is_closing)) {
            self.fetch(profile, ctx);
        } else if is_idle {
            for (watcher, ended) in self.profiles.remove(&profile).into_iter().flat_map(|idle| idle.watchers)
            {
                let _ = watcher.send(ended);
            }
        }
    }

    fn start_waiting(&mut self, ctx: &mut Context<Self>) {
        while let Some(waiting) = self.take_next() {
            self.start(waiting);
        }
        if !self.waiting.is_empty() && !self.is_closing && !std::mem::replace(&mut self.is_polling, true) {
            ctx.run_later(ROOM_POLL, |supervisor, ctx| {
                supervisor.is_polling = false;
                supervisor.start_waiting(ctx);
            });
        }
    }

    /// Takes the oldest review that can start, among those of the profiles that have the fewest running.
    fn take_next(&mut self) -> Option<Waiting> {
        let (waiting, running, room) = (&self.waiting, &self.running, &self.room);
        let ready = self.profiles.values_mut().filter(|_| !self.is_closing).filter_map(|activity| {
            let position = activity.queue.iter().position(|id| !running.contains(id))?;
            let Waiting { arrival, model, .. } = waiting.get(&activity.queue[position])?;
            room.is_left_for(model.as_deref()).then_some(((activity.running, *arrival), activity, position))
        });
        let (_, activity, position) = ready.min_by_key(|(order, ..)| *order)?;
        self.waiting.remove(&activity.queue.remove(position)?)
    }

    fn start(&mut self, Waiting { due, model, .. }: Waiting) {
        let ReviewDue { services, entry, snapshot, digest_only, asked, waiters } = due;
        let (session, profile) = (entry.id.clone(), ProfileKey::of(&entry.profile));
        let (server, endings) = (self.room.take(model.as_deref()), self.endings.clone());
        self.running.insert(session.clone());
        self.activity(&services, &entry.profile).running += 1;
        let task = actix::spawn(run::run(services, entry, snapshot, digest_only, asked));
        actix::spawn(async move {
            let outcome = task.await.unwrap_or(Err(Error::Crashed));
            let _ = endings.send(Ending { session, profile, server, waiters, outcome });
        });
    }

    /// Reads more of a profile's due reviews from the storage, and queues them.
    fn fetch(&mut self, key: ProfileKey, ctx: &mut Context<Self>) {
        let Some(activity) = self.profiles.get_mut(&key) else { return };
        (activity.fetching, activity.backlog) = (Some(HashSet::new()), false);
        let (services, profile) = (activity.services.clone(), activity.profile.clone());
        // The storage also lists those that wait or run here.
        let limit = activity.queue.len() + activity.running + FETCHED_AT_ONCE;
        let due = services.storage.due_reviews(&profile.name, services.clock.now(), limit);
        ctx.spawn(due.into_actor(self).map(move |due, supervisor, ctx| {
            let mut due = due
                .inspect_err(|error| tracing::warn!(%error, "cannot look for reviews"))
                .unwrap_or_default();
            let (listed, ended) = (due.len(), supervisor.activity(&services, &profile).fetching.take());
            due.retain(|id| {
                !supervisor.running.contains(id) && !ended.iter().any(|ended| ended.contains(id))
            });
            let activity = supervisor.activity(&services, &profile);
            activity.backlog |= listed == limit;
            activity.must_fetch_when_idle |= due.len() < listed;
            for id in due {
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
            supervisor.go_on(key, ctx);
        }));
    }
}

impl Activity {
    fn note_backlog(&mut self) {
        (self.backlog, self.is_stuck) = (true, false);
    }

    /// Keeps an ended review for the watchers, or logs why it could not run.
    fn record(&mut self, session: SessionId, ended: &Result<Option<Review>>) {
        self.fetching.iter_mut().for_each(|since_fetch| _ = since_fetch.insert(session.clone()));
        match ended {
            Ok(review) => {
                let open = self.watchers.iter_mut().filter(|(_, ended)| ended.len() < MAX_REPORTED);
                open.for_each(|(_, ended)| ended.extend(review.clone()));
            }
            Err(Error::Busy(_) | Error::SessionNotFound(_)) => {}
            Err(error) => {
                self.is_stuck = true;
                tracing::warn!(%session, %error, "the review stays due");
            }
        }
    }
}

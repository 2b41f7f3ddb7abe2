//! Starts the threads and the actors, and connects them. This is the only file that names all six.
//!
//! The runtime has an actix system on threads of its own, so the host needs none. ReviewAgent and MainAgent are started
//! by their supervisors, which are started here.

use std::io;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc;

use actix::{Actor, Addr, Arbiter, ArbiterHandle, Context, System};
use parking_lot::Mutex;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::curator::Curator;
use super::goal_judge::GoalJudge;
use super::main_agent::supervisor::SessionSupervisor;
use super::memory_store::MemoryStore;
use super::review_agent::supervisor::ReviewSupervisor;
use super::shared::messages::{Command, Drain};
use super::shared::recipients::{ProfileRecipients, WorkerRecipients};
use super::shared::services::{Launcher, Services, StartedProfile};
use super::shared::session_entry::SessionEntry;
use super::shared::worker::Worker;
use super::skill_store::SkillStore;
use crate::base::disk_threads::{POOL_THREADS, for_profile};
use crate::base::error::{Error, Result};
use crate::base::fair_semaphore::{FairSemaphore, Reserve};
use crate::base::wait_total::WaitTotal;
use crate::config::{RuntimeSettings, Settings};
use crate::library::Library;
use crate::storage::Header;

const MAX_THREADS: usize = 256;
/// How many of its connections' tasks a thread runs before it turns to its actors and the network again.
const TASKS_BETWEEN_POLLS: u32 = 1024;

/// Starts the actors of a profile or a session when shared code asks for them.
pub(crate) struct ActorLauncher;

impl Launcher for ActorLauncher {
    fn start_profile(
        &self,
        services: &Services,
        name: &Arc<str>,
        settings: &Arc<Settings>,
        worker: &Worker,
    ) -> StartedProfile {
        let Services { folder, storage, clock, .. } = services;
        let folder = Arc::new(folder.for_profile(name));
        let library =
            Arc::new(Library::new(name.clone(), settings.clone(), folder, storage.clone(), clock.clone()));
        let curator = start(&worker.arbiter, Curator::default());
        let memory = start(&worker.arbiter, MemoryStore::new(library.clone()));
        let skills = start(&worker.arbiter, SkillStore::new(library.clone()));
        let recipients = ProfileRecipients {
            check_schedule: curator.clone().recipient(),
            run_curation: curator.clone().recipient(),
            wait_until_idle: curator.clone().recipient(),
            read_memory: memory.clone().recipient(),
            read_project_memory: memory.clone().recipient(),
            find_hints: memory.clone().recipient(),
            edit_memory: memory.clone().recipient(),
            edit_memory_together: memory.clone().recipient(),
            set_instructions: memory.clone().recipient(),
            read_instructions: memory.clone().recipient(),
            read_notes: memory.clone().recipient(),
            search: memory.clone().recipient(),
            look_up: memory.clone().recipient(),
            read_tidy_files: memory.clone().recipient(),
            edit_skill: skills.clone().recipient(),
            edit_skills_together: skills.clone().recipient(),
            set_skill_state: skills.clone().recipient(),
            read_catalog: skills.clone().recipient(),
            list_skills: skills.clone().recipient(),
            check_skills: skills.clone().recipient(),
            read_skill: skills.clone().recipient(),
            view_skill: skills.clone().recipient(),
            read_drift: skills.clone().recipient(),
            read_lessons: skills.clone().recipient(),
            record_goal_ending: skills.clone().recipient(),
            read_trial_input: skills.clone().recipient(),
            list_trial_candidates: skills.clone().recipient(),
            read_curator_trial_input: skills.clone().recipient(),
            read_merge_conflicts: skills.clone().recipient(),
            stage_skills: skills.clone().recipient(),
            use_staged: skills.clone().recipient(),
            apply_curation: skills.clone().recipient(),
            edit_files: skills.clone().recipient(),
            install_skills: skills.clone().recipient(),
            resolve_fork: skills.clone().recipient(),
            list_proposals: skills.clone().recipient(),
            read_proposal: skills.clone().recipient(),
            decide_proposal: skills.clone().recipient(),
            undo: skills.clone().recipient(),
            restore_snapshot: skills.clone().recipient(),
            import_hermes: skills.clone().recipient(),
            wait_for_writes: skills.clone().recipient(),
        };
        StartedProfile { recipients, skill_folders: library.skill_folders().into() }
    }

    fn load_session(
        &self,
        services: Arc<Services>,
        entry: Arc<SessionEntry>,
        first: Command,
        new: Option<Header>,
    ) {
        let supervisor = SessionSupervisor { services, entry: entry.clone() };
        let profile = entry.profile.name.clone();
        entry.worker.spawn(move || for_profile(profile, supervisor.run(first, new)));
    }
}

fn start<A: Actor<Context = Context<A>> + Send>(thread: &ArbiterHandle, actor: A) -> Addr<A> {
    A::start_in_arbiter(thread, |_| actor)
}

/// The runtime's threads. Dropping this stops them without waiting for them.
pub(crate) struct Threads {
    system: System,
    workers: Vec<Arc<Worker>>,
    /// Counts the calls of `next_worker`, which hands out the workers in rotation.
    next: AtomicUsize,
    /// Cancelled once all the threads have ended.
    ended: CancellationToken,
}

impl Threads {
    /// Starts the threads, and blocks until they are running.
    pub(crate) fn start(settings: &RuntimeSettings, check_waits: WaitTotal) -> Result<Self> {
        let worker_count =
            settings.threads.or(std::thread::available_parallelism().ok()).map_or(1, NonZeroUsize::get);
        let check_permits = FairSemaphore::new(settings.max_concurrent_checks.get(), Reserve::AboveLimit)
            .timed_by(check_waits);
        // The executors are made here, where running out of file descriptors is an error and not a panic in actix. The
        // two beyond the workers' are for the system's own thread and the background thread.
        let executors: io::Result<Vec<_>> =
            (0..worker_count.min(MAX_THREADS) + 2).map(|_| executor()).collect();
        let mut executors = executors.map_err(Error::no_thread)?;
        let system_executor = Mutex::new(executors.pop());
        let max_reviews = settings.max_concurrent_reviews;
        let (started, threads) = mpsc::channel();
        let run = move || {
            let ended = CancellationToken::new();
            let _signal_end = ended.clone().drop_guard();
            let hand_over =
                |executor: Mutex<Option<_>>| move || executor.lock().take().expect("actix asks once");
            let runner = System::with_tokio_rt(hand_over(system_executor));
            let handles = Vec::from_iter(executors.iter().map(|executor| executor.handle().clone()));
            let arbiters: Vec<_> = executors
                .into_iter()
                .map(|executor| Arbiter::with_tokio_rt(hand_over(Some(executor).into())))
                .collect();
            // The first arbiter runs background work. The supervisor of reviews runs on the system's thread, so work
            // that blocks the first arbiter delays neither it nor any session.
            let reviews = start(System::current().arbiter(), ReviewSupervisor::new(max_reviews));
            let workers = arbiters.iter().zip(handles).skip(1).map(|(arbiter, executor)| {
                let arbiter = arbiter.handle();
                let judge = start(&arbiter, GoalJudge::new(check_permits.clone()));
                let recipients = WorkerRecipients {
                    assess: judge.clone().recipient(),
                    take_baseline: judge.clone().recipient(),
                    run_checks: judge.clone().recipient(),
                    draft_goal: judge.clone().recipient(),
                    review_due: reviews.clone().recipient(),
                    catch_up: reviews.clone().recipient(),
                    drain: reviews.clone().recipient(),
                };
                Arc::new(Worker { arbiter, executor, background: arbiters[0].handle(), recipients })
            });
            let _ = started.send(Self {
                system: System::current(),
                workers: workers.collect(),
                next: 0.into(),
                ended,
            });
            let _ = runner.run();
            for arbiter in arbiters {
                arbiter.stop();
                let _ = arbiter.join();
            }
        };
        std::thread::Builder::new().name("sedulo-system".to_owned()).spawn(run).map_err(Error::no_thread)?;
        threads.recv().map_err(|_| Error::no_thread(io::Error::other("the system refused")))
    }

    pub(crate) fn next_worker(&self) -> &Arc<Worker> {
        &self.workers[self.next.fetch_add(1, Relaxed) % self.workers.len()]
    }

    /// Stops new reviews from starting, and returns once none is running.
    pub(crate) async fn drain_reviews(&self) {
        let (done, drained) = oneshot::channel();
        self.next_worker().tell(Drain { done });
        let _ = drained.await;
    }

    /// Stops the threads at once, which drops every task on them.
    pub(crate) fn stop(&self) {
        self.system.stop();
    }

    pub(crate) async fn ended(&self) {
        self.ended.cancelled().await;
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        self.system.stop();
    }
}

fn executor() -> io::Result<Runtime> {
    let mut builder = Builder::new_current_thread();
    // The connections' tasks get to read all that has arrived before the sessions run, so a session wakes once for it.
    builder.event_interval(TASKS_BETWEEN_POLLS);
    builder.enable_all().max_blocking_threads(POOL_THREADS).thread_name("sedulo-disk").build()
}

//! Loads a session when it is needed, and loads it again after a panic.
//!
//! Actix's own supervisor keeps the actor's old state and does not survive a panic, so this one watches the actor's
//! task instead.

use std::panic::AssertUnwindSafe;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use actix::Context;
use futures_util::FutureExt;
use jiff::tz::TimeZone;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use super::delegation::Parent;
use super::live_session::LiveSession;
use super::review_trigger::ReviewTrigger;
use super::standing_watch::StandingWatch;
use super::workspace_missing::end_without_workspace;
use super::{Exit, MainAgent};
use crate::actors::shared::delivery::send;
use crate::actors::shared::forwarding::is_elsewhere;
use crate::actors::shared::messages::{Command, Permit, Receipt, Request, ReviewContext};
use crate::actors::shared::services::Services;
use crate::actors::shared::session_entry::SessionEntry;
use crate::actors::shared::stored_conversation;
use crate::base::disk_threads::for_profile;
use crate::base::error::{Error, Result};
use crate::base::text;
use crate::events::{EventKind, Wait};
use crate::journal::{GIVE_UP, GoalTools, Record, Recovery, Rules, TODO};
use crate::learning::changes::{ChangeActor, Source};
use crate::library::Writer;
use crate::prompts;
use crate::storage::{Batch, Header, Journal, StoredSession};
use crate::tools::{HostContext, KnownFiles, ToolContext};
use crate::workspace::{NO_WORKSPACE, Workspace, blocking};

/// After this many crashes with no turn finished in between, the goal fails.
const MAX_CRASHES: u32 = 3;
/// The base of the delay before a reload, which doubles with each crash in a row.
const FIRST_BACKOFF: Duration = Duration::from_millis(10);

pub(crate) struct SessionSupervisor {
    pub(crate) services: Arc<Services>,
    pub(crate) entry: Arc<SessionEntry>,
}

/// One MainAgent, from its start until it stops or crashes.
struct RunningActor {
    session: Rc<LiveSession>,
    task: JoinHandle<()>,
    exit: oneshot::Receiver<Exit>,
}

impl SessionSupervisor {
    /// Loads the session, hands it its first command, and returns once it has been unloaded.
    pub(crate) async fn run(self, mut command: Command, new: Option<Header>) {
        let Services { storage, limiter, closing, .. } = &*self.services;
        let admitting = async {
            // A request that only has to be forwarded to another node must not wait for this node's limit.
            let is_contended = new.is_none() && storage.cluster().is_some() && limiter.are_all_taken();
            if is_contended && is_elsewhere(&self.services, &self.entry).await? {
                return Err(Error::SessionInUse(self.entry.id.clone()));
            }
            let _waiting = self.services.meter.waits_for(Wait::SessionLimit).begin();
            limiter.take(&self.entry.profile.name).await
        };
        let admission = match closing.run_until_cancelled(admitting).await.unwrap_or(Err(Error::ShutDown)) {
            Ok(admission) => admission,
            Err(error) => return drop(command.done.send(Err(error))),
        };
        let claimed = match &new {
            Some(header) => storage.create(header).await,
            None => storage.claim(&self.entry.profile.name, &self.entry.id).await,
        };
        let journal: Rc<dyn Journal> = match claimed {
            Ok(journal) => journal.into(),
            Err(error) => return drop(command.done.send(Err(error))),
        };
        let recovery =
            if self.services.serving && journal.was_served() { Recovery::Adopt } else { Recovery::Hold };
        // Loading is boxed, because this future lasts as long as the session and would keep the room for it.
        let exit = match Box::pin(self.load(&journal, new, recovery, None, &mut command.permit)).await {
            Ok(running) => {
                send(command);
                self.watch(running, &journal).await
            }
            Err(error) => Exit { permit: command.permit, closed: Some((command.done, Err(error))) },
        };
        let Exit { mut permit, closed } = exit;
        *permit = None;
        self.entry.profile.note_running(&self.entry.id, false);
        if self.services.closing.is_cancelled() {
            self.entry.fail_waiters(&Error::ShutDown);
        } else if closed.is_some() || !self.entry.unload_until_answered() {
            self.entry.fail_waiters(&Error::Closed);
        }
        // If releasing fails, the claim ends with this runtime, which can still claim the session again.
        let _ = journal.release().await;
        drop((admission, permit));
        if let Some((done, outcome)) = closed {
            let _ = done.send(outcome.map(|()| Receipt::default()));
        }
    }

    /// Reloads the session after each crash, and returns when it is to be unloaded.
    async fn watch(&self, mut running: RunningActor, journal: &Rc<dyn Journal>) -> Exit {
        let mut crashes = 0;
        loop {
            let ending = (&mut running.task).await;
            if let Ok(exit) = running.exit.try_recv() {
                return exit;
            }
            let mut permit = self.entry.actor.clone().lock_owned().await;
            *permit = None;
            self.entry.reloaded.notify_waiters();

            crashes = if running.session.has_finished_a_turn() { 1 } else { crashes + 1 };
            let panic = ending.err().and_then(|error| error.try_into_panic().ok());
            let cause = self
                .services
                .secrets
                .redact(panic.as_deref().map_or("no message", text::of_panic).to_owned());
            tracing::error!(session = %self.entry.id, crashes, cause, "the session crashed");
            self.entry.publish(|| EventKind::Warning {
                message: format!("the session crashed and reloads: {cause}"),
            });
            // The reload ends the turn as merely interrupted, which would hide the cause from its caller.
            if running.session.machine().state().in_turn() {
                self.entry.fail_turn(running.session.machine().state().turns, &Error::Panicked(cause));
            }
            tokio::time::sleep(FIRST_BACKOFF * 2_u32.pow(crashes)).await;

            let recovery = if crashes < MAX_CRASHES { Recovery::CarryOn } else { Recovery::GiveUp };
            // Appending an empty batch waits for the appends that were under way at the crash.
            let reloaded = match journal.append(Batch::default()).await {
                Ok(()) if crashes > MAX_CRASHES => Err(Error::Crashed),
                Ok(()) => {
                    Box::pin(self.load(
                        journal,
                        None,
                        recovery,
                        Some(running.session.announced()),
                        &mut permit,
                    ))
                    .await
                }
                Err(error) => Err(error),
            };
            match reloaded {
                Ok(next) => running = next,
                Err(error) => {
                    running.session.announce_failure(&error);
                    return Exit { permit, closed: None };
                }
            }
            if recovery == Recovery::GiveUp {
                send(Command {
                    request: Request::Close,
                    done: oneshot::channel().0,
                    permit,
                    caller: tracing::Span::none(),
                });
            }
        }
    }

    /// Reads and replays the journal, starts a MainAgent, and puts its recipient into `permit`.
    async fn load(
        &self,
        journal: &Rc<dyn Journal>,
        new: Option<Header>,
        recovery: Recovery,
        announced: Option<u64>,
        permit: &mut Permit,
    ) -> Result<RunningActor> {
        let (services, entry) = (&self.services, &self.entry);
        let loading = async {
            let (profile, settings) = (&entry.profile, &entry.profile.settings);
            let stamp = entry.opening_stamp.get().copied().filter(|_| new.is_some());
            let StoredSession { header, records, empty_reviews } = match new {
                Some(header) => StoredSession { header, records: Vec::new(), empty_reviews: 0 },
                None => services.storage.read(&profile.name, &entry.id).await?,
            };
            entry.empty_reviews.store(empty_reviews, Relaxed);
            let (folder, home) = (header.workspace.clone(), services.home.clone());
            let added = header.folders.clone();
            let open = move || {
                let folder = (folder != NO_WORKSPACE).then(|| Path::new(&folder));
                Workspace::open_if_any(folder, home).map(|workspace| workspace.adding_stored(added))
            };
            let (workspace, warnings) = match blocking(open).await {
                Ok(opened) => opened,
                Err(cause) => {
                    if recovery == Recovery::Adopt {
                        end_without_workspace(&**journal, &records, services.clock.read()).await?;
                    }
                    return Err(Error::InvalidInput(cause));
                }
            };
            entry.warnings.get_or_init(|| warnings);
            let endpoint = entry.load_model(services, &records)?;
            entry
                .workspace_and_model
                .get_or_init(|| (workspace.root().to_owned(), endpoint.name().to_owned()));
            let source = Source { session: Some(entry.id.clone()), ..Source::of(ChangeActor::Agent) };
            let writer = Writer::within(source, &header.scope);
            // This comes before the context, which must know the secrets of the project's MCP servers.
            let tools = profile.tools_for(&header, &entry.tree.mcp_servers).await?;
            let parent = Arc::new(Parent { services: services.clone(), entry: entry.clone() });
            let context = ToolContext {
                host: HostContext {
                    metadata: entry.metadata.get_or_init(|| header.metadata.clone()).clone(),
                    root: Some(entry.tree.root.clone()),
                    listener: Some(parent.clone()),
                    call: None,
                },
                known_files: Arc::new(KnownFiles::replay(&records)),
                approvals: entry.tree.approvals.clone(),
                delegate: Some(parent),
                ..services.context(profile, entry.id.clone(), workspace, writer, endpoint.max_output_bytes())
            };
            let context =
                ToolContext { secrets: entry.tree.mcp_servers.add_secrets(&context.secrets), ..context };
            let (messages, view) = Record::history(&records);
            let conversation =
                stored_conversation::conversation(services, endpoint, &header, &messages, &view).await?;
            let review_context = ReviewContext {
                tools: tools.clone(),
                workspace: context.workspace().to_owned(),
                scope: header.scope.clone(),
                metadata: header.metadata.clone(),
            };
            let trigger = ReviewTrigger::new(services.clone(), Arc::new(review_context));
            let zone = TimeZone::system();
            let has_tool = |name: &str| tools.specs().iter().any(|tool| tool.name == name);
            let rules = Rules {
                stall_turns: settings.goals.stall_turns,
                outage_patience: settings.goals.outage_patience.0,
                opening_day: prompts::opening_day(&header.prefix.system, header.created, &zone),
                zone,
                plateau_turns: settings.goals.plateau_turns,
                tools: GoalTools { give_up: has_tool(GIVE_UP), todo: has_tool(TODO) },
                wording: prompts::notice,
            };
            let session = Rc::new(LiveSession::replay(
                entry.clone(),
                journal.clone(),
                services.clone(),
                conversation,
                trigger,
                (records, rules, header.budget),
                announced,
            ));
            let standing = StandingWatch::new(stamp, &header, &session);
            session.remove_left_plants(&context).await;
            let (exit_sender, exit) = oneshot::channel();
            let agent = MainAgent::new(
                session.clone(),
                services.clone(),
                tools,
                context,
                standing,
                recovery,
                exit_sender,
            );
            let actor = Context::new().into_future(agent);
            **permit = Some(Arc::new(actor.address().recipient()));
            Ok(RunningActor { session, task: actix::spawn(for_profile(profile.name.clone(), actor)), exit })
        };
        AssertUnwindSafe(loading).catch_unwind().await.unwrap_or(Err(Error::Crashed))
    }
}

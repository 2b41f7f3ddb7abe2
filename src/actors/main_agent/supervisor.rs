//! Loads a session when it is needed, and loads it again after a panic.
//!
//! Actix's own supervisor keeps the old state and does not survive a panic, so this one watches the actor's task.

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
use super::workspace_missing::strand;
use super::{Command, Exit, MainAgent, Receipt, Request};
use crate::actors::review_agent::Setting;
use crate::actors::shared::forwarding::is_elsewhere;
use crate::actors::shared::services::Services;
use crate::actors::shared::session_entry::{Permit, Slot};
use crate::actors::shared::stored_conversation;
use crate::base::error::{Error, Result};
use crate::base::text;
use crate::events::EventKind;
use crate::journal::{Input, Record, Recovery, Rules};
use crate::learning::changes::{ChangeActor, Source};
use crate::library::Writer;
use crate::prompts;
use crate::storage::{Batch, Header, Journal, StoredSession};
use crate::tools::ToolContext;
use crate::workspace::{Workspace, blocking};

/// After this many crashes with no turn finished in between, the goal fails.
const MAX_CRASHES: u32 = 3;
const FIRST_BACKOFF: Duration = Duration::from_millis(10);

/// Stores a new session and starts its actor.
pub(crate) async fn open(services: &Arc<Services>, slot: &Arc<Slot>, header: Header) -> Result<Receipt> {
    deliver(services, slot, Request::Steer(Box::new(Input::Tick)), Some(header)).await
}

/// Hands a request to the session's actor, loading it first if need be.
pub(crate) async fn deliver(
    services: &Arc<Services>,
    slot: &Arc<Slot>,
    request: Request,
    new: Option<Header>,
) -> Result<Receipt> {
    let closes = matches!(request, Request::Close | Request::Drain(_));
    let permit = tokio::select! {
        biased;
        () = services.closing.cancelled(), if !closes => return Err(Error::ShutDown),
        permit = permit(slot) => permit,
    };
    let (done, receipt) = oneshot::channel();
    match *permit {
        Some(_) => send(Command { request, done, permit }),
        None if closes => return Ok(Receipt::default()),
        None => {
            let supervisor = Supervisor { services: services.clone(), slot: slot.clone() };
            slot.lane.spawn(move || supervisor.run(Command { request, done, permit }, new));
        }
    }
    receipt.await.unwrap_or_else(|_| {
        Err(if services.closing.is_cancelled() { Error::ShutDown } else { Error::Crashed })
    })
}

fn send(command: Command) {
    if let Some(actor) = command.permit.clone() {
        actor.do_send(command);
    }
}

async fn permit(slot: &Slot) -> Permit {
    loop {
        let permit = slot.actor.clone().lock_owned().await;
        if permit.as_ref().is_none_or(actix::Addr::connected) {
            return permit;
        }
        let reloaded = slot.reloaded.notified();
        drop(permit);
        reloaded.await;
    }
}

struct Supervisor {
    services: Arc<Services>,
    slot: Arc<Slot>,
}

/// One life of the actor.
struct Life {
    session: Rc<LiveSession>,
    task: JoinHandle<()>,
    exit: oneshot::Receiver<Exit>,
}

impl Supervisor {
    async fn run(self, mut command: Command, new: Option<Header>) {
        let Services { storage, seats, closing, .. } = &*self.services;
        let seating = async {
            // A request that only has to be passed on needs no seat.
            let is_contended = new.is_none() && storage.cluster().is_some() && seats.are_all_taken();
            if is_contended && is_elsewhere(&self.services, &self.slot).await? {
                return Err(Error::SessionInUse(self.slot.id.clone()));
            }
            seats.take().await
        };
        let seat = match closing.run_until_cancelled(seating).await.unwrap_or(Err(Error::ShutDown)) {
            Ok(seat) => seat,
            Err(error) => return drop(command.done.send(Err(error))),
        };
        let claimed = match &new {
            Some(header) => storage.create(header).await,
            None => storage.claim(&self.slot.learner.name, &self.slot.id).await,
        };
        let journal: Rc<dyn Journal> = match claimed {
            Ok(journal) => journal.into(),
            Err(error) => return drop(command.done.send(Err(error))),
        };
        let recovery =
            if self.services.serving && journal.was_served() { Recovery::Adopt } else { Recovery::Hold };
        let exit = match self.load(&journal, new, recovery, None, &mut command.permit).await {
            Ok(life) => {
                send(command);
                self.watch(life, &journal).await
            }
            Err(error) => Exit { permit: command.permit, closed: Some((command.done, Err(error))) },
        };
        let Exit { mut permit, closed } = exit;
        *permit = None;
        self.slot.dismiss(if self.services.closing.is_cancelled() {
            &Error::ShutDown
        } else {
            &Error::Closed
        });
        // If this fails the claim lapses with the runtime, which meanwhile may claim it again.
        let _ = journal.release().await;
        drop((seat, permit));
        if let Some((done, outcome)) = closed {
            let _ = done.send(outcome.map(|()| Receipt::default()));
        }
    }

    /// Returns when the session is to be unloaded.
    async fn watch(&self, mut life: Life, journal: &Rc<dyn Journal>) -> Exit {
        let mut crashes = 0;
        loop {
            let ending = (&mut life.task).await;
            if let Ok(exit) = life.exit.try_recv() {
                return exit;
            }
            let mut permit = self.slot.actor.clone().lock_owned().await;
            *permit = None;
            self.slot.reloaded.notify_waiters();

            crashes = if life.session.has_finished_a_turn() { 1 } else { crashes + 1 };
            let panic = ending.err().and_then(|error| error.try_into_panic().ok());
            let cause = self
                .services
                .secrets
                .redact(panic.as_deref().map_or("no message", text::of_panic).to_owned());
            tracing::error!(session = %self.slot.id, crashes, cause, "the session crashed");
            self.slot.publish(|| EventKind::Warning {
                message: format!("the session crashed and reloads: {cause}"),
            });
            tokio::time::sleep(FIRST_BACKOFF * 2_u32.pow(crashes)).await;

            let recovery = if crashes < MAX_CRASHES { Recovery::CarryOn } else { Recovery::GiveUp };
            // An empty batch waits out the appends that were under way.
            let reloaded = match journal.append(Batch::default()).await {
                Ok(()) if crashes > MAX_CRASHES => Err(Error::Crashed),
                Ok(()) => {
                    self.load(journal, None, recovery, Some(life.session.announced()), &mut permit).await
                }
                Err(error) => Err(error),
            };
            match reloaded {
                Ok(next) => life = next,
                Err(error) => {
                    life.session.abandon(&error);
                    return Exit { permit, closed: None };
                }
            }
            if recovery == Recovery::GiveUp {
                send(Command { request: Request::Close, done: oneshot::channel().0, permit });
            }
        }
    }

    async fn load(
        &self,
        journal: &Rc<dyn Journal>,
        new: Option<Header>,
        recovery: Recovery,
        announced: Option<u64>,
        permit: &mut Permit,
    ) -> Result<Life> {
        let (services, slot) = (&self.services, &self.slot);
        let loading = async {
            let (learner, settings) = (&slot.learner, &slot.learner.settings);
            let StoredSession { header, records, empty_reviews } = match new {
                Some(header) => StoredSession { header, records: Vec::new(), empty_reviews: 0 },
                None => services.storage.read(&learner.name, &slot.id).await?,
            };
            slot.empty_reviews.store(empty_reviews, Relaxed);
            let (folder, home) = (header.workspace.clone(), services.home.clone());
            let workspace = match blocking(move || Workspace::open(Path::new(&folder), home)).await {
                Ok(workspace) => workspace,
                Err(cause) => {
                    if recovery == Recovery::Adopt {
                        strand(&**journal, &records, services.clock.read()).await?;
                    }
                    return Err(Error::InvalidInput(cause));
                }
            };
            let endpoint = services.models.endpoint(settings, services.purpose, None)?;
            slot.facts.get_or_init(|| (workspace.root().to_owned(), endpoint.name().to_owned()));
            let source = Source { session: Some(slot.id.clone()), ..Source::of(ChangeActor::Agent) };
            let writer = Writer::new(source, header.scope.thread.clone());
            let context = ToolContext {
                desk: slot.family.desk.clone(),
                delegate: Some(Arc::new(Parent { services: services.clone(), slot: slot.clone() })),
                ..services.context(learner, slot.id.clone(), workspace, writer, endpoint.room_for_output())
            };
            let (messages, view) = Record::history(&records);
            let conversation =
                stored_conversation::conversation(services, endpoint, &header, &messages, &view).await?;
            let tools = learner.tools_for(&header.prefix.tools)?;
            let setting = Setting {
                tools: tools.clone(),
                workspace: context.workspace().to_owned(),
                scope: header.scope,
            };
            let trigger = ReviewTrigger::new(services.clone(), Arc::new(setting));
            let zone = TimeZone::system();
            let rules = Rules {
                stall_turns: settings.goals.stall_turns,
                outage_patience: settings.goals.outage_patience.0,
                opening_day: prompts::opening_day(&header.prefix.system, header.created, &zone),
                zone,
                wording: prompts::notice,
            };
            let session = Rc::new(LiveSession::replay(
                slot.clone(),
                journal.clone(),
                services.clone(),
                conversation,
                trigger,
                (records, rules),
                announced,
            ));
            let (exit_sender, exit) = oneshot::channel();
            let agent =
                MainAgent::new(session.clone(), services.clone(), tools, context, recovery, exit_sender);
            let actor = Context::new().into_future(agent);
            **permit = Some(actor.address());
            Ok(Life { session, task: actix::spawn(actor), exit })
        };
        AssertUnwindSafe(loading).catch_unwind().await.unwrap_or(Err(Error::Crashed))
    }
}

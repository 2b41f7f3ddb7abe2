//! Takes a request to the node that runs its session, so that any node of a cluster can accept any request.
//!
//! A request for another node goes into the database's inbox. That node stores the reply together with the request's
//! records, so the request takes effect only once, whichever node dies.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::OptionFuture;
use tokio::sync::oneshot;

use super::delivery::deliver;
use super::feed::Feed;
use super::inbox::{ForwardedReply, ForwardedRequest};
use super::messages::{Receipt, Request, Waiter};
use super::services::Services;
use super::session_entry::SessionEntry;
use crate::base::error::{Error, Result};
use crate::events::EventKind;
use crate::goal::{GoalOutcome, GoalState};
use crate::journal::Input;
use crate::storage::cluster::{Cluster, Delivery, InboxRow, Topic};
use crate::storage::{GoalSummary, Listing, SessionInfo};
use crate::transcript::Turn;

/// How often to look for a reply in the inbox, and how soon to try again after a storage error.
const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// Outside a cluster, how long to wait for an event before checking that the session is still loaded.
const MAX_LOCAL_SILENCE: Duration = Duration::from_secs(2);

/// Hands a request to the session's actor on whichever node runs it. If no node does, the session is loaded here.
pub(crate) async fn submit(
    services: &Arc<Services>,
    entry: &Arc<SessionEntry>,
    request: Request,
) -> Result<Receipt> {
    match services.storage.cluster().and_then(|_| ForwardedRequest::of(&request)) {
        Some(wire_request) => Box::pin(submit_anywhere(services, entry, request, wire_request)).await,
        None => deliver(services, entry, request, None).await,
    }
}

/// Tries this node first, and forwards the request if another node has the session.
async fn submit_anywhere(
    services: &Arc<Services>,
    entry: &Arc<SessionEntry>,
    mut request: Request,
    wire_request: ForwardedRequest,
) -> Result<Receipt> {
    // A refused request is dropped, so the caller's waiter is taken out of it first.
    let awaited = match &mut request {
        Request::UserMessage(_, waiter) | Request::Steer(_, waiter) => {
            Some(Awaited::Turn(Relay::intercept(waiter)))
        }
        Request::RunGoal(_, waiter) => Some(Awaited::Goal(Relay::intercept(waiter))),
        _ => None,
    };
    let closes = matches!(wire_request, ForwardedRequest::Close);
    let (receipt, is_local) = match deliver(services, entry, request, None).await {
        Ok(_) if closes && !services.closing.is_cancelled() && is_elsewhere(services, entry).await? => {
            (forward(services, entry, wire_request).await?, false)
        }
        Err(Error::SessionInUse(_)) => (forward(services, entry, wire_request).await?, false),
        outcome => (outcome?, true),
    };
    let (services, watched_entry) = (services.clone(), entry.clone());
    let Receipt { turn, from, .. } = receipt;
    match (awaited, receipt.goal.clone()) {
        (Some(Awaited::Turn(relay)), _) => {
            let pick = move |event| {
                if let EventKind::TurnFinished(ended) = event {
                    (ended.number == turn).then_some(Ok(ended))
                } else {
                    None
                }
            };
            entry.worker.spawn(move || {
                relay.pass_on(is_local, follow_to_outcome(services, watched_entry, from, pick))
            });
        }
        (Some(Awaited::Goal(relay)), Some(GoalState { outcome: Some(ended), .. })) if !is_local => {
            entry.publish(|| EventKind::GoalFinished(ended.clone()));
            let _ = relay.caller.send(Ok(ended));
        }
        (Some(Awaited::Goal(relay)), Some(GoalState { id, .. })) => {
            let pick = move |event| match event {
                EventKind::GoalFinished(ended) => Some(Ok(ended)),
                EventKind::GoalCleared { goal } if goal == id => Some(Err(Error::GoalCleared)),
                _ => None,
            };
            entry.worker.spawn(move || {
                relay.pass_on(is_local, follow_to_outcome(services, watched_entry, from, pick))
            });
        }
        _ => {}
    }
    Ok(receipt)
}

/// The outcome that the caller of a request waits for.
enum Awaited {
    Turn(Relay<Turn>),
    Goal(Relay<GoalOutcome>),
}

/// Passes an outcome to the caller, whether the work ends on this node or on another.
struct Relay<T> {
    caller: Waiter<T>,
    /// Gets the outcome if the work ends on this node.
    local: oneshot::Receiver<Result<T>>,
}

impl<T> Relay<T> {
    /// Takes the caller's waiter out of a request, and leaves a channel to this relay in its place.
    fn intercept(waiter: &mut Waiter<T>) -> Self {
        let (local_waiter, local) = oneshot::channel();
        Self { caller: std::mem::replace(waiter, local_waiter), local }
    }

    /// Waits for the outcome and sends it to the caller. Even work that began on this node ends `elsewhere` if another
    /// node takes the session over.
    async fn pass_on(self, is_local: bool, elsewhere: impl Future<Output = Result<T>>) {
        let Self { mut caller, local } = self;
        let ending = async {
            match OptionFuture::from(is_local.then_some(local)).await {
                None | Some(Ok(Err(Error::SessionInUse(_)))) => Box::pin(elsewhere).await,
                Some(outcome) => outcome.unwrap_or(Err(Error::ShutDown)),
            }
        };
        tokio::select! {
            outcome = ending => drop(caller.send(outcome)),
            () = caller.closed() => {}
        }
    }
}

/// Follows the journal from the position `from` until `pick` finds the outcome. This node's subscribers get the events
/// on the way.
pub(crate) async fn follow_to_outcome<T>(
    services: Arc<Services>,
    entry: Arc<SessionEntry>,
    from: u64,
    pick: impl Fn(EventKind) -> Option<Result<T>>,
) -> Result<T> {
    let mut feed = Feed::start(services.clone(), entry.clone(), None).await?;
    let max_silence = services.storage.cluster().map_or(MAX_LOCAL_SILENCE, Cluster::lease_time);
    loop {
        let event = match tokio::time::timeout(max_silence, feed.next()).await {
            Ok(Ok(event)) => event.ok_or(Error::ShutDown)?,
            Ok(Err(Error::Storage(_))) => {
                tokio::time::sleep(POLL_INTERVAL).await;
                continue;
            }
            Ok(Err(error)) => return Err(error),
            Err(_) if !services.serving && is_left_to_servers(&services, &entry).await => continue,
            // The session's node may have died. Then loading the session here ends its work, or goes on with it.
            Err(_) => match load(&services, &entry).await {
                Ok(()) | Err(Error::SessionInUse(_) | Error::Storage(_)) => continue,
                Err(error) => return Err(error),
            },
        };
        if event.cursor.is_some_and(|cursor| cursor.record >= from) {
            entry.echo(&event);
            if let Some(outcome) = pick(event.kind) {
                return outcome;
            }
        }
    }
}

/// Loads the session here, unless another node has it.
pub(crate) async fn load(services: &Arc<Services>, entry: &Arc<SessionEntry>) -> Result<()> {
    deliver(services, entry, Request::ControlGoal(Box::new(Input::Tick)), None).await.map(drop)
}

/// Whether the session has an active goal, or may have one. A runtime that is not serving must not load it, because
/// that would pause the goal.
async fn is_left_to_servers(services: &Services, entry: &SessionEntry) -> bool {
    session_info(services, entry)
        .await
        .map_or(true, |found| found.is_some_and(|session| session.goal == Some(GoalSummary::Active)))
}

/// Whether a running node has the session loaded. Callers ask only when this node has not.
pub(crate) async fn is_elsewhere(services: &Services, entry: &SessionEntry) -> Result<bool> {
    Ok(session_info(services, entry).await?.is_some_and(|session| session.live))
}

async fn session_info(services: &Services, entry: &SessionEntry) -> Result<Option<SessionInfo>> {
    Ok(services.storage.list(&entry.profile.name, Listing::One(entry.id.clone())).await?.pop())
}

/// Sends a request to the node that has the session, and returns that node's receipt.
async fn forward(
    services: &Arc<Services>,
    entry: &Arc<SessionEntry>,
    wire_request: ForwardedRequest,
) -> Result<Receipt> {
    let (services, target) = (services.clone(), entry.clone());
    let _shutdown_waits = services.forwarded_requests.token();
    let posting = async move || post_and_await_reply(&services, &target, &wire_request).await;
    let reply = match entry.worker.run(posting).await {
        // The request may be in the inbox already, so the caller must not be told that nothing happened.
        Err(Error::ShutDown | Error::Storage(_)) => Err(unanswered(entry)),
        reply => reply,
    };
    let (receipt, workspace_and_model) = ForwardedReply::read(&reply?)?;
    workspace_and_model.map(|known| entry.workspace_and_model.set(known));
    Ok(receipt)
}

/// Puts a request into the inbox, and waits for its reply until the request expires.
async fn post_and_await_reply(
    services: &Arc<Services>,
    entry: &Arc<SessionEntry>,
    wire_request: &ForwardedRequest,
) -> Result<String> {
    let cluster = services.storage.cluster().ok_or_else(|| Error::SessionInUse(entry.id.clone()))?;
    let mut hint = cluster.hint(Topic::Session(&entry.id));
    let lifetime = cluster.lease_time() * 2 + Duration::from_secs(30);
    let request = serde_json::to_string(wire_request).unwrap_or_default();
    let inbox_key = cluster.post(&entry.profile.name, &entry.id, request, lifetime).await?;
    let posted = Instant::now();
    let mut is_last_look = false;
    while !is_last_look {
        hint.or_after(POLL_INTERVAL).await;
        // The time is read before the inbox, so a reply that came while this process was suspended is still found.
        is_last_look = posted.elapsed() >= lifetime;
        match cluster.collect(inbox_key).await {
            Ok(Delivery::Answered(reply)) => return Ok(reply),
            Ok(Delivery::Expired) => break,
            // No node has the session, so it is closed already. Loading it here would only open it again.
            Ok(Delivery::Unattended) if matches!(wire_request, ForwardedRequest::Close) => {
                cluster.reply(inbox_key, ForwardedReply::json(Ok(&Receipt::default()), None)).await?
            }
            // No node has the session, so this one tries to load it. Whichever node gets it reads the request.
            Ok(Delivery::Unattended) => match load(services, entry).await {
                Ok(()) | Err(Error::SessionInUse(_) | Error::Storage(_) | Error::ShutDown) => {}
                Err(error) => cluster.reply(inbox_key, ForwardedReply::json(Err(&error), None)).await?,
            },
            Ok(Delivery::Waiting) | Err(Error::Storage(_)) => {}
            Err(error) => return Err(error),
        }
    }
    Err(unanswered(entry))
}

fn unanswered(entry: &SessionEntry) -> Error {
    Error::Conflict(format!(
        "no answer came from the node that has session {}, so the request may or may not have taken effect; read the session before you repeat it",
        entry.id
    ))
}

/// Carries out a request from the inbox for one of this node's sessions. Returns whether its reply is now stored.
pub(crate) async fn answer(
    services: &Arc<Services>,
    entry: &Arc<SessionEntry>,
    cluster: &dyn Cluster,
    inbox_row: InboxRow,
) -> bool {
    let wire_request = serde_json::from_str::<ForwardedRequest>(&inbox_row.request);
    let closes = matches!(wire_request, Ok(ForwardedRequest::Close));
    let outcome = match wire_request {
        Ok(wire_request) => deliver(services, entry, wire_request.into_request(inbox_row.key), None).await,
        Err(cause) => Err(Error::System(format!(
            "it cannot read the request ({cause}); upgrade all nodes to one version"
        ))),
    };
    match outcome {
        // The request stays in the inbox for the next node that has the session.
        Err(Error::SessionInUse(_) | Error::Storage(_) | Error::ShutDown) => false,
        Ok(_) if !closes => true,
        outcome => cluster.reply(inbox_row.key, ForwardedReply::json(outcome.as_ref(), None)).await.is_ok(),
    }
}

//! In a cluster, any node takes any request: one for a session that is elsewhere goes through the inbox.
//!
//! A reply is stored with the records of its request, so a request takes effect once, whichever node dies.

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

const POLL: Duration = Duration::from_millis(250);

/// Hands a request to the session's actor, wherever that is, loading it here if it is nowhere.
pub(crate) async fn submit(
    services: &Arc<Services>,
    entry: &Arc<SessionEntry>,
    request: Request,
) -> Result<Receipt> {
    match services.storage.cluster().and_then(|_| ForwardedRequest::of(&request)) {
        Some(forwarded) => Box::pin(submit_anywhere(services, entry, request, forwarded)).await,
        None => deliver(services, entry, request, None).await,
    }
}

async fn submit_anywhere(
    services: &Arc<Services>,
    entry: &Arc<SessionEntry>,
    mut request: Request,
    forwarded: ForwardedRequest,
) -> Result<Receipt> {
    // The caller's waiter stays here, since a request that is turned away is dropped.
    let outcome = match &mut request {
        Request::UserMessage(_, waiter) => Some(Awaited::Turn(Relay::for_the(waiter))),
        Request::RunGoal(_, waiter) => Some(Awaited::Goal(Relay::for_the(waiter))),
        _ => None,
    };
    let closes = matches!(forwarded, ForwardedRequest::Close);
    let (receipt, is_local) = match deliver(services, entry, request, None).await {
        Ok(_) if closes && !services.closing.is_cancelled() && is_elsewhere(services, entry).await? => {
            (forward(services, entry, forwarded).await?, false)
        }
        Err(Error::SessionInUse(_)) => (forward(services, entry, forwarded).await?, false),
        outcome => (outcome?, true),
    };
    let (services, own, turn, from) = (services.clone(), entry.clone(), receipt.turn, receipt.from);
    match (outcome, receipt.goal.clone()) {
        (Some(Awaited::Turn(relay)), _) => {
            let pick = move |event| {
                if let EventKind::TurnFinished(ended) = event {
                    (ended.number == turn).then_some(Ok(ended))
                } else {
                    None
                }
            };
            entry.worker.spawn(move || relay.pass_on(is_local, watch(services, own, from, pick)));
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
            entry.worker.spawn(move || relay.pass_on(is_local, watch(services, own, from, pick)));
        }
        _ => {}
    }
    Ok(receipt)
}

enum Awaited {
    Turn(Relay<Turn>),
    Goal(Relay<GoalOutcome>),
}

struct Relay<T> {
    caller: Waiter<T>,
    local: oneshot::Receiver<Result<T>>,
}

impl<T> Relay<T> {
    fn for_the(waiter: &mut Waiter<T>) -> Self {
        let (stand_in, local) = oneshot::channel();
        Self { caller: std::mem::replace(waiter, stand_in), local }
    }

    /// Work that began here may also end elsewhere, after a takeover.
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

/// Shows this node's subscribers what is stored from the position `from` on, until `pick` finds the outcome.
async fn watch<T>(
    services: Arc<Services>,
    entry: Arc<SessionEntry>,
    from: u64,
    pick: impl Fn(EventKind) -> Option<Result<T>>,
) -> Result<T> {
    let mut feed = Feed::start(services.clone(), entry.clone(), None).await?;
    let patience = services.storage.cluster().map_or(Duration::MAX, Cluster::lease_time);
    loop {
        let event = match tokio::time::timeout(patience, feed.next()).await {
            Ok(Ok(event)) => event.ok_or(Error::ShutDown)?,
            Ok(Err(Error::Storage(_))) => {
                tokio::time::sleep(POLL).await;
                continue;
            }
            Ok(Err(error)) => return Err(error),
            Err(_) if !services.serving && is_left_to_servers(&services, &entry).await => continue,
            // If its node has died, loading the session here brings the work to an end, or goes on with it.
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

/// Loading such a session into a runtime that is not serving would pause its goal.
async fn is_left_to_servers(services: &Services, entry: &SessionEntry) -> bool {
    listed(services, entry)
        .await
        .map_or(true, |found| found.is_some_and(|session| session.goal == Some(GoalSummary::Active)))
}

pub(crate) async fn is_elsewhere(services: &Services, entry: &SessionEntry) -> Result<bool> {
    Ok(listed(services, entry).await?.is_some_and(|session| session.live))
}

async fn listed(services: &Services, entry: &SessionEntry) -> Result<Option<SessionInfo>> {
    Ok(services.storage.list(&entry.profile.name, Listing::One(entry.id.clone())).await?.pop())
}

async fn forward(
    services: &Arc<Services>,
    entry: &Arc<SessionEntry>,
    forwarded: ForwardedRequest,
) -> Result<Receipt> {
    let (services, own) = (services.clone(), entry.clone());
    let _shutdown_waits = services.forwarded_requests.token();
    let reply = match entry.worker.run(async move || exchange(&services, &own, &forwarded).await).await {
        // The letter may have been posted, so the caller must not be told that nothing happened.
        Err(Error::ShutDown | Error::Storage(_)) => Err(unanswered(entry)),
        reply => reply,
    };
    let (receipt, facts) = ForwardedReply::read(&reply?)?;
    facts.map(|facts| entry.facts.set(facts));
    Ok(receipt)
}

async fn exchange(
    services: &Arc<Services>,
    entry: &Arc<SessionEntry>,
    forwarded: &ForwardedRequest,
) -> Result<String> {
    let cluster = services.storage.cluster().ok_or_else(|| Error::SessionInUse(entry.id.clone()))?;
    let (mut hint, lifetime) =
        (cluster.hint(Topic::Session(&entry.id)), cluster.lease_time() * 2 + Duration::from_secs(30));
    let request = serde_json::to_string(forwarded).unwrap_or_default();
    let (row, posted) =
        (cluster.post(&entry.profile.name, &entry.id, request, lifetime).await?, Instant::now());
    let mut is_last_look = false;
    while !is_last_look {
        hint.or_after(POLL).await;
        // The time is read before the inbox, so a reply that came while this process was stopped is still found.
        is_last_look = posted.elapsed() >= lifetime;
        match cluster.collect(row).await {
            Ok(Delivery::Answered(reply)) => return Ok(reply),
            Ok(Delivery::Void) => break,
            // It is closed already, and loading it here would only open it again.
            Ok(Delivery::Unattended) if matches!(forwarded, ForwardedRequest::Close) => {
                cluster.reply(row, ForwardedReply::json(Ok(&Receipt::default()), None)).await?
            }
            // Whoever then has the session reads the letter.
            Ok(Delivery::Unattended) => match load(services, entry).await {
                Ok(()) | Err(Error::SessionInUse(_) | Error::Storage(_) | Error::ShutDown) => {}
                Err(error) => cluster.reply(row, ForwardedReply::json(Err(&error), None)).await?,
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

/// Carries out a letter to one of this node's sessions. Returns whether it now has its reply.
pub(crate) async fn answer(
    services: &Arc<Services>,
    entry: &Arc<SessionEntry>,
    cluster: &dyn Cluster,
    row: InboxRow,
) -> bool {
    let forwarded = serde_json::from_str::<ForwardedRequest>(&row.request);
    let closes = matches!(forwarded, Ok(ForwardedRequest::Close));
    let outcome = match forwarded {
        Ok(forwarded) => deliver(services, entry, forwarded.into_request(row.key), None).await,
        Err(cause) => Err(Error::System(format!(
            "it cannot read the request ({cause}); upgrade all nodes to one version"
        ))),
    };
    match outcome {
        // The letter waits for the next to have the session.
        Err(Error::SessionInUse(_) | Error::Storage(_) | Error::ShutDown) => false,
        Ok(_) if !closes => true,
        outcome => cluster.reply(row.key, ForwardedReply::json(outcome.as_ref(), None)).await.is_ok(),
    }
}

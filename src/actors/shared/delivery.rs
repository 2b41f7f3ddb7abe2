//! Hands a request to a session's MainAgent on this node, and loads the session first if need be.

use std::sync::Arc;

use tokio::sync::oneshot;

use super::messages::{Command, Permit, Receipt, Request};
use super::services::Services;
use super::session_entry::SessionEntry;
use crate::base::error::{Error, Result};
use crate::journal::Input;
use crate::storage::Header;

/// Stores a new session and starts its actor.
pub(crate) async fn open(
    services: &Arc<Services>,
    entry: &Arc<SessionEntry>,
    header: Header,
) -> Result<Receipt> {
    deliver(services, entry, Request::ControlGoal(Box::new(Input::Tick)), Some(header)).await
}

/// Hands a request to the session's actor, and loads the session first if need be. With a header in `new`, the session
/// is created instead of loaded.
pub(crate) async fn deliver(
    services: &Arc<Services>,
    entry: &Arc<SessionEntry>,
    request: Request,
    new: Option<Header>,
) -> Result<Receipt> {
    let closes = matches!(request, Request::Close | Request::Drain(_));
    let permit = tokio::select! {
        biased;
        () = services.closing.cancelled(), if !closes => return Err(Error::ShutDown),
        permit = permit(entry) => permit,
    };
    let (done, receipt) = oneshot::channel();
    let caller = tracing::Span::current();
    match *permit {
        Some(_) => send(Command { request, done, permit, caller }),
        None if closes => return Ok(Receipt::default()),
        None => services.launcher.load_session(
            services.clone(),
            entry.clone(),
            Command { request, done, permit, caller },
            new,
        ),
    }
    receipt.await.unwrap_or_else(|_| {
        Err(if services.closing.is_cancelled() { Error::ShutDown } else { Error::Crashed })
    })
}

/// Sends a command to the actor that its permit leads to.
pub(crate) fn send(command: Command) {
    if let Some(actor) = command.permit.clone() {
        actor.do_send(command);
    }
}

/// Takes the session's permit. If its actor has crashed, this waits until the supervisor has dealt with that.
pub(crate) async fn permit(entry: &SessionEntry) -> Permit {
    loop {
        let permit = entry.actor.clone().lock_owned().await;
        if permit.as_ref().is_none_or(|actor| actor.connected()) {
            return permit;
        }
        let reloaded = entry.reloaded.notified();
        drop(permit);
        reloaded.await;
    }
}

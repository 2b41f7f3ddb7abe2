//! Takes the editor's requests, and passes those about a session to that session's loop.

use std::collections::HashMap;

use agent_client_protocol::schema::ProtocolVersion;
use agent_client_protocol::v1::schema::{
    AgentCapabilities, ClientRequest, Implementation, InitializeResponse, McpCapabilities,
    PromptCapabilities, SessionAdditionalDirectoriesCapabilities, SessionCapabilities,
    SessionCloseCapabilities, SessionId, SessionListCapabilities,
};
use agent_client_protocol::{Error, ErrorCode};
use futures_util::StreamExt;
use futures_util::future::LocalBoxFuture;
use futures_util::stream::FuturesUnordered;
use sedulo::{Profile, Session};
use tokio::sync::mpsc;

use super::editor::{Connection, Editor, Responder, answer, protocol_error, refuse};
use super::opening;
use super::session::{self, Order};
use crate::common::exit::Exit;
use crate::common::interrupt::Interrupts;
use crate::common::output::brief;
use crate::common::runtime::SHUTDOWN_DEADLINE;

/// The most sessions that may be open or opening.
const MAX_SESSIONS: usize = 256;
const MAX_WAITING_ORDERS: usize = 32;

#[allow(clippy::large_enum_variant, reason = "nearly every message is a request")]
pub enum Incoming {
    Request(Box<ClientRequest>, Responder),
    Cancel(SessionId),
}

/// Work that runs beside the others. One that opens a session gives that session, and the first order for it.
type Task = LocalBoxFuture<'static, Option<(sedulo::Result<Session>, Order)>>;

struct Agent {
    profile: Result<Profile, Error>,
    connection: Connection,
    sessions: HashMap<SessionId, mpsc::Sender<Order>>,
    tasks: FuturesUnordered<Task>,
}

/// Runs until the editor leaves or a signal comes, and then pauses the work of every session.
pub async fn run(
    profile: Result<Profile, Error>,
    connection: Connection,
    mut incoming: mpsc::Receiver<Incoming>,
    mut signals: Interrupts,
) -> Exit {
    let (sessions, tasks) = Default::default();
    let mut agent = Agent { profile, connection: connection.clone(), sessions, tasks };
    let exit = loop {
        tokio::select! {
            biased;
            _ = signals.next() => break Exit::Interrupted,
            Some(message) = incoming.recv() => match message {
                Incoming::Request(request, responder) => agent.take(*request, responder),
                Incoming::Cancel(id) => agent.pass(&id, Order::Cancel),
            },
            Some(opened) = agent.tasks.next() => agent.task_ended(opened),
            () = connection.incoming_closed() => break Exit::Done,
        }
    };
    tokio::select! {
        _ = tokio::time::timeout(SHUTDOWN_DEADLINE, agent.close_all()) => exit,
        _ = signals.next() => Exit::Interrupted,
    }
}

impl Agent {
    fn take(&mut self, request: ClientRequest, responder: Responder) {
        let task: Task = match (request, self.profile.clone()) {
            (ClientRequest::InitializeRequest(_), _) => return answer(responder, Ok(introduction())),
            (_, Err(error)) => return refuse(responder, error),
            (ClientRequest::PromptRequest(request), _) => {
                return self.pass(&request.session_id, Order::Prompt(request.prompt, responder));
            }
            (ClientRequest::CloseSessionRequest(request), _) => {
                self.pass(&request.session_id, Order::Close(responder));
                self.sessions.remove(&request.session_id);
                return;
            }
            _ if self.tasks.len() >= MAX_SESSIONS => {
                let message = format!("{MAX_SESSIONS} sessions are open; close one, or restart the agent");
                return refuse(responder, Error::new(ErrorCode::INVALID_REQUEST, message));
            }
            (ClientRequest::NewSessionRequest(request), Ok(profile)) => {
                Box::pin(async { Some((opening::open(profile, request).await, Order::Announce(responder))) })
            }
            (ClientRequest::LoadSessionRequest(request), Ok(profile)) => {
                Box::pin(async { Some((opening::load(profile, request).await, Order::Replay(responder))) })
            }
            (ClientRequest::ListSessionsRequest(request), Ok(profile)) => Box::pin(async move {
                answer(responder, opening::list(&profile, request).await.map_err(protocol_error));
                None
            }),
            _ => {
                let message = format!("sedulo does not support `{}`", brief(responder.method(), 80));
                return refuse(responder, Error::new(ErrorCode::METHOD_NOT_FOUND, message));
            }
        };
        self.tasks.push(task);
    }

    /// Starts the loop of a session that has opened, unless the editor has that session open already.
    fn task_ended(&mut self, opened: Option<(sedulo::Result<Session>, Order)>) {
        let (Some((session, first)), Ok(profile)) = (opened, &self.profile) else { return };
        let session = match session {
            Ok(session) => session,
            Err(error) => return first.refuse(protocol_error(error)),
        };
        let id = SessionId::new(session.id().as_str());
        self.sessions.entry(id.clone()).or_insert_with(|| {
            let (sender, orders) = mpsc::channel(MAX_WAITING_ORDERS);
            let editor = Editor { connection: self.connection.clone(), session: id.clone() };
            let running = session::run(profile.clone(), session, editor, orders);
            self.tasks.push(Box::pin(async {
                running.await;
                None
            }));
            sender
        });
        self.pass(&id, first);
    }

    fn pass(&self, id: &SessionId, order: Order) {
        let Some(session) = self.sessions.get(id) else {
            let message = format!("session `{}` is not open; open it with session/load", brief(&id.0, 80));
            return order.refuse(Error::new(ErrorCode::RESOURCE_NOT_FOUND, message));
        };
        if let Err(full) = session.try_send(order) {
            full.into_inner().refuse(session::too_busy());
        }
    }

    /// A session's loop ends once it can get no more orders.
    async fn close_all(&mut self) {
        self.sessions.clear();
        while let Some(opened) = self.tasks.next().await {
            self.task_ended(opened);
            self.sessions.clear();
        }
    }
}

/// An editor that asked for another version of the protocol decides by this answer whether it can go on.
fn introduction() -> InitializeResponse {
    let sessions = SessionCapabilities::new()
        .list(SessionListCapabilities::new())
        .close(SessionCloseCapabilities::new())
        .additional_directories(SessionAdditionalDirectoriesCapabilities::new());
    let capabilities = AgentCapabilities::new()
        .load_session(true)
        .prompt_capabilities(PromptCapabilities::new().image(true).embedded_context(true))
        .mcp_capabilities(McpCapabilities::new().http(true))
        .session_capabilities(sessions);
    InitializeResponse::new(ProtocolVersion::V1)
        .agent_capabilities(capabilities)
        .agent_info(Implementation::new("sedulo", env!("CARGO_PKG_VERSION")))
}

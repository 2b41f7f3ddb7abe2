//! The OpenAI-compatible routes. What a client calls a model is a profile here. A client sends its whole
//! conversation with each message, and the server recognises it and continues the same session.

use std::time::Duration;

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response, sse};
use axum::{Extension, Json};
use futures_util::stream::{self, StreamExt};
use schemars::JsonSchema;
use sedulo::{Error, EventKind, Events, Profile, Running, Session, SessionId, Table, Turn, TurnEnding};
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;

use super::completion::{Completion, CompletionRequest, Conversation};
use super::completion_fields;
use super::completion_stream::StreamedText;
use super::events::{frame, respond};
use super::people::reachable;
use crate::server::api::{Api, Output};
use crate::server::call::Call;
use crate::server::idempotency::Quotes;
use crate::server::openapi::Responses;
use crate::server::problem::{Answer, Cause, Problem};

/// How long a conversation is recognised after its last answer.
const LIFETIME: Duration = Duration::from_secs(90 * 24 * 3600);

pub fn add(api: &mut Api) {
    api.add("GET /v1/models", "list_models: List the profiles as models", models);
    api.add("GET /v1/models/{model}", "get_model: Get one profile as a model", model);
    api.add("POST /v1/chat/completions", "create_chat_completion: Run one turn of a conversation", complete);
}

#[derive(Serialize, JsonSchema)]
struct Model {
    id: String,
    object: &'static str,
    created: u32,
    owned_by: &'static str,
}

impl From<String> for Model {
    fn from(id: String) -> Self {
        Self { id, object: "model", created: 0, owned_by: "sedulo" }
    }
}

#[derive(Serialize, JsonSchema)]
struct Models {
    object: &'static str,
    data: Vec<Model>,
}

/// The query of a route that lists models. Clients add parameters for other servers, such as `api-version`.
#[derive(Deserialize, JsonSchema)]
struct AnyQuery {}

async fn models(call: Call, _: AnyQuery) -> Answer<Json<Models>> {
    Ok(Json(Models { object: "list", data: reachable(&call).await?.into_iter().map(Model::from).collect() }))
}

async fn model(call: Call, _: AnyQuery) -> Answer<Json<Model>> {
    Ok(Json(known_profile(&call, call.text("model")).await?.name().to_owned().into()))
}

/// Returns the profile that a model name stands for, but only if it exists already. Otherwise a client that is
/// still set to `gpt-4` would silently create a profile of that name.
async fn known_profile(call: &Call, name: &str) -> Answer<Profile> {
    let profile = match call.caller.own_profile() {
        Some(_) => return call.profile_named(name),
        None => call.profile_named(name).ok(),
    };
    match profile {
        Some(profile)
            if !profile.sessions(None, 1).await?.is_empty() || reachable(call).await?.contains(name) =>
        {
            Ok(profile)
        }
        _ => Err(Problem::new(
            Cause::NotFound,
            "the model must be a profile, such as `default`; /v1/models lists them",
        )),
    }
}

struct Completed(Response);

impl IntoResponse for Completed {
    fn into_response(self) -> Response {
        self.0
    }
}

impl Output for Completed {
    fn describe(responses: &mut Responses<'_>) {
        responses.json::<Completion>(StatusCode::OK);
        responses.events::<Completion>();
    }
}

async fn complete(call: Call, request: CompletionRequest) -> Answer<Completed> {
    let unused = completion_fields::unused(&request.other_fields)?;
    let unused = (!unused.is_empty()).then(|| [("x-sedulo-unused", unused.join(", "))]);
    let (profile, (before, asked)) = (known_profile(&call, &request.model).await?, request.conversation()?);
    let table = call.app.runtime.table("sedulo conversations").expiring_after(LIFETIME);
    let starting = call.admit_run()?;
    let session = session_for(&call, &profile, &table, &before).await?;
    let (id, events) = (session.id().clone(), session.events());
    let table = table.tied_to(id.clone());
    // If the client disconnects, this handler is dropped at any await. Sending in a separate task means that a turn
    // that has begun always gets an `Exchange`, which cancels the turn when dropped.
    let sending = tokio::spawn(async move {
        let running = session.send(&asked).await.map_err(unsent)?;
        drop(starting);
        let id = session.id().clone();
        Ok::<_, Problem>((running, Exchange { table, session: id, before, asked, unanswered: Some(session) }))
    });
    let stopped = |_| Problem::new(Cause::Unavailable, "the server is stopping; try again").without_retry();
    let (running, exchange) = sending.await.map_err(stopped)??;
    let head = Completion::head(format!("chatcmpl-{id}-{}", running.number()), request.model);
    let response = if request.stream == Some(true) {
        let with_usage = request.stream_options.and_then(|options| options.include_usage) == Some(true);
        let (out, mut frames) = mpsc::channel(16);
        tokio::spawn(
            Streamer { out, head, text: StreamedText::default() }.run(exchange, running, events, with_usage),
        );
        respond(stream::poll_fn(move |context| frames.poll_recv(context)).boxed())
    } else {
        drop(events);
        let turn = answered(running.await).map_err(Problem::without_retry)?;
        exchange.remember(&turn.text).await;
        Json(head.whole(&turn)).into_response()
    };
    Ok(Completed(
        ([("x-sedulo-session", id.to_string())], unused, Extension(Quotes(id)), response).into_response(),
    ))
}

/// Returns the session that gave the conversation's last answer, unless another request has already continued from
/// that answer. Otherwise this opens a new session and gives it the history, which reviews do not learn from again.
async fn session_for(
    call: &Call,
    profile: &Profile,
    table: &Table<SessionId>,
    before: &Conversation,
) -> Answer<Session> {
    let key = before.key();
    if let Some(id) = table.get(&key).await?
        && table.swap(&key, Some(&id), None).await?
    {
        return call.resume_session(profile, id).await;
    }
    let workspace = call.app.roots.resolve(&call.caller, profile, None).await?;
    let instructed = if before.system.is_empty() {
        profile.clone()
    } else {
        profile.clone().with_instructions(&before.system)
    };
    let session = instructed.open_session(workspace).await?;
    session.add_history(before.exchanges.clone()).await?;
    Ok(session)
}

/// Turns a failure to send a message into an error response. After some failures the turn may have begun all the same.
fn unsent(error: Error) -> Problem {
    match error {
        Error::Busy(_) | Error::InvalidInput(_) => error.into(),
        _ => Problem::from(error).without_retry(),
    }
}

/// Turns a turn that failed or was interrupted into an error response.
fn answered(outcome: sedulo::Result<Turn>) -> Answer<Turn> {
    match outcome? {
        Turn { error: Some(error), .. } => Err(Error::from(error).into()),
        Turn { ending: TurnEnding::Interrupted | TurnEnding::Failed, .. } => Err(Problem::new(
            Cause::Unavailable,
            "the turn was cut off by a restart or by the storage; try again",
        )),
        turn => Ok(turn),
    }
}

/// A message that is being answered. If it is dropped before the answer is complete, as when the client
/// disconnects, the turn is cancelled.
struct Exchange {
    table: Table<SessionId>,
    session: SessionId,
    before: Conversation,
    asked: String,
    unanswered: Option<Session>,
}

impl Exchange {
    /// Stores which session continues the conversation after this answer. `answer` must be the text that the client
    /// was given, because that is what the client will send back.
    async fn remember(mut self, answer: &str) {
        self.unanswered = None;
        self.before.exchanges.push((self.asked.trim().to_owned(), answer.trim().to_owned()));
        let key = self.before.key();
        let stored =
            async { self.table.swap(&key, self.table.get(&key).await?.as_ref(), Some(&self.session)).await };
        let _ = stored
            .await
            .inspect_err(|error| tracing::warn!(%error, "the conversation will go on in a new session"));
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        if let (Some(session), Ok(executor)) = (self.unanswered.take(), tokio::runtime::Handle::try_current())
        {
            executor.spawn(async move { session.cancel().await });
        }
    }
}

/// Sends a turn's text to the client as chunks of a chat completion.
struct Streamer {
    out: mpsc::Sender<sse::Event>,
    head: Completion,
    text: StreamedText,
}

impl Streamer {
    /// Streams the turn until it ends. Returns `None` if the client has disconnected.
    async fn run(
        mut self,
        exchange: Exchange,
        mut running: Running<Turn>,
        mut events: Events,
        with_usage: bool,
    ) -> Option<()> {
        self.send(&self.head.opening()).await?;
        let (number, mut is_ours) = (running.number(), false);
        let outcome = loop {
            let event = tokio::select! {
                biased;
                () = self.out.closed() => return None,
                Some(event) = events.next() => event.kind,
                outcome = &mut running => break answered(outcome),
            };
            match event {
                EventKind::TurnStarted { turn, .. } => is_ours = turn == number,
                _ if !is_ours => {}
                // Missed text cannot be inserted later, so stop streaming and send the rest when the turn ends.
                EventKind::Lagged { .. } => {
                    is_ours = false;
                    self.text.interrupt();
                }
                // A call is also made again after a compaction, if its server ran out of room in mid-stream.
                EventKind::Retrying { .. } | EventKind::Compacted { .. } => self.text.interrupt(),
                EventKind::Text { text, .. } => {
                    let piece = self.text.add(&text);
                    self.say(piece).await?;
                }
                EventKind::Replied { text, .. } => match self.text.end_reply(&text) {
                    Ok(rest) => self.say(rest).await?,
                    Err(problem) => break Err(problem),
                },
                _ => {}
            }
        };
        let (rest, turn) = match outcome.and_then(|turn| Ok((self.text.end_turn(&turn.text)?, turn))) {
            Ok(ending) => ending,
            Err(problem) => return self.send(&problem).await,
        };
        self.say(rest).await?;
        exchange.remember(self.text.all()).await;
        self.send(&self.head.ending(&turn)).await?;
        if with_usage {
            self.send(&self.head.cost(&turn)).await?;
        }
        self.out.send(sse::Event::default().data("[DONE]")).await.ok()
    }

    async fn say(&self, text: String) -> Option<()> {
        if text.is_empty() { Some(()) } else { self.send(&self.head.piece(text)).await }
    }

    async fn send(&self, data: &(impl Serialize + Sync)) -> Option<()> {
        self.out.send(frame(data)).await.ok()
    }
}

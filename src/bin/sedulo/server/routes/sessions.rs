//! The routes for sessions, their messages, their changes to files, the calls that wait for approval, and search.

use std::collections::HashMap;

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use schemars::JsonSchema;
use sedulo::{
    AnswerSchema, Diff, FileChange, Message, Rewind, RewindTo, SearchHit, SessionId, SessionInfo, Turn,
    WaitingCall,
};
use serde::{Deserialize, Serialize};

use super::images::{self, NewImage};
use crate::server::api::{Api, Created, NoContent, Nothing, Output};
use crate::server::call::Call;
use crate::server::idempotency::Quotes;
use crate::server::openapi::Responses;
use crate::server::paging::{Paged, Paging};
use crate::server::problem::{Answer, Cause, Problem};

/// The most results that a search gives over all its pages. Each page runs the search again from the start, so this
/// limits the cost of one page.
const MAX_HITS: usize = 1000;
const MAX_FOLDERS: usize = 16;

pub fn add(api: &mut Api) {
    api.add("GET /v1/profiles/{profile}/sessions", "list_sessions: List the sessions, newest first", list);
    api.add("POST /v1/profiles/{profile}/sessions", "create_session: Open a session", open);
    api.add("GET /v1/profiles/{profile}/sessions/{session}", "get_session: Get one session", show);
    api.add(
        "DELETE /v1/profiles/{profile}/sessions/{session}",
        "delete_session: Stop a session and delete it",
        delete,
    );
    api.add(
        "GET /v1/profiles/{profile}/sessions/{session}/messages",
        "list_messages: List a session's messages",
        messages,
    );
    api.add("POST /v1/profiles/{profile}/sessions/{session}/messages", "send_message: Send a message", send);
    api.add(
        "POST /v1/profiles/{profile}/sessions/{session}/cancel",
        "cancel_turn: Stop the turn, and pause the goal",
        cancel,
    );
    api.add(
        "GET /v1/profiles/{profile}/sessions/{session}/diff",
        "get_diff: Get what the session's work changed in its workspace",
        diff,
    );
    api.add(
        "GET /v1/profiles/{profile}/sessions/{session}/report",
        "get_report: Get one page on what was asked, done, proven and spent",
        report,
    );
    api.add(
        "GET /v1/profiles/{profile}/sessions/{session}/rewind",
        "preview_rewind: List the files that a rewind would change now",
        preview_rewind,
    );
    api.add(
        "POST /v1/profiles/{profile}/sessions/{session}/rewind",
        "rewind_session: Save the workspace's files, and put them back as they were earlier",
        rewind,
    );
    api.add(
        "GET /v1/profiles/{profile}/approvals",
        "list_approvals: List the calls that wait for approval, oldest first",
        approvals,
    );
    api.add(
        "POST /v1/profiles/{profile}/approvals/{approval}",
        "decide_approval: Allow or deny a call",
        decide,
    );
    api.add(
        "GET /v1/profiles/{profile}/search",
        "search: Search messages and notes, best match first",
        search,
    );
}

/// A session, and what the caller may do with it.
#[derive(Serialize, JsonSchema)]
struct ServedSession {
    #[serde(flatten)]
    info: SessionInfo,
    /// Whether the caller may only read and delete the session, because the server lets it do no work in the session's
    /// folders.
    read_only: bool,
    /// Whether the node that answers is running a turn or a goal of the session. A wait for approval does not count.
    running: bool,
}

impl ServedSession {
    fn new(call: &Call, profile: &sedulo::Profile, info: SessionInfo) -> Self {
        let read_only = call.app.roots.admit_session(&call.caller, profile, &info).is_err();
        Self { read_only, running: info.live && profile.running_sessions().contains(&info.id), info }
    }
}

#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum SessionOrder {
    #[default]
    Created,
    Updated,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct SessionQuery {
    /// The time by which the sessions are ordered, latest first. The default is `created`.
    #[serde(default)]
    order: SessionOrder,
    /// The most items to return. The default is 50, and no page has more than 500.
    limit: Option<std::num::NonZeroUsize>,
    /// The `next` value of the previous page.
    after: Option<String>,
}

async fn list(call: Call, SessionQuery { order, limit, after }: SessionQuery) -> Paged<ServedSession> {
    let (profile, paging) = (call.profile()?, Paging { limit, after });
    let served = |sessions: Vec<SessionInfo>| {
        Vec::from_iter(sessions.into_iter().map(|info| ServedSession::new(&call, &profile, info)))
    };
    match order {
        SessionOrder::Created => {
            let sessions =
                profile.sessions(paging.after.as_deref().map(SessionId::from), paging.fetched()).await?;
            paging.by_key(served(sessions), |session| session.info.id.to_string())
        }
        SessionOrder::Updated => {
            let count = paging.offset()? + paging.fetched();
            paging.by_offset(served(profile.sessions_by_last_use(count).await?))
        }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct NewSession {
    /// The name of one of the profile's workspaces, which is created if it is missing. The default is `default`.
    /// The owner may also give an absolute path under a workspace root.
    workspace: Option<String>,
    /// Further folders that the session may work in, at most 16. Each is given in the same way as `workspace`.
    #[serde(default)]
    folders: Vec<String>,
    /// Keeps what the session remembers within this thread of the profile.
    thread: Option<String>,
}

async fn open(
    call: Call,
    NewSession { workspace, folders, thread }: NewSession,
) -> Answer<Created<ServedSession>> {
    let mut profile = in_thread(&call, thread)?;
    // Resolving a name creates its folder, so the number is checked first.
    if folders.len() > MAX_FOLDERS {
        return Err(Problem::invalid(format!("a session may add {MAX_FOLDERS} folders; name fewer")));
    }
    for folder in folders {
        let folder = call.app.roots.resolve(&call.caller, &profile, Some(folder)).await?;
        profile = profile.with_folders([folder]);
    }
    let session =
        profile.open_session(call.app.roots.resolve(&call.caller, &profile, workspace).await?).await?;
    let info = profile.session_info(session.id()).await?;
    Ok(Created(ServedSession::new(&call, &profile, info)))
}

/// Returns the profile that the path names, within the given thread if there is one.
pub fn in_thread(call: &Call, thread: Option<String>) -> Answer<sedulo::Profile> {
    match thread {
        Some(key) if key.trim().is_empty() || key.len() > 256 || key.contains(char::is_control) => {
            Err(Problem::invalid(
                "a thread's key is one line of 1 to 256 bytes; change `thread`, or leave it out",
            ))
        }
        Some(key) => Ok(call.profile()?.in_thread(&key)),
        None => call.profile(),
    }
}

async fn show(call: Call, _: Nothing) -> Answer<Json<ServedSession>> {
    let profile = call.profile()?;
    let info = profile.session_info(call.session_id()).await?;
    Ok(Json(ServedSession::new(&call, &profile, info)))
}

async fn delete(call: Call, _: Nothing) -> Answer<NoContent> {
    Ok(call.profile()?.delete_session(call.session_id()).await.map(|()| NoContent)?)
}

async fn messages(call: Call, paging: Paging) -> Paged<Message> {
    let messages = call.profile()?.transcript(call.session_id()).await?;
    paging.by_offset(messages.into_iter().map(Message::without_provider_data).collect())
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct NewMessage {
    text: String,
    /// Pictures to send with the message.
    #[serde(default)]
    images: Vec<NewImage>,
    /// Respond only when the message's turn has ended. By default the response comes as soon as the message is
    /// stored.
    #[serde(default)]
    wait: bool,
    /// Deliver the message inside the running turn, at the model's next call.
    #[serde(default)]
    steer: bool,
    /// A JSON Schema that the answer must match. The turn's `output` then holds the answer.
    schema: Option<AnswerSchema>,
}

/// Confirms that a message has been stored.
#[derive(Serialize, JsonSchema)]
struct Accepted {
    /// The number of the turn that answers the message.
    turn: u32,
}

enum Sent {
    Accepted(Accepted),
    Answered(SessionId, Box<Turn>),
}

impl IntoResponse for Sent {
    fn into_response(self) -> Response {
        match self {
            Self::Accepted(accepted) => (StatusCode::ACCEPTED, Json(accepted)).into_response(),
            Self::Answered(session, turn) => (Extension(Quotes(session)), Json(turn)).into_response(),
        }
    }
}

impl Output for Sent {
    fn describe(responses: &mut Responses<'_>) {
        responses.json::<Turn>(StatusCode::OK);
        responses.json::<Accepted>(StatusCode::ACCEPTED);
    }
}

async fn send(call: Call, NewMessage { text, images, wait, steer, schema }: NewMessage) -> Answer<Sent> {
    if steer && schema.is_some() {
        return Err(Problem::invalid("a message with a `schema` needs a turn of its own; leave out `steer`"));
    }
    let _starting = call.admit_run()?;
    let (session, images) = (call.session().await?, images::decode(images)?);
    let running = if steer {
        session.steer_with_images(text, images).await?
    } else if let Some(schema) = schema {
        session.send_with_schema(text, images, bounded(schema)?).await?
    } else {
        session.send_with_images(text, images).await?
    };
    // The message is stored by now. If the wait fails, answer 202 and not an error, so that the client does not
    // send the message again.
    let accepted = Sent::Accepted(Accepted { turn: running.number() });
    Ok(if wait {
        running.await.map_or(accepted, |turn| Sent::Answered(call.session_id(), turn.into()))
    } else {
        accepted
    })
}

/// Refuses a schema that could keep the server busy without end.
pub fn bounded(schema: AnswerSchema) -> Answer<AnswerSchema> {
    schema.is_bounded().then_some(schema).ok_or_else(|| {
        Problem::invalid(
            "the `schema` is too large or too deep, refers to itself, or is of draft 4; use draft 6 or later, and only \
             references such as `#/$defs/NAME` that form no circle",
        )
    })
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Cancellation {
    /// Also stop the messages that are queued. Otherwise they still run.
    #[serde(default)]
    all: bool,
}

async fn cancel(call: Call, Cancellation { all }: Cancellation) -> Answer<NoContent> {
    let session = call.session().await?;
    if all {
        session.cancel_all().await?
    } else {
        session.cancel().await?
    }
    Ok(NoContent)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct WhichTurn {
    /// Give only what this turn changed.
    turn: Option<u32>,
}

async fn diff(call: Call, WhichTurn { turn }: WhichTurn) -> Answer<Json<Diff>> {
    let profile = call.profile()?;
    let info = profile.session_info(call.session_id()).await?;
    call.app.roots.admit_session(&call.caller, &profile, &info)?;
    Ok(Json(profile.diff(info.id, turn).await?))
}

async fn report(call: Call, _: Nothing) -> Answer<Json<sedulo::Report>> {
    let profile = call.profile()?;
    let info = profile.session_info(call.session_id()).await?;
    call.app.roots.admit_session(&call.caller, &profile, &info)?;
    Ok(Json(profile.report(info.id).await?))
}

/// The moment to go back to. Give at most one of the fields.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Moment {
    /// Go back to the end of this turn. The default is 0, which is before the first.
    to: Option<u32>,
    /// Take back the latest rewind.
    #[serde(default)]
    undo: bool,
    /// Go back to the files that an earlier rewind saved under this number.
    saved: Option<u32>,
}

impl Moment {
    fn chosen(self) -> Answer<RewindTo> {
        match (self.to, self.undo, self.saved) {
            (turn, false, None) => Ok(RewindTo::Turn(turn.unwrap_or(0))),
            (None, true, None) => Ok(RewindTo::Undo),
            (None, false, Some(number)) => Ok(RewindTo::Saved(number)),
            _ => Err(Problem::invalid("give only one of `to`, `undo` and `saved`")),
        }
    }
}

/// What a rewind would do.
#[derive(Serialize, JsonSchema)]
struct RewindPreview {
    /// The files that it would change, whoever wrote them. A file that it would bring back counts as added.
    files: Vec<FileChange>,
}

async fn preview_rewind(call: Call, moment: Moment) -> Answer<Json<RewindPreview>> {
    let (to, profile) = (moment.chosen()?, call.profile()?);
    let info = profile.session_info(call.session_id()).await?;
    call.app.roots.admit_session(&call.caller, &profile, &info)?;
    Ok(Json(RewindPreview { files: profile.preview_rewind(info.id, to).await? }))
}

async fn rewind(call: Call, moment: Moment) -> Answer<Json<Rewind>> {
    let to = moment.chosen()?;
    Ok(Json(call.session().await?.rewind(to).await?))
}

async fn approvals(call: Call, paging: Paging) -> Paged<WaitingCall> {
    paging.by_offset(call.profile()?.waiting_calls().await?)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Decision {
    allow: bool,
}

async fn decide(call: Call, Decision { allow }: Decision) -> Answer<NoContent> {
    let gone =
        || Problem::new(Cause::NotFound, "no such call waits; it may have been decided, or have timed out");
    let profile = call.profile()?;
    let found = profile
        .waiting_calls()
        .await?
        .into_iter()
        .find(|waiting| waiting.id == call.text("approval"))
        .ok_or_else(gone)?;
    if call.caller.own_profile().is_some() {
        call.app.roots.admit_session(&call.caller, &profile, &profile.session_info(&found.session).await?)?;
    }
    if allow {
        profile.allow_call(&found.id).await?
    } else {
        profile.deny_call(&found.id).await?
    }
    Ok(NoContent)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Search {
    /// The text to search for.
    q: String,
    limit: Option<std::num::NonZeroUsize>,
    after: Option<String>,
}

/// A message or a note that matches a query, with the title of its session.
#[derive(Serialize, JsonSchema)]
struct TitledHit {
    #[serde(flatten)]
    hit: SearchHit,
    /// The title of the session that holds the message. It is null for a note.
    title: Option<String>,
}

async fn search(call: Call, Search { q, limit, after }: Search) -> Paged<TitledHit> {
    let (profile, paging) = (call.profile()?, Paging { limit, after });
    let offset = paging.offset()?;
    let hits = profile.search(&q, (offset + paging.fetched()).min(MAX_HITS)).await?;
    let mut titles = HashMap::new();
    for session in Vec::from_iter(hits.iter().skip(offset).filter_map(|hit| hit.session.clone())) {
        // A session may have been deleted since the search.
        if !titles.contains_key(&session)
            && let Ok(info) = profile.session_info(&session).await
        {
            titles.insert(session, info.title);
        }
    }
    let titled = |hit: SearchHit| TitledHit {
        title: hit.session.as_ref().and_then(|id| titles.get(id).cloned()),
        hit,
    };
    paging.by_offset(hits.into_iter().map(titled).collect())
}

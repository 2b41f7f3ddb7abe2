//! The route that streams a session's events as server-sent events.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::time::Duration;

use axum::response::sse::{self, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::stream::{self, BoxStream, StreamExt};
use schemars::JsonSchema;
use sedulo::{Cursor, Event, Feed, WaitingCall};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio::time::{Interval, MissedTickBehavior};

use crate::server::api::{Api, Output};
use crate::server::call::Call;
use crate::server::metrics::Counted;
use crate::server::openapi::Responses;
use crate::server::problem::Answer;

/// How often a stream checks its token. A stream ends within this time after its token is revoked.
const TOKEN_CHECK: Duration = Duration::from_secs(2);

pub fn add(api: &mut Api) {
    api.add(
        "GET /v1/profiles/{profile}/sessions/{session}/events",
        "follow_events: Stream a session's past events, and then new ones as they happen",
        follow,
    );
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Start {
    /// Begin after the event with this cursor. A `Last-Event-ID` header overrides this.
    after: Option<String>,
    /// End the stream after the events that are stored already, and do not wait for new ones.
    #[serde(default)]
    stored_only: bool,
}

#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
#[allow(clippy::large_enum_variant, reason = "an event is encoded as soon as it is made")]
enum StreamEvent {
    Session(Box<Event>),
    Approval(ApprovalEvent),
}

#[derive(Serialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
enum ApprovalEvent {
    ApprovalNeeded(WaitingCall),
}

struct Events(BoxStream<'static, sse::Event>);

impl IntoResponse for Events {
    fn into_response(self) -> Response {
        respond(self.0)
    }
}

impl Output for Events {
    fn describe(responses: &mut Responses<'_>) {
        responses.events::<StreamEvent>();
    }
}

pub fn respond(events: BoxStream<'static, sse::Event>) -> Response {
    // The header tells nginx not to buffer the stream.
    ([("x-accel-buffering", "no")], Sse::new(events.map(Ok::<_, Infallible>)).keep_alive(KeepAlive::new()))
        .into_response()
}

pub fn frame(data: &impl Serialize) -> sse::Event {
    sse::Event::default().data(serde_json::to_string(data).unwrap_or_default())
}

/// Makes an event's frame, whose id is the event's cursor if it has one.
fn numbered(event: Event) -> sse::Event {
    let cursor = event.cursor;
    let frame = frame(&StreamEvent::Session(event.into()));
    cursor.iter().fold(frame, |frame, cursor| frame.id(cursor.to_string()))
}

async fn follow(call: Call, Start { after, stored_only }: Start) -> Answer<Events> {
    let resumed =
        call.headers.get("last-event-id").map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned());
    let after = resumed.filter(|id| !id.is_empty()).or(after).map(|id| id.parse::<Cursor>()).transpose()?;
    let feed = call.profile()?.follow(call.session_id(), after).await?;
    if stored_only {
        let next = async |mut feed: Feed| Some((numbered(feed.next_stored().await.ok()??), feed));
        return Ok(Events(stream::unfold(feed, next).boxed()));
    }
    let (approvals, mut token_check) =
        (call.app.approvals.watch().await?, tokio::time::interval(TOKEN_CHECK));
    token_check.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let (known_calls, unsent_calls) = Default::default();
    let follower = Follower {
        _counted: call.app.metrics.stream(),
        call,
        feed,
        approvals,
        known_calls,
        unsent_calls,
        token_check,
    };
    let events = stream::unfold(follower, async |mut follower| Some((follower.next().await?, follower)));
    Ok(Events(events.boxed()))
}

/// The state of one client's event stream.
struct Follower {
    call: Call,
    feed: Feed,
    approvals: watch::Receiver<Vec<WaitingCall>>,
    /// The ids of the waiting calls that have been sent to the client or are queued for it.
    known_calls: Vec<String>,
    /// The waiting calls that have still to be sent.
    unsent_calls: VecDeque<WaitingCall>,
    token_check: Interval,
    _counted: Counted,
}

impl Follower {
    /// Waits for the next event. A failure ends the stream, and the client learns the reason when it reconnects.
    async fn next(&mut self) -> Option<sse::Event> {
        loop {
            if let Some(waiting) = self.unsent_calls.pop_front() {
                return Some(frame(&StreamEvent::Approval(ApprovalEvent::ApprovalNeeded(waiting))));
            }
            tokio::select! {
                biased;
                _ = self.token_check.tick(), if self.call.caller.own_profile().is_some() => {
                    self.call.app.tokens.is_revoked(&self.call.caller).await.ok().filter(|revoked| !revoked)?;
                }
                event = self.feed.next() => return Some(numbered(event.ok()??)),
                Ok(()) = self.approvals.changed() => self.note_approvals(),
            }
        }
    }

    fn note_approvals(&mut self) {
        let (all, session) = (self.approvals.borrow_and_update(), self.call.session_id());
        let own = all
            .iter()
            .filter(|waiting| waiting.session == session && waiting.profile == self.call.text("profile"));
        self.unsent_calls =
            own.clone().filter(|waiting| !self.known_calls.contains(&waiting.id)).cloned().collect();
        self.known_calls = own.map(|waiting| waiting.id.clone()).collect();
    }
}

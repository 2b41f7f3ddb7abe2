//! Follows a session on a server through its event stream, and times its work as a client sees it.

use std::time::Duration;

use reqwest::{Method, Response};
use sedulo::{GoalOutcome, ModelError, Purpose, SessionId, TurnEnding, Usage};
use serde::Deserialize;
use serde::de::IgnoredAny;
use tokio::time::{Instant, sleep, timeout};

use super::client::{self, Client, MAX_BODY_BYTES, REQUEST_TIMEOUT};
use crate::load::tally::{Answered, Ending, FinishedTurn, Recorder, name_of};
use crate::load::target::Fault;

/// How often a stream that broke is opened again, a second apart, since another node may take the session over.
const MAX_RECONNECTIONS: u32 = 20;

/// The events that matter here, with the fields that do.
#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Event {
    UserMessage {},
    ToolFinished {},
    Text {
        text: String,
    },
    Replied {
        text: String,
        calls: Vec<IgnoredAny>,
        usage: Usage,
    },
    Retrying {},
    TurnFinished {
        ending: TurnEnding,
        error: Option<ModelError>,
        model_calls: u32,
        tool_calls: u32,
    },
    JudgeFailed {
        cause: String,
    },
    Verdict {},
    GoalFinished(Box<GoalOutcome>),
    ApprovalNeeded {},
    Error {
        message: String,
    },
    #[serde(other)]
    Other,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Until {
    TurnEnds,
    GoalEnds,
}

pub struct Follower {
    pub id: SessionId,
    /// The session's path in the API.
    pub path: String,
    stream: Option<Response>,
    unread: Vec<u8>,
    /// The id of the latest stored event.
    cursor: Option<String>,
    /// When the event came that the next model call follows.
    call_began: Instant,
    text: Option<StreamedText>,
}

#[derive(Clone, Copy)]
struct StreamedText {
    first: Instant,
    last: Instant,
    pieces: u32,
    bytes: usize,
}

impl Follower {
    pub async fn start(client: &Client, id: SessionId, path: String) -> Result<Self, Fault> {
        let (stream, unread, cursor, text) = Default::default();
        let mut follower = Self { id, path, stream, unread, cursor, call_began: Instant::now(), text };
        follower.stream = Some(follower.connect(client).await?);
        Ok(follower)
    }

    async fn connect(&mut self, client: &Client) -> Result<Response, Fault> {
        let request = client.request(Method::GET, &format!("{}/events", self.path));
        let request =
            self.cursor.iter().fold(request, |request, cursor| request.header("last-event-id", cursor));
        timeout(REQUEST_TIMEOUT, client.begin(request)).await.unwrap_or_else(|_| Err(silent()))
    }

    /// Records the session's work until its turn or its goal ends.
    pub async fn follow(
        &mut self,
        client: &Client,
        recorder: &Recorder,
        until: Until,
    ) -> Result<Ending, Fault> {
        loop {
            let (event, now) = (self.next(client, recorder).await?, Instant::now());
            match event {
                Event::UserMessage {} | Event::ToolFinished {} => (self.call_began, self.text) = (now, None),
                Event::Text { text } => {
                    let seen =
                        self.text.get_or_insert(StreamedText { first: now, last: now, pieces: 0, bytes: 0 });
                    (seen.last, seen.pieces, seen.bytes) =
                        (now, seen.pieces.saturating_add(1), seen.bytes + text.len());
                }
                Event::Replied { text, calls, usage } => {
                    recorder.call_answered(self.answered(&text, calls.is_empty(), usage))
                }
                Event::Retrying {} => {
                    self.text = None;
                    recorder.request_failed(Purpose::Main, "retried".to_owned());
                }
                Event::TurnFinished { ending, error, model_calls, tool_calls } => {
                    let replies_and_results = model_calls.saturating_add(tool_calls);
                    recorder.turn_finished(
                        &self.id,
                        FinishedTurn { ending, replies_and_results, model_time: None },
                    );
                    error
                        .iter()
                        .for_each(|error| recorder.request_failed(Purpose::Main, name_of(&error.kind())));
                    if until == Until::TurnEnds {
                        return Ok(Ending::of_turn(ending, error.map(|error| error.to_string())));
                    }
                }
                Event::JudgeFailed { cause } => recorder.count_error(format!("judge_{cause}")),
                Event::Verdict {} => recorder.close_turn(&self.id),
                Event::GoalFinished(outcome) => return Ok(Ending::of_goal(*outcome)),
                Event::ApprovalNeeded {} => {
                    let why =
                        "a call waits for approval; test a server whose `approvals.ask` leaves out that tool";
                    return Err(Fault::new("needs_approval", why));
                }
                Event::Error { message } => return Err(Fault::new("storage", message)),
                Event::Other => {}
            }
        }
    }

    /// Only a reply's text is streamed, and only by the node that runs the session. So tokens are timed only if all of
    /// that text was seen.
    fn answered(&mut self, text: &str, is_only_text: bool, usage: Usage) -> Answered {
        let seen = self.text.take().filter(|seen| seen.bytes >= text.len());
        let counted = if is_only_text && !usage.estimated {
            u32::try_from(usage.output_tokens).unwrap_or(u32::MAX)
        } else {
            0
        };
        Answered {
            purpose: Purpose::Main,
            first_token: seen.map(|seen| seen.first - self.call_began),
            between_tokens: seen
                .and_then(|seen| (seen.last - seen.first).checked_div(counted.max(seen.pieces) - 1)),
            total: self.call_began.elapsed(),
            output_tokens: usage.output_tokens,
        }
    }

    async fn next(&mut self, client: &Client, recorder: &Recorder) -> Result<Event, Fault> {
        let (mut reconnections, mut searched) = (0, 0);
        loop {
            if let Some(end) = memchr::memmem::find(&self.unread[searched..], b"\n\n") {
                let frame = Vec::from_iter(self.unread.drain(..searched + end + 2));
                let field = |name: &[u8]| {
                    frame
                        .split(|byte| *byte == b'\n')
                        .find_map(|line| line.strip_prefix(name))
                        .map(<[u8]>::trim_ascii)
                };
                self.cursor =
                    field(b"id:").map(|id| String::from_utf8_lossy(id).into_owned()).or(self.cursor.take());
                return field(b"data:").map_or(Ok(Event::Other), client::parse);
            } else if self.unread.len() > MAX_BODY_BYTES {
                return Err(Fault::new("malformed", "an event of the server's is too large"));
            }
            searched = self.unread.len().saturating_sub(1);
            if let Err(fault) = self.read_more(client).await {
                if reconnections == 0 {
                    recorder.count_error("stream_broken".to_owned());
                }
                if reconnections == MAX_RECONNECTIONS
                    || matches!(fault.kind.as_str(), "not_found" | "unauthorized")
                {
                    return Err(fault);
                }
                sleep(Duration::from_secs(reconnections.min(1).into())).await;
                (reconnections, searched, self.unread, self.text) = (reconnections + 1, 0, Vec::new(), None);
            }
        }
    }

    async fn read_more(&mut self, client: &Client) -> Result<(), Fault> {
        let mut stream = match self.stream.take() {
            Some(stream) => stream,
            None => self.connect(client).await?,
        };
        // The server sends a comment every few seconds while nothing happens.
        let chunk = timeout(REQUEST_TIMEOUT, stream.chunk())
            .await
            .map_err(|_| silent())?
            .map_err(client::unreachable)?;
        self.unread.extend_from_slice(
            &chunk.ok_or_else(|| Fault::new("unreachable", "the server ended the session's event stream"))?,
        );
        self.stream = Some(stream);
        Ok(())
    }
}

fn silent() -> Fault {
    Fault::new("unreachable", format!("the server sent nothing for {REQUEST_TIMEOUT:?}"))
}

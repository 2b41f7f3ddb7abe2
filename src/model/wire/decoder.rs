//! Turns the bytes of a response into a reply, however the network has split them.

use std::sync::Arc;

use serde::Deserialize;

use super::anthropic::stream::AnthropicStream;
use super::openai::stream::OpenAiStream;
use super::responses::stream::ResponsesStream;
use super::sse::Framing;
use super::stream::{OnText, Stage, Tally};
use super::{Dialect, Fault, MAX_STREAM_BYTES, is_json_object};
use crate::base::model_error::ModelErrorKind;
use crate::config::Format;
use crate::transcript::Reply;

/// What a piece of a response shows about the model's progress.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::model) enum Activity {
    /// The piece says nothing about the answer. A gateway sends such bytes whether or not the model is working.
    None,
    /// The model's own server says that it is working on a part of the answer that it holds back.
    Heartbeat,
    /// The answer has grown, or has reached a later stage.
    Progress,
}

pub(in crate::model) struct Decoder {
    framing: Framing,
    assembly: Assembly,
    received: usize,
    source: Arc<str>,
    accept_eof: bool,
}

struct Assembly {
    stream: Stream,
    tally: Tally,
}

enum Stream {
    OpenAi(OpenAiStream),
    Responses(ResponsesStream),
    Anthropic(AnthropicStream),
}

impl Decoder {
    pub(in crate::model) fn new(dialect: &Dialect, format: Format) -> Self {
        let stream = match format {
            Format::Responses => Stream::Responses(ResponsesStream::default()),
            Format::Chat => Stream::OpenAi(OpenAiStream::new(dialect.think_tags)),
            Format::Messages => Stream::Anthropic(AnthropicStream::default()),
        };
        let assembly = Assembly { stream, tally: Tally::default() };
        let (source, accept_eof) = (dialect.source.clone(), dialect.accept_eof);
        Self { framing: Framing::default(), assembly, received: 0, source, accept_eof }
    }

    pub(in crate::model) fn stage(&self) -> Stage {
        self.assembly.tally.stage
    }

    pub(in crate::model) fn output_bytes(&self) -> usize {
        self.assembly.tally.bytes
    }

    pub(in crate::model) fn feed(&mut self, bytes: &[u8], on_text: OnText<'_>) -> Result<Activity, Fault> {
        self.received += bytes.len();
        if self.received > MAX_STREAM_BYTES {
            return Err(Fault::too_large("the stream", MAX_STREAM_BYTES));
        }
        let before = (self.assembly.tally.stage, self.assembly.tally.bytes);
        self.framing.feed(bytes, &mut |payload: &[u8]| self.assembly.take(payload, on_text))?;
        let tally = &mut self.assembly.tally;
        Ok(match std::mem::take(&mut tally.has_heartbeat) {
            _ if before != (tally.stage, tally.bytes) => Activity::Progress,
            true => Activity::Heartbeat,
            false => Activity::None,
        })
    }

    pub(in crate::model) fn finish(mut self, on_text: OnText<'_>) -> Result<Reply, Fault> {
        if self.framing.finish(&mut |payload: &[u8]| self.assembly.take(payload, on_text))? {
            self.assembly.tally.reach(Stage::Done);
        }
        let Assembly { stream, tally } = self.assembly;
        // A Responses stream says how it ended, so `[DONE]` alone proves nothing there.
        let needs_reason = matches!(stream, Stream::Responses(_));
        let mut reply = match stream {
            Stream::Responses(stream) => stream.into_reply(),
            Stream::OpenAi(stream) => stream.into_reply(on_text),
            Stream::Anthropic(stream) => stream.into_reply(),
        };
        let calls_are_whole = || reply.calls.iter().all(|call| is_json_object(&call.arguments));
        let complete = tally.has_finish_reason
            || (tally.stage == Stage::Done
                && !needs_reason
                && reply
                    .calls
                    .iter()
                    .all(|call| call.arguments.is_empty() || is_json_object(&call.arguments)))
            || (self.accept_eof && !reply.calls.is_empty() && calls_are_whole());
        if !complete {
            return Err(Fault::new(
                ModelErrorKind::Truncated,
                "the response ended in the middle of the answer",
            ));
        }
        if reply.cut_off {
            reply.calls.pop_if(|call| call.name.is_empty());
        }
        for call in &mut reply.calls {
            if call.name.is_empty() {
                return Err(Fault::malformed("a tool call has no name", call.arguments.as_bytes()));
            } else if call.arguments.trim().is_empty() {
                call.arguments = "{}".to_owned();
            }
        }
        reply.source = self.source;
        Ok(reply)
    }
}

impl Assembly {
    /// Handles one event. Returns false if the payload is only the start of a JSON value.
    fn take(&mut self, payload: &[u8], on_text: OnText<'_>) -> Result<bool, Fault> {
        if payload == b"[DONE]" || self.tally.stage == Stage::Done {
            self.tally.reach(Stage::Done);
            return Ok(true);
        }
        let tally = &mut self.tally;
        let taken = match &mut self.stream {
            Stream::OpenAi(stream) => {
                parse(payload)?.map(|chunk| stream.take(chunk, payload, tally, on_text))
            }
            Stream::Responses(stream) => {
                parse(payload)?.map(|event| stream.take(event, payload, tally, on_text))
            }
            Stream::Anthropic(stream) => {
                parse(payload)?.map(|event| stream.take(event, payload, tally, on_text))
            }
        };
        Ok(taken.transpose()?.is_some())
    }
}

fn parse<'a, T: Deserialize<'a>>(payload: &'a [u8]) -> Result<Option<T>, Fault> {
    if payload.starts_with(b"[{") {
        // Gemini wraps its errors in an array.
        return Err(Fault::from_stream(payload));
    }
    match serde_json::from_slice(payload) {
        Ok(value) => Ok(Some(value)),
        Err(cause) if cause.is_eof() || b"[DONE]".starts_with(payload) => Ok(None),
        Err(cause) => Err(Fault::malformed(&cause.to_string(), payload)),
    }
}

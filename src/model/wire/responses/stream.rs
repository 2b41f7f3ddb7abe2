//! Assembles a reply from the events of the Responses format. Deltas are only shown to the user; the reply is built
//! from whole items.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::base::model_error::ModelErrorKind;
use crate::model::wire::openai::usage::ReportedUsage;
use crate::model::wire::stream::{OnText, Stage, Tally};
use crate::model::wire::{Fault, MAX_CALLS_PER_REPLY};
use crate::transcript::{OutputItem, Reasoning, Reply, ToolCall};

const MAX_ITEMS: usize = 3 * MAX_CALLS_PER_REPLY;
/// The text that is put between two messages of one reply.
const SEPARATOR: &str = "\n\n";

/// One event of the stream. Its parts are parsed only once its type is known, because an unknown event may use the same
/// names for anything.
#[derive(Deserialize)]
pub(in crate::model::wire) struct Event<'a> {
    #[serde(rename = "type", borrow)]
    kind: Option<Cow<'a, str>>,
    #[serde(borrow)]
    delta: Option<&'a RawValue>,
    #[serde(borrow)]
    item: Option<&'a RawValue>,
    #[serde(borrow)]
    response: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
struct Response {
    status: Option<String>,
    output: Option<Vec<Value>>,
    usage: Option<ReportedUsage>,
    error: Option<Value>,
    incomplete_details: Option<Value>,
}

#[derive(Default)]
pub(in crate::model::wire) struct ResponsesStream {
    reply: Reply,
    items: Vec<OutputItem>,
    /// The text that has been shown of the message that is not complete yet.
    shown: String,
    items_seen: usize,
    /// Set by an incomplete call, after which further items are ignored. A turn skips only the last call of a reply
    /// that was cut off, so the incomplete call must stay last.
    is_closed: bool,
}

impl ResponsesStream {
    pub(in crate::model::wire) fn take(
        &mut self,
        event: Event<'_>,
        raw: &[u8],
        tally: &mut Tally,
        on_text: OnText<'_>,
    ) -> Result<(), Fault> {
        let delta = || {
            event.delta.and_then(|delta| serde_json::from_str::<String>(delta.get()).ok()).unwrap_or_default()
        };
        match event.kind.as_deref() {
            Some("response.output_text.delta" | "response.refusal.delta") => {
                let delta = delta();
                self.show(&delta, on_text);
                tally.add_output(delta.len())
            }
            Some(
                "response.function_call_arguments.delta"
                | "response.reasoning_summary_text.delta"
                | "response.reasoning_text.delta",
            ) => tally.add_output(delta().len()),
            Some("response.output_item.added") => tally.add_output(1),
            Some("response.output_item.done") => self.add_item(read(event.item, raw)?, tally, on_text),
            Some(
                ending @ ("response.completed" | "response.done" | "response.incomplete" | "response.failed"),
            ) => self.end(ending.trim_start_matches("response."), read(event.response, raw)?, tally, on_text),
            Some("keepalive" | "response.keep_alive" | "ping") => {
                tally.note_heartbeat();
                Ok(())
            }
            Some("error" | "response.error") => Err(Fault::from_stream(raw)),
            Some(_) => Ok(()),
            // A server that does not stream sends the response by itself, and a gateway may send a bare error.
            None => match serde_json::from_slice::<Response>(raw).unwrap_or_default() {
                Response { error: Some(_), .. } => Err(Fault::from_stream(raw)),
                response @ Response { output: Some(_), .. } => {
                    self.end("completed", response, tally, on_text)
                }
                _ => Ok(()),
            },
        }
    }

    fn show(&mut self, text: &str, on_text: OnText<'_>) {
        if text.is_empty() {
            return;
        } else if self.shown.is_empty() && !self.reply.text.is_empty() {
            on_text(SEPARATOR);
        }
        self.shown.push_str(text);
        on_text(text);
    }

    fn add_item(&mut self, mut item: Value, tally: &mut Tally, on_text: OnText<'_>) -> Result<(), Fault> {
        self.items_seen += 1;
        if self.items_seen > MAX_ITEMS {
            return Err(Fault::too_many("output items", MAX_ITEMS));
        } else if self.is_closed {
            return Ok(());
        }
        tally.add_output(item.to_string().len())?;
        let text = |key: &str| item[key].as_str().map(str::to_owned);
        match item["type"].as_str() {
            Some("message") => {
                let parts = item["content"].as_array().into_iter().flatten();
                let said: String =
                    parts.filter_map(|part| part["text"].as_str().or(part["refusal"].as_str())).collect();
                self.show(said.strip_prefix(&self.shown).unwrap_or_default(), on_text);
                self.add_message(text("id"), text("phase"), said);
            }
            Some("function_call") if self.reply.calls.len() == MAX_CALLS_PER_REPLY => {
                return Err(Fault::too_many("tool calls", MAX_CALLS_PER_REPLY));
            }
            Some("function_call") => {
                let as_object = || Some(&item["arguments"]).filter(|it| !it.is_null()).map(Value::to_string);
                self.reply.calls.push(ToolCall {
                    id: text("call_id").unwrap_or_default(),
                    name: text("name").unwrap_or_default(),
                    arguments: text("arguments").or_else(as_object).unwrap_or_default(),
                    extra: None,
                });
                self.items.push(OutputItem::Call { id: text("id") });
                self.is_closed = item["status"] == "incomplete";
            }
            // The server has stored nothing under the item's id, so an item without its reasoning cannot be sent back.
            Some("reasoning") if holds_reasoning(&item) => {
                if !item["summary"].is_array() {
                    item["summary"] = Value::Array(Vec::new());
                }
                self.items.push(OutputItem::Reasoning(item));
            }
            _ => {}
        }
        Ok(())
    }

    fn add_message(&mut self, id: Option<String>, phase: Option<String>, text: String) {
        self.shown.clear();
        if !text.trim().is_empty() {
            self.reply.text.extend([if self.reply.text.is_empty() { "" } else { SEPARATOR }, &text]);
            self.items.push(OutputItem::Message { id, phase, text });
        }
    }

    fn end(
        &mut self,
        ending: &str,
        response: Response,
        tally: &mut Tally,
        on_text: OnText<'_>,
    ) -> Result<(), Fault> {
        let reached = |status| ending == status || response.status.as_deref() == Some(status);
        if reached("failed") {
            return Err(Fault::from_stream(
                serde_json::json!({"error": response.error}).to_string().as_bytes(),
            ));
        } else if response
            .incomplete_details
            .as_ref()
            .is_some_and(|details| details["reason"] == "content_filter")
        {
            return Err(Fault::new(ModelErrorKind::Rejected, "a content filter stopped the answer"));
        }
        self.reply.cut_off = reached("incomplete");
        if self.items_seen == 0 {
            response.output.into_iter().flatten().try_for_each(|item| self.add_item(item, tally, on_text))?;
        }
        response.usage.into_iter().for_each(|usage| usage.update(&mut self.reply.usage));
        tally.reach(Stage::Finishing);
        tally.reach(Stage::Done);
        Ok(())
    }

    pub(in crate::model::wire) fn into_reply(mut self) -> Reply {
        // A message that the output limit cut off may never have been sent whole.
        let unfinished = std::mem::take(&mut self.shown);
        self.add_message(None, None, unfinished);
        // The server refuses reasoning that no other item follows.
        while self.items.pop_if(|item| matches!(item, OutputItem::Reasoning(_))).is_some() {}
        let must_go_back = |item: &OutputItem| {
            matches!(item, OutputItem::Reasoning(_) | OutputItem::Message { phase: Some(_), .. })
        };
        if self.items.iter().any(must_go_back) {
            self.reply.reasoning.push(Reasoning::Items { items: self.items });
        }
        Reply { cut_off: self.reply.cut_off || self.is_closed, ..self.reply }
    }
}

fn holds_reasoning(item: &Value) -> bool {
    item["encrypted_content"].as_str().is_some_and(|content| !content.is_empty())
        || item["content"].as_array().is_some_and(|content| !content.is_empty())
}

fn read<'a, T: Deserialize<'a> + Default>(part: Option<&'a RawValue>, event: &[u8]) -> Result<T, Fault> {
    let read = part.map(|part| serde_json::from_str(part.get())).transpose();
    Ok(read.map_err(|cause| Fault::malformed(&cause.to_string(), event))?.unwrap_or_default())
}

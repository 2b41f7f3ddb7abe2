//! Assembles a reply from Anthropic's message events.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::base::model_error::ModelErrorKind;
use crate::model::wire::stream::{OnText, Stage, Tally};
use crate::model::wire::{Fault, MAX_CALLS_PER_REPLY};
use crate::transcript::{Reasoning, Reply, ToolCall, Usage};

/// Any event of the stream, or the whole message that a server sends when it does not stream.
#[derive(Deserialize)]
pub(in crate::model::wire) struct Event {
    #[serde(rename = "type")]
    kind: Option<String>,
    error: Option<IgnoredAny>,
    index: Option<usize>,
    message: Option<Box<Event>>,
    content: Option<Vec<Piece>>,
    content_block: Option<Piece>,
    delta: Option<Piece>,
    stop_reason: Option<String>,
    usage: Option<ReportedUsage>,
}

/// The start of a content block, or a delta to one.
#[derive(Default, Deserialize)]
struct Piece {
    #[serde(rename = "type")]
    kind: Option<String>,
    id: Option<String>,
    name: Option<String>,
    input: Option<Box<RawValue>>,
    text: Option<String>,
    thinking: Option<String>,
    partial_json: Option<String>,
    signature: Option<String>,
    data: Option<String>,
    stop_reason: Option<String>,
}

#[derive(Clone, Copy, Default, Deserialize)]
struct ReportedUsage {
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    cache_read_input_tokens: Option<u64>,
    cache_creation_input_tokens: Option<u64>,
}

#[derive(Default)]
struct Block {
    start: Piece,
    /// The block's text, thinking or JSON arguments, depending on its type.
    body: String,
    signature: String,
}

#[derive(Default)]
pub(in crate::model::wire) struct AnthropicStream {
    blocks: BTreeMap<usize, Block>,
    /// All the text that has been shown to the user, whatever the types of its blocks.
    text: String,
    usage: ReportedUsage,
    cut_off: bool,
    /// How many blocks have started and not stopped.
    open_blocks: usize,
}

impl AnthropicStream {
    pub(in crate::model::wire) fn take(
        &mut self,
        event: Event,
        raw: &[u8],
        tally: &mut Tally,
        on_text: OnText<'_>,
    ) -> Result<(), Fault> {
        if event.error.is_some() {
            return Err(Fault::from_stream(raw));
        }
        if let Some(new) = event.usage.or(event.message.and_then(|message| message.usage)) {
            // The counts are running totals, and a null keeps the earlier value.
            let old = self.usage;
            self.usage = ReportedUsage {
                input_tokens: new.input_tokens.or(old.input_tokens),
                output_tokens: new.output_tokens.or(old.output_tokens),
                cache_read_input_tokens: new.cache_read_input_tokens.or(old.cache_read_input_tokens),
                cache_creation_input_tokens: new
                    .cache_creation_input_tokens
                    .or(old.cache_creation_input_tokens),
            };
        }
        let on_text = &mut |piece: &str| {
            self.text.push_str(piece);
            on_text(piece);
        };
        let index = event.index.unwrap_or_default();
        let mut delta = event.delta.unwrap_or_default();
        let stop_reason = event.stop_reason.or(delta.stop_reason.take());
        let started = event
            .content
            .into_iter()
            .flatten()
            .enumerate()
            .chain(event.content_block.map(|start| (index, start)));
        for (index, mut start) in started {
            if self.blocks.len() == 2 * MAX_CALLS_PER_REPLY {
                return Err(Fault::too_many("content blocks", 2 * MAX_CALLS_PER_REPLY));
            }
            let mut block = Block::default();
            let whole = [
                start.id.as_deref(),
                start.name.as_deref(),
                start.data.as_deref(),
                start.input.as_deref().map(RawValue::get),
            ];
            tally.add_output(whole.into_iter().flatten().map(str::len).sum())?;
            tally.add_output(block.extend(&mut start, on_text))?;
            self.blocks.insert(index, Block { start, ..block });
        }
        match event.kind.as_deref() {
            Some("content_block_delta") => {
                let block = self
                    .blocks
                    .get_mut(&index)
                    .ok_or_else(|| Fault::malformed("a delta has no block", raw))?;
                tally.add_output(block.extend(&mut delta, on_text))?;
            }
            Some("content_block_start") => {
                self.open_blocks += 1;
                // Hidden thinking starts with no content, but it still shows that the answer has begun.
                tally.add_output(1)?;
            }
            Some("content_block_stop") => self.open_blocks = self.open_blocks.saturating_sub(1),
            // While the server holds back a tool's input or hidden thinking, it sends only pings.
            Some("ping") if self.open_blocks > 0 => tally.note_heartbeat(),
            Some("message_stop") => tally.reach(Stage::Done),
            _ => {}
        }
        match stop_reason.as_deref().unwrap_or_default() {
            "" => {}
            "refusal" => return Err(Fault::new(ModelErrorKind::Rejected, "the model refused to answer")),
            reason => {
                self.cut_off = matches!(reason, "max_tokens" | "model_context_window_exceeded");
                tally.reach(Stage::Finishing);
            }
        }
        Ok(())
    }

    pub(in crate::model::wire) fn into_reply(self) -> Reply {
        let read = self.usage.cache_read_input_tokens.unwrap_or(0);
        // Anthropic counts cached tokens beside the input; everyone else counts them within it.
        let written = self.usage.cache_creation_input_tokens.unwrap_or(0);
        let usage = Usage {
            input_tokens: self.usage.input_tokens.unwrap_or(0).saturating_add(written).saturating_add(read),
            cached_tokens: read,
            cache_write_tokens: written,
            output_tokens: self.usage.output_tokens.unwrap_or(0),
            ..Usage::default()
        };
        let mut reply = Reply { text: self.text, usage, cut_off: self.cut_off, ..Reply::default() };
        let mut layout: Vec<Value> = Vec::new();
        for Block { start, body, signature } in self.blocks.into_values() {
            match start.kind.as_deref().unwrap_or_default() {
                "text" => layout.push(json!({"type": "text", "text": body})),
                "tool_use" => {
                    let whole = start.input.filter(|_| body.is_empty()).map(|input| input.get().to_owned());
                    let (id, name) = (start.id.unwrap_or_default(), start.name.unwrap_or_default());
                    reply.calls.push(ToolCall { id, name, arguments: whole.unwrap_or(body), extra: None });
                    layout.push(json!({"type": "tool_use"}));
                }
                // Thinking that was cut before its signature would be refused if sent back.
                "thinking" if self.cut_off && signature.is_empty() => {}
                "thinking" => {
                    layout.push(json!({"type": "thinking", "thinking": body, "signature": signature}))
                }
                "redacted_thinking" => layout.push(json!({"type": "redacted_thinking", "data": start.data})),
                _ => {}
            }
        }
        if layout.iter().any(|block| block["type"] == "thinking" || block["type"] == "redacted_thinking") {
            reply.reasoning.push(Reasoning::Blocks { blocks: layout });
        }
        reply
    }
}

impl Block {
    /// Returns how many bytes the piece added.
    fn extend(&mut self, piece: &mut Piece, on_text: OnText<'_>) -> usize {
        let before = self.body.len() + self.signature.len();
        if let Some(text) = piece.text.as_deref().filter(|text| !text.is_empty()) {
            on_text(text);
        }
        self.body.extend(
            [piece.text.take(), piece.thinking.take(), piece.partial_json.take()].into_iter().flatten(),
        );
        self.signature.extend(piece.signature.take());
        self.body.len() + self.signature.len() - before
    }
}

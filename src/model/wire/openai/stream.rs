//! Assembles a reply from chat completion chunks. Every field may be missing, null or empty.

use std::borrow::Cow;

use serde::de::{IgnoredAny, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use super::calls::{Calls, Fragment};
use super::usage::ReportedUsage;
use crate::base::model_error::ModelErrorKind;
use crate::model::wire::stream::{OnText, Stage, Tally};
use crate::model::wire::think::ThinkSplitter;
use crate::model::wire::{Fault, MAX_CALLS_PER_REPLY};
use crate::transcript::{Reasoning, ReasoningField, Reply};

#[derive(Deserialize)]
pub(in crate::model::wire) struct Chunk<'a> {
    error: Option<IgnoredAny>,
    #[serde(borrow)]
    choices: Option<FirstChoice<'a>>,
    usage: Option<Box<ReportedUsage>>,
    x_groq: Option<Box<GroqFields>>,
}

/// sedulo asks for one choice. Reading only that one spares each event an allocation.
struct FirstChoice<'a>(Option<Choice<'a>>);

impl<'de: 'a, 'a> Deserialize<'de> for FirstChoice<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Self(None))
    }
}

impl<'de: 'a, 'a> Visitor<'de> for FirstChoice<'a> {
    type Value = Self;

    fn expecting(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("a list of choices")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut choices: A) -> Result<Self, A::Error> {
        let first = choices.next_element()?;
        while first.is_some() && choices.next_element::<IgnoredAny>()?.is_some() {}
        Ok(Self(first))
    }
}

/// Groq sometimes reports usage only here.
#[derive(Deserialize)]
struct GroqFields {
    usage: Option<Box<ReportedUsage>>,
}

#[derive(Deserialize)]
struct Choice<'a> {
    #[serde(borrow)]
    delta: Option<Delta<'a>>,
    /// A server that does not stream sends this in place of `delta`.
    #[serde(borrow)]
    message: Option<Box<Delta<'a>>>,
    finish_reason: Option<String>,
    native_finish_reason: Option<String>,
    error: Option<Value>,
}

#[derive(Deserialize)]
struct Delta<'a> {
    #[serde(borrow)]
    content: Option<Content<'a>>,
    refusal: Option<String>,
    reasoning_content: Option<String>,
    reasoning: Option<String>,
    reasoning_details: Option<Vec<Map<String, Value>>>,
    #[serde(borrow)]
    tool_calls: Option<Vec<Fragment<'a>>>,
    extra_content: Option<Value>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Content<'a> {
    Text(#[serde(borrow)] Cow<'a, str>),
    Parts(Vec<Part>),
}

#[derive(Deserialize)]
struct Part {
    text: Option<String>,
}

pub(in crate::model::wire) struct OpenAiStream {
    reply: Reply,
    splitter: ThinkSplitter,
    calls: Calls,
    reasoning: Option<(ReasoningField, String)>,
    details: Vec<Map<String, Value>>,
    /// Whether `reasoning_content` came, even if empty. A server that sends it wants it back.
    has_reasoning_content: bool,
}

impl OpenAiStream {
    pub(in crate::model::wire) fn new(think_tags: bool) -> Self {
        let splitter = ThinkSplitter::new(think_tags);
        Self {
            reply: Reply::default(),
            splitter,
            calls: Calls::default(),
            reasoning: None,
            details: Vec::new(),
            has_reasoning_content: false,
        }
    }

    pub(in crate::model::wire) fn take(
        &mut self,
        chunk: Chunk<'_>,
        raw: &[u8],
        tally: &mut Tally,
        on_text: OnText<'_>,
    ) -> Result<(), Fault> {
        if chunk.error.is_some() {
            return Err(Fault::from_stream(raw));
        }
        if let Some(reported) = chunk.usage.or(chunk.x_groq.and_then(|fields| fields.usage)) {
            reported.update(&mut self.reply.usage);
        }
        let Some(choice) = chunk.choices.and_then(|first| first.0) else { return Ok(()) };
        if let Some(error) = choice.error {
            return Err(Fault::from_stream(error.to_string().as_bytes()));
        }
        let whole_message = choice.message.filter(|_| tally.is_empty()).map(|message| *message);
        if let Some(delta) = choice.delta.or(whole_message) {
            let added = self.take_delta(delta, on_text)?;
            tally.add_output(added)?;
        }
        match choice.finish_reason.as_deref().unwrap_or_default() {
            "" => {}
            "error" => {
                let reason = choice.native_finish_reason.unwrap_or_else(|| "no reason given".to_owned());
                return Err(Fault::new(
                    ModelErrorKind::Unavailable,
                    format!("the answer ended in an error ({reason})"),
                ));
            }
            // DeepSeek gives this reason when it stops in the middle of an answer for lack of capacity.
            reason @ "insufficient_system_resource" => {
                return Err(Fault::new(
                    ModelErrorKind::Unavailable,
                    format!("the server gave up ({reason})"),
                ));
            }
            "content_filter" => {
                return Err(Fault::new(ModelErrorKind::Rejected, "a content filter stopped the answer"));
            }
            reason => {
                self.reply.cut_off |= matches!(reason, "length" | "model_length" | "max_tokens");
                tally.reach(Stage::Finishing);
            }
        }
        Ok(())
    }

    /// Returns how many bytes the delta added.
    fn take_delta(&mut self, delta: Delta<'_>, on_text: OnText<'_>) -> Result<usize, Fault> {
        let mut added = 0;
        let content = delta.content.map(|content| match content {
            Content::Text(text) => text,
            Content::Parts(parts) => Cow::Owned(parts.into_iter().filter_map(|part| part.text).collect()),
        });
        for text in [content.as_deref(), delta.refusal.as_deref()]
            .into_iter()
            .flatten()
            .filter(|text| !text.is_empty())
        {
            added += text.len();
            self.splitter.push(text, &mut answer_sink(&mut self.reply.text, on_text));
        }
        self.has_reasoning_content |= delta.reasoning_content.is_some();
        // A server that sends both fields sends the same text in each.
        let fields = [
            (ReasoningField::ReasoningContent, delta.reasoning_content),
            (ReasoningField::Reasoning, delta.reasoning),
        ];
        if let Some((field, text)) =
            fields.into_iter().find_map(|(field, text)| Some((field, text.filter(|text| !text.is_empty())?)))
        {
            added += text.len();
            self.reasoning.get_or_insert((field, String::new())).1.push_str(&text);
        }
        for piece in delta.reasoning_details.into_iter().flatten() {
            added += self.add_detail(piece)?;
        }
        for fragment in delta.tool_calls.into_iter().flatten() {
            added += self.calls.add(fragment)?;
        }
        Ok(added + delta.extra_content.map_or(0, |extra| self.calls.attach(extra, None)))
    }

    /// Adds a piece of `reasoning_details`, and returns its size in bytes. The pieces of one entry share a type and an
    /// index, and are joined. An encrypted entry comes whole.
    fn add_detail(&mut self, piece: Map<String, Value>) -> Result<usize, Fault> {
        let bytes = piece
            .values()
            .map(|value| value.as_str().map_or_else(|| value.to_string().len(), str::len))
            .sum();
        let same = |entry: &&mut Map<String, Value>| {
            ["type", "index"].iter().all(|key| entry.get(*key) == piece.get(*key))
        };
        if let Some(entry) = self.details.iter_mut().rfind(same).filter(|_| !piece.contains_key("data")) {
            for (key, value) in piece {
                match (entry.get_mut(&key), value) {
                    (Some(Value::String(text)), Value::String(more)) if key == "text" || key == "summary" => {
                        text.push_str(&more)
                    }
                    (Some(_), value) if value.is_null() || value == "" => {}
                    (_, value) => drop(entry.insert(key, value)),
                }
            }
        } else if self.details.len() == MAX_CALLS_PER_REPLY {
            return Err(Fault::too_many("reasoning entries", MAX_CALLS_PER_REPLY));
        } else {
            self.details.push(piece);
        }
        Ok(bytes)
    }

    pub(in crate::model::wire) fn into_reply(mut self, on_text: OnText<'_>) -> Reply {
        let inline = self.splitter.finish(&mut answer_sink(&mut self.reply.text, on_text));
        let thoughts = self.reasoning.or((!inline.is_empty()).then_some((ReasoningField::ThinkTags, inline)));
        let thoughts = thoughts
            .or(self.has_reasoning_content.then_some((ReasoningField::ReasoningContent, String::new())));
        self.reply.reasoning.extend(thoughts.map(|(field, text)| Reasoning::Text { field, text }));
        if !self.details.is_empty() {
            self.reply
                .reasoning
                .push(Reasoning::Details { details: self.details.into_iter().map(Value::Object).collect() });
        }
        Reply { calls: self.calls.into_calls(), ..self.reply }
    }
}

fn answer_sink<'a>(answer: &'a mut String, on_text: OnText<'a>) -> impl FnMut(&str) + use<'a> {
    move |text| {
        answer.push_str(text);
        on_text(text);
    }
}

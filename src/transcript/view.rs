//! The compacted view of a session: which messages the model sees, and how much of each. The journal keeps them all.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Author, Message, Reasoning, Unseen};
use crate::base::model_error::Omission;
use crate::base::text::clip;

/// The size in bytes to which old tool output is cut, and also each string in the arguments of an old call.
const STUB_BYTES: usize = 160;
/// The estimated overhead of one message in a request, in bytes.
const FRAME_BYTES: usize = 60;

/// Says how each of a session's messages is shown to the model.
///
/// The numbers are positions in the list of messages, counted from 0. A position never points at a tool's result, so a
/// call is never separated from its result.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct View {
    /// The messages before this are replaced by `opening`.
    pub(crate) from: usize,
    /// The model's summary of the messages before `from`.
    pub(crate) summary: String,
    /// The message that replaces them: the summary, and the texts that must be repeated word for word.
    pub(crate) opening: String,
    /// Tool output before this position is cut to `STUB_BYTES`.
    pub(crate) pruned: usize,
    /// A position and a size in bytes. Tool output before that position is cut to that size.
    clipped: (usize, usize),
    /// The position at which the latest compaction was made. This and the next two fields are not stored, because
    /// they follow from the order of the journal's records.
    #[serde(skip)]
    pub(crate) compacted_at: usize,
    /// The messages before this are sent without their reasoning.
    #[serde(skip)]
    reasoning_from: usize,
    /// The messages before this are sent with notes in place of their pictures.
    #[serde(skip)]
    images_from: usize,
    /// The tool results at these positions are left out, because the host's hook refused the request that held them.
    #[serde(skip)]
    pub(crate) refused_results: Vec<usize>,
}

impl Omission {
    /// Whether the message has the part that is left out.
    pub(crate) fn affects(self, message: &Message) -> bool {
        match (self, message) {
            (Self::Reasoning, Message::Assistant(reply)) => {
                reply.reasoning.iter().any(Reasoning::holds_thoughts)
            }
            (Self::Reasoning, _) => false,
            (Self::Images, _) => !message.images().is_empty(),
        }
    }

    /// Leaves this part out of all the messages, and returns whether any of them changed.
    pub(crate) fn apply_to_all(self, messages: &mut [Message]) -> bool {
        let affected = messages.iter_mut().filter(|message| self.affects(message));
        affected.map(|message| self.apply(message)).count() > 0
    }

    fn apply(self, message: &mut Message) {
        match (self, message) {
            (Self::Reasoning, Message::Assistant(reply)) => reply.forget_reasoning(),
            (Self::Reasoning, _) => {}
            (Self::Images, message) => message.replace_images(Unseen::Refused),
        }
    }
}

fn bytes(message: &Message) -> usize {
    FRAME_BYTES + message.weight()
}

impl View {
    /// A view of none of the first `messages` messages.
    pub(crate) fn after(messages: usize, opening: String) -> Self {
        Self { from: messages, pruned: messages, opening, ..Self::default() }
    }

    /// Returns the messages as the model sees them.
    pub(crate) fn apply<'a>(&'a self, messages: &'a [&Message]) -> impl Iterator<Item = Cow<'a, Message>> {
        let opening = (self.from > 0 && !self.opening.is_empty())
            .then(|| Cow::Owned(Message::from_runtime(self.opening.clone())));
        let kept = messages.iter().enumerate().skip(self.from);
        opening.into_iter().chain(kept.map(|(position, message)| self.shown(position, message)))
    }

    fn shown<'a>(&self, position: usize, message: &'a Message) -> Cow<'a, Message> {
        let mut shown = match self.clipped {
            _ if position < self.pruned => shortened(message, STUB_BYTES),
            (end, limit) if position < end => shortened(message, limit),
            _ => Cow::Borrowed(message),
        };
        if self.refused_results.contains(&position)
            && let Message::Tool(result) = shown.to_mut()
        {
            (result.text, result.images) =
                ("[The call ran, and its result is withheld.]".to_owned(), Vec::new());
        }
        if position < self.pruned && !shown.images().is_empty() {
            shown.to_mut().replace_images(Unseen::Compacted);
        }
        // Compaction changed the messages before this reply, so a signature that covers them is no longer valid.
        let is_invalidated = position < self.compacted_at
            && matches!(message, Message::Assistant(reply) if reply.reasoning.iter().any(Reasoning::is_bound_to_prefix));
        let omissions = [
            (Omission::Reasoning, is_invalidated || position < self.reasoning_from),
            (Omission::Images, position < self.images_from),
        ];
        for (omission, holds) in omissions {
            if holds && omission.affects(&shown) {
                omission.apply(shown.to_mut());
            }
        }
        shown
    }

    /// Leaves the reasoning or the pictures out of the first `messages` messages.
    pub(crate) fn leave_out(&mut self, omission: Omission, messages: usize) {
        match omission {
            Omission::Reasoning => self.reasoning_from = messages,
            Omission::Images => self.images_from = messages,
        }
    }

    /// Estimates the size in bytes of the messages as the model sees them.
    pub(crate) fn bytes(&self, messages: &[&Message]) -> usize {
        self.apply(messages).map(|message| bytes(&message)).sum()
    }

    /// Returns a view that keeps the latest `max_bytes` of messages whole, and cuts earlier tool output to stubs. The
    /// latest call and its results are always kept, though they are shortened if they alone exceed `max_bytes`.
    pub(crate) fn pruned_to(&self, messages: &[&Message], max_bytes: usize) -> Self {
        let (mut start, mut size, mut clipped) = (messages.len(), 0, self.clipped);
        for (position, message) in messages.iter().enumerate().skip(self.from).rev() {
            size += bytes(message);
            if belongs_to_results(&messages[..=position]) {
                continue;
            } else if size > max_bytes && start == messages.len() {
                clipped = (start, (max_bytes / (start - position)).max(STUB_BYTES));
            } else if size > max_bytes {
                break;
            }
            start = position;
        }
        Self { pruned: self.pruned.max(start), clipped, compacted_at: messages.len(), ..self.clone() }
    }
}

/// Whether the last message is a tool's result, or a note of the runtime that follows one. Such a note must not take the
/// place of the latest call, whose results the model has not read yet.
fn belongs_to_results(messages: &[&Message]) -> bool {
    let is_note = |message: &Message| matches!(message, Message::User { author: Author::Runtime, .. });
    matches!(messages.iter().rfind(|message| !is_note(message)), Some(Message::Tool(_)))
}

/// Cuts a tool's output, or each long string in a reply's call arguments, to about `limit` bytes.
fn shortened(message: &Message, limit: usize) -> Cow<'_, Message> {
    if bytes(message) <= limit + 2 * FRAME_BYTES {
        return Cow::Borrowed(message);
    }
    let mut message = message.clone();
    match &mut message {
        Message::Tool(result) => result.text = clip(&result.text, limit).into_owned(),
        Message::Assistant(reply) => {
            for call in reply.calls.iter_mut().filter(|call| call.arguments.len() > 4 * limit) {
                if let Ok(Value::Object(mut arguments)) = serde_json::from_str(&call.arguments) {
                    for value in arguments.values_mut() {
                        *value =
                            value.as_str().map_or_else(|| value.clone(), |text| clip(text, limit).into());
                    }
                    call.arguments = Value::Object(arguments).to_string();
                }
            }
        }
        Message::User { .. } => {}
    }
    Cow::Owned(message)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;
    use crate::transcript::{Reply, ToolResult};

    /// Builds a user's message if `results` is `None`, and otherwise a reply and its tool results of the given sizes.
    fn exchange(number: usize, results: Option<&[usize]>) -> Vec<Message> {
        let Some(results) = results else {
            return vec![Message::User { text: "go".into(), author: Author::User, images: Vec::new() }];
        };
        let id = |call: usize| format!("{number}.{call}");
        let mut reply = results.iter().fold(Reply::text("So."), |reply, size| {
            reply.and_call("tool", format!(r#"{{"a":"{}"}}"#, "é".repeat(*size)))
        });
        reply.calls.iter_mut().enumerate().for_each(|(index, call)| call.id = id(index));
        let result = |(index, size): (usize, &usize)| ToolResult {
            call_id: id(index),
            name: "tool".into(),
            text: "é".repeat(*size),
            failed: false,
            denied: false,
            images: Vec::new(),
        };
        [Message::Assistant(reply)]
            .into_iter()
            .chain(results.iter().enumerate().map(result).map(Message::Tool))
            .collect()
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..Config::default() })]

        #[test]
        fn calls_and_results_stay_paired_through_any_series_of_compactions(
            steps in prop::collection::vec(
                (prop::option::of(prop::collection::vec(0..3000_usize, 0..4)), prop::option::of((0..9000_usize, any::<bool>()))),
                1..20,
            )
        ) {
            let (mut history, mut view) = (Vec::new(), View::default());
            for (number, (results, compaction)) in steps.iter().enumerate() {
                history.extend(exchange(number, results.as_deref()));
                let messages = Vec::from_iter(&history);
                if let Some((max_bytes, summarise)) = *compaction {
                    view = view.pruned_to(&messages, max_bytes);
                    view.from = if summarise { view.pruned } else { view.from };
                    prop_assert!(view.pruned < messages.len(), "the latest exchange stays");
                }
                let mut open = std::collections::VecDeque::new();
                for message in view.apply(&messages) {
                    if let Message::Tool(result) = &*message {
                        prop_assert_eq!(open.pop_front(), Some(result.call_id.clone()));
                        continue;
                    }
                    prop_assert!(open.is_empty());
                    if let Message::Assistant(reply) = &*message {
                        prop_assert!(reply.calls.iter().all(|call| serde_json::from_str::<Value>(&call.arguments).is_ok()));
                        open.extend(reply.calls.iter().map(|call| call.id.clone()));
                    }
                }
                prop_assert!(open.is_empty());
            }
        }
    }
}

//! A conversation, kept in the form that its model consumes.

use std::borrow::Cow;
use std::collections::HashSet;
use std::hash::BuildHasher;
use std::sync::Arc;

use super::endpoint::{BYTES_PER_TOKEN, Backend, Endpoint};
use super::http::HttpModel;
use super::wire::{self, Body, Encoder};
use super::{Call, ErasedModel, Request};
use crate::transcript::{Message, ModelError, Prefix, Reply};

/// Cloning shares the history's buffers.
#[derive(Clone)]
pub(crate) struct Conversation {
    endpoint: Arc<Endpoint>,
    history: History,
    /// Hashes of the call ids in use.
    call_ids: HashSet<u64>,
    /// How many tokens the server last counted, and of how many bytes.
    counted: (u64, usize),
}

#[derive(Clone)]
enum History {
    /// Only the encoded bytes are kept: each message is encoded once, and held once.
    Encoded(Arc<HttpModel>, Encoder),
    Typed(TypedHistory),
}

#[derive(Clone)]
pub(super) struct TypedHistory {
    model: Arc<dyn ErasedModel>,
    prefix: Arc<Prefix>,
    messages: Vec<Arc<Message>>,
    bytes: usize,
}

impl Conversation {
    pub(crate) fn new(endpoint: Arc<Endpoint>, prefix: &Prefix) -> Self {
        let history = match endpoint.backend() {
            Backend::Http(model) => History::Encoded(model.clone(), model.encoder(prefix)),
            Backend::Host(model) => {
                let tools = prefix.tools.iter().map(|tool| tool.description.len() + tool.parameters.len());
                let bytes = prefix.system.len() + tools.sum::<usize>();
                let (model, prefix) = (model.clone(), Arc::new(prefix.clone()));
                History::Typed(TypedHistory { model, prefix, messages: Vec::new(), bytes })
            }
        };
        Self { endpoint, history, call_ids: HashSet::new(), counted: (0, 0) }
    }

    pub(crate) fn of<'a>(
        endpoint: Arc<Endpoint>,
        prefix: &Prefix,
        messages: impl Iterator<Item = Cow<'a, Message>>,
    ) -> Self {
        let mut conversation = Self::new(endpoint, prefix);
        messages.for_each(|message| conversation.push(&message));
        conversation
    }

    pub(crate) fn bytes(&self) -> usize {
        match &self.history {
            History::Encoded(_, encoder) => encoder.bytes(),
            History::Typed(typed) => typed.bytes,
        }
    }

    /// Tells it how many tokens it is now.
    pub(crate) fn calibrate(&mut self, tokens: u64) {
        self.counted = (tokens, self.bytes());
    }

    /// An estimate of the next request. Some servers count too few, so their count only ever raises it.
    pub(crate) fn tokens(&self) -> u64 {
        let ((tokens, then), now) = (self.counted, self.bytes());
        tokens
            .saturating_add((now.saturating_sub(then) / BYTES_PER_TOKEN) as u64)
            .max((now / BYTES_PER_TOKEN) as u64)
    }

    pub(crate) fn endpoint(&self) -> &Arc<Endpoint> {
        &self.endpoint
    }

    pub(crate) fn push(&mut self, message: &Message) {
        if let Message::Assistant(reply) = message {
            for call in &reply.calls {
                self.take_id(&call.id);
            }
        }
        match &mut self.history {
            History::Encoded(_, encoder) => encoder.push(message),
            History::Typed(typed) => {
                typed.bytes += if let Message::Assistant(reply) = message {
                    reply.output_bytes()
                } else {
                    message.text().len()
                };
                typed.messages.push(Arc::new(message.clone()));
            }
        }
    }

    /// Gives each call an id that no other call of the conversation has.
    pub(crate) fn make_call_ids_unique(&mut self, reply: &mut Reply) {
        for call in &mut reply.calls {
            while call.id.is_empty() || !self.take_id(&call.id) {
                call.id = wire::portable_id(&format!("{}{}", call.id, self.call_ids.len()));
            }
        }
    }

    /// Whether the id was still free.
    fn take_id(&mut self, id: &str) -> bool {
        self.call_ids.insert(self.call_ids.hasher().hash_one(id))
    }

    /// Asks the model for the next message. The future does not borrow the conversation.
    pub(crate) fn ask<'a>(
        &self,
        call: Call<'a>,
    ) -> impl Future<Output = Result<Reply, ModelError>> + use<'a> {
        let endpoint = self.endpoint.clone();
        let question = match &self.history {
            History::Encoded(model, encoder) => Question::Encoded(model.clone(), encoder.body()),
            History::Typed(typed) => Question::Typed(typed.clone()),
        };
        async move { endpoint.ask(&question, call).await }
    }
}

/// The conversation at one moment, ready to be sent any number of times.
pub(super) enum Question {
    Encoded(Arc<HttpModel>, Body),
    Typed(TypedHistory),
}

impl Question {
    pub(super) fn bytes(&self) -> usize {
        match self {
            Self::Encoded(_, body) => body.len(),
            Self::Typed(typed) => typed.bytes,
        }
    }

    pub(super) async fn send(&self, call: &Call<'_>) -> Result<Reply, ModelError> {
        match self {
            Self::Encoded(model, body) => model.send(body, call).await,
            Self::Typed(TypedHistory { model, prefix, messages, .. }) => {
                model.reply(Request { prefix, messages, call }).await
            }
        }
    }
}

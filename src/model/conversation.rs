//! A conversation with a model, kept in the form in which it is sent.

use std::borrow::Cow;
use std::collections::HashSet;
use std::hash::BuildHasher;
use std::sync::Arc;

use super::endpoint::{Backend, Endpoint};
use super::http::{Encoded, HttpModel};
use super::wire::{self, Encoder};
use super::{Call, ErasedModel, Progress, Request};
use crate::base::model_error::{ModelError, Repair};
use crate::transcript::{Author, BYTES_PER_TOKEN, Image, Message, Prefix, Reply, Unseen};

/// How many times one request may be repaired and sent again.
pub(crate) const MAX_REPAIRS: u32 = 6;

/// The messages that a model has been sent so far. A clone shares their buffers.
#[derive(Clone)]
pub(crate) struct Conversation {
    endpoint: Arc<Endpoint>,
    history: StoredMessages,
    /// The hashes of the tool call ids that are in use.
    call_ids: HashSet<u64>,
    /// How many tokens the server last counted, and how many bytes the conversation had then.
    counted: (u64, usize),
    /// Set when the stored messages are out of date, so that the conversation must be rebuilt before it is sent.
    is_outdated: bool,
    /// Whether an image has been added since the last request. If the model cannot see it, the user is warned.
    has_new_images: bool,
    /// Set once the model has shown that it makes tool calls only when it is held to a JSON schema.
    needs_json_replies: bool,
    /// Whether a user's message or a tool's result holds something like a tool call, which the model could quote.
    has_quotable_call: bool,
    /// The messages since the model's latest reply. They are kept only if a host's hook is there to see them.
    unanswered: Vec<Arc<Message>>,
}

#[derive(Clone)]
enum StoredMessages {
    /// For a model that is reached over HTTP, each message is encoded once. The messages themselves are also kept,
    /// unless they are in a session's journal.
    Encoded(Arc<HttpModel>, Encoder, Option<Box<Messages>>),
    /// A host's own model gets the messages as they are.
    Typed(Arc<dyn ErasedModel>, Messages),
}

#[derive(Clone)]
pub(super) struct Messages {
    prefix: Arc<Prefix>,
    messages: Vec<Arc<Message>>,
    /// How much of the context window the prefix and the messages take, in bytes of text.
    weight: usize,
}

impl Messages {
    fn new(prefix: &Prefix) -> Self {
        let tools = prefix.tools.iter().map(|tool| tool.description.len() + tool.parameters.len());
        Self {
            weight: prefix.system.len() + tools.sum::<usize>(),
            prefix: Arc::new(prefix.clone()),
            messages: Vec::new(),
        }
    }

    fn push(&mut self, message: Message) {
        self.weight += message.weight();
        self.messages.push(Arc::new(message));
    }
}

impl Conversation {
    /// A conversation that is stored nowhere. It keeps its messages, so it can [`repair`](Self::repair) itself.
    pub(crate) fn new(endpoint: Arc<Endpoint>, prefix: &Prefix) -> Self {
        Self::empty(endpoint, prefix, true)
    }

    /// A conversation that is stored in a journal. It keeps only the encoded bytes, so its owner must repair it from
    /// the journal.
    pub(crate) fn of(endpoint: Arc<Endpoint>, prefix: &Prefix, messages: &[Cow<'_, Message>]) -> Self {
        if let Backend::Http(model) = endpoint.backend() {
            messages.iter().for_each(|message| model.learn_from_stored(message));
        }
        let mut conversation = Self::empty(endpoint, prefix, false);
        messages.iter().for_each(|message| conversation.push(message));
        conversation
    }

    fn empty(endpoint: Arc<Endpoint>, prefix: &Prefix, keeps_messages: bool) -> Self {
        let history = match endpoint.backend() {
            Backend::Http(model) => {
                let kept = keeps_messages.then(|| Box::new(Messages::new(prefix)));
                StoredMessages::Encoded(model.clone(), model.encoder(prefix), kept)
            }
            Backend::Host(model) => StoredMessages::Typed(model.clone(), Messages::new(prefix)),
        };
        Self {
            endpoint,
            history,
            call_ids: HashSet::new(),
            counted: (0, 0),
            is_outdated: false,
            has_new_images: false,
            needs_json_replies: false,
            has_quotable_call: false,
            unanswered: Vec::new(),
        }
    }

    /// How much of the context window the next request takes, in bytes of text.
    pub(crate) fn bytes(&self) -> usize {
        match &self.history {
            StoredMessages::Encoded(_, encoder, _) => encoder.weight(),
            StoredMessages::Typed(_, typed) => typed.weight,
        }
    }

    /// Records how many tokens the server counted for the conversation as it is now.
    pub(crate) fn calibrate(&mut self, tokens: u64) {
        self.counted = (tokens, self.bytes());
    }

    /// Takes over the server's count from the conversation that this one replaces, in proportion to their sizes.
    pub(crate) fn calibrate_like(&mut self, old: &Self) {
        self.calibrate((old.tokens() as f64 * self.bytes() as f64 / old.bytes().max(1) as f64) as u64);
    }

    /// Estimates the tokens of the next request. Some servers count too few, so a server's count can only raise the
    /// estimate.
    pub(crate) fn tokens(&self) -> u64 {
        let ((tokens, then), now) = (self.counted, self.bytes());
        tokens
            .saturating_add((now.saturating_sub(then) / BYTES_PER_TOKEN) as u64)
            .max((now / BYTES_PER_TOKEN) as u64)
    }

    pub(crate) fn endpoint(&self) -> &Arc<Endpoint> {
        &self.endpoint
    }

    /// Sends later requests to another model, for which the conversation is first encoded again.
    pub(crate) fn move_to(&mut self, endpoint: Arc<Endpoint>) {
        if !Arc::ptr_eq(&self.endpoint, &endpoint) {
            (self.endpoint, self.is_outdated, self.needs_json_replies) = (endpoint, true, false);
        }
    }

    /// Makes the next request fail with [`Repair::EncodeAgain`]. Call it when a message has changed since it was added.
    pub(crate) fn mark_outdated(&mut self) {
        self.is_outdated = true;
    }

    pub(crate) fn needs_json_replies(&self) -> bool {
        self.needs_json_replies
    }

    /// Holds all later replies to a JSON schema. Returns false if they were held to one already.
    pub(crate) fn require_json_replies(&mut self) -> bool {
        !std::mem::replace(&mut self.needs_json_replies, true)
    }

    pub(crate) fn has_quotable_call(&self) -> bool {
        self.has_quotable_call
    }

    pub(crate) fn push(&mut self, message: &Message) {
        match message {
            Message::Assistant(reply) => {
                for call in &reply.calls {
                    self.take_id(&call.id);
                }
            }
            Message::User { author: Author::Runtime, .. } => {}
            _ => self.has_quotable_call |= wire::text_calls::may_hold_a_call(message.text()),
        }
        match message {
            Message::Assistant(_) => self.unanswered.clear(),
            _ if self.endpoint.has_hook() => self.unanswered.push(Arc::new(message.clone())),
            _ => {}
        }
        // A message that was read from the journal may lack the bytes of its images.
        self.is_outdated |= !message.images().iter().all(Image::is_loaded);
        self.has_new_images |= !message.images().is_empty();
        match &mut self.history {
            StoredMessages::Encoded(model, encoder, kept) => {
                if !matches!(message, Message::Tool(_)) {
                    encoder.adopt(model.encoding());
                }
                encoder.push(message);
                kept.iter_mut().for_each(|kept| kept.push(message.clone()));
            }
            StoredMessages::Typed(model, typed) => {
                let mut message = message.clone();
                if !model.sees_images() {
                    message.replace_images(Unseen::ModelCannotSee);
                }
                typed.push(message);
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

    /// Marks a call's id as used, and returns whether it was still free.
    fn take_id(&mut self, id: &str) -> bool {
        self.call_ids.insert(self.call_ids.hasher().hash_one(id))
    }

    /// Encodes the conversation again, without the part that `repair` names. Returns false if the conversation does not
    /// keep its messages, or has no such part.
    pub(crate) fn repair(&mut self, repair: Repair) -> bool {
        let StoredMessages::Encoded(_, _, Some(kept)) = &self.history else { return false };
        let mut messages = Vec::from_iter(kept.messages.iter().map(|message| Message::clone(message)));
        if let Repair::LeaveOut(omission) = repair
            && !omission.apply_to_all(&mut messages)
        {
            return false;
        }
        let mut repaired = Self::new(self.endpoint.clone(), &kept.prefix);
        messages.iter().for_each(|message| repaired.push(message));
        *self = repaired;
        true
    }

    /// Asks the model for the next message, and repairs the conversation where the server needs that.
    pub(crate) async fn ask(&mut self, call: Call<'_>) -> Result<Reply, ModelError> {
        let mut repairs = 0..MAX_REPAIRS;
        loop {
            match self.request(call).await {
                Err(ModelError { repair: Some(repair), .. })
                    if repairs.next().is_some() && self.repair(repair) => {}
                outcome => return outcome,
            }
        }
    }

    /// Asks once, and leaves any repair to the caller. The future does not borrow the conversation.
    pub(crate) fn request<'a>(
        &mut self,
        call: Call<'a>,
    ) -> impl Future<Output = Result<Reply, ModelError>> + use<'a> {
        let (prepared, is_current) = match &self.history {
            StoredMessages::Encoded(model, encoder, _) => {
                let encoded = Encoded { body: encoder.body(), written: encoder.written() };
                let is_current = encoded.written.is_same_in(model.encoding());
                (PreparedRequest::Encoded(model.clone(), encoded), is_current)
            }
            StoredMessages::Typed(model, typed) => {
                (PreparedRequest::Typed(model.clone(), typed.clone()), true)
            }
        };
        let (endpoint, weight, is_current) =
            (self.endpoint.clone(), self.bytes(), is_current && !self.is_outdated);
        if is_current && std::mem::take(&mut self.has_new_images) && !endpoint.sees_images() {
            let warning = format!(
                "{} cannot see images, so it gets a note in place of each",
                endpoint.name_in_messages()
            );
            (call.observer)(Progress::Warning(warning));
        }
        let unanswered = self.unanswered.clone();
        async move {
            if is_current {
                endpoint.ask(&prepared, weight, &unanswered, call).await
            } else {
                Err(ModelError::outdated())
            }
        }
    }
}

/// The conversation at one moment, ready to be sent any number of times.
pub(super) enum PreparedRequest {
    Encoded(Arc<HttpModel>, Encoded),
    Typed(Arc<dyn ErasedModel>, Messages),
}

impl PreparedRequest {
    pub(super) async fn send(&self, call: &Call<'_>) -> Result<Reply, ModelError> {
        match self {
            Self::Encoded(model, encoded) => model.send(encoded, call).await,
            Self::Typed(model, Messages { prefix, messages, .. }) => {
                model.reply(Request { prefix, messages, call }).await
            }
        }
    }
}

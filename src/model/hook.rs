//! What a host's hook sees of a model call, and the trait through which an endpoint reaches that hook.

use std::sync::Arc;

use futures_util::future::BoxFuture;

use crate::base::id::SessionId;
use crate::transcript::{Message, Purpose, Reply};

/// A model call, as a [`Hook`](crate::Hook) sees it.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct ModelCall<'a> {
    /// The profile that pays for the call.
    pub profile: &'a str,
    /// The session that the call is made for. A sub-agent has a session of its own.
    pub session: &'a SessionId,
    /// Why the call is made.
    pub purpose: Purpose,
    /// The model's name.
    pub model: &'a str,
    /// The estimated size of the request, in tokens.
    pub input_tokens: u64,
    /// The messages since the model's latest reply, oldest first.
    pub new_messages: &'a [Arc<Message>],
}

/// An error is the reason why the hook refuses.
pub(crate) trait ModelHook: Send + Sync {
    fn holds_text(&self) -> bool;
    fn before_model<'a>(&'a self, call: &'a ModelCall<'a>) -> BoxFuture<'a, Result<(), String>>;
    fn after_model<'a>(
        &'a self,
        call: &'a ModelCall<'a>,
        reply: &'a mut Reply,
    ) -> BoxFuture<'a, Result<(), String>>;
}

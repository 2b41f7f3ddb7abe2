//! The trait with which a host watches and limits a session, and the deadline under which it is called.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::{ApprovalRequest, ToolContext};
use crate::base::id::SessionId;
use crate::base::secrets::{Scope, Secrets};
use crate::base::text::{self, clip};
use crate::base::timeout::within;
use crate::model::{ModelCall, ModelHook};
use crate::transcript::{Reply, ToolCall, ToolResult};

const MAX_REASON_BYTES: usize = 2048;

/// A host's code that runs before and after each model call and each tool call. Every method has a default that lets
/// things pass.
///
/// A method refuses by returning an error. It also refuses if it panics, or takes longer than `runtime.hook_timeout`.
/// The methods run on threads that sessions share, so they must not block.
///
/// ```
/// use sedulo::{ApprovalRequest, Decision, Hook, HookError, ToolContext};
///
/// struct AskBeforeRefunds;
///
/// impl Hook for AskBeforeRefunds {
///     async fn before_tool(&self, call: &ApprovalRequest, _: &ToolContext) -> Result<Decision, HookError> {
///         Ok(if call.tool == "refund" { Decision::Ask } else { Decision::Allow })
///     }
/// }
/// ```
#[expect(unused_variables, reason = "the defaults ignore their arguments")]
pub trait Hook: Send + Sync + 'static {
    /// Whether a reply's text reaches subscribers only after [`Hook::after_model`] has passed it. Otherwise they get its
    /// pieces as the model writes them.
    const HOLDS_TEXT: bool = false;

    /// Sees a user's message before it is stored, and may rewrite it.
    fn before_message(
        &self,
        profile: &str,
        session: &SessionId,
        text: &mut String,
    ) -> impl Future<Output = Result<(), HookError>> + Send {
        async { Ok(()) }
    }

    /// Sees a model call of any purpose before it is made.
    fn before_model(&self, call: &ModelCall<'_>) -> impl Future<Output = Result<(), HookError>> + Send {
        async { Ok(()) }
    }

    /// Sees a reply before it is stored, and may rewrite its text and its tool calls.
    fn after_model(
        &self,
        call: &ModelCall<'_>,
        reply: &mut Reply,
    ) -> impl Future<Output = Result<(), HookError>> + Send {
        async { Ok(()) }
    }

    /// Decides whether a tool call, or a goal's check, may run.
    fn before_tool(
        &self,
        call: &ApprovalRequest,
        context: &ToolContext,
    ) -> impl Future<Output = Result<Decision, HookError>> + Send {
        async { Ok(Decision::Allow) }
    }

    /// Sees a tool's result before it is stored, and may rewrite its text and its images.
    fn after_tool(
        &self,
        call: &ToolCall,
        context: &ToolContext,
        result: &mut ToolResult,
    ) -> impl Future<Output = Result<(), HookError>> + Send {
        async { Ok(()) }
    }
}

/// What a [`Hook`] says about a tool call.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Decision {
    /// Run the call. If the request says that it has no sandbox, this counts as [`Decision::Ask`].
    Allow,
    /// Run the call, even if the request says that it has no sandbox.
    AllowUnsandboxed,
    /// Refuse the call, and give the model this reason.
    Deny(String),
    /// Let the call wait for a person's approval.
    Ask,
}

/// Why a [`Hook`] refuses. Any error or string converts into it.
#[derive(Clone, Debug)]
pub struct HookError(String);

impl<E: std::fmt::Display> From<E> for HookError {
    fn from(cause: E) -> Self {
        Self(cause.to_string())
    }
}

type Hooked<'a, T = ()> = BoxFuture<'a, Result<T, HookError>>;

/// A form of [`Hook`] that can be used as a trait object. A method runs none of the host's code until it is polled.
pub(crate) trait ErasedHook: Send + Sync {
    fn holds_text(&self) -> bool;
    fn message<'a>(&'a self, profile: &'a str, session: &'a SessionId, text: &'a mut String) -> Hooked<'a>;
    fn request<'a>(&'a self, call: &'a ModelCall<'a>) -> Hooked<'a>;
    fn reply<'a>(&'a self, call: &'a ModelCall<'a>, reply: &'a mut Reply) -> Hooked<'a>;
    fn call<'a>(&'a self, call: &'a ApprovalRequest, context: &'a ToolContext) -> Hooked<'a, Decision>;
    fn result<'a>(
        &'a self,
        call: &'a ToolCall,
        context: &'a ToolContext,
        result: &'a mut ToolResult,
    ) -> Hooked<'a>;
}

impl<H: Hook> ErasedHook for H {
    fn holds_text(&self) -> bool {
        H::HOLDS_TEXT
    }

    fn message<'a>(&'a self, profile: &'a str, session: &'a SessionId, text: &'a mut String) -> Hooked<'a> {
        Box::pin(async move { self.before_message(profile, session, text).await })
    }

    fn request<'a>(&'a self, call: &'a ModelCall<'a>) -> Hooked<'a> {
        Box::pin(async move { self.before_model(call).await })
    }

    fn reply<'a>(&'a self, call: &'a ModelCall<'a>, reply: &'a mut Reply) -> Hooked<'a> {
        Box::pin(async move { self.after_model(call, reply).await })
    }

    fn call<'a>(&'a self, call: &'a ApprovalRequest, context: &'a ToolContext) -> Hooked<'a, Decision> {
        Box::pin(async move { self.before_tool(call, context).await })
    }

    fn result<'a>(
        &'a self,
        call: &'a ToolCall,
        context: &'a ToolContext,
        result: &'a mut ToolResult,
    ) -> Hooked<'a> {
        Box::pin(async move { self.after_tool(call, context, result).await })
    }
}

/// Calls a host's hook, and turns each way in which it can fail into the reason for a refusal.
pub(crate) struct HookRunner {
    hook: Box<dyn ErasedHook>,
    timeout: Duration,
    secrets: Arc<Secrets>,
}

impl HookRunner {
    pub(crate) fn new(hook: Box<dyn ErasedHook>, timeout: Duration, secrets: Arc<Secrets>) -> Self {
        Self { hook, timeout, secrets }
    }

    async fn run<T>(&self, hooked: Hooked<'_, T>) -> Result<T, String> {
        let reason = match within(self.timeout, AssertUnwindSafe(hooked).catch_unwind()).await {
            Some(Ok(Ok(value))) => return Ok(value),
            Some(Ok(Err(HookError(reason)))) => reason,
            Some(Err(panic)) => format!("the hook panicked: {}", text::of_panic(&*panic)),
            None => format!("the hook gave no answer within {:?} (`runtime.hook_timeout`)", self.timeout),
        };
        Err(clip(&self.secrets.redact(reason), MAX_REASON_BYTES).into_owned())
    }

    pub(crate) async fn before_message(
        &self,
        profile: &str,
        session: &SessionId,
        mut text: String,
    ) -> Result<String, String> {
        self.run(self.hook.message(profile, session, &mut text)).await?;
        Ok(text)
    }

    pub(super) async fn before_tool(&self, call: &ApprovalRequest, context: &ToolContext) -> Decision {
        self.run(self.hook.call(call, context)).await.unwrap_or_else(Decision::Deny)
    }

    pub(super) async fn after_tool(&self, call: &ToolCall, context: &ToolContext, result: &mut ToolResult) {
        let mut seen = result.clone();
        if let Err(reason) = self.run(self.hook.result(call, context, &mut seen)).await {
            let text = format!("error: the call ran, but its result is withheld: {reason}");
            *result = ToolResult::of(call, text, true);
            return;
        }
        if seen.text != result.text {
            let text = clip(&context.secrets.redact(seen.text), context.max_output_bytes).into_owned();
            result.text = if text.trim().is_empty() { "(no output)".to_owned() } else { text };
        }
        result.images = seen.images;
    }
}

impl ModelHook for HookRunner {
    fn holds_text(&self) -> bool {
        self.hook.holds_text()
    }

    fn before_model<'a>(&'a self, call: &'a ModelCall<'a>) -> BoxFuture<'a, Result<(), String>> {
        Box::pin(self.run(self.hook.request(call)))
    }

    fn after_model<'a>(
        &'a self,
        call: &'a ModelCall<'a>,
        reply: &'a mut Reply,
    ) -> BoxFuture<'a, Result<(), String>> {
        Box::pin(async move {
            let mut seen = reply.clone();
            self.run(self.hook.reply(call, &mut seen)).await?;
            if seen.text == reply.text && seen.calls == reply.calls {
                return Ok(());
            } else if seen.text.trim().is_empty() && seen.calls.is_empty() {
                return Err("the hook left the reply empty".to_owned());
            }
            // The reasoning may repeat what the hook has taken out, so it goes too.
            (reply.text, reply.calls, reply.reasoning) = (seen.text, seen.calls, Vec::new());
            reply.rewrite(|text| self.secrets.redact_within(Scope::Known, text));
            Ok(())
        })
    }
}

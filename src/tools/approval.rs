//! Asks a person about a tool call: whoever listens for the session's approvals, or anyone who reads the storage.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::{Notify, mpsc, oneshot};

use super::hook::HookRunner;
use super::waiting_list::WaitingList;
use crate::base::clock::{Clock, between};
use crate::base::id::{SessionId, random_name};
use crate::config::Settings;
use crate::journal::{Answer, Question};
use crate::storage::WaitingCalls;
use crate::transcript::ToolCall;

/// A call that is about to run.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ApprovalRequest {
    /// The session that makes the call. For a sub-agent's call, this is the session that the host opened.
    pub session: SessionId,
    /// The session's profile.
    pub profile: String,
    /// The tool's name, or `check` for a goal's check.
    pub tool: String,
    /// The id that the model's call has in events. A goal's check has none.
    pub call_id: Option<String>,
    /// The arguments, as JSON.
    pub arguments: String,
    /// If the call is a command that would run without a sandbox, the reason why there is none.
    pub unsandboxed: Option<String>,
}

impl ApprovalRequest {
    /// Returns the shell command, if the call is to the tool `terminal` or is a goal's check.
    pub fn command(&self) -> Option<String> {
        let arguments: Value = serde_json::from_str(&self.arguments).ok()?;
        let is_command = matches!(self.tool.as_str(), "terminal" | "check");
        arguments["command"].as_str().filter(|_| is_command).map(str::to_owned)
    }

    fn kind(&self) -> CallKind {
        let arguments = matches!(self.tool.as_str(), "terminal" | "check").then(|| {
            let Ok(Value::Object(mut arguments)) = serde_json::from_str(&self.arguments) else {
                return self.arguments.clone();
            };
            arguments.remove("timeout");
            arguments.sort_keys();
            Value::Object(arguments).to_string()
        });
        CallKind { tool: self.tool.clone(), arguments, is_unsandboxed: self.unsandboxed.is_some() }
    }
}

/// The calls that one answer of "always" covers.
#[derive(PartialEq, Eq, Hash)]
struct CallKind {
    tool: String,
    /// A command's arguments. One command says nothing about what another may do, so each is allowed by itself.
    arguments: Option<String>,
    is_unsandboxed: bool,
}

/// For how long a person has allowed a call.
#[derive(Debug, PartialEq, Eq)]
enum Consent {
    Once,
    Always,
}

/// The calls that wait for approval, in one session or in a whole runtime. Calls are sent here for as long as this is
/// held.
#[derive(Debug)]
pub struct Approvals(mpsc::Receiver<Approval>);

impl Approvals {
    /// Waits for the next call. Returns `None` once a newer `Approvals` has replaced this one.
    pub async fn next(&mut self) -> Option<Approval> {
        self.0.recv().await
    }
}

/// One call that waits for approval. Dropping this refuses the call.
#[derive(Debug)]
#[non_exhaustive]
pub struct Approval {
    /// The call that needs approval.
    pub request: ApprovalRequest,
    answer: oneshot::Sender<Consent>,
}

impl Approval {
    /// Lets the call run.
    pub fn allow(self) {
        let _ = self.answer.send(Consent::Once);
    }

    /// Lets the call run, and later calls like it in this session and its sub-agents, without asking again. For a
    /// [command](ApprovalRequest::command) those are calls of the same command, and otherwise all calls of the tool.
    ///
    /// This is not stored: it lasts while the session is loaded or has a handle. The host's hook can still deny a call.
    pub fn allow_always(self) {
        let _ = self.answer.send(Consent::Always);
    }

    /// Whether the call is still waiting. It stops waiting when it is answered elsewhere, its turn is cancelled, or
    /// `approvals.timeout` has passed.
    pub fn is_waiting(&self) -> bool {
        !self.answer.is_closed()
    }
}

/// The channel to whoever holds the latest [`Approvals`].
#[derive(Default)]
struct ApprovalListener(Mutex<Option<mpsc::Sender<Approval>>>);

impl ApprovalListener {
    /// Makes a new [`Approvals`], which replaces any earlier one.
    fn attend(&self) -> Approvals {
        let (sender, receiver) = mpsc::channel(1);
        *self.0.lock() = Some(sender);
        Approvals(receiver)
    }

    fn sender(&self) -> Option<mpsc::Sender<Approval>> {
        self.0.lock().clone().filter(|sender| !sender.is_closed())
    }
}

/// The host's hook, the runtime-wide listener and the list of waiting calls, which all sessions share.
pub(crate) struct RuntimeApprovals {
    pub(crate) hook: Option<Arc<HookRunner>>,
    pub(crate) waiting: WaitingList,
    listener: ApprovalListener,
    /// Notified of each new listener, so that it is offered the calls that have had none.
    has_new_listener: Notify,
    is_serving: bool,
}

impl RuntimeApprovals {
    pub(crate) fn new(
        hook: Option<Arc<HookRunner>>,
        storage: Arc<dyn WaitingCalls>,
        clock: Clock,
        is_serving: bool,
    ) -> Arc<Self> {
        let (listener, has_new_listener) = Default::default();
        Arc::new(Self {
            hook,
            waiting: WaitingList::new(storage, clock),
            listener,
            has_new_listener,
            is_serving,
        })
    }

    pub(crate) fn attend(&self) -> Approvals {
        let approvals = self.listener.attend();
        self.has_new_listener.notify_waiters();
        approvals
    }
}

/// Decides on the calls of one session and of its sub-agents.
pub(crate) struct SessionApprovals {
    session: SessionId,
    runtime_approvals: Arc<RuntimeApprovals>,
    own: ApprovalListener,
    always_allowed: Mutex<HashSet<CallKind>>,
}

impl SessionApprovals {
    pub(crate) fn new(session: SessionId, runtime_approvals: Arc<RuntimeApprovals>) -> Arc<Self> {
        Arc::new(Self {
            session,
            runtime_approvals,
            own: ApprovalListener::default(),
            always_allowed: Mutex::default(),
        })
    }

    pub(crate) fn hook(&self) -> Option<&Arc<HookRunner>> {
        self.runtime_approvals.hook.as_ref()
    }

    pub(crate) fn attend(&self) -> Approvals {
        let approvals = self.own.attend();
        self.runtime_approvals.has_new_listener.notify_waiters();
        approvals
    }

    /// Whether an answer to a question can be expected.
    pub(crate) fn is_attended(&self, settings: &Settings) -> bool {
        settings.approvals.wait.unwrap_or(self.runtime_approvals.is_serving) || self.listener().is_some()
    }

    /// The session's own listener, or else the runtime's.
    pub(crate) fn listener(&self) -> Option<mpsc::Sender<Approval>> {
        self.own.sender().or_else(|| self.runtime_approvals.listener.sender())
    }

    /// The error for commands that have no sandbox, for the given reason, when nobody can approve them.
    pub(crate) fn unattended(reason: &str) -> String {
        format!(
            "commands cannot be sandboxed here, since {reason}, and nobody is there to approve them. Choose another \
             workspace or home, or opt out with --no-sandbox (`sandbox.enabled = false`)"
        )
    }

    pub(crate) fn request(
        &self,
        profile: &str,
        call: &ToolCall,
        unsandboxed: Option<String>,
    ) -> ApprovalRequest {
        ApprovalRequest {
            session: self.session.clone(),
            profile: profile.to_owned(),
            tool: call.name.clone(),
            call_id: Some(call.id.clone()).filter(|id| !id.is_empty()),
            arguments: call.arguments.clone(),
            unsandboxed,
        }
    }

    pub(super) fn question(&self, unsandboxed: Option<String>, settings: &Settings) -> Question {
        let at = self.runtime_approvals.waiting.clock.now();
        Question { id: random_name(), unsandboxed, at, timeout: settings.approvals.timeout.0 }
    }

    pub(super) fn always_allows(&self, request: &ApprovalRequest) -> bool {
        self.always_allowed.lock().contains(&request.kind())
    }

    /// Lists a call that is in no journal, for as long as this waits for its answer. The error is what to tell the model.
    pub(super) async fn ask_in_passing(
        &self,
        question: &Question,
        request: &ApprovalRequest,
    ) -> Result<(), String> {
        let _unlist = UnlistOnDrop(self.runtime_approvals.clone(), question.id.clone());
        let listed = self.runtime_approvals.waiting.add(question, request, false).await;
        listed.map_err(|error| format!("not run, because its approval could not be asked for: {error}"))?;
        let answer = self.answer_to(question, request).await.unwrap_or(Answer::Denied);
        question.refusal(answer).map_or(Ok(()), Err)
    }

    /// Waits for the first answer to a listed call: from the listener, through the storage, or from its timeout. Returns
    /// `None` if the call is no longer listed as this runtime's.
    pub(crate) async fn answer_to(&self, question: &Question, request: &ApprovalRequest) -> Option<Answer> {
        let list = &self.runtime_approvals.waiting;
        let time_left = between(list.clock.now(), question.expires_at()).min(question.timeout);
        let (deadline, mut stored) = (list.clock.elapsed().plus(time_left), list.expect(&question.id));
        if let Ok(Some(answer)) = list.storage.answer_of(&question.id).await {
            return Some(answer);
        }
        let (answer, consent) = tokio::select! {
            biased;
            answer = &mut stored.answer => return answer.ok(),
            () = list.clock.sleep_until_elapsed(deadline) => (Answer::TimedOut, None),
            consent = self.offer(request) => (if consent.is_some() { Answer::Allowed } else { Answer::Denied }, consent),
        };
        let answer = list.storage.propose_answer(&question.id, answer).await.ok().flatten().unwrap_or(answer);
        if answer == Answer::Allowed && consent == Some(Consent::Always) {
            self.always_allowed.lock().insert(request.kind());
        }
        Some(answer)
    }

    /// Offers a call to the listener, as soon as there is one. Returns `None` if that refuses it.
    async fn offer(&self, request: &ApprovalRequest) -> Option<Consent> {
        let listener = loop {
            let has_new_listener = self.runtime_approvals.has_new_listener.notified();
            match self.listener() {
                Some(listener) => break listener,
                None => has_new_listener.await,
            }
        };
        let (answer, consent) = oneshot::channel();
        listener.send(Approval { request: request.clone(), answer }).await.ok()?;
        drop(listener);
        consent.await.ok()
    }
}

/// Takes the call with this id off the list.
struct UnlistOnDrop(Arc<RuntimeApprovals>, String);

impl Drop for UnlistOnDrop {
    fn drop(&mut self) {
        let (approvals, id) = (self.0.clone(), std::mem::take(&mut self.1));
        if let Ok(executor) = tokio::runtime::Handle::try_current() {
            executor.spawn(async move { approvals.waiting.remove(&id).await });
        }
    }
}

impl fmt::Debug for SessionApprovals {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("SessionApprovals").field(&self.session).finish()
    }
}

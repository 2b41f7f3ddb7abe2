//! Decides whether a tool call may run. The host's hook is asked first, and then whoever listens for the session's
//! approvals.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};

use crate::base::id::SessionId;
use crate::base::timeout::within;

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

/// What a host's hook says about a call.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Decision {
    /// Run the call. If the request says that it has no sandbox, this counts as [`Decision::Ask`].
    Allow,
    /// Run the call, even if the request says that it has no sandbox.
    AllowUnsandboxed,
    /// Refuse the call, and give the model this reason.
    Deny(String),
    /// Ask whoever holds the session's [`Approvals`]. If nobody does, the call is refused.
    Ask,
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

    /// Whether the call is still waiting. It stops waiting when its turn is cancelled or `approvals.timeout` has
    /// passed.
    pub fn is_waiting(&self) -> bool {
        !self.answer.is_closed()
    }
}

pub(crate) type Hook = Arc<dyn Fn(&ApprovalRequest) -> Decision + Send + Sync>;

/// The channel to whoever holds the latest [`Approvals`].
#[derive(Default)]
pub(crate) struct ApprovalListener(Mutex<Option<mpsc::Sender<Approval>>>);

impl ApprovalListener {
    /// Makes a new [`Approvals`], which replaces any earlier one.
    pub(crate) fn attend(&self) -> Approvals {
        let (sender, receiver) = mpsc::channel(1);
        *self.0.lock() = Some(sender);
        Approvals(receiver)
    }

    fn sender(&self) -> Option<mpsc::Sender<Approval>> {
        self.0.lock().clone().filter(|sender| !sender.is_closed())
    }
}

/// The host's hook and the runtime-wide listener, which all sessions share.
pub(crate) struct RuntimeApprovals {
    pub(crate) hook: Option<Hook>,
    pub(crate) listener: ApprovalListener,
}

/// Decides on the calls of one session and of its sub-agents.
pub(crate) struct SessionApprovals {
    session: SessionId,
    runtime_approvals: Arc<RuntimeApprovals>,
    pub(crate) own: ApprovalListener,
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

    pub(crate) fn has_hook(&self) -> bool {
        self.runtime_approvals.hook.is_some()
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

    /// Asks the hook, and then a person if the hook says so or `must_ask` is set. The error is what to tell the model.
    pub(super) async fn decide(
        &self,
        request: impl FnOnce(SessionId) -> ApprovalRequest,
        must_ask: bool,
        timeout: Duration,
    ) -> Result<(), String> {
        let request = request(self.session.clone());
        match self.runtime_approvals.hook.as_ref().map_or(Decision::Ask, |hook| hook(&request)) {
            Decision::Allow if !must_ask && request.unsandboxed.is_none() => return Ok(()),
            Decision::AllowUnsandboxed if !must_ask => return Ok(()),
            Decision::Deny(reason) => return Err(format!("denied, and not run: {reason}")),
            Decision::Allow | Decision::AllowUnsandboxed | Decision::Ask => {}
        }
        let kind = request.kind();
        if self.always_allowed.lock().contains(&kind) {
            return Ok(());
        }
        let listener = self.listener().ok_or_else(|| match &request.unsandboxed {
            Some(reason) => format!("refused: {}", Self::unattended(reason)),
            None => "refused: this call needs approval, and nobody is there to give it".to_owned(),
        })?;
        let (answer, approval) = oneshot::channel();
        let asking = async {
            listener.send(Approval { request, answer }).await.ok()?;
            approval.await.ok()
        };
        match within(timeout, asking).await {
            Some(Some(consent)) => {
                self.always_allowed.lock().extend((consent == Consent::Always).then_some(kind));
                Ok(())
            }
            Some(None) => {
                Err("denied by the user, and not run. Do not try it another way; ask them".to_owned())
            }
            None => Err(format!("refused: nobody approved it within {timeout:?} (`approvals.timeout`)")),
        }
    }
}

impl fmt::Debug for SessionApprovals {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("SessionApprovals").field(&self.session).finish()
    }
}

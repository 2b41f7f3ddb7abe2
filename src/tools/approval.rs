//! Deciding whether a call may run: the host's hook first, and then whoever attends the session.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};

use crate::base::id::SessionId;
use crate::base::timeout::within;

/// A call that is about to run.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ApprovalRequest {
    /// The session. For a sub-agent's call, the session that the host opened.
    pub session: SessionId,
    /// Its profile.
    pub profile: String,
    /// The tool, or `check` for a goal's check.
    pub tool: String,
    /// The arguments, as JSON.
    pub arguments: String,
    /// Set for a command that would run with no sandbox, to the reason.
    pub unsandboxed: Option<String>,
}

/// What a host's hook says about a call.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Decision {
    /// Run it, with no sandbox if the request says so.
    Allow,
    /// Refuse it, and tell the model this.
    Deny(String),
    /// Leave it to whoever holds the session's [`Approvals`]. With nobody there, it is refused.
    Ask,
}

/// The calls that wait for consent, of one session or of a whole runtime. While this is held, they are attended.
#[derive(Debug)]
pub struct Approvals(mpsc::Receiver<Approval>);

impl Approvals {
    /// Waits for the next. `None` once another `Approvals` has taken over.
    pub async fn next(&mut self) -> Option<Approval> {
        self.0.recv().await
    }
}

/// One call that waits for consent. Dropping it refuses the call.
#[derive(Debug)]
#[non_exhaustive]
pub struct Approval {
    /// The call.
    pub request: ApprovalRequest,
    answer: oneshot::Sender<()>,
}

impl Approval {
    /// Lets it run.
    pub fn allow(self) {
        let _ = self.answer.send(());
    }

    /// Whether it still waits: not once its turn is cancelled, or `approvals.timeout` has passed.
    pub fn is_waiting(&self) -> bool {
        !self.answer.is_closed()
    }
}

pub(crate) type Hook = Arc<dyn Fn(&ApprovalRequest) -> Decision + Send + Sync>;

/// Whoever holds the latest [`Approvals`].
#[derive(Default)]
pub(crate) struct ApprovalListener(Mutex<Option<mpsc::Sender<Approval>>>);

impl ApprovalListener {
    pub(crate) fn attend(&self) -> Approvals {
        let (sender, receiver) = mpsc::channel(1);
        *self.0.lock() = Some(sender);
        Approvals(receiver)
    }

    fn present(&self) -> Option<mpsc::Sender<Approval>> {
        self.0.lock().clone().filter(|sender| !sender.is_closed())
    }
}

/// What all desks of a runtime share.
pub(crate) struct RuntimeApprovals {
    pub(crate) hook: Option<Hook>,
    pub(crate) listener: ApprovalListener,
}

/// Where a session's calls, and its sub-agents', are decided.
pub(crate) struct SessionApprovals {
    session: SessionId,
    runtime_approvals: Arc<RuntimeApprovals>,
    pub(crate) own: ApprovalListener,
}

impl SessionApprovals {
    pub(crate) fn new(session: SessionId, runtime_approvals: Arc<RuntimeApprovals>) -> Arc<Self> {
        Arc::new(Self { session, runtime_approvals, own: ApprovalListener::default() })
    }

    pub(crate) fn has_hook(&self) -> bool {
        self.runtime_approvals.hook.is_some()
    }

    pub(crate) fn listener(&self) -> Option<mpsc::Sender<Approval>> {
        self.own.present().or_else(|| self.runtime_approvals.listener.present())
    }

    pub(crate) fn unattended(reason: &str) -> String {
        format!(
            "commands cannot be sandboxed here, since {reason}, and nobody is there to approve them. Choose another \
             workspace or home, or opt out with --no-sandbox (`sandbox.enabled = false`)"
        )
    }

    /// The error is what to tell the model.
    pub(super) async fn decide(
        &self,
        request: impl FnOnce(SessionId) -> ApprovalRequest,
        must_ask: bool,
        patience: Duration,
    ) -> Result<(), String> {
        let request = request(self.session.clone());
        match self.runtime_approvals.hook.as_ref().map_or(Decision::Ask, |hook| hook(&request)) {
            Decision::Allow if !must_ask => return Ok(()),
            Decision::Deny(reason) => return Err(format!("denied, and not run: {reason}")),
            Decision::Allow | Decision::Ask => {}
        }
        let listener = self.listener().ok_or_else(|| match &request.unsandboxed {
            Some(reason) => format!("refused: {}", Self::unattended(reason)),
            None => "refused: this call needs approval, and nobody is there to give it".to_owned(),
        })?;
        let (answer, consent) = oneshot::channel();
        let asking =
            async { listener.send(Approval { request, answer }).await.is_ok() && consent.await.is_ok() };
        match within(patience, asking).await {
            Some(true) => Ok(()),
            Some(false) => {
                Err("denied by the user, and not run. Do not try it another way; ask them".to_owned())
            }
            None => Err(format!("refused: nobody approved it within {patience:?} (`approvals.timeout`)")),
        }
    }
}

impl fmt::Debug for SessionApprovals {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Desk").field(&self.session).finish()
    }
}

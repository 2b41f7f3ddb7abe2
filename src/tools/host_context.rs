//! What a call of the host's own code knows beyond its session: the metadata, the root session, and the state of that
//! one call.

use std::fmt::Debug;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use tokio_util::sync::CancellationToken;

use super::ToolContext;
use crate::base::id::SessionId;
use crate::base::metadata::Metadata;
use crate::base::text::clip;

const MAX_PROGRESS_BYTES: usize = 2 << 10;

/// Receives the progress that the calls of one session report.
pub(crate) trait ProgressListener: Send + Sync + Debug {
    fn progressed(&self, call_id: &str, name: &str, text: String);
}

/// The part of a [`ToolContext`] that only the host's tools and checks use.
#[derive(Clone, Debug, Default)]
pub(crate) struct HostContext {
    pub(crate) metadata: Metadata,
    /// The session that the host opened. It is `None` for background work, which has no sub-agents.
    pub(crate) root: Option<SessionId>,
    pub(crate) listener: Option<Arc<dyn ProgressListener>>,
    /// It is set only in the context that is made for one call.
    pub(crate) call: Option<Arc<CallState>>,
}

#[derive(Debug)]
pub(crate) struct CallState {
    id: String,
    name: String,
    pub(super) cancelled: CancellationToken,
    has_returned: AtomicBool,
}

impl HostContext {
    /// Runs the call. If this future is dropped first, whatever holds a clone of the context sees the cancellation.
    pub(super) async fn watch<T>(&self, running: impl Future<Output = T>) -> T {
        let on_drop = self.call.as_ref().map(|call| call.cancelled.clone().drop_guard());
        let output = running.await;
        if let Some((call, on_drop)) = self.call.as_ref().zip(on_drop) {
            call.has_returned.store(true, Relaxed);
            on_drop.disarm();
        }
        output
    }
}

impl ToolContext {
    /// Makes the context for one call of the host's own code.
    pub(super) fn for_call(&self, id: &str, name: &str) -> Self {
        let (id, name, cancelled) = (id.to_owned(), name.to_owned(), CancellationToken::new());
        let mut context = self.clone();
        context.host.call = Some(Arc::new(CallState { id, name, cancelled, has_returned: false.into() }));
        context
    }

    /// The session that the host opened. It differs from [`ToolContext::session`] when a sub-agent makes the call.
    pub fn root_session(&self) -> &SessionId {
        self.host.root.as_ref().unwrap_or(&self.session)
    }

    /// The metadata that the host gave the root session.
    pub fn metadata(&self) -> &Metadata {
        &self.host.metadata
    }

    /// The id of this call in the session's events. It is empty for a check.
    pub fn call_id(&self) -> &str {
        self.host.call.as_ref().map_or("", |call| &call.id)
    }

    /// Sends the session's subscribers a [`ToolProgress`](crate::EventKind::ToolProgress) event with up to 2 KiB of
    /// text. The model does not see it, and it is not stored. It does nothing once the call is over.
    pub fn progress(&self, text: impl Into<String>) {
        if let Some((call, listener)) = self.host.call.as_ref().zip(self.host.listener.as_ref())
            && !call.has_returned.load(Relaxed)
            && !call.cancelled.is_cancelled()
        {
            let text = self.secrets.redact(text.into());
            listener.progressed(&call.id, &call.name, clip(&text, MAX_PROGRESS_BYTES).into_owned());
        }
    }

    /// Whether the call was stopped before it returned, as by a cancelled turn, a timeout or a shutdown.
    ///
    /// The call's own future is dropped then. Give a clone of the context to any thread or task that the call starts,
    /// so that it can stop too.
    pub fn is_cancelled(&self) -> bool {
        self.host.call.as_ref().is_some_and(|call| call.cancelled.is_cancelled())
    }

    /// Waits until [`ToolContext::is_cancelled`] holds. If the call returns first, it never does.
    pub async fn cancelled(&self) {
        match &self.host.call {
            Some(call) => call.cancelled.cancelled().await,
            None => std::future::pending().await,
        }
    }
}

//! The tool calls that wait for approval. They are kept in storage, so every server that shares the storage can
//! list and decide them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use schemars::JsonSchema;
use sedulo::{Approval, Result, Runtime, SessionId, Table};
use serde::{Deserialize, Serialize};
use tokio::sync::{Notify, watch};

use super::tokens::random;

/// How long a stored call lasts unless it is renewed. A server keeps renewing its own calls, so those of a server
/// that has died expire.
const LIFETIME: Duration = Duration::from_secs(30);
/// How often to look in storage for calls and decisions from other servers.
const POLL: Duration = Duration::from_secs(1);

/// A tool call that waits for approval.
#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct WaitingCall {
    pub id: String,
    pub profile: String,
    pub session: SessionId,
    /// The tool's name, or `check` for a goal's check.
    pub tool: String,
    /// The arguments, as JSON.
    pub arguments: String,
    /// Why the command would run with no sandbox. It is null for any other call.
    pub unsandboxed: Option<String>,
}

/// A call as it is stored. `allowed` is `None` until someone decides.
#[derive(Serialize, Deserialize)]
struct StoredCall {
    call: WaitingCall,
    allowed: Option<bool>,
}

pub struct PendingApprovals {
    table: Table<StoredCall>,
    /// Notified when this server changes the table, so that its own changes are seen without waiting for a poll.
    changed: Notify,
    /// The list of waiting calls that the event streams watch.
    shown: watch::Sender<Vec<WaitingCall>>,
}

impl PendingApprovals {
    pub fn start(runtime: &Runtime) -> Arc<Self> {
        let table = runtime.table("sedulo approvals").expiring_after(LIFETIME);
        let pending = Arc::new(Self { table, changed: Notify::new(), shown: watch::Sender::default() });
        let (mut approvals, listener) = (runtime.approvals(), pending.clone());
        tokio::spawn(async move {
            while let Some(approval) = approvals.next().await {
                tokio::spawn(listener.clone().wait_for_decision(approval));
            }
        });
        tokio::spawn(pending.clone().keep_publishing());
        pending
    }

    pub async fn waiting(&self) -> Result<Vec<WaitingCall>> {
        let records = self.table.all().await?.into_iter().map(|(_, record)| record);
        Ok(records.filter(|record| record.allowed.is_none()).map(|record| record.call).collect())
    }

    /// Subscribes to the list of waiting calls. The list is not refreshed while nobody watches it, so this
    /// refreshes it first.
    pub async fn watch(&self) -> Result<watch::Receiver<Vec<WaitingCall>>> {
        let mut watcher = self.shown.subscribe();
        self.publish().await?;
        watcher.mark_changed();
        Ok(watcher)
    }

    async fn publish(&self) -> Result<()> {
        let waiting = self.waiting().await?;
        self.shown.send_if_modified(|shown| std::mem::replace(shown, waiting) != *shown);
        Ok(())
    }

    /// Stores a decision. Returns `false` if the call was no longer waiting.
    pub async fn decide(&self, call: WaitingCall, allowed: bool) -> Result<bool> {
        let [open, decided] = [None, Some(allowed)].map(|allowed| StoredCall { call: call.clone(), allowed });
        let was_open = self.table.swap(&call.id, Some(&open), Some(&decided)).await;
        self.changed.notify_waiters();
        was_open
    }

    async fn keep_publishing(self: Arc<Self>) {
        loop {
            let changed = self.changed.notified();
            if !self.shown.is_closed() {
                let _ = self.publish().await;
            }
            let _ = tokio::time::timeout(POLL, changed).await;
        }
    }

    /// Stores a call, renews it until it is decided or stops waiting, and then removes it. A storage failure only
    /// delays the decision, and the call's own timeout limits that delay.
    async fn wait_for_decision(self: Arc<Self>, approval: Approval) {
        let (Ok(id), request) = (random::<8>(), approval.request.clone()) else { return };
        let (profile, session, tool, arguments) =
            (request.profile, request.session, request.tool, request.arguments);
        let call = WaitingCall {
            id: id.clone(),
            profile,
            session,
            tool,
            arguments,
            unsandboxed: request.unsandboxed,
        };
        let (mut record, mut renewed) = (StoredCall { call, allowed: None }, Instant::now());
        while approval.is_waiting() && record.allowed.is_none() {
            let changed = self.changed.notified();
            match self.table.get(&id).await {
                Ok(Some(found)) if found.allowed.is_some() => {
                    record = found;
                    break;
                }
                Ok(found) if found.is_none() || renewed.elapsed() > LIFETIME / 3 => {
                    renewed = Instant::now();
                    if let Ok(true) = self.table.swap(&id, found.as_ref(), Some(&record)).await {
                        self.changed.notify_waiters();
                    }
                }
                _ => {}
            }
            let _ = tokio::time::timeout(POLL, changed).await;
        }
        if record.allowed == Some(true) {
            approval.allow();
        }
        let _ = self.table.swap(&id, Some(&record), None).await;
    }
}

//! Calls that wait for consent. They are posted in the storage, so that any server on it can list and decide them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use schemars::JsonSchema;
use sedulo::{Approval, Result, Runtime, SessionId, Table};
use serde::{Deserialize, Serialize};
use tokio::sync::{Notify, watch};

use super::tokens::random;

/// A server renews its postings, so those of one that died go by themselves.
const LIFETIME: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_secs(1);

/// A call that waits for consent.
#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct WaitingCall {
    pub id: String,
    pub profile: String,
    pub session: SessionId,
    /// The tool, or `check` for a goal's check.
    pub tool: String,
    /// The arguments, as JSON.
    pub arguments: String,
    /// Set for a command that would run with no sandbox, to the reason.
    pub unsandboxed: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Posting {
    call: WaitingCall,
    allowed: Option<bool>,
}

pub struct PendingApprovals {
    table: Table<Posting>,
    /// Told of this server's own changes, which then need no poll.
    changed: Notify,
    shown: watch::Sender<Vec<WaitingCall>>,
}

impl PendingApprovals {
    pub fn start(runtime: &Runtime) -> Arc<Self> {
        let table = runtime.table("sedulo approvals").expiring_after(LIFETIME);
        let board = Arc::new(Self { table, changed: Notify::new(), shown: watch::Sender::default() });
        let (mut approvals, attending) = (runtime.approvals(), board.clone());
        tokio::spawn(async move {
            while let Some(approval) = approvals.next().await {
                tokio::spawn(attending.clone().attend(approval));
            }
        });
        tokio::spawn(board.clone().keep_showing());
        board
    }

    pub async fn waiting(&self) -> Result<Vec<WaitingCall>> {
        let postings = self.table.all().await?.into_iter().map(|(_, posting)| posting);
        Ok(postings.filter(|posting| posting.allowed.is_none()).map(|posting| posting.call).collect())
    }

    /// Nothing is looked up while nobody watches, so what was last shown may be old.
    pub async fn watch(&self) -> Result<watch::Receiver<Vec<WaitingCall>>> {
        let mut watcher = self.shown.subscribe();
        self.show().await?;
        watcher.mark_changed();
        Ok(watcher)
    }

    async fn show(&self) -> Result<()> {
        let waiting = self.waiting().await?;
        self.shown.send_if_modified(|shown| std::mem::replace(shown, waiting) != *shown);
        Ok(())
    }

    /// Returns whether it still waited.
    pub async fn decide(&self, call: WaitingCall, allowed: bool) -> Result<bool> {
        let [open, decided] = [None, Some(allowed)].map(|allowed| Posting { call: call.clone(), allowed });
        let was_open = self.table.swap(&call.id, Some(&open), Some(&decided)).await;
        self.changed.notify_waiters();
        was_open
    }

    async fn keep_showing(self: Arc<Self>) {
        loop {
            let changed = self.changed.notified();
            if !self.shown.is_closed() {
                let _ = self.show().await;
            }
            let _ = tokio::time::timeout(POLL, changed).await;
        }
    }

    /// A failure of the storage only delays the decision. The call's own timeout bounds that.
    async fn attend(self: Arc<Self>, approval: Approval) {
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
        let (mut posting, mut renewed) = (Posting { call, allowed: None }, Instant::now());
        while approval.is_waiting() && posting.allowed.is_none() {
            let changed = self.changed.notified();
            match self.table.get(&id).await {
                Ok(Some(found)) if found.allowed.is_some() => {
                    posting = found;
                    break;
                }
                Ok(found) if found.is_none() || renewed.elapsed() > LIFETIME / 3 => {
                    renewed = Instant::now();
                    if let Ok(true) = self.table.swap(&id, found.as_ref(), Some(&posting)).await {
                        self.changed.notify_waiters();
                    }
                }
                _ => {}
            }
            let _ = tokio::time::timeout(POLL, changed).await;
        }
        if posting.allowed == Some(true) {
            approval.allow();
        }
        let _ = self.table.swap(&id, Some(&posting), None).await;
    }
}

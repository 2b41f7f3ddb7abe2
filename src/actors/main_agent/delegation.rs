//! Runs sub-agents. Each is a session of its own that draws on its parent's budget, and is closed when the parent stops
//! waiting for it.

use std::fmt;
use std::sync::Arc;

use tokio::sync::oneshot;
use tokio_util::task::task_tracker::TaskTrackerToken;

use crate::actors::shared::delivery::open;
use crate::actors::shared::forwarding::submit;
use crate::actors::shared::messages::Request;
use crate::actors::shared::services::Services;
use crate::actors::shared::session_entry::SessionEntry;
use crate::actors::shared::session_tree::SessionTree;
use crate::base::error::{Error, Result};
use crate::base::id::SessionId;
use crate::events::EventKind;
use crate::journal::{GIVE_UP, TODO};
use crate::storage::{Header, MemoryScope, Pending};
use crate::tools::{Delegate, ProgressListener, Writes};
use crate::transcript::{Prefix, Turn};

/// A session as its tools reach it: `delegate_task` to start sub-agents, and the host's tools to report progress.
pub(crate) struct Parent {
    pub(crate) services: Arc<Services>,
    pub(crate) entry: Arc<SessionEntry>,
}

impl Delegate for Parent {
    fn reserve(&self, children: usize) -> Result<(), String> {
        let most = self.entry.profile.settings.delegation.max_children;
        let mut budget = self.entry.tree.budget.lock();
        if self.entry.tree.depth >= self.entry.profile.settings.delegation.max_depth {
            return Err(
                "sub-agents cannot be nested this deep (`delegation.max_depth`); do the work yourself"
                    .to_owned(),
            );
        } else if budget.children + children > most {
            return Err(format!(
                "a turn may start {most} sub-agents, and {} are left",
                most.saturating_sub(budget.children)
            ));
        }
        budget.children += children;
        Ok(())
    }

    fn run(&self, task: String, writes: &Writes) -> Pending<(SessionId, Turn)> {
        let under_way = writes.begin();
        let (services, parent) = (self.services.clone(), self.entry.clone());
        Box::pin(async move {
            let tree = SessionTree { depth: parent.tree.depth + 1, ..parent.tree.clone() };
            let header = services.reread(|storage| storage.header(&parent.profile.name, &parent.id)).await?;
            let is_deepest = tree.depth >= parent.profile.settings.delegation.max_depth;
            // A sub-agent's task does not come from the user, so it has nothing to remember about the user. Nor
            // does it have a goal.
            let tools = header.prefix.tools.iter().filter(|tool| {
                let would_go_too_deep = is_deepest && tool.name == "delegate_task";
                !["memory", GIVE_UP, TODO].contains(&&*tool.name) && !would_go_too_deep
            });
            let entry =
                services.sessions.entry_in(&parent.profile, SessionId::random(), &parent.worker, |_| tree);
            let header = Header {
                id: entry.id.clone(),
                created: services.clock.now(),
                prefix: Prefix { tools: tools.cloned().collect(), system: header.prefix.system },
                scope: MemoryScope { parent: Some(parent.id.clone()), ..header.scope },
                ..header
            };
            let _close_on_drop = CloseOnDrop { services: services.clone(), entry: entry.clone(), under_way };
            open(&services, &entry, header).await?;
            let (waiter, turn) = oneshot::channel();
            submit(&services, &entry, Request::UserMessage(task.into(), waiter)).await?;
            Ok((entry.id.clone(), turn.await.unwrap_or(Err(Error::ShutDown))?))
        })
    }
}

impl ProgressListener for Parent {
    fn progressed(&self, call_id: &str, name: &str, text: String) {
        self.entry.publish(|| EventKind::ToolProgress {
            call_id: call_id.to_owned(),
            name: name.to_owned(),
            text,
        });
    }
}

impl fmt::Debug for Parent {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Parent").field(&self.entry.id).finish()
    }
}

/// Closes a sub-agent's session when its parent's call ends or is cancelled.
struct CloseOnDrop {
    services: Arc<Services>,
    entry: Arc<SessionEntry>,
    under_way: TaskTrackerToken,
}

impl Drop for CloseOnDrop {
    fn drop(&mut self) {
        let (services, entry, under_way) =
            (self.services.clone(), self.entry.clone(), self.under_way.clone());
        self.entry.worker.spawn(async move || {
            let _ = submit(&services, &entry, Request::Close).await;
            drop(under_way);
        });
    }
}

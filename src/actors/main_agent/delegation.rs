//! Sub-agents: sessions of their own that draw on their parent's budget, and end when it stops waiting.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::Request;
use super::supervisor::open;
use crate::actors::shared::forwarding::submit;
use crate::actors::shared::services::Services;
use crate::actors::shared::session_entry::SessionEntry;
use crate::base::error::Error;
use crate::base::id::SessionId;
use crate::storage::{Header, MemoryScope, Pending};
use crate::tools::{Delegate, RuntimeApprovals, SessionApprovals};
use crate::transcript::{Prefix, Turn, Usage};

/// What a session shares with all its descendants.
#[derive(Clone, Debug)]
pub(crate) struct SessionTree {
    /// 0 for the session that the host opened.
    pub(crate) depth: u32,
    pub(crate) approvals: Arc<SessionApprovals>,
    pub(crate) budget: Arc<Mutex<SharedBudget>>,
}

#[derive(Debug, Default)]
pub(crate) struct SharedBudget {
    /// What the first session's goal had left at its latest reply.
    pub(crate) tokens_left: Option<u64>,
    /// What descendants have spent since.
    pub(crate) spent: Usage,
    /// How many have been started in its present turn.
    pub(crate) children: usize,
}

impl SessionTree {
    pub(crate) fn rooted_at(session: &SessionId, runtime_approvals: Arc<RuntimeApprovals>) -> Self {
        Self {
            depth: 0,
            approvals: SessionApprovals::new(session.clone(), runtime_approvals),
            budget: Arc::default(),
        }
    }
}

pub(crate) struct Parent {
    pub(crate) services: Arc<Services>,
    pub(crate) entry: Arc<SessionEntry>,
}

impl Delegate for Parent {
    fn reserve(&self, children: usize) -> Result<(), String> {
        let (most, mut budget) =
            (self.entry.profile.settings.delegation.max_children, self.entry.tree.budget.lock());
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

    fn run(&self, task: String) -> Pending<(SessionId, Turn)> {
        let (services, parent) = (self.services.clone(), self.entry.clone());
        Box::pin(async move {
            let tree = SessionTree { depth: parent.tree.depth + 1, ..parent.tree.clone() };
            let header = services.reread(&parent.profile.name, &parent.id).await?.header;
            let is_deepest = tree.depth >= parent.profile.settings.delegation.max_depth;
            // Its task is not the user's word, so it has nothing to remember about them.
            let tools = header
                .prefix
                .tools
                .iter()
                .filter(|tool| tool.name != "memory" && !(is_deepest && tool.name == "delegate_task"));
            let entry =
                services.sessions.entry_in(&parent.profile, SessionId::random(), &parent.worker, |_| tree);
            let header = Header {
                id: entry.id.clone(),
                created: services.clock.now(),
                prefix: Prefix { tools: tools.cloned().collect(), system: header.prefix.system },
                scope: MemoryScope { parent: Some(parent.id.clone()), ..header.scope },
                ..header
            };
            let _ends_with_this = Child { services: services.clone(), entry: entry.clone() };
            open(&services, &entry, header).await?;
            let (waiter, turn) = oneshot::channel();
            submit(&services, &entry, Request::Message(task.into(), waiter)).await?;
            Ok((entry.id.clone(), turn.await.unwrap_or(Err(Error::ShutDown))?))
        })
    }
}

impl std::fmt::Debug for Parent {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_tuple("Parent").field(&self.entry.id).finish()
    }
}

struct Child {
    services: Arc<Services>,
    entry: Arc<SessionEntry>,
}

impl Drop for Child {
    fn drop(&mut self) {
        let (services, entry) = (self.services.clone(), self.entry.clone());
        self.entry.worker.spawn(async move || drop(submit(&services, &entry, Request::Close).await));
    }
}

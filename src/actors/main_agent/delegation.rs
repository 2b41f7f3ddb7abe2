//! Sub-agents: sessions of their own that draw on their parent's budget, and end when it stops waiting.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::Request;
use super::supervisor::open;
use crate::actors::shared::forwarding::submit;
use crate::actors::shared::services::Services;
use crate::actors::shared::session_entry::Slot;
use crate::base::error::Error;
use crate::base::id::SessionId;
use crate::storage::{Header, MemoryScope, Pending};
use crate::tools::{Delegate, Desk, Office};
use crate::transcript::{Prefix, Turn, Usage};

/// What a session shares with all its descendants.
#[derive(Clone, Debug)]
pub(crate) struct Family {
    /// 0 for the session that the host opened.
    pub(crate) depth: u32,
    pub(crate) desk: Arc<Desk>,
    pub(crate) purse: Arc<Mutex<Purse>>,
}

#[derive(Debug, Default)]
pub(crate) struct Purse {
    /// What the first session's goal had left at its latest reply.
    pub(crate) tokens_left: Option<u64>,
    /// What descendants have spent since.
    pub(crate) spent: Usage,
    /// How many have been started in its present turn.
    pub(crate) children: usize,
}

impl Family {
    pub(crate) fn founded_by(session: &SessionId, office: Arc<Office>) -> Self {
        Self { depth: 0, desk: Desk::new(session.clone(), office), purse: Arc::default() }
    }
}

pub(crate) struct Parent {
    pub(crate) services: Arc<Services>,
    pub(crate) slot: Arc<Slot>,
}

impl Delegate for Parent {
    fn reserve(&self, children: usize) -> Result<(), String> {
        let (most, mut purse) =
            (self.slot.learner.settings.delegation.max_children, self.slot.family.purse.lock());
        if self.slot.family.depth >= self.slot.learner.settings.delegation.max_depth {
            return Err(
                "sub-agents cannot be nested this deep (`delegation.max_depth`); do the work yourself"
                    .to_owned(),
            );
        } else if purse.children + children > most {
            return Err(format!(
                "a turn may start {most} sub-agents, and {} are left",
                most.saturating_sub(purse.children)
            ));
        }
        purse.children += children;
        Ok(())
    }

    fn run(&self, task: String) -> Pending<(SessionId, Turn)> {
        let (services, parent) = (self.services.clone(), self.slot.clone());
        Box::pin(async move {
            let family = Family { depth: parent.family.depth + 1, ..parent.family.clone() };
            let header = services.reread(&parent.learner.name, &parent.id).await?.header;
            let is_deepest = family.depth >= parent.learner.settings.delegation.max_depth;
            // Its task is not the user's word, so it has nothing to remember about them.
            let tools = header
                .prefix
                .tools
                .iter()
                .filter(|tool| tool.name != "memory" && !(is_deepest && tool.name == "delegate_task"));
            let slot =
                services.sessions.slot_in(&parent.learner, SessionId::random(), &parent.lane, |_| family);
            let header = Header {
                id: slot.id.clone(),
                created: services.clock.now(),
                prefix: Prefix { tools: tools.cloned().collect(), system: header.prefix.system },
                scope: MemoryScope { parent: Some(parent.id.clone()), ..header.scope },
                ..header
            };
            let _ends_with_this = Child { services: services.clone(), slot: slot.clone() };
            open(&services, &slot, header).await?;
            let (waiter, turn) = oneshot::channel();
            submit(&services, &slot, Request::Message(task.into(), waiter)).await?;
            Ok((slot.id.clone(), turn.await.unwrap_or(Err(Error::ShutDown))?))
        })
    }
}

impl std::fmt::Debug for Parent {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_tuple("Parent").field(&self.slot.id).finish()
    }
}

struct Child {
    services: Arc<Services>,
    slot: Arc<Slot>,
}

impl Drop for Child {
    fn drop(&mut self) {
        let (services, slot) = (self.services.clone(), self.slot.clone());
        self.slot.lane.spawn(async move || drop(submit(&services, &slot, Request::Close).await));
    }
}

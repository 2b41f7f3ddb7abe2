//! What a session shares with its sub-agents: approvals, a budget and a model.

use std::sync::Arc;

use parking_lot::Mutex;

use super::session_model::SessionModel;
use crate::base::id::SessionId;
use crate::goal::Funds;
use crate::model::Progress;
use crate::tools::{RuntimeApprovals, SessionApprovals, SessionServers};
use crate::transcript::Usage;

/// What a session shares with all its descendants.
#[derive(Clone, Debug)]
pub(crate) struct SessionTree {
    /// How many parents are above the session. It is 0 for the root, which the host opened.
    pub(crate) depth: u32,
    pub(crate) mcp_servers: SessionServers,
    pub(crate) root: SessionId,
    pub(crate) approvals: Arc<SessionApprovals>,
    pub(crate) budget: Arc<Mutex<SharedBudget>>,
    pub(crate) model: Arc<Mutex<Option<Box<SessionModel>>>>,
}

impl SessionTree {
    pub(crate) fn rooted_at(session: &SessionId, runtime_approvals: Arc<RuntimeApprovals>) -> Self {
        Self {
            depth: 0,
            mcp_servers: SessionServers::default(),
            root: session.clone(),
            approvals: SessionApprovals::new(session.clone(), runtime_approvals),
            budget: Arc::default(),
            model: Arc::default(),
        }
    }
}

/// The budget on which a root session's sub-agents draw.
#[derive(Debug, Default)]
pub(crate) struct SharedBudget {
    /// What the root's goal had left after its latest message.
    pub(crate) left: Funds,
    /// What sub-agents, and model calls that were cut off, have spent since then.
    pub(crate) spent: Usage,
    /// How many sub-agents have been started during the root's present turn.
    pub(crate) children: usize,
}

impl SharedBudget {
    /// Adds the usage of a model call that gives no reply, if that is what `progress` reports.
    pub(crate) fn observe(budget: &Mutex<Self>, progress: &Progress<'_>) {
        if let Progress::Lost(usage) = progress {
            budget.lock().spent += *usage;
        }
    }
}

//! What a session shares with its sub-agents: approvals and a token budget.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::base::id::SessionId;
use crate::tools::{RuntimeApprovals, SessionApprovals};
use crate::transcript::Usage;

/// What a session shares with all its descendants.
#[derive(Clone, Debug)]
pub(crate) struct SessionTree {
    /// 0 for the session that the host opened.
    pub(crate) depth: u32,
    pub(crate) approvals: Arc<SessionApprovals>,
    pub(crate) budget: Arc<Mutex<SharedBudget>>,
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

#[derive(Debug, Default)]
pub(crate) struct SharedBudget {
    /// What the first session's goal had left at its latest reply.
    pub(crate) tokens_left: Option<u64>,
    /// What descendants have spent since.
    pub(crate) spent: Usage,
    /// How many have been started in its present turn.
    pub(crate) children: usize,
}

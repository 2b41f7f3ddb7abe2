//! A profile's proposals, for its owner.

use super::Profile;
use crate::actors::shared::messages::{DecideProposal, ListProposals, ReadProposal};
use crate::base::error::Result;
use crate::learning::changes::{ChangeId, Proposal, ProposalId};

/// The changes that wait for approval. Made by [`Profile::proposals`].
#[derive(Clone, Debug)]
pub struct Proposals(pub(super) Profile);

impl Proposals {
    /// All of them, oldest first. There are at most 50.
    pub async fn list(&self) -> Result<Vec<Proposal>> {
        self.0.state.ask(ListProposals).await
    }

    /// One of them.
    pub async fn show(&self, id: ProposalId) -> Result<Proposal> {
        self.0.state.ask(ReadProposal { id }).await
    }

    /// Makes it a change, which can be undone. A stale one is [`Error::Conflict`](crate::Error::Conflict).
    pub async fn approve(&self, id: ProposalId) -> Result<Option<ChangeId>> {
        self.0.state.ask(DecideProposal { id, is_approved: true }).await
    }

    /// Drops it.
    pub async fn reject(&self, id: ProposalId) -> Result<()> {
        self.0.state.ask(DecideProposal { id, is_approved: false }).await.map(drop)
    }
}

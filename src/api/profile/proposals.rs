//! `Proposals`, the handle through which a host approves or rejects proposed changes.

use super::Profile;
use crate::actors::shared::messages::{DecideProposal, ListProposals, ReadProposal};
use crate::base::error::Result;
use crate::learning::changes::{ChangeId, Proposal, ProposalId};

/// The proposed changes that wait for approval. [`Profile::proposals`] returns them.
#[derive(Clone, Debug)]
pub struct Proposals(pub(super) Profile);

impl Proposals {
    /// Returns all waiting proposals, oldest first. There are at most 50.
    pub async fn list(&self) -> Result<Vec<Proposal>> {
        self.0.state.ask(ListProposals).await
    }

    /// Returns one waiting proposal.
    pub async fn show(&self, id: ProposalId) -> Result<Proposal> {
        self.0.state.ask(ReadProposal { id }).await
    }

    /// Applies a proposal as a change, which can be undone. It fails with [`Error::Conflict`](crate::Error::Conflict)
    /// if the proposal is stale.
    pub async fn approve(&self, id: ProposalId) -> Result<Option<ChangeId>> {
        self.0.state.ask(DecideProposal { id, is_approved: true }).await
    }

    /// Drops a proposal without applying it.
    pub async fn reject(&self, id: ProposalId) -> Result<()> {
        self.0.state.ask(DecideProposal { id, is_approved: false }).await.map(drop)
    }
}

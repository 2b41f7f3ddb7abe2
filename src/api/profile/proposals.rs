//! A profile's proposals, for its owner.

use super::Profile;
use crate::base::error::Result;
use crate::learning::changes::{ChangeId, Proposal, ProposalId};

/// The changes that wait for approval. Made by [`Profile::proposals`].
#[derive(Clone, Debug)]
pub struct Proposals(pub(super) Profile);

impl Proposals {
    /// All of them, oldest first. There are at most 50.
    pub async fn list(&self) -> Result<Vec<Proposal>> {
        self.0.state.with_library(|library| library.proposals()).await
    }

    /// One of them.
    pub async fn show(&self, id: ProposalId) -> Result<Proposal> {
        self.0.state.with_library(move |library| library.proposal(id)).await
    }

    /// Makes it a change, which can be undone. A stale one is [`Error::Conflict`](crate::Error::Conflict).
    pub async fn approve(&self, id: ProposalId) -> Result<Option<ChangeId>> {
        self.0.state.with_library(move |library| library.approve(id)).await
    }

    /// Drops it.
    pub async fn reject(&self, id: ProposalId) -> Result<()> {
        self.0.state.with_library(move |library| library.reject(id)).await
    }
}

//! The queue of changes that wait for the owner's approval. Its length is limited. Each review has at most one
//! proposal for a target, and so has the curator.

use super::files::require_folders;
use crate::base::error::{Error, Result};
use crate::base::text::one_line;
use crate::learning::changes::{
    ChangeActor, ChangeId, Citation, Edit, Holds, Proposal, ProposalId, Source, holds, parent, rebase,
};
use crate::library::{Library, Writer};
use crate::storage::About;
use crate::storage::folder::{Draft, wait};

pub(crate) const MAX_PROPOSALS: usize = 50;
/// How often to try storing a proposal while other nodes keep changing the one for the same target.
const MAX_ATTEMPTS: usize = 50;

impl Library {
    /// Queues the edits that `plan` drafts as a proposal. If the writer already has one for `target`, a review adds to
    /// it, whereas the curator replaces it.
    pub(in crate::library) fn propose<T>(
        &self,
        writer: &Writer,
        target: &str,
        mut citations: Vec<Citation>,
        mut plan: impl FnMut(&mut Draft) -> Result<T>,
    ) -> Result<(T, Option<ProposalId>)> {
        citations.extend(
            writer
                .source
                .session
                .clone()
                .zip(writer.source.turns)
                .map(|(session, turns)| Citation { session, turns }),
        );
        let review = writer.source.batch.clone().filter(|_| writer.source.actor == ChangeActor::Review);
        // This runs as a change only in order to hold the profile's lock. It edits copies of the draft, so no file is
        // written.
        let queue = |untouched: &mut Draft| {
            for _ in 0..MAX_ATTEMPTS {
                let (waiting, mut draft) = (wait(self.storage.proposals(&self.profile))?, untouched.clone());
                let same = waiting.iter().find(|(_, about)| about.target == target && about.review == review);
                let base = match same.filter(|_| writer.source.actor == ChangeActor::Review) {
                    Some((id, about)) => self.draft_proposal(&mut draft, *id)?.ok().map(|()| about),
                    None => None,
                };
                let before = Vec::from_iter(draft.changed().cloned());
                let value = plan(&mut draft)?;
                let edits = Vec::from_iter(draft.changed().cloned());
                if edits == before {
                    return Ok((value, None));
                } else if writer.cancel.is_cancelled() {
                    return Err(Error::ShutDown);
                } else if review.is_some()
                    && same.is_none()
                    && let Some(id) = self.proposal_with(&waiting, target, &edits)?
                {
                    return Ok((value, Some(id)));
                } else if same.is_none() && waiting.len() >= MAX_PROPOSALS {
                    self.withdraw_stale_proposal(untouched, &waiting)?;
                }
                let mut about = About {
                    target: target.to_owned(),
                    actor: writer.source.actor,
                    summary: draft.summary,
                    citations: citations.clone(),
                    at: self.clock.now(),
                    review: review.clone(),
                };
                if let Some(base) = base {
                    writer.trace.lock().proposed.retain(|id| same.is_none_or(|(old, _)| old != id));
                    about.summary = one_line(&format!("{} · {}", base.summary, about.summary), 2000);
                    about.citations.extend(
                        base.citations.iter().filter(|old| !citations.contains(old)).take(50).cloned(),
                    );
                }
                if let Some(id) =
                    wait(self.storage.propose(&self.profile, same.map(|(id, _)| *id), about, edits))?
                {
                    return Ok((value, Some(id)));
                }
            }
            Err(Error::Busy("other nodes keep changing this proposal; try again".to_owned()))
        };
        let ((value, id), _) = self.change(writer, queue)?;
        let mut trace = writer.trace.lock();
        trace.proposed.retain(|known| Some(*known) != id);
        trace.proposed.extend(id);
        Ok((value, id))
    }

    /// Finds a waiting proposal with exactly these edits, so that the owner is not asked the same thing twice.
    fn proposal_with(
        &self,
        waiting: &[(ProposalId, About)],
        target: &str,
        edits: &[Edit],
    ) -> Result<Option<ProposalId>> {
        for (id, _) in waiting.iter().filter(|(_, about)| about.target == target) {
            if wait(self.storage.proposed_edits(*id))? == edits {
                return Ok(Some(*id));
            }
        }
        Ok(None)
    }

    /// Frees a place in a full queue by withdrawing its oldest stale proposal. It fails if none is stale.
    fn withdraw_stale_proposal(&self, empty: &Draft, waiting: &[(ProposalId, About)]) -> Result<()> {
        for (id, _) in waiting {
            if self.draft_proposal(&mut empty.clone(), *id)?.is_err() {
                return wait(self.storage.withdraw(*id));
            }
        }
        Err(Error::Busy(format!(
            "{MAX_PROPOSALS} proposals wait for approval, which is the limit; approve or reject some with `sedulo proposals`"
        )))
    }

    /// Puts a proposal's edits in the draft. The outer error is a storage failure, and the inner one means that the
    /// proposal is stale.
    fn draft_proposal(&self, draft: &mut Draft, id: ProposalId) -> Result<Result<()>> {
        let edits = wait(self.storage.proposed_edits(id))?;
        Ok(draft.attempt(|draft| adopt(draft, &edits)))
    }

    /// Returns the waiting proposals, oldest first.
    pub(crate) fn proposals(&self) -> Result<Vec<Proposal>> {
        wait(self.storage.proposals(&self.profile))?
            .into_iter()
            .map(|(id, about)| self.describe(id, about))
            .collect()
    }

    pub(crate) fn proposal(&self, id: ProposalId) -> Result<Proposal> {
        self.describe(id, self.about(id)?)
    }

    fn describe(
        &self,
        id: ProposalId,
        About { target, actor, summary, citations, at, .. }: About,
    ) -> Result<Proposal> {
        let edits = wait(self.storage.proposed_edits(id))?;
        let stale = self.folder.rehearse(|draft| Ok(adopt(draft, &edits).is_err()))?.0;
        let shown = || edits.iter().filter(|edit| !edit.is_of_folder());
        let (paths, diff) =
            (shown().map(|edit| edit.path.clone()).collect(), shown().map(Edit::diff).collect());
        Ok(Proposal { id, actor, target, summary, citations, paths, at, stale, diff })
    }

    fn about(&self, id: ProposalId) -> Result<About> {
        let found = wait(self.storage.proposals(&self.profile))?.into_iter().find(|(own, _)| *own == id);
        found.map(|(_, about)| about).ok_or_else(|| {
            Error::NotFound(format!(
                "no proposal {id} is waiting; `sedulo proposals list` shows those that are"
            ))
        })
    }

    /// Applies a proposal. The ledger records the change as made by whoever proposed it.
    pub(crate) fn approve(&self, id: ProposalId) -> Result<Option<ChangeId>> {
        let about = self.about(id)?;
        let (session, turns) =
            about.citations.first().map(|cited| (cited.session.clone(), cited.turns)).unzip();
        let writer = Writer {
            approved: true,
            may_leave_home: true,
            ..Writer::new(Source { session, turns, ..Source::of(about.actor) }, None)
        };
        let ((), change) = self.change(&writer, |draft| {
            draft.summary = format!("{} (approved)", self.about(id)?.summary);
            self.draft_proposal(draft, id)?
                .map_err(|cause| Error::Conflict(format!("proposal {id} is stale: {cause}. Reject it")))?;
            self.require_room_in_memory(draft)
        })?;
        wait(self.storage.withdraw(id)).map(|()| change)
    }

    pub(crate) fn reject(&self, id: ProposalId) -> Result<()> {
        self.about(id).and_then(|_| wait(self.storage.withdraw(id)))
    }
}

/// Puts proposed edits in the draft, and fails if they are stale. Changes to other entries of a memory, or to other
/// lines of a file, do not make them stale.
fn adopt(draft: &mut Draft, edits: &[Edit]) -> Result<()> {
    require_folders(draft, edits)?;
    for edit in edits {
        let stale = |cause: &str| Error::Conflict(format!("in {}, {cause}", edit.path));
        let skill_folder = parent(&edit.path).filter(|folder| holds(folder) == Holds::Skill);
        if let Some(folder) = skill_folder.filter(|_| edit.after.is_some())
            && draft.get(folder)?.is_none()
        {
            return Err(stale("its folder has been moved or removed since"));
        }
        let current = draft.get(&edit.path)?;
        if current == edit.before || !edit.is_of_folder() {
            draft.put(&edit.path, rebase(edit, current.as_ref()).map_err(|cause| stale(&cause))?)?;
        }
    }
    Ok(())
}

//! SkillStore's handlers for the changes that a person asks for, which may span memory and skills, and for the files
//! that a review writes.

use actix::{Context, Handler, ResponseFuture};

use super::SkillStore;
use crate::actors::shared::disk_work::DiskWork;
use crate::actors::shared::messages::{
    DecideProposal, EditFiles, ImportHermes, InstallSkills, ListProposals, ReadProposal, ResolveFork,
    RestoreSnapshot, Undo, WaitForWrites,
};
use crate::base::error::Result;
use crate::learning::changes::{ChangeId, Proposal};
use crate::library::skills::Installation;
use crate::library::{Import, Library, Saved};

impl Handler<EditFiles> for SkillStore {
    type Result = ResponseFuture<Result<Saved>>;

    fn handle(&mut self, EditFiles { writer, edits }: EditFiles, _: &mut Context<Self>) -> Self::Result {
        self.concurrently(move |library| library.edit_files(&writer, &edits))
    }
}

impl Handler<InstallSkills> for SkillStore {
    type Result = ResponseFuture<Result<Installation>>;

    fn handle(
        &mut self,
        InstallSkills { writer, source, only, install_for }: InstallSkills,
        _: &mut Context<Self>,
    ) -> Self::Result {
        self.concurrently(move |library| library.install(&writer, &source, only.as_deref(), install_for))
    }
}

impl Handler<ResolveFork> for SkillStore {
    type Result = ResponseFuture<Result<Option<ChangeId>>>;

    fn handle(&mut self, ResolveFork { writer, name }: ResolveFork, _: &mut Context<Self>) -> Self::Result {
        self.concurrently(move |library| library.resolve(&writer, &name))
    }
}

impl Handler<ListProposals> for SkillStore {
    type Result = ResponseFuture<Result<Vec<Proposal>>>;

    fn handle(&mut self, _: ListProposals, _: &mut Context<Self>) -> Self::Result {
        self.concurrently(Library::proposals)
    }
}

impl Handler<ReadProposal> for SkillStore {
    type Result = ResponseFuture<Result<Proposal>>;

    fn handle(&mut self, ReadProposal { id }: ReadProposal, _: &mut Context<Self>) -> Self::Result {
        self.concurrently(move |library| library.proposal(id))
    }
}

impl Handler<DecideProposal> for SkillStore {
    type Result = ResponseFuture<Result<Option<ChangeId>>>;

    fn handle(
        &mut self,
        DecideProposal { id, is_approved }: DecideProposal,
        _: &mut Context<Self>,
    ) -> Self::Result {
        self.concurrently(
            move |library| if is_approved { library.approve(id) } else { library.reject(id).map(|()| None) },
        )
    }
}

impl Handler<Undo> for SkillStore {
    type Result = ResponseFuture<Result<ChangeId>>;

    fn handle(&mut self, Undo { writer, id }: Undo, _: &mut Context<Self>) -> Self::Result {
        self.concurrently(move |library| library.undo(&writer, id))
    }
}

impl Handler<RestoreSnapshot> for SkillStore {
    type Result = ResponseFuture<Result<Option<ChangeId>>>;

    fn handle(
        &mut self,
        RestoreSnapshot { writer, run, snapshot }: RestoreSnapshot,
        _: &mut Context<Self>,
    ) -> Self::Result {
        self.concurrently(move |library| library.restore_snapshot(&writer, run, &snapshot))
    }
}

impl Handler<ImportHermes> for SkillStore {
    type Result = ResponseFuture<Result<Import>>;

    fn handle(
        &mut self,
        ImportHermes { writer, folder, is_named_profile }: ImportHermes,
        _: &mut Context<Self>,
    ) -> Self::Result {
        self.concurrently(move |library| library.import_hermes(&writer, &folder, is_named_profile))
    }
}

impl Handler<WaitForWrites> for SkillStore {
    type Result = ResponseFuture<Result<()>>;

    fn handle(&mut self, _: WaitForWrites, _: &mut Context<Self>) -> Self::Result {
        self.concurrently(Library::wait_for_writes)
    }
}

//! SkillStore's handlers for the Curator's runs.

use actix::{Context, Handler, ResponseFuture};

use super::SkillStore;
use crate::actors::shared::disk_work::DiskWork;
use crate::actors::shared::messages::{
    ApplyCuration, ReadMergeConflicts, StageSkills, StagedCall, UseStaged,
};
use crate::base::error::Result;
use crate::learning::CuratorRun;
use crate::library::Library;
use crate::library::curator::Staging;
use crate::library::skills::ModelMerges;

impl Handler<ReadMergeConflicts> for SkillStore {
    type Result = ResponseFuture<Result<ModelMerges>>;

    fn handle(&mut self, _: ReadMergeConflicts, _: &mut Context<Self>) -> Self::Result {
        self.concurrently(Library::conflicts)
    }
}

impl Handler<StageSkills> for SkillStore {
    type Result = ResponseFuture<Result<Staging>>;

    fn handle(&mut self, _: StageSkills, _: &mut Context<Self>) -> Self::Result {
        self.concurrently(Library::stage)
    }
}

impl Handler<UseStaged> for SkillStore {
    type Result = ResponseFuture<Result<String>>;

    fn handle(
        &mut self,
        UseStaged { staging, writer, call }: UseStaged,
        _: &mut Context<Self>,
    ) -> Self::Result {
        self.concurrently(move |library| match call {
            StagedCall::View(page) => library.view_staged(&staging.lock(), &writer, &page),
            StagedCall::Edit { name, edit } => {
                library.edit_staged(&mut staging.lock(), &writer, &name, &edit)
            }
        })
    }
}

impl Handler<ApplyCuration> for SkillStore {
    type Result = ResponseFuture<Result<CuratorRun>>;

    fn handle(
        &mut self,
        ApplyCuration { writer, steps, run }: ApplyCuration,
        _: &mut Context<Self>,
    ) -> Self::Result {
        self.concurrently(move |library| library.curate(&writer, steps, run))
    }
}

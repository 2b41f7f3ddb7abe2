//! SkillStore's handlers that read skills.

use std::sync::Arc;

use actix::{Context, Handler, ResponseFuture};

use super::SkillStore;
use crate::actors::shared::disk_work::DiskWork;
use crate::actors::shared::messages::{
    CheckSkills, ListSkills, ReadCatalog, ReadDrift, ReadLessons, ReadSkill, SkillSelection, ViewSkill,
};
use crate::base::error::Result;
use crate::learning::skills::{Skill, SkillProblem, SkillState};
use crate::library::Library;
use crate::library::skills::{Catalog, Drift};

impl Handler<ReadCatalog> for SkillStore {
    type Result = ResponseFuture<Result<Arc<Catalog>>>;

    fn handle(&mut self, ReadCatalog { workspace }: ReadCatalog, ctx: &mut Context<Self>) -> Self::Result {
        self.after_recent_scan(workspace, ctx, |_, catalog| Ok(catalog))
    }
}

impl Handler<ListSkills> for SkillStore {
    type Result = ResponseFuture<Result<Vec<Skill>>>;

    fn handle(
        &mut self,
        ListSkills { services, workspace, selection }: ListSkills,
        ctx: &mut Context<Self>,
    ) -> Self::Result {
        self.after_scan(workspace, ctx, move |library, catalog| {
            let skills = match selection {
                SkillSelection::Offered => catalog.offered().cloned().collect(),
                SkillSelection::OfferedAndQuarantined => {
                    catalog.offered().chain(&catalog.quarantined).cloned().collect()
                }
                SkillSelection::Archived => {
                    let hidden = catalog.all().filter(|skill| skill.state == SkillState::Archived).cloned();
                    hidden.chain(library.archived()?.0).collect()
                }
            };
            library.with_standing(&catalog, skills, || services.trial_model(&library.settings))
        })
    }
}

impl Handler<CheckSkills> for SkillStore {
    type Result = ResponseFuture<Result<Vec<SkillProblem>>>;

    fn handle(&mut self, CheckSkills { workspace }: CheckSkills, ctx: &mut Context<Self>) -> Self::Result {
        self.after_scan(workspace, ctx, |library, catalog| {
            Ok(catalog.problems.iter().cloned().chain(library.archived()?.1).collect())
        })
    }
}

impl Handler<ReadSkill> for SkillStore {
    type Result = ResponseFuture<Result<(Skill, String)>>;

    fn handle(
        &mut self,
        ReadSkill { services, workspace, name, file, is_withheld }: ReadSkill,
        ctx: &mut Context<Self>,
    ) -> Self::Result {
        self.after_scan(workspace, ctx, move |library, catalog| {
            if is_withheld {
                return library.read_withheld_skill(&catalog, &name, file.as_deref());
            }
            let (skill, text) = library.read_skill(&catalog, &name, file.as_deref())?;
            let mut skills =
                library.with_standing(&catalog, vec![skill], || services.trial_model(&library.settings))?;
            Ok((skills.remove(0), text))
        })
    }
}

impl Handler<ViewSkill> for SkillStore {
    type Result = ResponseFuture<Result<String>>;

    fn handle(
        &mut self,
        ViewSkill { writer, workspace, page }: ViewSkill,
        ctx: &mut Context<Self>,
    ) -> Self::Result {
        self.after_recent_scan(Some(workspace), ctx, move |library, catalog| {
            library.view(&catalog, &writer, &page)
        })
    }
}

impl Handler<ReadDrift> for SkillStore {
    type Result = ResponseFuture<Result<Option<Drift>>>;

    fn handle(&mut self, ReadDrift { workspace, name }: ReadDrift, ctx: &mut Context<Self>) -> Self::Result {
        self.after_scan(workspace, ctx, move |library, catalog| library.drift(&catalog, &name))
    }
}

impl Handler<ReadLessons> for SkillStore {
    type Result = ResponseFuture<Result<Vec<String>>>;

    fn handle(&mut self, _: ReadLessons, _: &mut Context<Self>) -> Self::Result {
        self.concurrently(Library::lessons)
    }
}

//! SkillStore's handlers for track records and trials.

use actix::{Context, Handler, ResponseFuture};

use super::SkillStore;
use crate::actors::shared::messages::{
    CuratorTrialInput, ListTrialCandidates, ReadCuratorTrialInput, ReadTrialInput, RecordGoalEnding,
    TrialCandidate, TrialInput,
};
use crate::base::error::Result;
use crate::learning::skills::Skill;

impl Handler<RecordGoalEnding> for SkillStore {
    type Result = ResponseFuture<Result<()>>;

    fn handle(
        &mut self,
        RecordGoalEnding { workspace, ending }: RecordGoalEnding,
        ctx: &mut Context<Self>,
    ) -> Self::Result {
        self.after_recent_scan(Some(workspace), ctx, move |library, catalog| {
            library.observe(&catalog, &ending)
        })
    }
}

impl Handler<ReadTrialInput> for SkillStore {
    type Result = ResponseFuture<Result<TrialInput>>;

    fn handle(
        &mut self,
        ReadTrialInput { workspace, name, cases_file, secrets }: ReadTrialInput,
        ctx: &mut Context<Self>,
    ) -> Self::Result {
        self.after_scan(workspace.clone(), ctx, move |library, catalog| {
            let mut comparison = library.comparison(&catalog, &name)?;
            comparison.copies.extend(workspace);
            let (cases, warnings) = match cases_file {
                Some(file) => library.read_cases(&file, &secrets)?,
                None => (library.stored_cases(&catalog, &name)?, Vec::new()),
            };
            Ok(TrialInput { comparison, cases, warnings })
        })
    }
}

impl Handler<ListTrialCandidates> for SkillStore {
    type Result = ResponseFuture<Result<Vec<TrialCandidate>>>;

    fn handle(
        &mut self,
        ListTrialCandidates { with_cases }: ListTrialCandidates,
        ctx: &mut Context<Self>,
    ) -> Self::Result {
        self.after_scan(None, ctx, move |library, catalog| {
            let can_be_tried = |skill: &Skill| {
                with_cases
                    .iter()
                    .any(|name| *name == skill.name.to_lowercase() || skill.aliases.contains(name))
                    && catalog.offered().any(|offered| offered.name == skill.name)
            };
            let entries = catalog.entries().filter(|entry| can_be_tried(&entry.skill));
            let mut candidates = Vec::from_iter(entries.map(|entry| TrialCandidate {
                is_exempt: !library.may_retire(entry),
                name: entry.skill.name.clone(),
            }));
            // The skills that the Curator may retire sort first, so they get the tokens first.
            candidates.sort();
            Ok(candidates)
        })
    }
}

impl Handler<ReadCuratorTrialInput> for SkillStore {
    type Result = ResponseFuture<Result<CuratorTrialInput>>;

    fn handle(
        &mut self,
        ReadCuratorTrialInput { name, last_tested }: ReadCuratorTrialInput,
        ctx: &mut Context<Self>,
    ) -> Self::Result {
        self.after_scan(None, ctx, move |library, catalog| {
            Ok(CuratorTrialInput {
                cases: library.stored_cases(&catalog, &name)?,
                edits: library.revision(&catalog, &name, last_tested),
                whole: library.comparison(&catalog, &name)?,
                last_touch: library.last_touch(&catalog, &name)?,
            })
        })
    }
}

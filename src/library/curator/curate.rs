//! Applies the results of a curator run. It takes a snapshot, and then writes them as one change.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::staging::Staging;
use super::tidy::{INSTRUCTIONS, Rewrite};
use crate::base::error::Result;
use crate::learning::skills::{SkillRecord, Step, Thresholds, UseHistory, lifecycle};
use crate::learning::{CuratorAction, CuratorActionKind, CuratorRun};
use crate::library::skills::{Catalog, ModelMerges};
use crate::library::trials::Retirement;
use crate::library::{Library, Writer, pretty_json};
use crate::storage::folder::{Draft, wait};

/// One result of a curator run that is ready to apply. Consolidation must come before ageing, because ageing skips
/// the skills that an earlier step has changed.
#[derive(Clone)]
pub(crate) enum CurationStep {
    Consolidation(Box<Staging>),
    Tidying(Rewrite),
    Instructions(Rewrite),
    Upstream(ModelMerges),
    /// Marks unused skills stale or archives them.
    Ageing {
        /// The names of the skills that a trial has shown to help, which age more slowly.
        helpful: Vec<String>,
        history: UseHistory,
    },
    Retirement(Box<Retirement>),
}

impl CurationStep {
    pub(crate) const CONSOLIDATION: &str = "consolidation";
    pub(crate) const TIDYING: &str = "tidying";
    pub(crate) const INSTRUCTIONS: &str = INSTRUCTIONS;

    fn name(&self) -> &str {
        match self {
            Self::Consolidation(_) => Self::CONSOLIDATION,
            Self::Tidying(_) => Self::TIDYING,
            Self::Instructions(_) => Self::INSTRUCTIONS,
            Self::Upstream(_) => "upstream updates",
            Self::Ageing { .. } => "ageing",
            Self::Retirement(retirement) => &retirement.target,
        }
    }
}

impl Library {
    /// Applies `steps`, or proposes those that need approval, and adds the outcome to `run`. A dry run does the same
    /// work but writes nothing.
    pub(crate) fn curate(
        &self,
        writer: &Writer,
        steps: Vec<CurationStep>,
        mut run: CuratorRun,
    ) -> Result<CuratorRun> {
        let (to_propose, direct): (Vec<_>, Vec<_>) =
            steps.into_iter().partition(|step| self.needs_approval(step));
        let (now, batch) = (run.at, writer.source.batch.clone().unwrap_or_default());
        let (mut actions, draft) = self.folder.rehearse(|draft| self.draft_steps(draft, &direct, now))?;
        if !run.dry_run && draft.changed().next().is_some() {
            run.snapshot = Some(run.snapshot.map_or_else(|| self.snapshot(), Ok)?);
            // The run is stored before the change, so that its snapshot can still be found after a crash.
            wait(self.storage.record_run(&self.profile, &batch, &run))?;
            let writer = Writer {
                approved: direct
                    .iter()
                    .any(|step| matches!(step, CurationStep::Tidying(_) | CurationStep::Instructions(_))),
                ..writer.clone()
            };
            let (done, id) = self.change(&writer, |draft| self.draft_steps(draft, &direct, now))?;
            (actions, run.id) = (done, run.id.or(id));
            self.prune_snapshots();
        }
        run.actions.extend(actions);
        for step in to_propose {
            let plan = |draft: &mut Draft| {
                let actions = self.draft_steps(draft, std::slice::from_ref(&step), now)?;
                Ok((actions, draft.changed().next().is_some()))
            };
            let citations = if let CurationStep::Instructions(rewrite) = &step {
                rewrite.citations.clone()
            } else {
                Vec::new()
            };
            let proposed = match run.dry_run {
                true => self.folder.rehearse(plan).map(|(planned, _)| (planned, None)),
                false => self.propose(writer, step.name(), citations, plan),
            };
            let ((actions, proposed), id) = proposed.unwrap_or_else(|error| {
                ((vec![CuratorActionKind::Failed.on(step.name(), error.to_string())], false), None)
            });
            run.actions.extend(actions.into_iter().map(|action| CuratorAction { proposed, ..action }));
            run.proposals.extend(id);
        }
        if !run.dry_run {
            wait(self.storage.record_run(&self.profile, &batch, &run))?;
        }
        Ok(run)
    }

    /// Whether a step must be proposed for approval instead of being applied.
    fn needs_approval(&self, step: &CurationStep) -> bool {
        let learning = &self.settings.learning;
        // Ageing never waits. It adds no content, and a skill could be used again while a proposal to archive it was
        // waiting.
        (learning.approval && !matches!(step, CurationStep::Ageing { .. }))
            || match step {
                CurationStep::Tidying(rewrite) => {
                    !rewrite.is_lossless || (rewrite.changes_instructions && learning.hold_instructions)
                }
                CurationStep::Instructions(_) => learning.hold_instructions,
                CurationStep::Consolidation(staging) => self.restates(staging),
                _ => false,
            }
    }

    /// Drafts each step and returns the actions. A step that fails is reported as an action, and leaves nothing in
    /// the draft.
    fn draft_steps(
        &self,
        draft: &mut Draft,
        steps: &[CurationStep],
        now: Timestamp,
    ) -> Result<Vec<CuratorAction>> {
        let (catalog, mut actions) = (self.scan()?, Vec::new());
        for step in steps {
            let done = draft.attempt(|draft| match step {
                CurationStep::Consolidation(staging) => self.land(draft, staging),
                CurationStep::Tidying(rewrite) | CurationStep::Instructions(rewrite) => {
                    self.rewrite(draft, rewrite)
                }
                CurationStep::Upstream(model_merges) => {
                    self.merge_forks(draft, &catalog, &mut model_merges.clone())
                }
                CurationStep::Ageing { helpful, history } => {
                    Ok(self.age(draft, &catalog, helpful, history, now))
                }
                CurationStep::Retirement(retirement) => self.retire(draft, &catalog, retirement),
            });
            actions.extend(
                done.unwrap_or_else(|error| {
                    vec![CuratorActionKind::Failed.on(step.name(), error.to_string())]
                }),
            );
        }
        draft.summary = summary(&actions);
        Ok(actions)
    }

    fn age(
        &self,
        draft: &mut Draft,
        catalog: &Catalog,
        helpful: &[String],
        history: &UseHistory,
        now: Timestamp,
    ) -> Vec<CuratorAction> {
        let curator = &self.settings.curator;
        let limits = Thresholds {
            stale_days: curator.stale_after_days.get(),
            archive_days: curator.archive_after_days.get(),
        };
        let mut due = Vec::new();
        for entry in catalog.entries() {
            let limits = if helpful.contains(&entry.skill.name) { limits.slowed() } else { limits };
            let step = lifecycle::next(&entry.record, &entry.usage, limits, history, now);
            due.extend(
                step.zip(self.own_folder(&entry.skill)).map(|(step, folder)| (&entry.skill, step, folder)),
            );
        }
        let unused = due.iter().filter(|(_, (step, _), _)| *step == Step::Archive).map(|(skill, ..)| *skill);
        let unnamed = self.unnamed(catalog, unused.collect());
        due.retain(|(skill, (step, _), _)| {
            *step != Step::Archive || unnamed.iter().any(|it| it.name == skill.name)
        });
        let mut actions = Vec::new();
        for (skill, (step, days), folder) in due {
            let aged = draft.attempt(|draft| match step {
                _ if draft.has_changed(&self.layout.record(&skill.name)) => Ok(None),
                Step::Archive => {
                    self.move_to_archive(draft, skill, folder).map(|()| Some(CuratorActionKind::Archived))
                }
                Step::MarkStale(since) => {
                    let record = SkillRecord { idle_since: Some(since), ..self.record(draft, &skill.name)? };
                    draft
                        .write(&self.layout.record(&skill.name), pretty_json(&record))
                        .map(|()| Some(CuratorActionKind::Stale))
                }
            });
            actions.extend(match aged {
                Ok(kind) => kind.map(|kind| kind.on(&skill.name, format!("unused for {days} days"))),
                Err(error) => Some(CuratorActionKind::Failed.on(&skill.name, error.to_string())),
            });
        }
        actions
    }
}

fn summary(actions: &[CuratorAction]) -> String {
    let word = |kind| format!("{kind:?}").to_lowercase();
    if let [only] = actions {
        return format!("Curated: {} {} ({})", only.subject, word(only.action), only.reason);
    }
    let mut counts = BTreeMap::new();
    actions.iter().for_each(|action| *counts.entry(action.action).or_insert(0) += 1);
    let counts = Vec::from_iter(counts.into_iter().map(|(kind, count)| format!("{count} {}", word(kind))));
    format!(
        "Curated: {}",
        if counts.is_empty() { "forks are up to date".to_owned() } else { counts.join(", ") }
    )
}

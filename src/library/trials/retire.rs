//! Retires what a trial has shown to be harmful: either a skill's latest edits or the whole skill.

use std::collections::HashSet;

use super::comparison::{Comparison, Side};
use crate::base::error::{Error, Result};
use crate::base::text::{self, one_line};
use crate::learning::changes::{ChangeActor, ChangeId, Edit, is_within, parent, stem};
use crate::learning::skills::{ArchiveLabel, Baseline, Document, is_main};
use crate::learning::trials::{StepKey, TrialBaseline, TrialReport};
use crate::learning::{CuratorAction, CuratorActionKind};
use crate::library::changes::undo;
use crate::library::skills::{Catalog, Entry, Harm, LESSON_CHARACTERS};
use crate::library::{Library, pretty_json};
use crate::storage::Touch;
use crate::storage::folder::{Draft, wait};

const MAX_STEPS: usize = 32;

/// The edits that models have made to a skill since a person last edited it or a trial last tested it.
#[derive(Clone, Debug)]
pub(crate) struct Revision {
    /// The edits of each step, with the newest step first.
    steps: Vec<Vec<Edit>>,
    /// The skills that those steps merged into this one.
    sources: Vec<ArchiveLabel>,
}

/// A decision to revert a skill's latest edits or to archive the skill, with the trial that justifies it.
#[derive(Clone, Debug)]
pub(crate) struct Retirement {
    pub(crate) target: String,
    /// The hash of the skill's files at the time of the trial.
    content: String,
    /// The edits to revert. If this is `None`, the whole skill is archived.
    revision: Option<Revision>,
    evidence: TrialReport,
}

impl Retirement {
    /// Returns the target under which a proposal to retire `skill` is filed.
    pub(crate) fn target(skill: &str) -> String {
        format!("trial of {skill}")
    }

    pub(crate) fn new(tried: &Comparison, revision: Option<Revision>, evidence: TrialReport) -> Self {
        Self { target: Self::target(&tried.skill), content: tried.sides[0].hash(), revision, evidence }
    }
}

impl Library {
    /// Whether the curator may retire a skill. It may if a model made the skill and the skill is not pinned.
    pub(crate) fn may_retire(&self, entry: &Entry) -> bool {
        self.own_folder(&entry.skill).is_some() && entry.record.made_by.is_some() && !entry.skill.pinned
    }

    /// Returns the latest ledger step that edited a skill, or `None` if the profile does not own the skill.
    pub(crate) fn last_touch(&self, catalog: &Catalog, name: &str) -> Result<Option<Touch>> {
        let Some(folder) = self.own_folder(&self.find(catalog, name)?.skill) else { return Ok(None) };
        Ok(wait(self.storage.touches(&self.profile, folder))?.into_iter().next())
    }

    /// Builds the sides that compare a skill with what it was before its steps after `last_tested`. It returns `None`
    /// if there is no different earlier version to compare with.
    pub(crate) fn revision(
        &self,
        catalog: &Catalog,
        name: &str,
        last_tested: StepKey,
    ) -> Result<Option<(Comparison, Revision)>> {
        let entry = self.find(catalog, name)?;
        let Some(folder) = self.own_folder(&entry.skill).filter(|_| !entry.skill.pinned) else {
            return Ok(None);
        };
        let touches = wait(self.storage.touches(&self.profile, folder))?;
        let mut revision = Revision { steps: Vec::new(), sources: Vec::new() };
        for touch in touches.iter().take_while(|touch| touch.step > last_tested).take(MAX_STEPS) {
            let id = ChangeId { change: touch.step.0, step: Some(touch.step.1) };
            let edits = Vec::from_iter(
                wait(self.storage.change(&self.profile, id))?.1.into_iter().flat_map(|step| step.edits),
            );
            let creates = edits.iter().any(|edit| {
                edit.before.is_none() && edit.path.strip_prefix(&format!("{folder}/")).is_some_and(is_main)
            });
            if touch.actor.is_person()
                || (creates && touch.actor != ChangeActor::Curator)
                || edits.iter().any(|edit| is_within(&edit.path, &self.layout.harms()))
            {
                break;
            }
            let labels = edits.iter().filter(|edit| parent(&edit.path) == Some(&self.layout.archive()));
            let labels = labels
                .filter_map(|edit| serde_json::from_slice::<ArchiveLabel>(&edit.after.as_ref()?.bytes).ok());
            revision
                .sources
                .extend(labels.filter(|label| entry.skill.aliases.contains(&label.name.to_lowercase())));
            revision.steps.push(edits.into_iter().filter(|edit| is_within(&edit.path, folder)).collect());
            if creates {
                break;
            }
        }
        let Some(newest) = touches.first().filter(|_| !revision.steps.is_empty()) else { return Ok(None) };

        let (sides, _) = self.folder.rehearse(|draft| {
            self.revert_revision(draft, &entry.skill.name, folder, &revision)?;
            let mut earlier = Side::default();
            let sources = revision.sources.iter().map(|label| (&label.name, label.from.as_str()));
            for (name, folder) in sources.chain([(&entry.skill.name, folder)]) {
                earlier.0.extend(self.side(name, &self.folder.home().join(folder), &draft.files(folder)?).0);
            }
            earlier.0.retain(|_, files| !files.is_empty());
            Ok([self.own_side(&entry.skill)?, earlier])
        })?;
        let differ = !sides[1].0.is_empty() && sides[0].hash() != sides[1].hash();
        let comparison = Comparison {
            skill: entry.skill.name.clone(),
            baseline: TrialBaseline::Earlier,
            sides,
            steps: Some((last_tested, newest.step)),
            copies: self.copies(entry),
        };
        Ok(differ.then_some((comparison, revision)))
    }

    /// Drafts the reversal of a revision, and restores the skills that it merged. A fork keeps its newer base, so
    /// that an update which is reverted is not merged again.
    fn revert_revision(
        &self,
        draft: &mut Draft,
        name: &str,
        folder: &str,
        revision: &Revision,
    ) -> Result<()> {
        revision.steps.iter().try_for_each(|edits| undo::revert(draft, edits))?;
        let (files, mut record) = (draft.files(folder)?, self.record(draft, name)?);
        for label in &revision.sources {
            self.restore(draft, &label.name, None)?;
            record
                .aliases
                .retain(|alias| *alias != label.name.to_lowercase() && !label.record.aliases.contains(alias));
        }
        if let Some(fork) = record.fork.as_mut().filter(|fork| !fork.baseline.losses_in(&files).is_empty()) {
            fork.baseline = Baseline::of(&files);
        }
        match (files.is_empty(), record == self.record(draft, name)?) {
            (true, _) => draft.put(&self.layout.record(name), None),
            (_, true) => Ok(()),
            _ => draft.write(&self.layout.record(name), pretty_json(&record)),
        }
    }

    /// Drafts a retirement and records the harm. It fails if the skill was edited or pinned during the trial.
    pub(in crate::library) fn retire(
        &self,
        draft: &mut Draft,
        catalog: &Catalog,
        retirement: &Retirement,
    ) -> Result<Vec<CuratorAction>> {
        let Retirement { content, revision, evidence, .. } = retirement;
        let (skill, name) = (&self.find(catalog, &evidence.skill)?.skill, &evidence.skill);
        let is_as_tried = !skill.pinned && self.own_side(skill)?.hash() == *content;
        let folder = self.own_folder(skill).filter(|_| is_as_tried);
        let folder =
            folder.ok_or_else(|| Error::Conflict("it was edited or pinned during its trial".to_owned()))?;

        let harmful = prose(draft, folder)?;
        let (action, what) = match revision {
            None => self.move_to_archive(draft, skill, folder).map(|()| {
                (
                    CuratorActionKind::Archived,
                    format!("The skill {name} ({})", one_line(&skill.description, 160)),
                )
            })?,
            Some(revision) => {
                self.revert_revision(draft, name, folder, revision)?;
                let sources =
                    Vec::from_iter(revision.sources.iter().map(|label| label.name.as_str())).join(" and ");
                (
                    CuratorActionKind::Reverted,
                    if sources.is_empty() {
                        format!("An edit of {name}")
                    } else {
                        format!("Merging {sources} into {name}")
                    },
                )
            }
        };
        let kept = prose(draft, folder)?;
        let kept = HashSet::<&str>::from_iter(kept.lines());
        let gone = Vec::from_iter(harmful.lines().filter(|line| !kept.contains(line))).join(" ");
        let lesson = format!("{what}, which said: {}", one_line(&gone, LESSON_CHARACTERS));
        let harm = Harm { at: self.clock.now(), lesson, evidence: evidence.clone() };
        draft.write(
            &format!("{}/{}.{}.json", self.layout.harms(), stem(&name.to_lowercase()), &content[..8]),
            pretty_json(&harm),
        )?;
        Ok(vec![action.on(name, evidence.to_string())])
    }
}

/// Returns the text of all a skill's files, without their frontmatter.
fn prose(draft: &mut Draft, folder: &str) -> Result<String> {
    let texts = draft.files(folder)?.into_values().filter_map(|content| text::decode(&content.bytes).ok());
    Ok(texts
        .map(|text| Document::parse(&text).map_or(&*text, |document| document.body).to_owned() + "\n")
        .collect())
}

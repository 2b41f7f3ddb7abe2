//! Builds the two sides of a trial, and checks whether a stored trial still applies to them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::base::error::{Error, Result};
use crate::learning::changes::{Files, hashes, stem};
use crate::learning::skills::Skill;
use crate::learning::trials::{StepKey, TrialBaseline, TrialReport, content_hash};
use crate::library::Library;
use crate::library::skills::{Catalog, tree};
use crate::storage::folder::wait;

/// The placeholder that replaces a skill's own folder in its files, so that they have the same hash wherever the
/// skill is.
pub(crate) const OWN_FOLDER: &str = "/sedulo-skill-on-trial";

/// The skills that one side of a trial is offered, by the name of their folder.
#[derive(Clone, Debug, Default)]
pub(crate) struct Side(pub(crate) BTreeMap<String, Files>);

impl Side {
    pub(crate) fn hash(&self) -> String {
        content_hash(&Vec::from_iter(self.0.values().map(hashes)))
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Comparison {
    pub(crate) skill: String,
    pub(crate) baseline: TrialBaseline,
    /// The two sides. The first has the skill as it is now, and the second has the baseline.
    pub(crate) sides: [Side; 2],
    /// For a trial of edits, the steps that are being tested: those after the first key, up to and including the
    /// second.
    pub(crate) steps: Option<(StepKey, StepKey)>,
    /// The files and folders on this machine that hold the skill or may hold it, which neither side may read.
    pub(crate) copies: Vec<PathBuf>,
}

impl Library {
    /// Builds the sides that compare a fork with its original, or any other skill with having no skill.
    pub(crate) fn comparison(&self, catalog: &Catalog, name: &str) -> Result<Comparison> {
        let entry = self.find(catalog, name)?;
        let (skill, name) = (&entry.skill, &entry.skill.name);
        self.folder.read(|| {
            let (baseline, other) =
                match entry.record.fork.as_ref().filter(|_| self.own_folder(skill).is_some()) {
                    None => (TrialBaseline::Nothing, Side::default()),
                    Some(fork) => {
                        let (folder, files) = self.read_original(fork, skill).map_err(|cause| {
                        Error::InvalidInput(format!(
                            "`{name}` is a fork, and its original cannot be read: {cause}; install that again"
                        ))
                    })?;
                        (TrialBaseline::Original, self.side(name, &folder, &files))
                    }
                };
            Ok(Comparison {
                skill: name.clone(),
                baseline,
                sides: [self.own_side(skill)?, other],
                steps: None,
                copies: self.copies(entry),
            })
        })?
    }

    pub(super) fn own_side(&self, Skill { name, path, .. }: &Skill) -> Result<Side> {
        let files = tree::read(path)
            .map_err(|cause| Error::InvalidInput(format!("`{name}` cannot be read: {cause}")))?;
        let home = self.folder.home();
        // The files of an archived skill still mention the folder that it was in before.
        let from = path
            .starts_with(home.join(self.layout.archive()))
            .then(|| home.join(self.layout.learned()).join(stem(name)));
        Ok(self.side(name, from.as_ref().unwrap_or(path), &files))
    }

    pub(super) fn side(&self, name: &str, folder: &Path, files: &Files) -> Side {
        Side([(stem(&name.to_lowercase()), self.relocated(files, folder, OWN_FOLDER))].into())
    }

    /// Fills in each skill's trial and track record. `model` gives the name of the current model, if one is
    /// set.
    pub(crate) fn with_standing(
        &self,
        catalog: &Catalog,
        mut skills: Vec<Skill>,
        model: impl FnOnce() -> Option<String>,
    ) -> Result<Vec<Skill>> {
        let (trials, records) =
            (self.storage.trials(&self.profile, false), self.storage.track_records(&self.profile));
        let (trials, records) = (wait(trials)?, wait(records)?);
        let model = (!trials.is_empty()).then(model).flatten();
        for skill in &mut skills {
            let key = skill.name.to_lowercase();
            skill.observed = records.get(&key).copied().unwrap_or_default();
            let logs = trials.get(&key).into_iter().flatten().filter(|log| log.pairs > 0);
            let Some(log) = logs.max_by_key(|log| (Some(&log.subject.model) == model.as_ref(), log.pairs))
            else {
                continue;
            };
            let is_same = match catalog.offered().any(|offered| offered.path == skill.path) {
                true => self
                    .comparison(catalog, &skill.name)
                    .is_ok_and(|now| now.sides.each_ref().map(Side::hash) == log.subject.sides),
                false => self.own_side(skill).is_ok_and(|side| side.hash() == log.subject.sides[0]),
            };
            let stale = !is_same || model.as_ref().is_some_and(|model| *model != log.subject.model);
            skill.trial = Some(TrialReport { stale, ..log.report(&skill.name) });
        }
        Ok(skills)
    }
}

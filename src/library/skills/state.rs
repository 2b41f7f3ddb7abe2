//! Pins, archives and restores skills. Nothing is ever deleted.

use std::path::Path;
use std::sync::Arc;

use super::catalog::describe;
use crate::base::error::{Error, Result};
use crate::base::text::one_line;
use crate::learning::changes::{ChangeId, is_within, stem};
use crate::learning::skills::{ArchiveLabel, Skill, SkillOrigin, SkillProblem, SkillRecord, SkillState};
use crate::library::{Library, Writer, pretty_json};
use crate::storage::folder::{Draft, wait};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SkillStateChange {
    Pin,
    Unpin,
    Archive,
    Restore,
}

impl Library {
    pub(crate) fn change_state(
        &self,
        writer: &Writer,
        workspace: Option<&Path>,
        name: &str,
        action: SkillStateChange,
    ) -> Result<Option<ChangeId>> {
        let workspace = workspace.and_then(|folder| folder.canonicalize().ok());
        let plan = |draft: &mut Draft| {
            let catalog = self.with_workspace(Arc::new(self.scan()?), workspace.as_deref())?;
            let present = catalog.named(name).map(|entry| &entry.skill);
            if action == SkillStateChange::Restore && catalog.quarantined(name).is_some() {
                return Err(Error::Conflict(format!(
                    "the fork of `{name}` is quarantined; `sedulo skills check` says why"
                )));
            } else if action == SkillStateChange::Restore {
                return self.restore(draft, name, present).and_then(|()| self.pardon(draft, name));
            }
            let skill = self.find_even_if_quarantined(&catalog, name)?;
            let (name, old) = (&skill.name, self.record(draft, &skill.name)?);
            let (new, verb) = match (action, self.own_folder(skill)) {
                (SkillStateChange::Pin, _) => (SkillRecord { pinned: true, ..old.clone() }, "pinned"),
                (SkillStateChange::Unpin, _) => (SkillRecord { pinned: false, ..old.clone() }, "unpinned"),
                _ if old.pinned => {
                    return Err(Error::InvalidInput(format!("`{name}` is pinned; unpin it first")));
                }
                (_, None) => (SkillRecord { hidden: true, ..old.clone() }, "archived"),
                (_, Some(folder)) => {
                    self.move_to_archive(draft, skill, folder).map(|()| (old.clone(), "archived"))?
                }
            };
            draft.summary = format!("skill {name} {verb}");
            if new == old { Ok(()) } else { draft.write(&self.layout.record(name), pretty_json(&new)) }
        };
        self.change(writer, plan).map(|((), change)| change)
    }

    /// Reads a skill's record, or gives the default if it has none. A damaged record is an error, so that it is never
    /// overwritten.
    pub(in crate::library) fn record(&self, draft: &mut Draft, skill: &str) -> Result<SkillRecord> {
        let path = self.layout.record(skill);
        let record = draft.text(&path)?.map(|text| serde_json::from_str(&text)).transpose();
        record.map(Option::unwrap_or_default).map_err(|cause| {
            let path = self.folder.home().join(path);
            Error::Storage(format!("cannot read {}: {cause}; mend or remove it", path.display()))
        })
    }

    pub(in crate::library) fn move_to_archive(
        &self,
        draft: &mut Draft,
        skill: &Skill,
        folder: &str,
    ) -> Result<()> {
        let label = ArchiveLabel {
            name: skill.name.clone(),
            description: skill.description.clone(),
            from: folder.to_owned(),
            at: self.clock.now(),
            record: self.record(draft, &skill.name)?,
        };
        let place = self.label_place(draft, &label)?;
        draft.rename(folder, &place)?;
        draft.put(&self.layout.record(&skill.name), None)
    }

    /// Writes a label under an unused name in the archive, and returns the folder that the skill's files must go to.
    pub(in crate::library) fn label_place(&self, draft: &mut Draft, label: &ArchiveLabel) -> Result<String> {
        let first = format!("{}/{}", self.layout.archive(), stem(&label.name));
        let (mut place, mut number) = (first.clone(), 1);
        while draft.get(&place)?.is_some() || draft.get(&format!("{place}.json"))?.is_some() {
            number += 1;
            place = format!("{first}.{number}");
        }
        draft.write(&format!("{place}.json"), pretty_json(label)).map(|()| place)
    }

    pub(in crate::library) fn restore(
        &self,
        draft: &mut Draft,
        name: &str,
        present: Option<&Skill>,
    ) -> Result<()> {
        let (name, record) = match (present, self.latest_archived(name)) {
            (Some(skill), _) if skill.state == SkillState::Archived => {
                (skill.name.clone(), self.record(draft, &skill.name)?)
            }
            (_, Some((place, label))) => {
                let rival =
                    present.filter(|skill| skill.origin != SkillOrigin::Installed).map(|skill| &skill.path);
                if rival.is_some() || draft.get(&label.from)?.is_some() {
                    let taken = rival.cloned().unwrap_or_else(|| self.folder.home().join(&label.from));
                    return Err(Error::Conflict(format!(
                        "{} is in its place; archive that first",
                        taken.display()
                    )));
                }
                self.record(draft, &label.name)?;
                draft.rename(&place, &label.from)?;
                draft.put(&format!("{place}.json"), None)?;
                (label.name, label.record)
            }
            (Some(_), None) => return Ok(()),
            (None, None) => {
                return Err(Error::NotFound(format!(
                    "no skill `{}` is archived; `sedulo skills list --all` shows those that are",
                    one_line(name, 80)
                )));
            }
        };
        let record = SkillRecord { since: Some(self.clock.now()), idle_since: None, hidden: false, ..record };
        draft.summary = format!("skill {name} restored");
        draft.write(&self.layout.record(&name), pretty_json(&record))
    }

    /// Returns each archived folder, relative to the home, with its label. They are sorted by name and then by time.
    pub(in crate::library) fn labels(&self, problems: &mut Vec<SkillProblem>) -> Vec<(String, ArchiveLabel)> {
        let archive = self.layout.archive();
        let files = self.folder.home().join(&archive).read_dir().into_iter().flatten().flatten();
        let places = files.filter_map(|file| {
            Some(format!("{archive}/{}", file.file_name().to_str()?.strip_suffix(".json")?))
        });
        let mut labels: Vec<(String, ArchiveLabel)> = places
            .filter_map(|place| Some((place.clone(), self.read_json(&format!("{place}.json"), problems)?)))
            .collect();
        labels
            .sort_by_cached_key(|(place, label)| (label.name.clone(), label.at, place.len(), place.clone()));
        labels
    }

    pub(super) fn latest_archived(&self, name: &str) -> Option<(String, ArchiveLabel)> {
        let name = name.trim().to_lowercase();
        self.labels(&mut Vec::new()).into_iter().rfind(|(_, label)| label.name.to_lowercase() == name)
    }

    /// Returns the skills in the archive, and any problems with their labels.
    pub(crate) fn archived(&self) -> Result<(Vec<Skill>, Vec<SkillProblem>)> {
        let (usage, mut problems) = (wait(self.storage.usage(&self.profile))?, Vec::new());
        let skills = self.folder.read(|| self.labels(&mut problems))?.into_iter().map(|(place, label)| {
            let learned = is_within(&label.from, &self.layout.learned());
            let origin = match (learned, &label.record.fork) {
                (true, Some(_)) => SkillOrigin::Fork,
                (true, None) => SkillOrigin::Learned,
                (false, _) => SkillOrigin::Installed,
            };
            let usage = usage.get(&label.name.to_lowercase()).copied().unwrap_or_default();
            let (path, record) =
                (self.folder.home().join(place), SkillRecord { hidden: true, ..label.record });
            describe(&label.name, &label.description, path, origin, &record, &usage)
        });
        Ok((skills.collect(), problems))
    }
}

//! Applies the edits that a model makes to skills. They are written only in `learned/`.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::catalog::{Catalog, Entry};
use super::skill_file::{Edited, Target, checked_text};
use super::view::support_path;
use crate::base::error::{Error, Result};
use crate::base::text::one_line;
use crate::learning::changes::{ChangeActor, SKILL_FILE};
use crate::learning::skills::{Document, SkillRecord, names};
use crate::library::{Library, Saved, Writer, pretty_json};
use crate::storage::folder::{Draft, MAX_FILE_BYTES, read_file, wait};
use crate::storage::{Pending, Tally};

/// One edit to a skill. A `file` of `None` means the skill's `SKILL.md`.
#[derive(Clone, Debug)]
pub(crate) enum SkillEdit {
    Create { content: String, category: Option<String> },
    Write { file: Option<String>, content: String },
    Patch { file: Option<String>, old: String, new: String, all: bool },
    Remove { file: String },
    Archive { absorbed_into: Option<String> },
}

/// The catalogs that one group of edits has read.
#[derive(Default)]
struct Scans {
    own: Option<Arc<Catalog>>,
    by_workspace: HashMap<PathBuf, Arc<Catalog>>,
}

impl Scans {
    fn catalog_in(&mut self, library: &Library, workspace: &Path) -> Result<Arc<Catalog>> {
        if let Some(catalog) = self.by_workspace.get(workspace) {
            return Ok(catalog.clone());
        }
        let own = self.own.take().map_or_else(|| library.scan().map(Arc::new), Ok)?;
        let catalog = library.with_workspace(self.own.insert(own).clone(), Some(workspace))?;
        self.by_workspace.insert(workspace.to_owned(), catalog.clone());
        Ok(catalog)
    }
}

impl Library {
    /// Applies or proposes one edit, and returns the text to tell the model.
    pub(crate) fn manage(
        &self,
        writer: &Writer,
        workspace: &Path,
        name: &str,
        edit: &SkillEdit,
    ) -> Result<String> {
        self.manage_together(&[(writer, workspace, name, edit)]).remove(0)
    }

    /// Makes each edit as [`Self::manage`] does, in order.
    pub(crate) fn manage_together(
        &self,
        edits: &[(&Writer, &Path, &str, &SkillEdit)],
    ) -> Vec<Result<String>> {
        let writers = edits
            .iter()
            .map(|(writer, _, name, _)| (*writer, format!("skill {}", name.trim().to_lowercase())));
        let saved = self.save_together(&Vec::from_iter(writers), |number, draft, scans: &mut Scans| {
            let (writer, workspace, name, edit) = edits[number];
            let (name, mut catalog) = (name.trim(), scans.catalog_in(self, workspace)?);
            // Only a proposal's draft starts with edits.
            if draft.changed().next().is_some() {
                self.overlay(Arc::make_mut(&mut catalog), draft, name)?;
            }
            writer.reach.iter().try_for_each(|reach| reach.allow_in_skills(&catalog, name, edit))?;
            let edited = self.draft_edit(draft, writer, &catalog, name, edit)?;
            draft.summary.clone_from(&edited.summary);
            Ok(edited)
        });
        let (mut counts, mut answers) = (Vec::new(), Vec::new());
        for (outcome, &(writer, _, _, edit)) in saved.into_iter().zip(edits) {
            answers.push(
                outcome.map(|(edited, saved)| self.note_edit(writer, edit, &edited, saved, &mut counts)),
            );
        }
        // The edits are already saved, so a failure to count one is ignored. An error would suggest that it had failed.
        counts.into_iter().for_each(|count| drop(wait(count)));
        answers
    }

    /// Notes what an edit has taught its writer, starts to count it, and returns the text to tell the model.
    fn note_edit(
        &self,
        writer: &Writer,
        edit: &SkillEdit,
        edited: &Edited,
        saved: Saved,
        counts: &mut Vec<Pending<()>>,
    ) -> String {
        edited.make_known(writer);
        if let (Some(reach), SkillEdit::Create { .. }) = (&writer.reach, edit) {
            reach.note_created(&edited.name);
        }
        match saved {
            Saved::Nothing => return "The skill already has that content; nothing changed.".to_owned(),
            Saved::Proposal => return Saved::WAITS.to_owned(),
            Saved::Change(_) if matches!(edit, SkillEdit::Create { .. } | SkillEdit::Archive { .. }) => {}
            Saved::Change(_) => {
                counts.push(self.storage.count(&self.profile, &edited.name, Tally::Edited(self.clock.now())))
            }
        }
        format!("Done: {}", edited.summary)
    }

    pub(in crate::library) fn draft_edit(
        &self,
        draft: &mut Draft,
        writer: &Writer,
        catalog: &Catalog,
        name: &str,
        edit: &SkillEdit,
    ) -> Result<Edited> {
        let mut on = |file: Option<&str>, work: &dyn Fn(&Target<'_>, &mut Draft) -> Result<Edited>| {
            let target = self.target(draft, writer, catalog, name, file)?;
            self.gated(draft, target.name, |draft| work(&target, draft))
        };
        match edit {
            SkillEdit::Write { file, content } => {
                on(file.as_deref(), &|target, draft| target.write(draft, writer, content))
            }
            SkillEdit::Patch { file, old, new, all } => {
                on(file.as_deref(), &|target, draft| target.patch(draft, writer, old, new, *all))
            }
            SkillEdit::Remove { file } => on(Some(file), &|target, draft| target.remove(draft, writer)),
            SkillEdit::Create { content, category } => {
                self.create(draft, writer, catalog, name, content, category.as_deref())
            }
            SkillEdit::Archive { absorbed_into } => {
                let absorber =
                    absorbed_into.as_deref().map(|absorber| self.find(catalog, absorber)).transpose()?;
                self.archive(draft, writer, self.find(catalog, name)?, absorber)
            }
        }
    }

    fn archive(
        &self,
        draft: &mut Draft,
        writer: &Writer,
        Entry { skill, .. }: &Entry,
        absorber: Option<&Entry>,
    ) -> Result<Edited> {
        let (name, record) = (skill.name.clone(), self.record(draft, &skill.name)?);
        let refusal =
            |why: &str| Error::InvalidInput(format!("`{name}` {why}, so only the user can archive it"));
        let folder = self.own_folder(skill).ok_or_else(|| refusal("is installed"))?;
        if record.pinned {
            return Err(refusal("is pinned"));
        } else if writer.is_background() && record.made_by.is_none() {
            return Err(refusal("was written by a person"));
        }
        self.move_to_archive(draft, skill, folder)?;
        let reason = absorber.map(|absorber| format!(": see {}", absorber.skill.name)).unwrap_or_default();
        Ok(Edited { summary: format!("skill {name} archived{reason}"), name, known: None })
    }

    fn create(
        &self,
        draft: &mut Draft,
        writer: &Writer,
        catalog: &Catalog,
        name: &str,
        content: &str,
        category: Option<&str>,
    ) -> Result<Edited> {
        names::check(name).map_err(Error::InvalidInput)?;
        let content = checked_text(content)?;
        let category = category.map(|category| checked_text(&one_line(category, 64))).transpose()?;
        let same = catalog.get(name).map(|entry| &entry.skill);
        // The curator may use a similar name, because its new skill replaces the skills with such names.
        let alike = || catalog.offered().find(|skill| names::are_alike(&skill.name, name));
        if let Some(existing) =
            same.or_else(|| alike().filter(|_| writer.source.actor != ChangeActor::Curator))
        {
            self.find(catalog, &existing.name)?;
            return Err(Error::Conflict(format!(
                "the skill `{}` already exists ({}). Read it with skill_view and improve it. If yours is for another \
                 kind of task, give it a name that says so",
                existing.name,
                one_line(&existing.description, 160)
            )));
        }
        let folder = format!("{}/{name}", self.layout.learned());
        if !draft.is_hollow(&folder)? {
            return Err(Error::Conflict(format!("{folder} already holds other files; choose another name")));
        }
        let text = Document::parse(&content).and_then(|document| document.canonical(name));
        let (text, path) = (text.map_err(Error::InvalidInput)?, format!("{folder}/{SKILL_FILE}"));
        draft.write(&path, &text)?;
        let record = SkillRecord {
            made_by: Some(writer.source.actor),
            since: Some(self.clock.now()),
            category: category.filter(|category| !category.is_empty()),
            pinned: self.record(draft, name)?.pinned,
            ..SkillRecord::default()
        };
        draft.write(&self.layout.record(name), pretty_json(&record))?;
        let known = Some((self.folder.home().join(path), text.into_bytes()));
        Ok(Edited { name: name.to_owned(), summary: format!("skill {name} created"), known })
    }

    /// Resolves the file that an edit goes to. If the skill is installed, this forks it first, and the edit goes to
    /// the fork.
    fn target<'a>(
        &self,
        draft: &mut Draft,
        writer: &Writer,
        catalog: &'a Catalog,
        name: &str,
        file: Option<&str>,
    ) -> Result<Target<'a>> {
        let entry = self.find(catalog, name)?;
        let name = &entry.skill.name;
        let support = support_path(file)?;
        if support.is_some_and(|file| file.to_uppercase().ends_with("/SKILL.MD")) {
            return Err(Error::InvalidInput(format!(
                "a second {SKILL_FILE} would be a skill; use another name"
            )));
        }
        let main = entry.file.file_name().unwrap_or_default().to_string_lossy();
        let file = support.unwrap_or(&main).to_owned();
        let own = self.own_folder(&entry.skill).map(str::to_owned);
        let forked = own.is_none();
        let folder = own.map_or_else(|| self.fork(draft, writer, entry, catalog.quarantined(name)), Ok)?;
        let (path, original) = (format!("{folder}/{file}"), entry.skill.path.join(&file));
        let full = self.folder.home().join(&path);
        // A writer that has read the original file counts as having read the fork's copy.
        if forked
            && let Some(copy) = draft.get(&path)?
            && read_file(&original, MAX_FILE_BYTES)
                .is_ok_and(|bytes| writer.seen.require(&original, &bytes).is_ok())
        {
            writer.seen.note_whole(&full, &copy.bytes);
        }
        Ok(Target { name, forked, is_main: support.is_none(), file, path, full })
    }
}

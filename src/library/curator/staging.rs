//! Stages a consolidation of skills. The model's edits collect in a draft, and are applied together only if every
//! merge kept the content of its sources. If one put that content in other words, they become a proposal.

use std::collections::BTreeMap;

use crate::base::error::{Error, Result};
use crate::base::text;
use crate::learning::changes::Files;
use crate::learning::skills::{Document, SkillOrigin, SkillRecord, is_main, main_text, merge, preservation};
use crate::learning::{CuratorAction, CuratorActionKind};
use crate::library::skills::{Catalog, Page, SkillEdit};
use crate::library::{Library, Writer, pretty_json};
use crate::storage::folder::Draft;

/// The edits of a consolidation that have not been applied yet, and the catalog as it would be after them.
#[derive(Clone)]
pub(crate) struct Staging {
    draft: Draft,
    pub(crate) catalog: Catalog,
    /// The folder of each skill that has been created or edited, by the skill's name.
    touched: BTreeMap<String, String>,
    /// For each skill that was merged away: its name, the name of the skill that absorbed it, and its files, whose
    /// content that skill must keep.
    absorbed: Vec<(String, String, Files)>,
}

impl Library {
    pub(crate) fn stage(&self) -> Result<Staging> {
        let (catalog, draft) = self.folder.rehearse(|_| self.scan())?;
        Ok(Staging { draft, catalog, touched: BTreeMap::new(), absorbed: Vec::new() })
    }

    pub(crate) fn view_staged(&self, staging: &Staging, writer: &Writer, page: &Page) -> Result<String> {
        self.view_in(&staging.catalog, Some(&staging.draft), writer, page)
    }

    /// Stages one edit, and returns the text to tell the model. If the edit fails, the staging is unchanged.
    pub(crate) fn edit_staged(
        &self,
        staging: &mut Staging,
        writer: &Writer,
        name: &str,
        edit: &SkillEdit,
    ) -> Result<String> {
        let mut draft = staging.draft.clone();
        if let SkillEdit::Archive { absorbed_into } = edit {
            let absorber = absorbed_into
                .as_deref()
                .ok_or_else(|| Error::InvalidInput("give `absorbed_into`".to_owned()))?;
            let (source, absorber, files) = self.absorb(&mut draft, &staging.catalog, name, absorber)?;
            staging.catalog.remove(&source);
            staging.touched.remove(&source);
            staging
                .absorbed
                .iter_mut()
                .filter(|(_, into, _)| *into == source)
                .for_each(|(_, into, _)| into.clone_from(&absorber));
            let into = self.mergeable(&mut draft, &staging.catalog, &absorber)?.1;
            let doubt = preservation::keeps(&body(&files), &all_text(&draft.files(&into)?)).err().map(|lines| {
                format!(
                    ". These lines were not found in it, so the user must approve the merge. Add any that it does not \
                     say in other words: {lines}"
                )
            });
            staging.absorbed.push((source.clone(), absorber.clone(), files));
            staging.draft = draft;
            return Ok(format!(
                "Done: {source} is archived, and its name and files now belong to {absorber}{}",
                doubt.unwrap_or_default()
            ));
        }
        let folder = match edit {
            SkillEdit::Create { .. } => format!("{}/{}", self.layout.learned(), name.trim()),
            _ => self.mergeable(&mut draft, &staging.catalog, name)?.1,
        };
        let edited = self.draft_edit(&mut draft, writer, &staging.catalog, name.trim(), edit)?;
        edited.make_known(writer);
        self.overlay(&mut staging.catalog, &mut draft, &edited.name)?;
        staging.touched.insert(edited.name, folder);
        staging.draft = draft;
        Ok(format!("Done: {}", edited.summary))
    }

    /// Returns the name and the folder of a skill, or an error if the curator may not change it.
    fn mergeable(&self, draft: &mut Draft, catalog: &Catalog, name: &str) -> Result<(String, String)> {
        let entry = self.find(catalog, name)?;
        self.record(draft, &entry.skill.name)?;
        let folder = self.own_folder(&entry.skill).filter(|_| entry.is_mergeable()).ok_or_else(|| {
            let why = match entry.skill.origin {
                _ if entry.skill.pinned => "is pinned",
                SkillOrigin::Learned => "was written by a person",
                _ => "is installed",
            };
            Error::InvalidInput(format!("`{}` {why}, so leave it as it is", entry.skill.name))
        })?;
        Ok((entry.skill.name.clone(), folder.to_owned()))
    }

    /// Copies the support files of `source` into `absorber`, makes its name an alias, and archives it. It fails unless
    /// `absorber` holds the text of `source`, perhaps in other words. It returns both names and the files that `source` had.
    fn absorb(
        &self,
        draft: &mut Draft,
        catalog: &Catalog,
        source: &str,
        absorber: &str,
    ) -> Result<(String, String, Files)> {
        let ((source, from), (absorber, into)) =
            (self.mergeable(draft, catalog, source)?, self.mergeable(draft, catalog, absorber)?);
        if source == absorber {
            return Err(Error::InvalidInput("a skill cannot be absorbed into itself".to_owned()));
        }
        let (files, own) = (draft.files(&from)?, draft.files(&into)?);
        let original = draft.original_files(&from)?;
        preservation::may_restate(&body(&original), &all_text(&own)).map_err(|missing| {
            Error::InvalidInput(format!(
                "`{absorber}` does not yet hold all of `{source}`. First add: {missing}"
            ))
        })?;
        for (path, content) in
            files.into_iter().filter(|(path, content)| !is_main(path) && !content.is_folder())
        {
            match own.get(&path) {
                None => draft.put(&format!("{into}/{path}"), Some(content))?,
                Some(same) if same.bytes == content.bytes => {}
                Some(_) => draft.put(&format!("{into}/references/{source}/{path}"), Some(content))?,
            }
        }
        let mut record =
            SkillRecord { since: Some(self.clock.now()), idle_since: None, ..self.record(draft, &absorber)? };
        record
            .aliases
            .extend(self.record(draft, &source)?.aliases.into_iter().chain([source.to_lowercase()]));
        draft.write(&self.layout.record(&absorber), pretty_json(&record))?;
        self.move_to_archive(draft, &self.find(catalog, &source)?.skill, &from)?;
        Ok((source, absorber, original))
    }

    /// Whether a staged merge has put something in other words, so that a person must judge whether it was kept.
    pub(super) fn restates(&self, staging: &Staging) -> bool {
        let mut staged = staging.draft.clone();
        staging.absorbed.iter().any(|(_, absorber, files)| {
            self.restated_lines(&mut staged, staging, absorber, files).is_ok_and(|lines| lines.is_some())
        })
    }

    /// Returns the lines of a merge that `absorber` has at best in other words. It fails if they are plainly lost.
    fn restated_lines(
        &self,
        staged: &mut Draft,
        staging: &Staging,
        absorber: &str,
        source: &Files,
    ) -> Result<Option<String>> {
        let folder = self.mergeable(staged, &staging.catalog, absorber)?.1;
        let (before, after) = (staged.original_files(&folder)?, staged.files(&folder)?);
        let check = |holds| holds_all(source, &after, holds).and_then(|()| holds_all(&before, &after, holds));
        check(preservation::may_restate as TextCheck)
            .map_err(|missing| Error::InvalidInput(format!("`{absorber}` would lose {missing}")))?;
        Ok(check(preservation::keeps).err())
    }

    /// Checks the staged merges again and copies them into `draft`. Edits to a skill that absorbed no other are
    /// dropped.
    pub(super) fn land(&self, draft: &mut Draft, staging: &Staging) -> Result<Vec<CuratorAction>> {
        let (mut staged, mut actions) = (staging.draft.clone(), Vec::new());
        if staging.absorbed.is_empty() {
            return Ok(actions);
        }
        for (name, folder) in &staging.touched {
            if staging.absorbed.iter().all(|(_, absorber, _)| absorber != name) {
                staged.forget(folder);
                staged.forget(&self.layout.record(name));
            }
        }
        for (source, absorber, files) in &staging.absorbed {
            let mut reason = format!("merged into {absorber}, which answers to its name");
            let restated = self.restated_lines(&mut staged, staging, absorber, files)?;
            reason.extend(restated.map(|lines| format!("; see that it still says {lines}")));
            actions.push(CuratorActionKind::Consolidated.on(source, reason));
        }
        draft.adopt(&Vec::from_iter(staged.changed().cloned())).map(|()| actions)
    }
}

type TextCheck = fn(&str, &str) -> Result<(), String>;

/// Checks that `merged` keeps all of `source`. Prose may be reworded, but any other file must be there unchanged,
/// under any name.
fn holds_all(source: &Files, merged: &Files, keeps: TextCheck) -> Result<(), String> {
    let text = all_text(merged);
    for (path, content) in source.iter().filter(|(path, content)| content.is_file() && !is_main(path)) {
        if !merged.values().any(|kept| kept.is_file() && kept.bytes == content.bytes) {
            let prose = text::decode(&content.bytes).ok().filter(|_| merge::is_prose(path));
            keeps(&prose.ok_or(path)?, &text).map_err(|missing| format!("{missing} of {path}"))?;
        }
    }
    keeps(&body(source), &text)
}

fn body(files: &Files) -> String {
    main_text(files).and_then(|text| Some(Document::parse(&text).ok()?.body.to_owned())).unwrap_or_default()
}

fn all_text(files: &Files) -> String {
    Vec::from_iter(files.values().filter_map(|content| text::decode(&content.bytes).ok())).join("\n")
}

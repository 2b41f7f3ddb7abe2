//! The agent's edits to skills. It writes only in `learned/`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::catalog::{Catalog, Entry};
use super::view::support_path;
use super::{Library, Writer, pretty_json};
use crate::edit;
use crate::error::{Error, Result};
use crate::learning::frontmatter::Document;
use crate::learning::layout::SKILL_FILE;
use crate::learning::{SkillRecord, hygiene, names};
use crate::storage::Tally;
use crate::storage::folder::{Draft, wait};
use crate::text::{self, one_line};

const MAX_WRITE_BYTES: usize = 1 << 20;

/// Where `file` is `None`, it is the `SKILL.md`.
#[derive(Clone, Debug)]
pub(crate) enum SkillEdit {
    Create { content: String, category: Option<String> },
    Write { file: Option<String>, content: String },
    Patch { file: Option<String>, old: String, new: String, all: bool },
    Remove { file: String },
    Archive { absorbed_into: Option<String> },
}

/// What an edit came to.
struct Edited {
    name: String,
    summary: String,
    /// A file whose new content the model knows in full.
    known: Option<(PathBuf, String)>,
}

impl Library {
    /// Returns what to tell the model.
    pub(crate) fn manage(
        &self,
        writer: &Writer,
        workspace: &Path,
        name: &str,
        edit: &SkillEdit,
    ) -> Result<String> {
        let (edited, change) = self.change(writer, |draft| {
            let catalog = self.with_workspace(Arc::new(self.scan()?), Some(workspace))?;
            let edited = self.draft_edit(draft, writer, &catalog, name.trim(), edit)?;
            draft.summary.clone_from(&edited.summary);
            Ok(edited)
        })?;
        if let Some((file, text)) = &edited.known {
            writer.seen.note_whole(file, text.as_bytes());
        }
        if change.is_none() {
            return Ok("The skill already is like that; nothing changed.".to_owned());
        } else if !matches!(edit, SkillEdit::Create { .. } | SkillEdit::Archive { .. }) {
            // The edit has landed, so a count that fails must not make it look as if it had not.
            let _ = wait(self.storage.count(&self.profile, &edited.name, Tally::Edited(self.clock.now())));
        }
        Ok(format!("Done: {}", edited.summary))
    }

    fn draft_edit(
        &self,
        draft: &mut Draft<'_>,
        writer: &Writer,
        catalog: &Catalog,
        name: &str,
        edit: &SkillEdit,
    ) -> Result<Edited> {
        let target = |file: Option<&str>| self.target(self.find(catalog, name)?, file);
        match edit {
            SkillEdit::Create { content, category } => {
                self.create(draft, writer, catalog, name, content, category.as_deref())
            }
            SkillEdit::Write { file, content } => {
                let target = target(file.as_deref())?;
                admit(content)?;
                if let Some(old) = draft.get(&target.path)?.filter(|old| *old.bytes != *content.as_bytes()) {
                    writer.seen.require(&target.full, &old.bytes)?;
                }
                target.save(draft, content.clone(), true, "edited")
            }
            SkillEdit::Patch { file, old, new, all } => {
                let target = target(file.as_deref())?;
                admit(new)?;
                let bytes = draft
                    .get(&target.path)?
                    .filter(|old| old.is_file())
                    .ok_or_else(|| target.missing())?
                    .bytes;
                // Where it can, a patch leaves the file's line ends and byte-order mark as they are.
                let text = String::from_utf8(bytes.to_vec()).or_else(|_| text::decode(&bytes));
                let (text, _) = text
                    .and_then(|text| edit::replace(&text, old, new, *all))
                    .map_err(Error::InvalidInput)?;
                target.save(draft, text, writer.seen.require(&target.full, &bytes).is_ok(), "patched")
            }
            SkillEdit::Remove { file } => target(Some(file))?.remove(draft, writer),
            SkillEdit::Archive { absorbed_into } => {
                let Target { name, folder, .. } = target(None)?;
                let record = self.record(draft, name)?;
                if record.pinned || (writer.is_background() && record.made_by.is_none()) {
                    let why = if record.pinned { "is pinned" } else { "was written by a person" };
                    return Err(Error::InvalidInput(format!("`{name}` {why}, so only they can archive it")));
                }
                let heir = absorbed_into.as_deref().map(|heir| self.find(catalog, heir)).transpose()?;
                self.move_to_archive(draft, &self.find(catalog, name)?.skill, folder)?;
                let reason = heir.map(|heir| format!(": see {}", heir.skill.name)).unwrap_or_default();
                Ok(Edited {
                    name: name.to_owned(),
                    summary: format!("skill {name} archived{reason}"),
                    known: None,
                })
            }
        }
    }

    fn create(
        &self,
        draft: &mut Draft<'_>,
        writer: &Writer,
        catalog: &Catalog,
        name: &str,
        content: &str,
        category: Option<&str>,
    ) -> Result<Edited> {
        names::check(name).map_err(Error::InvalidInput)?;
        let content = admit(content)?;
        let category = category.map(|category| admit(&one_line(category, 64))).transpose()?;
        let same = catalog.get(name).map(|entry| &entry.skill);
        if let Some(twin) =
            same.or_else(|| catalog.offered().find(|skill| names::are_alike(&skill.name, name)))
        {
            self.find(catalog, &twin.name)?;
            return Err(Error::Conflict(format!(
                "the skill `{}` already exists ({}). Read it with skill_view and improve it. If yours is for another \
                 kind of task, give it a name that says so",
                twin.name,
                one_line(&twin.description, 160)
            )));
        }
        let folder = format!("{}/{name}", self.layout.learned());
        if draft.get(&folder)?.is_some() && !draft.children(&folder)?.is_empty() {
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
        let known = Some((self.folder.home().join(path), text));
        Ok(Edited { name: name.to_owned(), summary: format!("skill {name} created"), known })
    }

    fn target<'a>(&self, entry: &'a Entry, file: Option<&str>) -> Result<Target<'a>> {
        let name = &entry.skill.name;
        let folder = self.own_folder(&entry.skill).ok_or_else(|| {
            Error::InvalidInput(format!(
                "`{name}` is an installed skill, which you cannot change. Tell the user what it needs, or save that \
                 in a skill of your own"
            ))
        })?;
        let support = support_path(file)?;
        if support.is_some_and(|file| file.to_uppercase().ends_with("/SKILL.MD")) {
            return Err(Error::InvalidInput(format!(
                "a second {SKILL_FILE} would be a skill; use another name"
            )));
        }
        let main = entry.file.file_name().unwrap_or_default().to_string_lossy();
        let file = support.unwrap_or(&main).to_owned();
        let (path, full) = (format!("{folder}/{file}"), entry.skill.path.join(&file));
        Ok(Target { name, folder, is_main: support.is_none(), file, path, full })
    }
}

/// One file of a skill that the profile owns.
struct Target<'a> {
    name: &'a str,
    folder: &'a str,
    is_main: bool,
    file: String,
    /// From the home.
    path: String,
    full: PathBuf,
}

impl Target<'_> {
    fn missing(&self) -> Error {
        Error::NotFound(format!("`{}` has no file {}; skill_view lists its files", self.name, self.file))
    }

    fn edited(&self, what: &str, known: Option<String>) -> Edited {
        let known = known.map(|text| (self.full.clone(), text));
        Edited { name: self.name.to_owned(), summary: format!("skill {} {what}", self.name), known }
    }

    fn save(&self, draft: &mut Draft<'_>, mut text: String, is_known: bool, verb: &str) -> Result<Edited> {
        if text.len() > MAX_WRITE_BYTES {
            return Err(Error::InvalidInput("a skill's file may hold 1 MiB; split it up".to_owned()));
        } else if self.is_main {
            let old = draft.text(&self.path)?.unwrap_or_default();
            text = self.revised(&old, text).map_err(Error::InvalidInput)?;
        }
        draft.write(&self.path, &text)?;
        let what = if self.is_main { verb.to_owned() } else { format!("{verb}: {}", self.file) };
        Ok(self.edited(&what, is_known.then_some(text)))
    }

    /// A `SKILL.md` must stay the same skill, and one in the strict format stays in it.
    fn revised(&self, old: &str, new: String) -> Result<String, String> {
        let decoded = text::decode(new.as_bytes())?;
        let (before, after) = (Document::parse(old)?, Document::parse(&decoded)?);
        if before.head == after.head && after.has_body() {
            return Ok(new);
        } else if after.name().is_some_and(|name| name != self.name) {
            return Err(format!("an edit cannot rename a skill; keep `name: {}`", self.name));
        }
        let strict = after.canonical(self.name)?;
        let was_strict = before
            .canonical(self.name)
            .is_ok_and(|text| Document::parse(&text).is_ok_and(|it| it.head == before.head));
        Ok(if was_strict || after.name().is_none() { strict } else { new })
    }

    fn remove(&self, draft: &mut Draft<'_>, writer: &Writer) -> Result<Edited> {
        if self.is_main {
            return Err(Error::InvalidInput(format!(
                "a skill needs its {SKILL_FILE}; use delete to archive it"
            )));
        }
        let old = draft.get(&self.path)?.filter(|old| !old.is_folder()).ok_or_else(|| self.missing())?;
        if writer.is_background() {
            writer.seen.require(&self.full, &old.bytes)?;
        }
        draft.put(&self.path, None)?;
        Ok(self.edited(&format!("edited: removed {}", self.file), None))
    }
}

/// Gives the text with plain line ends, unless it holds something hidden.
fn admit(text: &str) -> Result<String> {
    let plain = text::decode(text.as_bytes()).and_then(|plain| hygiene::check(&plain).map(|()| plain));
    plain.map_err(|cause| Error::InvalidInput(format!("nothing was saved: {cause}")))
}

//! Shows a skill's files, and remembers which ones a model has read, because it may overwrite only those.

use std::collections::HashMap;
use std::fmt::Write;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use super::catalog::{Catalog, Entry};
use super::discover::MAX_TEXT_BYTES;
use super::tree;
use crate::base::error::{Error, Result};
use crate::base::text::{self, one_line};
use crate::learning::changes::{ChangeActor, SKILL_FILE};
use crate::learning::hygiene;
use crate::learning::skills::{Skill, SkillOrigin, SkillState, invocation};
use crate::library::{Library, Writer};
use crate::storage::Tally;
use crate::storage::folder::{Draft, read_file, wait};

const MAX_SEEN_FILES: usize = 4096;
const MAX_PATH_PARTS: usize = 16;

/// The files that a model has read. For each, this holds the hash of its content and how far it was read: in
/// bytes for a skill's file, and in lines for any other.
#[derive(Debug, Default)]
pub(crate) struct Seen(Mutex<HashMap<PathBuf, ([u8; 32], usize)>>);

impl Seen {
    const WHOLE: usize = usize::MAX;

    /// Notes that a file was shown from position `from` up to `to`, or to its end if that is `None`.
    pub(crate) fn note(&self, file: &Path, bytes: &[u8], from: usize, to: Option<usize>) {
        let to = to.unwrap_or(Self::WHOLE);
        let (hash, mut seen) = (Sha256::digest(bytes).into(), self.0.lock());
        let reached = seen.get(file).filter(|(known, _)| *known == hash).map_or(0, |(_, reached)| *reached);
        if seen.len() >= MAX_SEEN_FILES {
            seen.clear();
        }
        seen.insert(file.to_owned(), (hash, if from <= reached { reached.max(to) } else { reached }));
    }

    pub(crate) fn note_whole(&self, file: &Path, bytes: &[u8]) {
        self.note(file, bytes, 0, None);
    }

    /// Fails unless the model has read all of a skill's file, and the file has not changed since.
    pub(super) fn require(&self, file: &Path, bytes: &[u8]) -> Result<()> {
        self.require_with("skill_view", file, bytes)
    }

    /// Like [`Seen::require`], for a file that `tool` reads.
    pub(in crate::library) fn require_with(&self, tool: &str, file: &Path, bytes: &[u8]) -> Result<()> {
        let (name, hash) = (file.file_name().unwrap_or_default().display(), Sha256::digest(bytes));
        let cause = match self.0.lock().get(file) {
            Some((known, Self::WHOLE)) if known[..] == hash[..] => return Ok(()),
            Some((known, _)) if known[..] != hash[..] => "has changed since you read it; read it again",
            Some(_) => "was read only in part; read the rest",
            None => "would be replaced unread; first read it",
        };
        Err(Error::Conflict(format!("{name} {cause} with {tool}, or use patch")))
    }
}

/// Which part of which file to show.
pub(crate) struct Page {
    pub(crate) skill: String,
    pub(crate) file: Option<String>,
    pub(crate) offset: usize,
    /// The approximate size of the page, in bytes.
    pub(crate) max_output_bytes: usize,
}

impl Library {
    /// Reads a whole file of a skill for a person. This does not count as a use of the skill.
    pub(crate) fn read_skill(
        &self,
        catalog: &Catalog,
        name: &str,
        file: Option<&str>,
    ) -> Result<(Skill, String)> {
        let entry = self.find(catalog, name)?;
        let (path, bytes) = self.load(&entry.skill, &entry.file, None, file)?;
        let text = text::decode(&bytes)
            .map_err(|cause| Error::InvalidInput(format!("{}: {cause}", path.display())))?;
        Ok((entry.skill.clone(), text))
    }

    /// Works like [`Library::read_skill`], for a quarantined fork or an archived skill.
    pub(crate) fn read_withheld_skill(
        &self,
        catalog: &Catalog,
        name: &str,
        file: Option<&str>,
    ) -> Result<(Skill, String)> {
        let hidden = catalog.all().filter(|skill| skill.state == SkillState::Archived);
        let mut withheld = catalog.quarantined.iter().chain(hidden).cloned().chain(self.archived()?.0);
        let skill = withheld.find(|skill| skill.name == name).ok_or_else(|| {
            Error::NotFound(format!("no skill `{}` is archived or quarantined", one_line(name, 80)))
        })?;
        let lower_case = skill.path.join(SKILL_FILE.to_lowercase());
        let main_file = if lower_case.is_file() { lower_case } else { skill.path.join(SKILL_FILE) };
        let (path, bytes) = self.load(&skill, &main_file, None, file)?;
        let text = text::decode(&bytes)
            .map_err(|cause| Error::InvalidInput(format!("{}: {cause}", path.display())))?;
        Ok((skill, text))
    }

    /// Returns one page of a skill's file for a model.
    pub(crate) fn view(&self, catalog: &Catalog, writer: &Writer, page: &Page) -> Result<String> {
        self.view_in(catalog, None, writer, page)
    }

    pub(in crate::library) fn view_in(
        &self,
        catalog: &Catalog,
        draft: Option<&Draft>,
        writer: &Writer,
        page: &Page,
    ) -> Result<String> {
        let entry = self.find(catalog, &page.skill)?;
        let (path, bytes) = self.load(&entry.skill, &entry.file, draft, page.file.as_deref())?;
        // Its other files stay open, because the model needs them once the user has started the skill.
        if entry.heading.is_manual && path == entry.file && writer.source.actor == ChangeActor::Agent {
            return Err(Error::InvalidInput(format!(
                "only the user may start the skill `{0}`, by typing /{0}; do not carry it out unasked",
                entry.skill.name
            )));
        }
        if writer.source.actor == ChangeActor::Agent && page.offset == 0 {
            wait(self.storage.count(&self.profile, &entry.skill.name, Tally::Used(self.clock.now())))?;
        }
        writer.reach.iter().for_each(|reach| reach.note_viewed(&entry.skill.name));
        let Ok(text) = text::decode(&bytes) else {
            writer.seen.note_whole(&path, &bytes);
            return Ok(format!("{} has {} bytes and is not UTF-8 text.", path.display(), bytes.len()));
        };
        let mut shown = match path == entry.file && page.offset == 0 {
            true => introduction(entry, &text, page.max_output_bytes / 4),
            false => String::new(),
        };
        let start = text.floor_char_boundary(page.offset);
        let end =
            text.floor_char_boundary(start + page.max_output_bytes.saturating_sub(shown.len()).max(256));
        shown += &hygiene::strip(&text[start..end]);
        if end < text.len() {
            let _ = write!(shown, "\n[The file has {} bytes. Continue with offset {end}.]", text.len());
        }
        writer.seen.note(&path, &bytes, start, (end < text.len()).then_some(end));
        Ok(shown)
    }

    fn load(
        &self,
        skill: &Skill,
        main_file: &Path,
        draft: Option<&Draft>,
        file: Option<&str>,
    ) -> Result<(PathBuf, Vec<u8>)> {
        let (folder, support) = (&skill.path, support_path(file)?);
        let path = support.map_or_else(|| main_file.to_owned(), |file| folder.join(file));
        let drafted = draft
            .into_iter()
            .flat_map(Draft::changed)
            .find(|edit| self.folder.home().join(&edit.path) == path);
        let read = || {
            if let Some(edit) = drafted {
                return edit
                    .after
                    .as_ref()
                    .map(|content| content.bytes.to_vec())
                    .ok_or(std::io::ErrorKind::NotFound.into());
            }
            let real = path.canonicalize()?;
            if support.is_some() && !real.starts_with(folder.canonicalize()?) {
                return Err(std::io::Error::other("it is a link that leaves the skill"));
            }
            read_file(&real, MAX_TEXT_BYTES)
        };
        let bytes = self.folder.read(read)?.map_err(|cause| {
            let (file, files) = (support.unwrap_or(SKILL_FILE), tree::listing(folder, 1000));
            Error::NotFound(format!("cannot read {file} of `{}`: {cause}. It has: {files}", skill.name))
        })?;
        Ok((path, bytes))
    }
}

fn introduction(Entry { skill, .. }: &Entry, text: &str, max_listing_bytes: usize) -> String {
    let access = if skill.origin == SkillOrigin::Installed {
        "installed; an edit goes to your own copy"
    } else {
        "learned"
    };
    let advice = invocation::advice(text);
    let files = tree::listing(&skill.path, max_listing_bytes);
    format!("[Skill {} ({access}), in {}.{advice} Files: {files}]\n", skill.name, skill.path.display())
}

/// Checks that a path stays within a skill. It returns `None` if the path means the skill's `SKILL.md`.
pub(super) fn support_path(file: Option<&str>) -> Result<Option<&str>> {
    let file = file.map(|file| file.trim().trim_start_matches("./"));
    let Some(file) = file.filter(|file| !file.is_empty() && !file.eq_ignore_ascii_case(SKILL_FILE)) else {
        return Ok(None);
    };
    let is_odd = |part: &str| {
        matches!(part, "" | "." | ".." | ".git") || part.len() > 255 || part.starts_with(".sedulo")
    };
    let has_odd_characters = file.contains(['\\', '\n', '\r', '\t']) || hygiene::check(file).is_err();
    if has_odd_characters || file.split('/').any(is_odd) || file.split('/').count() > MAX_PATH_PARTS {
        return Err(Error::InvalidInput(format!(
            "`{}` is not a path within the skill; use one such as references/notes.md",
            one_line(&hygiene::strip(file), 80)
        )));
    }
    Ok(Some(file))
}

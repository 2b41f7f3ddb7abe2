//! Writes, patches or removes one file of a skill that the profile owns.

use std::path::PathBuf;

use crate::base::edit;
use crate::base::error::{Error, Result};
use crate::base::text::{self, Decoded};
use crate::learning::changes::SKILL_FILE;
use crate::learning::hygiene;
use crate::learning::skills::Document;
use crate::library::Writer;
use crate::storage::folder::Draft;

const MAX_WRITE_BYTES: usize = 1 << 20;

/// The result of one edit to a skill.
pub(in crate::library) struct Edited {
    pub(crate) name: String,
    pub(crate) summary: String,
    /// The path and the new bytes of the edited file, if the model knows all of its content.
    pub(crate) known: Option<(PathBuf, Vec<u8>)>,
}

impl Edited {
    /// Records that the writer knows the file's new content, so that it can overwrite the file without reading it.
    pub(in crate::library) fn make_known(&self, writer: &Writer) {
        self.known.iter().for_each(|(file, bytes)| writer.seen.note_whole(file, bytes));
    }
}

/// The file that an edit goes to.
pub(super) struct Target<'a> {
    pub(crate) name: &'a str,
    /// Whether this edit is the one that forks the skill.
    pub(crate) forked: bool,
    pub(crate) is_main: bool,
    /// The file's path within the skill.
    pub(crate) file: String,
    /// The file's path relative to the home.
    pub(crate) path: String,
    pub(crate) full: PathBuf,
}

impl Target<'_> {
    fn missing(&self) -> Error {
        Error::NotFound(format!("`{}` has no file {}; skill_view lists its files", self.name, self.file))
    }

    fn edited(&self, what: &str, known: Option<Vec<u8>>) -> Edited {
        let known = known.map(|bytes| (self.full.clone(), bytes));
        Edited {
            name: self.name.to_owned(),
            summary: format!("skill {} {}{what}", self.name, if self.forked { "forked and " } else { "" }),
            known,
        }
    }

    pub(super) fn write(&self, draft: &mut Draft, writer: &Writer, content: &str) -> Result<Edited> {
        checked_text(content)?;
        if let Some(old) = draft.get(&self.path)?.filter(|old| *old.bytes != *content.as_bytes()) {
            writer.seen.require(&self.full, &old.bytes)?;
        }
        self.save(draft, content.into(), true, "edited")
    }

    pub(super) fn patch(
        &self,
        draft: &mut Draft,
        writer: &Writer,
        old: &str,
        new: &str,
        all: bool,
    ) -> Result<Edited> {
        checked_text(new)?;
        let bytes = draft.get(&self.path)?.filter(|old| old.is_file()).ok_or_else(|| self.missing())?.bytes;
        // A patch keeps the file's encoding, byte-order mark and line endings.
        let file = Decoded::new(&bytes);
        file.require_well_formed().map_err(Error::InvalidInput)?;
        let (text, _) = edit::replace(&file.text, old, new, all).map_err(Error::InvalidInput)?;
        self.save(draft, file.encode(&text), writer.seen.require(&self.full, &bytes).is_ok(), "patched")
    }

    /// Drafts the file's new bytes. `is_known` says whether the model knows all of the new content.
    fn save(&self, draft: &mut Draft, mut bytes: Vec<u8>, is_known: bool, verb: &str) -> Result<Edited> {
        if bytes.len() > MAX_WRITE_BYTES {
            return Err(Error::InvalidInput("a skill's file may hold at most 1 MiB; split it up".to_owned()));
        } else if self.is_main {
            let old = draft.text(&self.path)?.unwrap_or_default();
            let strict = self.check_main_file(&old, &bytes).map_err(Error::InvalidInput)?;
            bytes = strict.map_or(bytes, String::into_bytes);
        }
        draft.write(&self.path, &bytes)?;
        let what = if self.is_main { verb.to_owned() } else { format!("{verb}: {}", self.file) };
        Ok(self.edited(&what, is_known.then_some(bytes)))
    }

    /// Checks a new `SKILL.md`, and returns the text to save in its place if it must be rewritten in the strict
    /// format. An edit may not rename the skill, and a file that was in the strict format stays in it.
    fn check_main_file(&self, old: &str, new: &[u8]) -> Result<Option<String>, String> {
        let decoded = text::decode(new)?;
        let (before, after) = (Document::parse(old)?, Document::parse(&decoded)?);
        if before.head == after.head && after.has_body() {
            return Ok(None);
        } else if after.name().is_some_and(|name| name != self.name) {
            return Err(format!("an edit cannot rename a skill; keep `name: {}`", self.name));
        }
        let strict = after.canonical(self.name)?;
        let was_strict = before
            .canonical(self.name)
            .is_ok_and(|text| Document::parse(&text).is_ok_and(|it| it.head == before.head));
        Ok((was_strict || after.name().is_none()).then_some(strict))
    }

    pub(super) fn remove(&self, draft: &mut Draft, writer: &Writer) -> Result<Edited> {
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

/// Returns the text with LF line endings, or an error if it has hidden characters.
pub(super) fn checked_text(text: &str) -> Result<String> {
    let plain = text::decode(text.as_bytes()).and_then(|plain| hygiene::check(&plain).map(|()| plain));
    plain.map_err(|cause| Error::InvalidInput(format!("nothing was saved: {cause}")))
}

//! Reads instructions, memory and notes for a model to rewrite, and then checks and applies the rewrite.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;

use crate::base::error::{Error, Result};
use crate::learning::changes::{Citation, Content, Edit, Holds, holds, undo};
use crate::learning::skills::preservation;
use crate::learning::{CuratorAction, CuratorActionKind, MemoryTarget, hygiene, memory};
use crate::library::Library;
use crate::library::memory::{MAX_INSTRUCTION_BYTES, entries_at};
use crate::storage::folder::Draft;

pub(crate) const INSTRUCTIONS: &str = "AGENT.md";
/// Notes that are older than this are not shown to the model.
const NOTES_AGE: Duration = Duration::from_secs(14 * 24 * 3600);

/// The files that a model is asked to rewrite, by the short names that it sees.
#[derive(Clone, Default)]
pub(crate) struct TidyFiles(pub(crate) BTreeMap<String, TidyFile>);

#[derive(Clone)]
pub(crate) struct TidyFile {
    path: String,
    content: Option<Content>,
    pub(crate) text: String,
    pub(crate) limit: Option<usize>,
}

/// Which files a model is asked to rewrite. Only `Everything` includes the notes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum TidyScope {
    Memory,
    Instructions,
    Everything,
}

/// A model's rewrite that has been checked and is ready to apply or propose.
#[derive(Clone)]
pub(crate) struct Rewrite {
    edits: Vec<Edit>,
    reason: String,
    pub(crate) citations: Vec<Citation>,
    pub(crate) is_lossless: bool,
    /// Whether the rewrite changes what `AGENT.md` says, and not just its layout.
    pub(crate) changes_instructions: bool,
}

impl Library {
    /// Reads the files in `scope`, within `max_bytes` in total. Recent notes fill the remaining space, newest first.
    /// A file with hidden characters is left out.
    pub(crate) fn tidy_files(&self, scope: TidyScope, now: Timestamp, max_bytes: usize) -> Result<TidyFiles> {
        let mut wanted =
            Vec::from_iter((scope != TidyScope::Memory).then(|| (self.layout.instructions(), None)));
        for target in MemoryTarget::BOTH.into_iter().filter(|_| scope != TidyScope::Instructions) {
            wanted.extend(
                self.settings
                    .memory
                    .limit(target)
                    .map(|limit| (self.layout.memory(target, None), Some(limit))),
            );
        }
        let oldest = now.checked_sub(NOTES_AGE).unwrap_or(now).strftime("%Y-%m-%d").to_string();
        let read = |draft: &mut Draft| {
            let (first, mut shown, mut used) = (self.layout.notes(&oldest, 1, None), TidyFiles::default(), 0);
            let folder = first.rsplit_once('/').map_or("", |(folder, _)| folder);
            let is_recent = |path: &String| {
                path[folder.len() + 1..].starts_with(|c: char| c.is_ascii_digit())
                    && path[folder.len() + 1..] >= *oldest
            };
            let notes = draft
                .children(folder)?
                .into_iter()
                .rev()
                .filter(is_recent)
                .filter(|_| scope == TidyScope::Everything);
            for (path, limit) in wanted.iter().cloned().chain(notes.map(|path| (path, None))) {
                if used > max_bytes {
                    break;
                }
                let (text, is_note) = (draft.text(&path)?.unwrap_or_default(), holds(&path) == Holds::Notes);
                used += text.len();
                if used > max_bytes && !is_note {
                    return Err(Error::InvalidInput(format!("{path} is too long for the model; shorten it")));
                } else if used <= max_bytes && hygiene::check(&text).is_ok() {
                    let name = format!(
                        "{}{}",
                        if is_note { "notes/" } else { "" },
                        path.rsplit('/').next().unwrap_or_default()
                    );
                    shown.0.insert(name, TidyFile { content: draft.get(&path)?, path, text, limit });
                }
            }
            Ok(shown)
        };
        self.folder.rehearse(read).map(|(shown, _)| shown)
    }

    /// Drafts a rewrite. Anything that was saved while the model was working is kept, and if it cannot be, this fails
    /// with a conflict.
    pub(super) fn rewrite(&self, draft: &mut Draft, rewrite: &Rewrite) -> Result<Vec<CuratorAction>> {
        let mut left = Vec::new();
        for edit in &rewrite.edits {
            let merged = undo::revert(&edit.inverse(), draft.get(&edit.path)?.as_ref());
            let merged = merged.map_err(|cause| Error::Conflict(format!("in {}, {cause}", edit.path)))?;
            let target =
                MemoryTarget::BOTH.into_iter().find(|target| edit.path == self.layout.memory(*target, None));
            left.extend(
                target
                    .map(|target| entries_at(draft, &edit.path).map(|entries| (target, entries)))
                    .transpose()?,
            );
            draft.put(&edit.path, merged)?;
        }
        for (target, mut entries) in left {
            let kept = entries_at(draft, &self.layout.memory(target, None))?;
            entries.retain(|entry| !kept.contains(entry));
            self.note_displaced(draft, &self.layout, target, None, &entries)?;
        }
        let names =
            Vec::from_iter(rewrite.edits.iter().filter_map(|edit| edit.path.rsplit('/').next())).join(", ");
        Ok(vec![CuratorActionKind::Rewritten.on(names, &rewrite.reason)])
    }
}

impl TidyFiles {
    /// Checks the new texts that a model returned, and turns them into a rewrite. It returns `None` if they change
    /// nothing.
    pub(crate) fn revise(
        &self,
        files: BTreeMap<String, String>,
        reason: String,
    ) -> Result<Option<Rewrite>, String> {
        let (mut after, mut edits) = (self.clone(), Vec::new());
        for (name, mut text) in files {
            let file =
                after.0.get_mut(&name).ok_or_else(|| format!("it names `{name}`, which it was not shown"))?;
            hygiene::check(&text)?;
            if let Some(limit) = file.limit {
                text = memory::join(&memory::parse(&text));
                if text.chars().count() > limit.max(file.text.chars().count()) {
                    return Err(format!("{name} would pass its limit of {limit} characters"));
                }
            } else if name == INSTRUCTIONS && text.len() > MAX_INSTRUCTION_BYTES.max(file.text.len()) {
                // Prompts would lose the middle of the file.
                return Err(format!("{name} would pass its limit of {} KiB", MAX_INSTRUCTION_BYTES >> 10));
            }
            if text.trim() != file.text.trim() {
                let new =
                    Content::file(text.as_bytes(), file.content.as_ref().map_or(0o600, Content::permissions));
                edits.push(Edit { path: file.path.clone(), before: file.content.clone(), after: Some(new) });
                file.text = text;
            }
        }
        let same = |of: &dyn Fn(&str) -> bool| {
            let [old, new] = [self, &after].map(|shown| {
                Vec::from_iter(
                    shown.0.iter().filter(|(name, _)| of(name)).map(|(_, file)| file.text.as_str()),
                )
            });
            preservation::is_lossless(&old, &new)
        };
        // Notes are not in any prompt. Text that moves into them is lost to the agent, and text that moves out is new
        // to it, so the other files must also be lossless on their own.
        let is_lossless = same(&|_| true) && same(&|name| !name.starts_with("notes/"));
        let changes_instructions = !same(&|name| name == INSTRUCTIONS);
        Ok((!edits.is_empty()).then_some(Rewrite {
            edits,
            reason,
            citations: Vec::new(),
            is_lossless,
            changes_instructions,
        }))
    }
}

//! Reads and changes a profile's memory and instructions.

use std::io;
use std::path::Path;

use super::{Library, Saved, Writer};
use crate::base::error::{Error, Result};
use crate::base::misnamed::misnamed;
use crate::base::text::{self, clip, one_line};
use crate::learning::changes::{ChangeActor, ChangeId, Content, Holds, Layout, holds};
use crate::learning::{MemoryEntry, MemoryTarget, Operation, ProjectId, hygiene, memory};
use crate::storage::folder::{Draft, read_file};

const MAX_FILE_BYTES: u64 = 4 << 20;
pub(super) const MAX_INSTRUCTION_BYTES: usize = 32 << 10;
const NOTES_PART_BYTES: usize = 16 << 10;
/// The most entries that a memory file may have and still be edited. Edits compare entries with one another.
const MAX_ENTRIES: usize = 5000;
/// How many of one file's excluded entries get a warning.
const MAX_WARNINGS: usize = 5;

/// A profile's instructions and memory entries, as they were read at one moment.
#[derive(Clone, Debug, Default)]
pub(crate) struct MemorySnapshot {
    pub(crate) instructions: Option<String>,
    pub(crate) entries: Vec<MemoryEntry>,
    /// A message for each memory file that could not be read, with the cause.
    pub(crate) unreadable: Vec<String>,
    pub(crate) warnings: Vec<String>,
    /// Whether any project has a memory.
    pub(crate) has_projects: bool,
}

/// The result of an edit to memory, with the memory's new size and its limit in code points.
pub(crate) struct MemoryOutcome {
    pub(crate) saved: Saved,
    pub(crate) used: usize,
    pub(crate) limit: usize,
    /// The other memories that already held a text which was to be added, and so was not.
    pub(crate) held_by: Vec<MemoryTarget>,
}

impl Library {
    /// Reads the instructions, the memory that all threads share, and the memory of `thread` if one is given.
    pub(crate) fn recall(&self, thread: Option<&str>) -> Result<MemorySnapshot> {
        self.folder.read(|| {
            let (home, mut found) = (self.folder.home(), MemorySnapshot::default());
            let path = home.join(self.layout.instructions());
            found.instructions =
                read_instructions(&path, read_file(&path, MAX_FILE_BYTES), &mut found.warnings);
            for target in MemoryTarget::BOTH {
                for thread in [None].into_iter().chain(thread.map(Some)) {
                    self.recall_file(&self.layout, target, thread, &mut found);
                }
            }
            let mut threads = [None].into_iter().chain(thread.map(Some));
            found.has_projects = threads.any(|thread| home.join(self.layout.projects(thread)).exists());
            found
        })
    }

    /// Adds a project's entries to what [`Library::recall`] has found.
    pub(crate) fn recall_project(
        &self,
        mut found: MemorySnapshot,
        thread: Option<&str>,
        project: &ProjectId,
    ) -> Result<MemorySnapshot> {
        let layout = self.layout_for(MemoryTarget::Project, Some(project))?;
        self.folder.read(|| {
            for thread in [None].into_iter().chain(thread.map(Some)) {
                self.recall_file(&layout, MemoryTarget::Project, thread, &mut found);
            }
        })?;
        Ok(found)
    }

    fn layout_for(&self, target: MemoryTarget, project: Option<&ProjectId>) -> Result<Layout> {
        self.layout.for_memory(target, project).ok_or_else(|| {
            Error::InvalidInput("there is no project here; use the target `memory` or `user`".to_owned())
        })
    }

    pub(crate) fn instructions(&self) -> Result<String> {
        Ok(self.folder.rehearse(|draft| draft.text(&self.layout.instructions()))?.0.unwrap_or_default())
    }

    pub(crate) fn set_instructions(&self, writer: &Writer, text: &str) -> Result<Option<ChangeId>> {
        if text.len() > MAX_INSTRUCTION_BYTES {
            return Err(Error::InvalidInput(format!(
                "the instructions are over {} KiB; shorten them",
                MAX_INSTRUCTION_BYTES >> 10
            )));
        }
        let plan = |draft: &mut Draft| {
            draft.summary = "Instructions replaced".to_owned();
            draft.write(&self.layout.instructions(), text)
        };
        self.change(writer, plan).map(|((), change)| change)
    }

    fn recall_file(
        &self,
        layout: &Layout,
        target: MemoryTarget,
        thread: Option<&str>,
        found: &mut MemorySnapshot,
    ) {
        let (path, limit) = (self.folder.home().join(layout.memory(target, thread)), self.limit(target));
        let entries = match decoded(&path, read_file(&path, MAX_FILE_BYTES)) {
            Ok(text) => memory::parse(&text.unwrap_or_default()),
            Err(cause) => return found.unreadable.push(cause),
        };
        let mut warnings = 0..MAX_WARNINGS;
        for (number, (text, fault)) in
            (1..).zip(memory::screen(entries, *limit.as_ref().unwrap_or(&usize::MAX)))
        {
            if let (Some(fault), Ok(_)) = (&fault, &limit)
                && warnings.next().is_some()
            {
                found
                    .warnings
                    .push(format!("{}: entry {number} is kept out of prompts: {fault}", path.display()));
            }
            let excluded = limit.as_ref().err().map(Error::to_string).or(fault);
            found.entries.push(MemoryEntry { target, text, thread: thread.map(str::to_owned), excluded });
        }
    }

    fn limit(&self, target: MemoryTarget) -> Result<usize> {
        self.settings.memory.limit(target).ok_or_else(|| {
            let key = if target == MemoryTarget::User { "user_profile_enabled" } else { "memory_enabled" };
            Error::Settings(format!("{} is switched off by `memory.{key}`", target.file_name()))
        })
    }

    /// Applies all the operations or none. If a model's edit is refused, the error lists the entries so that the
    /// model can correct its call.
    pub(crate) fn edit_memory(
        &self,
        writer: &Writer,
        target: MemoryTarget,
        operations: &[Operation],
    ) -> Result<MemoryOutcome> {
        self.edit_memory_together([(writer, target, operations)]).remove(0)
    }

    /// Makes each edit as [`Self::edit_memory`] does, in order.
    pub(crate) fn edit_memory_together<'a>(
        &self,
        edits: impl IntoIterator<Item = (&'a Writer, MemoryTarget, &'a [Operation])>,
    ) -> Vec<Result<MemoryOutcome>> {
        let (mut allowed, mut writers) = (Vec::new(), Vec::new());
        let admit = |(writer, target, operations): (&'a Writer, MemoryTarget, &'a [Operation])| {
            let limit = self.limit(target)?;
            writer.reach.iter().try_for_each(|reach| reach.allow_in_memory(operations))?;
            let layout = self.layout_for(target, writer.project.as_ref())?;
            let path = layout.memory(target, writer.thread.as_deref());
            writers.push((writer, path[self.layout.root().len() + 1..].to_owned()));
            allowed.push((target, operations, limit, layout, path));
            Ok(limit)
        };
        let limits: Vec<Result<usize>> = edits.into_iter().map(admit).collect();
        let saved = self.save_together(&writers, |number, draft, _: &mut ()| {
            let (writer, &(target, operations, limit, ref layout, ref path)) =
                (writers[number].0, &allowed[number]);
            let (thread, before) = (writer.thread.as_deref(), entries_at(draft, path)?);
            let shared = thread.and_then(|_| entries_at(draft, &layout.memory(target, None)).ok());
            let others = self.other_memories(draft, writer, target);
            let (operations, held_by) = memory::without_repeats(operations, &others);
            let applied = memory::apply(&before, &shared.unwrap_or_default(), &operations, limit)
                .map_err(|cause| refusal(cause, writer, &before, limit))?;
            if applied.entries != before {
                draft.write(path, memory::join(&applied.entries))?;
                self.note_displaced(draft, layout, target, thread, &applied.displaced)?;
                draft.summary = summary(target, &applied);
            }
            Ok((memory::size(&applied.entries), held_by))
        });
        let mut saved = saved.into_iter();
        let outcome = |limit: Result<usize>| {
            let limit = limit?;
            let ((used, held_by), saved) = saved.next().unwrap_or(Err(Error::Crashed))?;
            Ok(MemoryOutcome { saved, used, limit, held_by })
        };
        limits.into_iter().map(outcome).collect()
    }

    /// Reads the memories besides `target` that a model has in its prompt. A person may put a fact wherever they like.
    fn other_memories(
        &self,
        draft: &mut Draft,
        writer: &Writer,
        target: MemoryTarget,
    ) -> Vec<(MemoryTarget, Vec<String>)> {
        let mut others = Vec::new();
        for other in MemoryTarget::ALL {
            if other != target
                && !writer.source.actor.is_person()
                && self.limit(other).is_ok()
                && let Some(layout) = self.layout.for_memory(other, writer.project.as_ref())
            {
                for thread in [None].into_iter().chain(writer.thread.as_deref().map(Some)) {
                    others
                        .push((other, entries_at(draft, &layout.memory(other, thread)).unwrap_or_default()));
                }
            }
        }
        others
    }

    /// Fails if a draft makes a memory grow past its limit. Proposals that each fit may not fit together.
    pub(super) fn require_room_in_memory(&self, draft: &Draft) -> Result<()> {
        let size = |side: &Option<Content>| {
            let text = side.as_ref().and_then(|content| text::decode(&content.bytes).ok());
            memory::size(&memory::parse(&text.unwrap_or_default()))
        };
        for edit in draft.changed().filter(|edit| holds(&edit.path) == Holds::Memory) {
            let target = MemoryTarget::ALL.into_iter().find(|target| edit.path.ends_with(target.file_name()));
            let needed = size(&edit.after);
            if let Some(limit) = target.and_then(|target| self.settings.memory.limit(target))
                && needed > limit.max(size(&edit.before))
            {
                return Err(Error::Conflict(format!(
                    "this memory would hold {needed} characters and its limit is {limit}; remove an entry first, or \
                     reject the proposal"
                )));
            }
        }
        Ok(())
    }

    /// Appends entries that were removed from memory to today's notes, where a search can still find them.
    pub(super) fn note_displaced(
        &self,
        draft: &mut Draft,
        layout: &Layout,
        target: MemoryTarget,
        thread: Option<&str>,
        entries: &[String],
    ) -> Result<()> {
        if entries.is_empty() {
            return Ok(());
        }
        let now = self.clock.now();
        let (day, time) = (now.strftime("%Y-%m-%d").to_string(), now.strftime("%H:%M:%S UTC"));
        let path = |part| layout.notes(&day, part, thread);
        let last = (1..).find(|part| !self.folder.home().join(path(part + 1)).exists()).unwrap_or(1);
        let (part, mut notes) = match draft.text(&path(last)).map(Option::unwrap_or_default) {
            Ok(notes) if notes.len() < NOTES_PART_BYTES => (last, notes.trim_end().to_owned()),
            _ => (last + 1, String::new()),
        };
        notes += if notes.is_empty() { "" } else { "\n\n" };
        notes.extend(
            entries.iter().map(|entry| format!("Left {} at {time}: {entry}\n\n", target.file_name())),
        );
        draft.write(&path(part), notes)
    }
}

pub(super) fn entries_at(draft: &mut Draft, path: &str) -> Result<Vec<String>> {
    let fits = draft.get(path)?.is_none_or(|file| file.bytes.len() as u64 <= MAX_FILE_BYTES);
    let text = fits.then(|| draft.text(path)).transpose()?;
    let entries = text.map(|text| memory::parse(&text.unwrap_or_default()));
    entries.filter(|entries| entries.len() <= MAX_ENTRIES).ok_or_else(|| {
        Error::InvalidInput(format!(
            "{path} has over {MAX_ENTRIES} entries or {} MiB; shorten it by hand",
            MAX_FILE_BYTES >> 20
        ))
    })
}

fn refusal(cause: String, writer: &Writer, entries: &[String], limit: usize) -> Error {
    if writer.source.actor == ChangeActor::User {
        return Error::InvalidInput(cause);
    }
    let shown = memory::screen(entries.to_vec(), limit).filter(|(_, fault)| fault.is_none());
    Error::InvalidInput(format!(
        "{cause}. Nothing was changed. With `operations`, one call can remove or replace entries and add one. \
         The entries now:\n{}",
        memory::join(&Vec::from_iter(shown.map(|(entry, _)| entry)))
    ))
}

fn summary(target: MemoryTarget, applied: &memory::Applied) -> String {
    let name = |entries: &[String]| match entries {
        [] => None,
        [entry] => Some(format!("“{}”", one_line(entry, 60))),
        several => Some(format!("{} entries", several.len())),
    };
    let what = match (name(&applied.displaced), name(&applied.added)) {
        (None, None) => "reordered".to_owned(),
        (None, Some(new)) => format!("added {new} to"),
        (Some(old), None) => format!("removed {old} from"),
        (Some(old), Some(new)) => format!("replaced {old} with {new} in"),
    };
    format!("Memory updated: {what} {}", target.file_name())
}

/// Decodes the result of reading `path`. It returns `None` if there is no such file.
fn decoded(path: &Path, read: io::Result<Vec<u8>>) -> Result<Option<String>, String> {
    let text = match read {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound && !path.is_symlink() => return Ok(None),
        Err(cause) => Err(format!("{cause}; mend it or move it away")),
        Ok(bytes) => text::decode_plain(&bytes),
    };
    text.map(Some).map_err(|cause| format!("cannot read {}: {cause}", path.display()))
}

/// Prepares an `AGENT.md` or `AGENTS.md` for a prompt. It removes hidden characters and cuts a long file, with a
/// warning for each.
pub(super) fn read_instructions(
    path: &Path,
    read: io::Result<Vec<u8>>,
    warnings: &mut Vec<String>,
) -> Option<String> {
    let Some(text) = decoded(path, read).map_err(|cause| warnings.push(cause)).ok()? else {
        warnings.extend(misnamed(path.parent()?, &[path.file_name()?.to_str()?]));
        return None;
    };
    if let Err(fault) = hygiene::check(&text) {
        warnings.push(format!("{}: {fault}. Such characters are kept out of prompts", path.display()));
    }
    if text.len() > MAX_INSTRUCTION_BYTES {
        let limit = MAX_INSTRUCTION_BYTES >> 10;
        warnings
            .push(format!("{} is over {limit} KiB, so its middle is left out; shorten it", path.display()));
    }
    Some(hygiene::strip(clip(&text, MAX_INSTRUCTION_BYTES).trim())).filter(|text| !text.is_empty())
}

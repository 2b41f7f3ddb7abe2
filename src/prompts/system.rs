//! Builds a session's system prompt, which is fixed when the session opens.

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::standing::{heading, text_of};
use super::{Checkout, date, fill, system_facts as facts};
use crate::config::SandboxSettings;
use crate::journal::StandingText;
use crate::learning::{MemoryEntry, MemoryTarget};
use crate::transcript::ToolSpec;

/// The tools that the advice on changing code names.
const CODING_TOOLS: [&str; 4] = ["search_files", "read_file", "patch", "terminal"];

/// The facts that go into a system prompt.
pub(crate) struct Briefing<'a> {
    /// The session's tools. The prompt names no other.
    pub(crate) tools: &'a [ToolSpec],
    /// The workspace, or `None` if no tool works in one.
    pub(crate) workspace: Option<&'a Path>,
    pub(crate) added_folders: &'a [PathBuf],
    pub(crate) now: Timestamp,
    /// The name of the shell that runs commands.
    pub(crate) shell: &'a str,
    /// The sandbox's settings, or `None` if commands run with no sandbox.
    pub(crate) sandbox: Option<&'a SandboxSettings>,
    /// The state of the git repository, or `None` if the workspace is not in one.
    pub(crate) checkout: Option<Checkout<'a>>,
    /// The profile's `AGENT.md`.
    pub(crate) instructions: Option<&'a str>,
    /// The project's instructions, from its top folder down to the workspace.
    pub(crate) project: Option<&'a str>,
    /// The memory entries, or `None` if memory is switched off.
    pub(crate) memory: Option<&'a [MemoryEntry]>,
    pub(crate) memory_instruction: Option<&'a str>,
    pub(crate) skills_index: &'a str,
}

pub(crate) fn system(briefing: &Briefing<'_>) -> String {
    let has = |name: &str| briefing.tools.iter().any(|tool| tool.name == name);
    let guidance = briefing.memory_instruction.unwrap_or(include_str!("memory_guidance.md"));
    let index = Some(briefing.skills_index).filter(|index| !index.is_empty() && has("skill_view"));
    let sections = [
        briefing.memory.map(memory).map(|entries| match has("memory") {
            true => format!("{}\n{entries}", guidance.trim()),
            false => entries.trim_start().to_owned(),
        }),
        briefing.instructions.map(|text| format!("{}\n{text}", heading(StandingText::Instructions))),
        briefing.project.map(|text| format!("{}\n{text}", heading(StandingText::Project))),
        index.map(|index| fill(include_str!("skills_index.md"), &[("index", index)])),
    ];
    let sections = sections.into_iter().flatten().filter(|text| !text.is_empty());
    let sections = String::from_iter(sections.map(|text| format!("\n{}\n", text.trim_end())));
    let coding =
        if CODING_TOOLS.into_iter().all(has) { concat!("\n", include_str!("system_coding.md")) } else { "" };
    let place = briefing.workspace.map(|workspace| place(briefing, workspace, has("terminal")));
    // The template puts what varies most at the end, so that sessions share the longest possible prefix in a
    // provider's cache.
    fill(
        include_str!("system.md"),
        &[
            ("sources", if place.is_some() { "files and tool results" } else { "tool results" }),
            ("coding", coding),
            ("sections", &sections),
            ("place", place.as_deref().unwrap_or_default()),
            ("date", &date::describe(&briefing.now.to_zoned_datetime(TimeZone::system()))),
        ],
    )
}

/// Describes the machine and the workspace.
fn place(briefing: &Briefing<'_>, workspace: &Path, has_commands: bool) -> String {
    let sandbox =
        if has_commands { format!("\n{}", facts::sandbox(briefing.sandbox)) } else { String::new() };
    fill(
        include_str!("system_place.md"),
        &[
            ("platform", &facts::platform(briefing.shell)),
            ("sandbox", &sandbox),
            ("workspace", &workspace.to_string_lossy()),
            ("folders", &added_folders(briefing.added_folders)),
            ("repository", &facts::repository(briefing.checkout.as_ref())),
        ],
    ) + "\n"
}

fn added_folders(folders: &[PathBuf]) -> String {
    let line = |folder: &PathBuf| {
        let path = folder.to_string_lossy().replace(char::is_control, "?");
        format!("\nAlso open to your file tools and commands, by its full path: {path}")
    };
    folders.iter().map(line).collect()
}

/// Renders the entries that are not excluded from prompts, under one heading for each memory that has any.
pub(super) fn memory(entries: &[MemoryEntry]) -> String {
    let block = |target: MemoryTarget| {
        let shown = shown(entries, target);
        (!shown.is_empty()).then(|| format!("\n{}\n{shown}\n", heading(text_of(target))))
    };
    [MemoryTarget::User, MemoryTarget::Memory, MemoryTarget::Project].into_iter().filter_map(block).collect()
}

/// Joins the entries of one memory that are not excluded from prompts.
pub(super) fn shown(entries: &[MemoryEntry], target: MemoryTarget) -> String {
    let shown = entries.iter().filter(|entry| entry.target == target && entry.excluded.is_none());
    Vec::from_iter(shown.map(|entry| entry.text.as_str())).join("\n§\n")
}

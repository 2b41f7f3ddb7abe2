//! Says where a profile's files are in the home, and who may write where. Paths are relative to the home, except
//! those of the files outside it that a review has written.

use sha2::{Digest, Sha256};

use super::change::ChangeActor;
use crate::learning::ProjectId;
use crate::learning::memory::MemoryTarget;

/// The folder of the skills that people installed, which all profiles share.
pub(crate) const SHARED_SKILLS: &str = "skills";
/// The folders of a project's own skills, relative to the workspace or to a folder above it in its repository.
pub(crate) const WORKSPACE_SKILLS: [&str; 2] = [".agents/skills", ".claude/skills"];
pub(crate) const SKILL_FILE: &str = "SKILL.md";

#[derive(Clone, Debug)]
pub(crate) struct Layout {
    root: String,
    /// The name of the project's folder, if this layout gives the memory and the notes of one project.
    project: Option<String>,
}

impl Layout {
    pub(crate) fn of(profile: &str) -> Self {
        Self { root: format!("profiles/{profile}"), project: None }
    }

    /// Returns the layout that places `target` and the notes that leave it. For the project's memory, it returns
    /// `None` if there is no project.
    pub(crate) fn for_memory(&self, target: MemoryTarget, project: Option<&ProjectId>) -> Option<Self> {
        let project = if target == MemoryTarget::Project { Some(project?.as_str()) } else { None };
        let folder = |path: &str| hashed_stem(path.rsplit('/').next().unwrap_or_default(), path);
        Some(Self { root: self.root.clone(), project: project.map(folder) })
    }

    /// The folder that holds a folder for each project that has a memory.
    pub(crate) fn projects(&self, thread: Option<&str>) -> String {
        format!("{}/projects", self.thread_root(thread))
    }

    /// The folders of the notes that a session in this thread and project may read.
    pub(crate) fn note_folders(&self, thread: Option<&str>, project: Option<&ProjectId>) -> Vec<String> {
        let layouts = [MemoryTarget::Memory, MemoryTarget::Project].map(|it| self.for_memory(it, project));
        let mut folders = Vec::new();
        for layout in layouts.into_iter().flatten() {
            let threads = [None].into_iter().chain(thread.map(Some));
            folders.extend(threads.map(|thread| format!("{}/notes", layout.scope(thread))));
        }
        folders
    }

    pub(crate) fn root(&self) -> &str {
        &self.root
    }

    /// The folder that keeps a copy of each fork's original, as it was last merged.
    pub(crate) fn upstream(&self) -> String {
        format!("{}/upstream", self.root)
    }

    /// The folder of the profile's snapshots. It is outside the profile's folder, because the snapshots are copies of
    /// that.
    pub(crate) fn snapshots(&self) -> String {
        self.root.replacen("profiles", "snapshots", 1)
    }

    /// How the name of a snapshot's file starts while it is being written, at the top of the home.
    pub(crate) fn unfinished_snapshot_prefix(&self) -> String {
        format!(".{}.", self.snapshots().replace('/', "."))
    }

    /// The folder of the skills that a person installed for this profile alone.
    pub(crate) fn installed(&self) -> String {
        format!("{}/skills", self.root)
    }

    pub(crate) fn instructions(&self) -> String {
        format!("{}/AGENT.md", self.root)
    }

    pub(crate) fn memory(&self, target: MemoryTarget, thread: Option<&str>) -> String {
        format!("{}/memories/{}", self.scope(thread), target.file_name())
    }

    /// The file of one day's notes. They are split into numbered parts, so that no change has to hold a large file.
    pub(crate) fn notes(&self, day: &str, part: u32, thread: Option<&str>) -> String {
        let suffix = if part > 1 { format!(".{part}") } else { String::new() };
        format!("{}/notes/{day}{suffix}.md", self.scope(thread))
    }

    pub(crate) fn learned(&self) -> String {
        format!("{}/learned", self.root)
    }

    pub(crate) fn archive(&self) -> String {
        format!("{}/archive", self.root)
    }

    pub(crate) fn records(&self) -> String {
        format!("{}/records", self.root)
    }

    /// The folder of the evidence against the skills and edits that trials have retired.
    pub(crate) fn harms(&self) -> String {
        format!("{}/harms", self.records())
    }

    pub(crate) fn record(&self, skill: &str) -> String {
        format!("{}/{}.json", self.records(), stem(&skill.to_lowercase()))
    }

    /// The file that names the folder from which a skill was installed or imported.
    pub(crate) fn source(&self, skill: &str) -> String {
        format!("{}/sources/{}", self.root, stem(&skill.to_lowercase()))
    }

    fn scope(&self, thread: Option<&str>) -> String {
        match &self.project {
            Some(folder) => format!("{}/{folder}", self.projects(thread)),
            None => self.thread_root(thread),
        }
    }

    fn thread_root(&self, thread: Option<&str>) -> String {
        match thread {
            Some(key) => format!("{}/threads/{}", self.root, stem(key)),
            None => self.root.clone(),
        }
    }

    /// Whether `actor` may write to `path`. A model may write only its own profile's memory, notes and skills,
    /// whatever a tool asks for. It may write the profile's instructions only if `approved` is set, and only a review
    /// may write outside the home.
    pub(crate) fn may_write(&self, actor: ChangeActor, approved: bool, path: &str) -> bool {
        const MACHINE_FOLDERS: [&str; 8] =
            ["memories", "notes", "projects", "threads", "learned", "records", "archive", "upstream"];
        let mut parts = path.strip_prefix('/').unwrap_or(path).split('/');
        let by_person = actor.is_person();
        if parts.any(|part| matches!(part, "" | "." | "..") || part.contains('\0')) {
            return false;
        } else if is_outside(path) {
            return by_person || actor == ChangeActor::Review;
        }
        match path.strip_prefix(&self.root).and_then(|rest| rest.strip_prefix('/')) {
            Some(_) if approved && path == self.instructions() => true,
            Some(own) => by_person || MACHINE_FOLDERS.iter().any(|folder| is_within(own, folder)),
            None => by_person && (is_within(path, SHARED_SKILLS) || path.starts_with("config.")),
        }
    }
}

pub(crate) const TOP_FOLDERS: [&str; 3] = ["profiles", SHARED_SKILLS, "snapshots"];

/// Returns the scope that a path belongs to. A scope is a group of files that change together: either the shared
/// skills, or one profile's files and snapshots.
pub(crate) fn scope_of(path: &str) -> Option<String> {
    match path.splitn(3, '/').collect::<Vec<_>>()[..] {
        [SHARED_SKILLS, _, ..] => Some(SHARED_SKILLS.to_owned()),
        ["profiles" | "snapshots", profile, _] => Some(Layout::of(profile).root),
        _ => None,
    }
}

/// Returns the folders that make up a scope from [`scope_of`].
pub(crate) fn folders_of(scope: &str) -> Vec<String> {
    [scope.to_owned()]
        .into_iter()
        .chain(scope.strip_prefix("profiles/").map(|profile| Layout::of(profile).snapshots()))
        .collect()
}

/// What a path holds, which decides how it is read and how an edit to it is undone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Holds {
    Memory,
    Notes,
    /// The path is part of a skill. A symbolic link there is stored as a link, whereas elsewhere it is followed.
    Skill,
    Other,
}

pub(crate) fn holds(path: &str) -> Holds {
    match path.split('/').collect::<Vec<_>>()[..] {
        [SHARED_SKILLS, _, ..] | ["profiles", _, "learned" | "skills" | "archive" | "upstream", _, ..] => {
            Holds::Skill
        }
        ["profiles", .., "memories", _] => Holds::Memory,
        ["profiles", .., "notes", _] => Holds::Notes,
        _ => Holds::Other,
    }
}

/// Whether a path names something outside the home. Such a path is absolute, and had no link in it when it was stored.
pub(crate) fn is_outside(path: &str) -> bool {
    path.starts_with('/')
}

/// Whether `path` is `folder` itself or is below it.
pub(crate) fn is_within(path: &str, folder: &str) -> bool {
    path.strip_prefix(folder).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

pub(crate) fn parent(path: &str) -> Option<&str> {
    path.rsplit_once('/').map(|(parent, _)| parent)
}

/// Turns any text into a safe file name. A short text of lower-case letters, digits and hyphens is used as it is. Any
/// other text gets a hash appended, so that different texts get different names.
pub(crate) fn stem(text: &str) -> String {
    if (1..=64).contains(&text.len()) && text.chars().all(is_plain) {
        return text.to_owned();
    }
    hashed_stem(text, text)
}

/// Makes a file name that starts like `name`, and that no other `identity` has.
fn hashed_stem(name: &str, identity: &str) -> String {
    let readable: String =
        name.to_lowercase().chars().map(|c| if is_plain(c) { c } else { '-' }).take(32).collect();
    format!("{readable}_{}", hex::encode(&Sha256::digest(identity)[..12]))
}

fn is_plain(character: char) -> bool {
    character.is_ascii_lowercase() || character.is_ascii_digit() || character == '-'
}

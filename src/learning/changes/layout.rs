//! Where a profile's files lie in the home, and who may write where. Paths start at the home.

use sha2::{Digest, Sha256};

use super::change::ChangeActor;
use crate::learning::memory::MemoryTarget;

/// The skills that people installed, which all profiles share.
pub(crate) const SHARED_SKILLS: &str = "skills";
/// A project's own skills, from its workspace.
pub(crate) const WORKSPACE_SKILLS: &str = ".agents/skills";
pub(crate) const SKILL_FILE: &str = "SKILL.md";

#[derive(Clone, Debug)]
pub(crate) struct Layout {
    root: String,
}

impl Layout {
    pub(crate) fn of(profile: &str) -> Self {
        Self { root: format!("profiles/{profile}") }
    }

    pub(crate) fn root(&self) -> &str {
        &self.root
    }

    pub(crate) fn upstream(&self) -> String {
        format!("{}/upstream", self.root)
    }

    /// Outside the profile's folder, which is what they are of.
    pub(crate) fn snapshots(&self) -> String {
        self.root.replacen("profiles", "snapshots", 1)
    }

    pub(crate) fn instructions(&self) -> String {
        format!("{}/AGENT.md", self.root)
    }

    pub(crate) fn memory(&self, target: MemoryTarget, thread: Option<&str>) -> String {
        format!("{}/memories/{}", self.scope(thread), target.file_name())
    }

    /// A day's notes are split into parts, so that no Change has to hold a large file.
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

    /// The evidence against what trials have retired.
    pub(crate) fn harms(&self) -> String {
        format!("{}/harms", self.records())
    }

    pub(crate) fn record(&self, skill: &str) -> String {
        format!("{}/{}.json", self.records(), stem(&skill.to_lowercase()))
    }

    fn scope(&self, thread: Option<&str>) -> String {
        match thread {
            Some(key) => format!("{}/threads/{}", self.root, stem(key)),
            None => self.root.clone(),
        }
    }

    /// A model reaches only its own profile's memory and learned skills, whatever a tool asks for. Its
    /// instructions need approval.
    pub(crate) fn may_write(&self, actor: ChangeActor, approved: bool, path: &str) -> bool {
        const MACHINE_FOLDERS: [&str; 7] =
            ["memories", "notes", "threads", "learned", "records", "archive", "upstream"];
        if path.split('/').any(|part| matches!(part, "" | "." | "..") || part.contains('\0')) {
            return false;
        }
        let by_person = actor.is_person();
        match path.strip_prefix(&self.root).and_then(|rest| rest.strip_prefix('/')) {
            Some(_) if approved && path == self.instructions() => true,
            Some(own) => by_person || MACHINE_FOLDERS.iter().any(|folder| is_within(own, folder)),
            None => by_person && (is_within(path, SHARED_SKILLS) || path.starts_with("config.")),
        }
    }
}

pub(crate) const TOP_FOLDERS: [&str; 3] = ["profiles", SHARED_SKILLS, "snapshots"];

/// The files that change together: the shared skills, or a profile's with its snapshots.
pub(crate) fn scope_of(path: &str) -> Option<String> {
    match path.splitn(3, '/').collect::<Vec<_>>()[..] {
        [SHARED_SKILLS, _, ..] => Some(SHARED_SKILLS.to_owned()),
        ["profiles" | "snapshots", profile, _] => Some(Layout::of(profile).root),
        _ => None,
    }
}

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
    /// Part of a skill. Here a symbolic link is content; elsewhere it is followed.
    Skill,
    Other,
}

pub(crate) fn holds(path: &str) -> Holds {
    match path.split('/').collect::<Vec<_>>()[..] {
        [SHARED_SKILLS, _, ..] | ["profiles", _, "learned" | "archive" | "upstream", _, ..] => Holds::Skill,
        ["profiles", .., "memories", _] => Holds::Memory,
        ["profiles", .., "notes", _] => Holds::Notes,
        _ => Holds::Other,
    }
}

pub(crate) fn is_within(path: &str, folder: &str) -> bool {
    path.strip_prefix(folder).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

pub(crate) fn parent(path: &str) -> Option<&str> {
    path.rsplit_once('/').map(|(parent, _)| parent)
}

/// A file name for any text: the text itself if it is plain, and different for different texts.
pub(crate) fn stem(text: &str) -> String {
    let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    if (1..=64).contains(&text.len()) && text.chars().all(plain) {
        return text.to_owned();
    }
    let readable: String =
        text.to_lowercase().chars().map(|c| if plain(c) { c } else { '-' }).take(32).collect();
    format!("{readable}_{}", hex::encode(&Sha256::digest(text)[..12]))
}

//! Suggests commands and skills after `/` and the workspace's paths after `@`.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use sedulo::{Skill, SkillState};

use super::commands::COMMANDS;
use crate::common::attachments::mentions;
use crate::common::output::{brief, harmless};

/// The keys wait while the workspace is listed, so a large one is listed only in part.
const MAX_LISTING_TIME: Duration = Duration::from_millis(150);
const MAX_LISTED_PATHS: usize = 50_000;
const MAX_SUGGESTIONS: usize = 50;

#[derive(Clone)]
pub struct Suggestion {
    /// The text that replaces the word at the cursor.
    pub text: String,
    pub about: String,
}

pub struct Completer {
    workspace: PathBuf,
    /// The commands, and then the skills whose names no command has.
    commands: Vec<Suggestion>,
    /// The paths that no ignore file hides. They are listed again for each message.
    paths: Option<Vec<String>>,
}

impl Completer {
    pub fn new(workspace: &Path, skills: &[Skill]) -> Self {
        let can_start = |skill: &&Skill| {
            skill.state != SkillState::Quarantined
                && COMMANDS.iter().all(|command| command.name != skill.name)
        };
        let skills = skills.iter().filter(can_start).map(|skill| (&*skill.name, &*skill.description));
        let commands = COMMANDS.iter().map(|command| (command.name, command.forms[0].1)).chain(skills);
        let commands =
            commands.map(|(name, about)| Suggestion { text: format!("/{name} "), about: brief(about, 200) });
        Self { workspace: workspace.to_owned(), commands: commands.collect(), paths: None }
    }

    pub fn forget_paths(&mut self) {
        self.paths = None;
    }

    /// Returns where the last word of the text starts, and what may replace it, best first.
    pub fn suggest(&mut self, text: &str) -> (usize, Vec<Suggestion>) {
        if text.starts_with('/') && !text.contains(char::is_whitespace) {
            let mut found =
                Vec::from_iter(self.commands.iter().filter(|it| it.text.starts_with(text)).cloned());
            found.sort_by_key(|it| it.text.trim_end() != text);
            return (0, found);
        }
        match mentions(text)
            .last()
            .filter(|mention| text.ends_with(mention.path) && mention.end == text.len())
        {
            Some(mention) => (mention.start, self.paths_like(mention.path)),
            None => (0, Vec::new()),
        }
    }

    /// Returns what the typed folder holds, and then the paths whose name or folders contain the typed text.
    fn paths_like(&mut self, typed: &str) -> Vec<Suggestion> {
        let folder = &typed[..typed.rfind('/').map_or(0, |slash| slash + 1)];
        let mut found = list(&self.workspace, folder, Some(1));
        let shows_hidden = typed[folder.len()..].starts_with('.');
        found.retain(|path| {
            path.starts_with(typed) && (shows_hidden || !path[folder.len()..].starts_with('.'))
        });
        found.sort();
        if folder.len() < typed.len() {
            let (paths, typed) =
                (self.paths.get_or_insert_with(|| list(&self.workspace, "", None)), typed.to_lowercase());
            let ranked = paths.iter().filter_map(|path| {
                let lower = path.to_lowercase();
                let name = lower.trim_end_matches('/').rsplit('/').next()?;
                lower
                    .contains(&typed)
                    .then(|| (!name.starts_with(&typed), !name.contains(&typed), path.len(), path))
            });
            let mut ranked = Vec::from_iter(ranked);
            ranked.sort();
            found.truncate(MAX_SUGGESTIONS);
            let others = ranked.into_iter().map(|(.., path)| path).filter(|path| !found.contains(path));
            found.extend(Vec::from_iter(others.take(MAX_SUGGESTIONS).cloned()));
        }
        let written = |path: String| match (path.contains(char::is_whitespace), path.ends_with('/')) {
            (false, true) => format!("@{path}"),
            (false, false) => format!("@{path} "),
            (true, true) => format!("@\"{path}"),
            (true, false) => format!("@\"{path}\" "),
        };
        found
            .into_iter()
            .take(MAX_SUGGESTIONS)
            .map(|path| Suggestion { text: written(path), about: String::new() })
            .collect()
    }
}

/// Lists a folder of the workspace. A folder's path ends with a slash.
fn list(workspace: &Path, folder: &str, max_depth: Option<usize>) -> Vec<String> {
    let (began, root) = (Instant::now(), workspace.join(folder));
    let mut walk = ignore::WalkBuilder::new(&root);
    // A folder that the user has typed is listed whole, even if it is ignored.
    walk.standard_filters(max_depth.is_none())
        .hidden(false)
        .parents(false)
        .require_git(false)
        .max_depth(max_depth);
    let entries = walk.filter_entry(|entry| entry.file_name() != ".git").build().skip(1);
    let paths = entries.take(MAX_LISTED_PATHS).take_while(|_| began.elapsed() < MAX_LISTING_TIME).filter_map(
        |entry| {
            let entry = entry.ok()?;
            let slash = if entry.file_type()?.is_dir() { "/" } else { "" };
            let path = format!("{folder}{}{slash}", entry.path().strip_prefix(&root).ok()?.to_str()?);
            (harmless(&path) == path && !path.contains(['\n', '"'])).then_some(path)
        },
    );
    paths.collect()
}

//! Works out the diff of a call that edits files, from its arguments and from the file.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};

use sedulo::ToolCall;
use serde_json::Value;

use super::diff;
use crate::common::logging::mask_file;
use crate::common::workspace_file;

const MAX_FILE_BYTES: u64 = 512 << 10;
const MAX_KEPT_FILES: usize = 32;

/// Keeps the text of the files that the agent has lately read or edited. The event that announces a call may arrive
/// after the call has run, and by then the disk no longer has the text that `write_file` replaced.
pub struct Edits {
    workspace: PathBuf,
    known: VecDeque<(PathBuf, String)>,
}

impl Edits {
    pub fn new(workspace: &Path) -> Self {
        Self { workspace: workspace.to_owned(), known: VecDeque::new() }
    }

    /// Notes the text of a call's file before the call runs, if the call has not changed it yet.
    pub fn started(&mut self, call: &ToolCall) {
        if call.name == "write_file" {
            let arguments = arguments_of(&call.arguments);
            let is_old =
                |text: &str| arguments["content"].as_str().is_some_and(|new| !text.lines().eq(new.lines()));
            if let Some((path, text)) = self.read(&arguments).filter(|(_, text)| is_old(text)) {
                self.keep(path, text);
            }
        }
    }

    /// Returns the diff of a call that has succeeded, if it is an edit.
    pub fn finished(&mut self, call: &ToolCall) -> Option<String> {
        if !matches!(call.name.as_str(), "read_file" | "write_file" | "patch") {
            return None;
        }
        let arguments = arguments_of(&call.arguments);
        let now = self.read(&arguments);
        let old = self.known.iter().find(|(known, _)| now.as_ref().is_some_and(|(path, _)| path == known));
        let inferred = now.as_ref().and_then(|(_, text)| before_replacement(text, &arguments));
        let diff = diff_of(
            &call.name,
            &arguments,
            inferred.as_ref().or(old.map(|(_, text)| text)).map(String::as_str),
        );
        now.into_iter().for_each(|(path, text)| self.keep(path, text));
        diff
    }

    /// Returns the diff of a call that has not run yet, if it is an edit.
    pub fn proposed(&self, tool: &str, arguments: &Value) -> Option<String> {
        diff_of(tool, arguments, self.read(arguments).as_ref().map(|(_, text)| text.as_str()))
    }

    /// Returns the whole old and new text of the file that a call writes, or in which it replaces a string. The old text
    /// is `None` for a new file. For a call that has run, ask before calling [`Self::finished`].
    #[cfg(feature = "acp")]
    pub fn texts(&self, tool: &str, arguments: &Value, has_run: bool) -> Option<(Option<String>, String)> {
        let (file, text) = (self.read(arguments), |key: &str| arguments[key].as_str());
        if tool == "write_file" {
            let known =
                |path: PathBuf| self.known.iter().find(|(known, _)| *known == path).map(|it| it.1.clone());
            let old = file.and_then(|(path, now)| if has_run { known(path) } else { Some(now) });
            return Some((old, text("content")?.to_owned()));
        }
        let (_, now) = file?;
        if has_run {
            return Some((Some(before_replacement(&now, arguments)?), now));
        }
        let new = replaced(&now, text("old_string")?, text("new_string")?, arguments["replace_all"] == true)?;
        Some((Some(now), new))
    }

    fn read(&self, arguments: &Value) -> Option<(PathBuf, String)> {
        self.read_path(arguments["path"].as_str()?)
    }

    /// Returns a file's real path, and its text with the secrets masked.
    pub fn read_path(&self, path: &str) -> Option<(PathBuf, String)> {
        let path = workspace_file::locate(&self.workspace, path).ok()?;
        let bytes = workspace_file::read(&path, MAX_FILE_BYTES).ok()?;
        let text = mask_file(&path, workspace_file::text(&bytes).ok()?);
        Some((path, text))
    }

    fn keep(&mut self, path: PathBuf, text: String) {
        self.known.retain(|(known, _)| *known != path);
        self.known.truncate(MAX_KEPT_FILES - 1);
        self.known.push_front((path, text));
    }
}

fn arguments_of(json: &str) -> Value {
    serde_json::from_str(json).unwrap_or_default()
}

/// Works out a file's text from before a `patch`, if the new text is in only one place.
fn before_replacement(file: &str, arguments: &Value) -> Option<String> {
    let (old, new) = (arguments["old_string"].as_str()?, arguments["new_string"].as_str()?);
    let before = (!new.is_empty() && file.matches(new).count() == 1).then(|| file.replacen(new, old, 1))?;
    (before.matches(old).count() == 1).then_some(before)
}

/// Works out a file's text after a `patch`, if the old text is in it exactly and the result is not too large.
fn replaced(file: &str, old: &str, new: &str, is_everywhere: bool) -> Option<String> {
    let found = if old.is_empty() { 0 } else { file.matches(old).count() };
    (found > 0 && found * new.len() <= MAX_FILE_BYTES as usize)
        .then(|| file.replacen(old, new, if is_everywhere { usize::MAX } else { 1 }))
}

fn diff_of(tool: &str, arguments: &Value, old_file: Option<&str>) -> Option<String> {
    let text = |key: &str| arguments[key].as_str();
    match tool {
        "write_file" => Some(diff::between(old_file.unwrap_or_default(), text("content")?, true)),
        "patch" => {
            let replacement = text("old_string").zip(text("new_string")).map(|(old, new)| {
                let is_everywhere = arguments["replace_all"] == true;
                match old_file.and_then(|file| Some((file, replaced(file, old, new, is_everywhere)?))) {
                    Some((file, changed)) => diff::between(file, &changed, true),
                    _ if is_everywhere => {
                        format!("@@ everywhere in the file\n{}", diff::between(old, new, false))
                    }
                    _ => diff::between(old, new, false),
                }
            });
            // A call that has both forms shows both, so that neither can be approved unseen.
            let parts = Vec::from_iter(replacement.into_iter().chain(text("patch").map(str::to_owned)));
            (!parts.is_empty()).then(|| parts.concat())
        }
        _ => None,
    }
}

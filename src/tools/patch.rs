//! The tool `patch`, which replaces text in a file or applies a diff.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Tool, ToolContext, ToolError, given};
use crate::base::edit::{self, Action, FilePatch, Summary};
use crate::base::secrets::{Secrets, holds_marker};
use crate::workspace::Workspace;

/// The result shows the changed lines of only the first files of a patch.
const MAX_SHOWN_FILES: usize = 4;

pub(super) struct Patch;

#[derive(Deserialize, JsonSchema)]
pub(super) struct Args {
    mode: Option<Mode>,
    path: Option<String>,
    /// Lines copied from the file, without their numbers
    old_string: Option<String>,
    new_string: Option<String>,
    replace_all: Option<bool>,
    /// Or a unified diff, of one file or several; needs no mode
    patch: Option<String>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Mode {
    Replace,
    Patch,
}

impl Tool for Patch {
    const NAME: &str = "patch";
    const DESCRIPTION: &str = "Edit the file at path: replace old_string, which must occur once unless replace_all, with new_string.";
    const TOOLSET: &str = "file";
    type Args = Args;
    type Output = String;

    async fn call(&self, args: Args, context: &ToolContext) -> Result<String, ToolError> {
        context.on_disk(move |context| Ok(edit(args, &context.workspace, &context.secrets)?)).await
    }
}

/// Lets an edit quote a file as the model saw it, with markers in place of its secrets.
#[derive(Clone, Copy)]
struct Masking<'a> {
    secrets: &'a Secrets,
    /// An edit without markers is applied to the real text, where it cannot damage a marker.
    has_markers: bool,
}

impl Masking<'_> {
    /// Applies `change` to the text `old` of the file at `path`.
    fn edit(
        self,
        path: &str,
        old: &str,
        change: impl FnOnce(&str) -> Result<(String, Summary), String>,
    ) -> Result<(String, Summary), String> {
        // Results and errors quote single lines of the file.
        self.secrets.learn(path.as_ref(), old);
        if !self.has_markers {
            return change(old);
        }
        let (edited, summary) = change(&self.secrets.redact(old.to_owned()))?;
        Ok((self.secrets.restore(&edited, old)?, summary))
    }
}

fn edit(args: Args, workspace: &Workspace, secrets: &Secrets) -> Result<String, String> {
    let texts = [&args.patch, &args.old_string, &args.new_string];
    let masking =
        Masking { secrets, has_markers: texts.into_iter().flatten().any(|text| holds_marker(text)) };
    // A small model fills in every argument, so a `patch` that is no diff does not spoil a whole replacement.
    let is_no_diff = || args.patch.as_deref().is_some_and(|patch| edit::parse_patch(patch).is_err());
    let wants_replace = args.old_string.is_some()
        && (matches!(args.mode, Some(Mode::Replace)) || (args.new_string.is_some() && is_no_diff()));
    match (given(args.patch), given(args.path), args.old_string, args.new_string) {
        (Some(patch), path, ..) if !wants_replace => apply(&patch, path.as_deref(), workspace, masking),
        (_, Some(path), Some(old), Some(new)) => {
            let all = args.replace_all.unwrap_or(false);
            let (text, summary) = masking.edit(&path, &read_text(&path, workspace)?, |text| {
                let replaced = edit::replace(text, &old, &new, all)?;
                if replaced.1.count > 1 && secrets.hide_part(text, &old) {
                    return Err(
                        "nothing was changed, because that would also change a hidden secret; add the text \
                                around `old_string`"
                            .to_owned(),
                    );
                }
                Ok(replaced)
            })?;
            workspace.write(&path, text.as_bytes())?;
            let noun = if summary.count == 1 { "match" } else { "matches" };
            let heading = format!("Replaced {} {noun} in {path}", summary.count);
            Ok(if summary.count == 1 { heading + &changed_lines(&text, &summary) } else { heading })
        }
        (_, path, old, new) => {
            let all = [("`path`", path), ("`old_string`", old), ("`new_string`", new)];
            let missing =
                Vec::from_iter(all.iter().filter(|(_, value)| value.is_none()).map(|(name, _)| *name));
            Err(format!(
                "the call lacks {}. Give `path`, `old_string` and `new_string`, or a unified diff as `patch`",
                missing.join(" and ")
            ))
        }
    }
}

fn read_text(path: &str, workspace: &Workspace) -> Result<String, String> {
    let bytes = workspace.read(path).map_err(|cause| workspace.with_likely_files(path, cause))?;
    String::from_utf8(bytes).map_err(|_| format!("`{path}` is not UTF-8 text; use terminal to edit it"))
}

fn changed_lines(text: &str, summary: &Summary) -> String {
    let note = if summary.was_loose { ", allowing for differences in whitespace" } else { "" };
    match summary.excerpt(text) {
        lines if lines.is_empty() => format!("{note}. It is now empty."),
        lines => format!("{note}. It now reads:\n{lines}"),
    }
}

/// One write or deletion.
struct Step {
    path: String,
    /// The file's new content, or `None` to delete the file.
    content: Option<String>,
    /// The permissions to set after the write, if the write alone would not give the right ones.
    mode: Option<u32>,
    /// What the result says after the path.
    detail: String,
}

/// Applies a diff. It computes every file before it writes any, so a diff that does not fit changes nothing.
fn apply(
    patch: &str,
    named: Option<&str>,
    workspace: &Workspace,
    masking: Masking<'_>,
) -> Result<String, String> {
    let (files, mut steps) = (edit::parse_patch(patch)?, Vec::new());
    for file in &files {
        let path = target(file, named.filter(|_| files.len() == 1), workspace)?;
        steps.extend(plan(file, path, workspace, masking)?);
    }
    let mut seen = std::collections::HashSet::new();
    for Step { path, .. } in &steps {
        if !seen.insert(workspace.resolve(path)?) {
            return Err(format!("the patch names `{path}` twice; put all its changes under one heading"));
        }
    }
    if steps.is_empty() {
        return Err("the patch changes nothing; start old lines with `-` and new lines with `+`".to_owned());
    }
    let (mut done, mut report) = (Vec::new(), Vec::new());
    for Step { path, content, mode, detail } in steps {
        let (outcome, verb) = match content {
            Some(content) => (workspace.write(&path, content.as_bytes()), "Wrote"),
            None => (workspace.remove(&path), "Deleted"),
        };
        let outcome = outcome.and_then(|()| mode.map_or(Ok(()), |mode| set_mode(&path, mode, workspace)));
        outcome.map_err(|cause| format!("{cause}. Done before that: [{}]", done.join(", ")))?;
        report.push(format!("{verb} {path}{}", if done.len() < MAX_SHOWN_FILES { &detail } else { "" }));
        done.push(format!("{verb} {path}"));
    }
    Ok(report.join("\n"))
}

/// The file that a part of the patch is for. `named` is the call's own `path`.
fn target<'a>(
    file: &'a FilePatch<'_>,
    named: Option<&'a str>,
    workspace: &Workspace,
) -> Result<&'a str, String> {
    if file.path.is_empty() {
        return named.ok_or_else(|| "the patch names no file; give `path`".to_owned());
    } else if file.action != Action::Update || file.starts_from_nothing() {
        return Ok(&file.path);
    }
    let existing = |path: &'a str| Some((path, workspace.resolve(path).ok().filter(|real| real.is_file())?));
    let (new, old) = (existing(&file.path), file.old_path.as_deref().and_then(existing));
    match (named.and_then(existing), new.as_ref().or(old.as_ref())) {
        (Some((named, real)), Some((own, _)))
            if ![&new, &old].into_iter().flatten().any(|it| it.1 == real) =>
        {
            Err(format!("`path` is `{named}`, but the patch is for `{own}`; name one file"))
        }
        (Some((named, _)), _) => Ok(named),
        (None, own) => Ok(own.map_or(file.path.as_str(), |(own, _)| own)),
    }
}

/// Computes the writes and deletions for one file of a diff.
fn plan(
    file: &FilePatch<'_>,
    path: &str,
    workspace: &Workspace,
    masking: Masking<'_>,
) -> Result<Vec<Step>, String> {
    let exists = |path: &str| workspace.resolve(path).map(|real| real.exists());
    let taken = |path: &str| Err(format!("`{path}` already exists; update it instead"));
    let deletion = Step { path: path.to_owned(), content: None, mode: None, detail: String::new() };
    let is_new = file.action == Action::Add || (file.starts_from_nothing() && !exists(path)?);
    let old = match &file.action {
        Action::Add if exists(path)? => return taken(path),
        Action::MoveTo(to) if exists(to)? => return taken(to),
        Action::Delete if file.hunks.is_empty() => return workspace.read(path).map(|_| vec![deletion]),
        _ if is_new => String::new(),
        _ => read_text(path, workspace)?,
    };
    let (text, summary) = masking
        .edit(path, &old, |text| edit::apply_hunks(text, &file.hunks))
        .map_err(|cause| format!("nothing was changed: in `{path}`, {cause}"))?;
    let old_mode = workspace.resolve(path)?.metadata().ok().map(|it| it.permissions().mode() & 0o777);
    let mode = match (file.executable, old_mode) {
        (Some(true), mode) => Some(mode.map_or(0o755, |mode| mode | ((mode & 0o444) >> 2))),
        (Some(false), mode) => mode.map(|mode| mode & !0o111),
        (None, mode) => mode.filter(|_| matches!(file.action, Action::MoveTo(_))),
    };
    let (is_same, is_emptied) = (text == old, text.trim().is_empty());
    let detail = if is_new || is_same { String::new() } else { changed_lines(&text, &summary) };
    let write = |path: &str| Step { path: path.to_owned(), content: Some(text), mode, detail };
    Ok(match &file.action {
        Action::Delete if is_emptied => vec![deletion],
        Action::Delete => {
            return Err(format!("nothing was changed: `{path}` holds more than the patch deletes"));
        }
        Action::MoveTo(to) => vec![write(to), deletion],
        Action::Update if is_same && mode.is_none() => Vec::new(),
        Action::Update | Action::Add => vec![write(path)],
    })
}

fn set_mode(path: &str, mode: u32, workspace: &Workspace) -> Result<(), String> {
    if workspace.hold_mode(&workspace.resolve(path)?, mode) {
        return Ok(());
    }
    let opened = workspace.open_file(&workspace.resolve(path)?);
    let set = opened.and_then(|(file, _)| {
        file.set_permissions(Permissions::from_mode(mode))?;
        workspace.sync_file(&file)
    });
    set.map_err(|cause| format!("cannot set the permissions of `{path}`: {cause}"))
}

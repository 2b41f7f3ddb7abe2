//! The tool `patch`, which replaces text in a file or applies a diff.

use schemars::JsonSchema;
use serde::Deserialize;

use super::editing::{changed_lines, editable, refuse_decoration, save};
use super::{Tool, ToolContext, ToolError, given};
use crate::base::edit::{self, Action, FilePatch, Summary};
use crate::base::secrets::holds_marker;
use crate::base::text::Decoded;
use crate::workspace::{FileChange, FileRead, NewFile, Workspace};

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
        context.write_on_disk(move |context| Ok(edit(args, context)?)).await
    }
}

/// Edits the texts of files for one call.
#[derive(Clone, Copy)]
struct Editor<'a> {
    context: &'a ToolContext,
    /// Whether the call quotes files as the model saw them, with markers in place of their secrets. An edit without
    /// markers is applied to the real text, where it cannot damage a marker.
    has_markers: bool,
}

impl Editor<'_> {
    /// Applies `change` to the text `old` of the file at `path`.
    fn edit(
        self,
        path: &str,
        old: &str,
        change: impl FnOnce(&str) -> Result<(String, Summary), String>,
    ) -> Result<(String, Summary), String> {
        let secrets = &self.context.secrets;
        // Results and errors quote single lines of the file.
        secrets.learn(path.as_ref(), old);
        if !self.has_markers {
            return change(old);
        }
        let (edited, summary) = change(&secrets.redact(old.to_owned()))?;
        Ok((secrets.restore(&edited, old)?, summary))
    }
}

fn edit(args: Args, context: &ToolContext) -> Result<String, String> {
    let (workspace, secrets) = (&context.workspace, &context.secrets);
    let texts = [&args.patch, &args.old_string, &args.new_string];
    let editor = Editor { context, has_markers: texts.into_iter().flatten().any(|text| holds_marker(text)) };
    // A small model fills in every argument, so a `patch` that is no diff does not spoil a whole replacement.
    let is_no_diff = || args.patch.as_deref().is_some_and(|patch| edit::parse_patch(patch).is_err());
    let wants_replace = args.old_string.is_some()
        && (matches!(args.mode, Some(Mode::Replace)) || (args.new_string.is_some() && is_no_diff()));
    match (given(args.patch), given(args.path), args.old_string, args.new_string) {
        (Some(patch), path, ..) if !wants_replace => apply(&patch, path.as_deref(), editor),
        (_, Some(path), Some(old), Some(new)) => {
            let all = args.replace_all.unwrap_or(false);
            let before = read(&path, workspace)?;
            let file = editable(&before)?;
            let (text, summary) = editor.edit(&path, &file.text, |text| {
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
            refuse_decoration(&path, &file.text, &text, context)?;
            let after = workspace.new_file(&path, file.encode(&text))?;
            save(&[FileChange { before: Some(before), after: Some(after) }], context)?;
            let noun = if summary.count == 1 { "match" } else { "matches" };
            Ok(format!("Replaced {} {noun} in {path}{}", summary.count, changed_lines(&text, &summary)))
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

fn read(path: &str, workspace: &Workspace) -> Result<FileRead, String> {
    workspace.read(path).map_err(|cause| workspace.with_likely_files(path, cause))
}

/// What a diff does to one file, and what the result says about it.
struct Planned {
    change: FileChange,
    heading: String,
    /// The changed lines, which follow the heading.
    detail: String,
}

/// Applies a diff. It computes every file before it writes any, so a diff that does not fit changes nothing.
fn apply(patch: &str, named: Option<&str>, editor: Editor<'_>) -> Result<String, String> {
    let (files, mut changes, mut report) = (edit::parse_patch(patch)?, Vec::new(), Vec::new());
    for file in &files {
        let path = target(file, named.filter(|_| files.len() == 1), &editor.context.workspace)?;
        if let Some(Planned { change, heading, detail }) = plan(file, path, editor)? {
            report.push(if changes.len() < MAX_SHOWN_FILES { heading + &detail } else { heading });
            changes.push(change);
        }
    }
    if changes.is_empty() {
        return Err("the patch changes nothing; start old lines with `-` and new lines with `+`".to_owned());
    }
    save(&changes, editor.context)?;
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

/// Computes what a diff does to one file. It returns `None` if the file stays as it is.
fn plan(file: &FilePatch<'_>, path: &str, editor: Editor<'_>) -> Result<Option<Planned>, String> {
    let (context, workspace) = (editor.context, &editor.context.workspace);
    let exists = |path: &str| workspace.resolve(path).map(|real| real.exists());
    let taken = |path: &str| Err(format!("`{path}` already exists; update it instead"));
    let before = match &file.action {
        Action::Add if exists(path)? => return taken(path),
        Action::MoveTo(to) if exists(to)? => return taken(to),
        Action::Add => None,
        Action::Update if file.starts_from_nothing() && !exists(path)? => None,
        _ => Some(read(path, workspace)?),
    };
    let (bytes, detail) = match &before {
        // A file need not be text to be moved or deleted, or to get another mode.
        Some(old) if file.hunks.is_empty() => (old.bytes.clone(), String::new()),
        _ => edit_text(file, path, before.as_ref(), editor)?,
    };
    let written = |path: &str, bytes| -> Result<Option<NewFile>, String> {
        let mut new = workspace.new_file(path, bytes)?;
        new.executable = file.executable;
        Ok(Some(new))
    };
    let (after, heading, detail) = match (&file.action, &before) {
        (Action::Delete, Some(old)) => {
            if file.hunks.is_empty() {
                context.known_files.require_current(workspace, old)?;
            } else if !Decoded::new(&bytes).text.trim().is_empty() {
                return Err(format!("nothing was changed: `{path}` holds more than the patch deletes"));
            }
            (None, format!("Deleted {path}"), String::new())
        }
        (Action::MoveTo(to), _) => (written(to, bytes)?, format!("Moved {path} to {to}"), detail),
        (_, Some(old)) if old.bytes == bytes && file.executable.is_none() => return Ok(None),
        _ => (written(path, bytes)?, format!("Wrote {path}"), detail),
    };
    Ok(Some(Planned { change: FileChange { before, after }, heading, detail }))
}

/// Applies the hunks to a file, or to nothing if it is new. Returns the new content, and the changed lines to show.
fn edit_text(
    file: &FilePatch<'_>,
    path: &str,
    before: Option<&FileRead>,
    editor: Editor<'_>,
) -> Result<(Vec<u8>, String), String> {
    let old = before.map_or_else(|| Ok(Decoded::new(&[])), editable)?;
    let (text, summary) = editor
        .edit(path, &old.text, |text| edit::apply_hunks(text, &file.hunks))
        .map_err(|cause| format!("nothing was changed: in `{path}`, {cause}"))?;
    refuse_decoration(path, &old.text, &text, editor.context)?;
    let has_news = before.is_some() && text != old.text;
    Ok((old.encode(&text), if has_news { changed_lines(&text, &summary) } else { String::new() }))
}

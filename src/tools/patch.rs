//! `patch`

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Tool, ToolContext, ToolError};
use crate::edit::{self, Action};
use crate::workspace::Workspace;

pub(super) struct Patch;

#[derive(Deserialize, JsonSchema)]
pub(super) struct Args {
    mode: Option<Mode>,
    path: Option<String>,
    old_string: Option<String>,
    new_string: Option<String>,
    replace_all: Option<bool>,
    /// For mode patch: "*** Update File: PATH" (or Add, Delete), then "@@" hunks of " ", "-" and "+" lines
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
    const DESCRIPTION: &str =
        "Edit a file: replace old_string, which must match exactly and once, with new_string.";
    const TOOLSET: &str = "file";
    type Args = Args;
    type Output = String;

    async fn call(&self, args: Args, context: &ToolContext) -> Result<String, ToolError> {
        context.on_disk(move |context| Ok(edit(args, &context.workspace)?)).await
    }
}

fn edit(args: Args, workspace: &Workspace) -> Result<String, String> {
    match (
        args.mode,
        args.patch.filter(|patch| !patch.is_empty()),
        args.path,
        args.old_string,
        args.new_string,
    ) {
        (None | Some(Mode::Patch), Some(patch), ..) => apply(&patch, workspace),
        (_, _, Some(path), Some(old), Some(new)) => {
            let all = args.replace_all.unwrap_or(false);
            let (text, count) = edit::replace(&read_text(&path, workspace)?, &old, &new, all)?;
            workspace.write(&path, text.as_bytes())?;
            Ok(format!("Replaced {count} in {path}"))
        }
        _ => Err("give `path`, `old_string` and `new_string`, or mode `patch` with `patch`".into()),
    }
}

fn read_text(path: &str, workspace: &Workspace) -> Result<String, String> {
    String::from_utf8(workspace.read(path)?)
        .map_err(|_| format!("`{path}` is not UTF-8 text; use terminal to edit it"))
}

/// Works out every file before it writes any, so a patch that does not fit changes nothing.
fn apply(patch: &str, workspace: &Workspace) -> Result<String, String> {
    let mut plan: Vec<(&str, Option<String>)> = Vec::new();
    let new_file = |path: &str| match workspace.resolve(path)?.exists() {
        true => Err(format!("`{path}` already exists; update it instead")),
        false => Ok(()),
    };
    for file in edit::parse_patch(patch)? {
        let path = file.path;
        match file.action {
            Action::Add(content) => new_file(path).map(|()| plan.push((path, Some(content))))?,
            Action::Delete => workspace.read(path).map(|_| plan.push((path, None)))?,
            Action::Update { hunks, move_to } => {
                let text = edit::apply_hunks(&read_text(path, workspace)?, &hunks);
                let text = text.map_err(|cause| format!("nothing was changed: in `{path}`, {cause}"))?;
                move_to.map(new_file).transpose()?;
                plan.push((move_to.unwrap_or(path), Some(text)));
                plan.extend(move_to.map(|_| (path, None)));
            }
        }
    }
    let mut seen = std::collections::HashSet::new();
    for (path, _) in &plan {
        if !seen.insert(workspace.resolve(path)?) {
            return Err(format!("the patch names `{path}` twice; put all its changes under one heading"));
        }
    }
    let mut done = Vec::new();
    for (path, content) in plan {
        let (outcome, verb) = match content {
            Some(content) => (workspace.write(path, content.as_bytes()), "Wrote"),
            None => (workspace.remove(path), "Deleted"),
        };
        outcome.map_err(|cause| format!("{cause}. Done before that: [{}]", done.join(", ")))?;
        done.push(format!("{verb} {path}"));
    }
    Ok(done.join("\n"))
}

//! Says in which folders a call of a built-in tool works, going by its arguments.

use std::borrow::Cow;
use std::path::Path;

use serde::Deserialize;

use crate::base::edit::{self, Action};
use crate::transcript::ToolCall;

#[derive(Deserialize)]
struct Arguments<'a> {
    path: Option<String>,
    workdir: Option<String>,
    #[serde(borrow)]
    command: Option<Cow<'a, str>>,
    patch: Option<String>,
}

/// Returns the folders as the model wrote them, without the workspace itself. It does not look at the disk, so one may
/// turn out to be a file, or not to exist.
pub(crate) fn folders_of(call: &ToolCall) -> Vec<String> {
    let is_known = matches!(&*call.name, "read_file" | "write_file" | "patch" | "search_files" | "terminal");
    let arguments = is_known.then(|| serde_json::from_str::<Arguments<'_>>(&call.arguments).ok());
    let Some(Arguments { path, workdir, command, patch }) = arguments.flatten() else { return Vec::new() };
    let mut folders = match &*call.name {
        "search_files" => Vec::from_iter(path),
        "terminal" => {
            let start = workdir.unwrap_or_default();
            let entered = command.as_deref().and_then(entered_first);
            let entered = entered.map(|folder| Path::new(&start).join(folder).to_string_lossy().into_owned());
            [start].into_iter().chain(entered).collect()
        }
        _ => {
            let patched = patch.as_deref().and_then(|patch| edit::parse_patch(patch).ok());
            let patched = patched.into_iter().flatten().flat_map(|file| {
                [Some(file.path), if let Action::MoveTo(path) = file.action { Some(path) } else { None }]
            });
            let files = path.into_iter().chain(patched.flatten());
            files.filter_map(|file| Some(file.rsplit_once('/')?.0.to_owned())).collect()
        }
    };
    folders.retain(|folder| !matches!(folder.as_str(), "" | "."));
    folders
}

/// Returns the folder of a command that begins with `cd`, which models use more often than `workdir`.
fn entered_first(command: &str) -> Option<String> {
    let rest = command.trim_start().strip_prefix("cd ")?;
    shlex::Shlex::new(rest.split([';', '&', '\n']).next()?).next()
}

//! The routes with which the owner makes a workspace from a few files, and deletes one.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Component, Path};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::common::output::brief;
use crate::common::removal::remove_folder;
use crate::server::api::{Api, Created, NoContent, Nothing};
use crate::server::call::Call;
use crate::server::problem::{Answer, Cause, Problem};
use crate::server::workspaces::create_private_folder;

const MAX_FILES: usize = 10_000;

pub fn add(api: &mut Api) {
    api.add(
        "POST /v1/profiles/{profile}/workspaces",
        "create_workspace: Make a new workspace that holds these files (owner only)",
        create,
    );
    api.add(
        "DELETE /v1/profiles/{profile}/workspaces/{workspace}",
        "delete_workspace: Delete a workspace with all its files (owner only)",
        delete,
    );
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct NewWorkspace {
    /// The name by which a session asks for the workspace.
    name: String,
    /// At most 10,000 files and folders.
    #[serde(default)]
    files: Vec<NewFile>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct NewFile {
    /// The path within the workspace.
    path: String,
    /// The file's bytes in base64. Without them, the path is a folder.
    data: Option<String>,
    #[serde(default)]
    executable: bool,
}

#[derive(Serialize, JsonSchema)]
struct Workspace {
    /// The workspace's folder on the server.
    path: String,
}

async fn create(call: Call, NewWorkspace { name, files }: NewWorkspace) -> Answer<Created<Workspace>> {
    call.caller.must_be_owner()?;
    let folder = call.app.roots.named(&call.profile()?, &name)?;
    if files.len() > MAX_FILES {
        return Err(Problem::invalid(format!("a workspace can be made from {MAX_FILES} files; send fewer")));
    }
    let path = folder.to_string_lossy().into_owned();
    blocking(move || make(&folder, &files)).await.map(|()| Created(Workspace { path }))
}

/// The files are written where no session can reach them, so the workspace appears whole or not at all.
fn make(folder: &Path, files: &[NewFile]) -> Answer<()> {
    let failed = |cause: io::Error| {
        Problem::new(
            Cause::Internal,
            format!("the workspace cannot be made: {cause}; check the server's disk"),
        )
    };
    if folder.symlink_metadata().is_ok() {
        return Err(Problem::new(
            Cause::Conflict,
            "the workspace exists already; delete it, or name another",
        ));
    }
    let parent = folder.parent().unwrap_or(folder);
    let draft = tempfile::Builder::new()
        .prefix(".new-")
        .tempdir_in(parent.parent().unwrap_or(parent))
        .map_err(failed)?;
    let top = draft.path().join("workspace");
    create_private_folder(&top).map_err(failed)?;
    for file in files {
        write(&top, file).map_err(|cause| {
            Problem::invalid(format!("`{}` cannot be written: {cause}; correct it", brief(&file.path, 200)))
        })?;
    }
    // Deleting a profile's last workspace removes its folder, which may happen between these two steps.
    let place = || create_private_folder(parent).and_then(|()| std::fs::rename(&top, folder));
    place().or_else(|_| place()).or_else(|_| place()).map_err(failed)
}

fn write(top: &Path, file: &NewFile) -> io::Result<()> {
    let path = Path::new(&file.path);
    if file.path.is_empty() || !path.components().all(|part| matches!(part, Component::Normal(_))) {
        return Err(io::Error::other("it is not a relative path within the workspace"));
    }
    let path = top.join(path);
    let Some(data) = &file.data else { return std::fs::create_dir_all(path) };
    let bytes = STANDARD.decode(data).map_err(|_| io::Error::other("its `data` is not base64"))?;
    std::fs::create_dir_all(path.parent().unwrap_or(top))?;
    let mode = if file.executable { 0o777 } else { 0o666 };
    File::options().write(true).create_new(true).mode(mode).open(path)?.write_all(&bytes)
}

async fn delete(call: Call, _: Nothing) -> Answer<NoContent> {
    call.caller.must_be_owner()?;
    let folder = call.app.roots.named(&call.profile()?, call.text("workspace"))?;
    blocking(move || {
        remove_folder(&folder).map_err(|cause| match cause.kind() {
            ErrorKind::NotFound => Problem::new(Cause::NotFound, "this profile has no such workspace"),
            _ => Problem::new(
                Cause::Conflict,
                format!("the workspace cannot be deleted: {cause}; stop its sessions, and try again"),
            ),
        })?;
        // This succeeds only if the profile has no other workspace.
        let _ = folder.parent().map(std::fs::remove_dir);
        Ok(NoContent)
    })
    .await
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Answer<T> + Send + 'static) -> Answer<T> {
    tokio::task::spawn_blocking(work).await.unwrap_or_else(|_| Err(sedulo::Error::ShutDown.into()))
}

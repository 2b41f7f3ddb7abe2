//! Puts a session's starting files into the form in which the server takes them.

use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Serialize;

use crate::common::exit::Failure;
use crate::load::workload::Workload;

#[derive(Serialize)]
struct File {
    path: String,
    data: Option<String>,
    executable: bool,
}

/// Returns each of a workload's sets of files as a JSON list. It writes them under `scratch` to read them.
pub fn file_lists(workload: &Workload, scratch: &Path) -> Result<Vec<String>, Failure> {
    let list = |variant: u64| -> Result<String, Failure> {
        let (folder, mut files) = (scratch.join(format!("files-{variant}")), Vec::new());
        workload.write_files(variant, &folder)?;
        for entry in walkdir::WalkDir::new(&folder).min_depth(1) {
            let entry = entry.map_err(io::Error::from)?;
            let path =
                entry.path().strip_prefix(&folder).unwrap_or(entry.path()).to_string_lossy().into_owned();
            if entry.path_is_symlink() {
                return Err(Failure::usage(format!(
                    "case {}: {path} is a link, which a server does not take; replace it with a copy",
                    variant + 1
                )));
            }
            let bytes = entry.file_type().is_file().then(|| std::fs::read(entry.path())).transpose()?;
            let executable = entry.metadata().map_err(io::Error::from)?.permissions().mode() & 0o100 != 0;
            files.push(File { path, data: bytes.map(|bytes| STANDARD.encode(bytes)), executable });
        }
        Ok(serde_json::to_string(&files).map_err(io::Error::from)?)
    };
    (0..workload.variants()).map(list).collect()
}

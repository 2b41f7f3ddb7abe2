//! Finds a project's `.mcp.json`, and keeps the user's answer to whether its servers may run.
//!
//! An answer is a file in sedulo's home, which the agent cannot write. It holds for one folder and one fingerprint,
//! which covers the file's bytes and the project's programs that the file names. Everything here blocks.

use std::io::{ErrorKind, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Serialize;
use sha2::{Digest, Sha256};

use crate::base::error::{Error, Result};
use crate::base::misnamed::misnamed;
use crate::base::text;
use crate::config::{McpSettings, ProjectServer, Settings, project_servers};
use crate::storage::folder::read_file;

const FILE_NAME: &str = ".mcp.json";
const MAX_FILE_BYTES: u64 = 256 << 10;
/// A larger program is known by its size and the time of its last change, which cannot be set back.
const MAX_HASHED_BYTES: u64 = 8 << 20;
const SCRIPT_EXTENSIONS: [&str; 11] = ["py", "js", "mjs", "cjs", "ts", "mts", "sh", "rb", "pl", "php", "jar"];

/// A project's `.mcp.json`, as it was when it was read.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct McpProject {
    /// Where the file is.
    pub file: PathBuf,
    /// A line for each server, with all that it would run or contact. Variables are not filled in.
    pub servers: Vec<String>,
    /// What the user has said about the file.
    pub consent: McpConsent,
    #[serde(skip)]
    fingerprint: String,
    #[serde(skip)]
    entries: Arc<[ProjectServer]>,
}

/// Whether the servers in a project's `.mcp.json` may be used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum McpConsent {
    /// The user has agreed to the file as it is now.
    Allowed,
    /// The user has refused the file as it is now.
    Denied,
    /// The user has given no answer for this folder.
    Unanswered,
    /// The file, or a program of the project that it names, has changed since the user answered.
    Changed,
}

impl McpProject {
    pub(super) fn folder(&self) -> &Path {
        self.file.parent().unwrap_or(&self.file)
    }

    /// A name that stands for the project's folder in the home.
    pub(super) fn key(&self) -> String {
        hex::encode(&Sha256::digest(self.folder().as_os_str().as_bytes())[..16])
    }

    pub(super) fn usable(&self) -> impl Iterator<Item = (&str, &McpSettings)> {
        self.entries.iter().filter_map(|entry| Some((entry.name.as_str(), entry.settings.as_ref().ok()?)))
    }

    /// What the user of a new session should be told.
    pub(super) fn warnings(&self) -> Vec<String> {
        let file = self.file.display();
        let why = match self.consent {
            McpConsent::Denied => return Vec::new(),
            McpConsent::Allowed => {
                let fault = |entry: &ProjectServer| {
                    let (name, why) = (&entry.name, entry.settings.as_ref().err()?);
                    Some(format!("the MCP server `{name}` in {file} is left out, because it {why}"))
                };
                return self.entries.iter().filter_map(fault).collect();
            }
            McpConsent::Unanswered => "you have not agreed to them",
            McpConsent::Changed => "that file or a program that it names has changed since you answered",
        };
        vec![format!(
            "the MCP servers in {file} are not used, because {why}; read the file, and run `sedulo mcp allow` or \
             `sedulo mcp deny` in its folder"
        )]
    }
}

/// The projects of one profile.
pub(super) struct Projects {
    settings: Arc<Settings>,
    /// The folder that holds the answers.
    answers: PathBuf,
}

impl Projects {
    /// Returns `None` if these settings never read a project's file.
    pub(super) fn new(settings: &Arc<Settings>, answers: PathBuf) -> Option<Self> {
        settings.project_variables.as_ref().map(|_| Self { settings: settings.clone(), answers })
    }

    /// Reads the nearest file from `workspace` up to the root of its repository. A file that adds no server counts as
    /// none.
    pub(super) fn find(&self, workspace: &Path) -> Result<Option<McpProject>> {
        let workspace = workspace.canonicalize().map_err(|cause| {
            Error::InvalidInput(format!("cannot use the folder {}: {cause}", workspace.display()))
        })?;
        let levels = workspace.ancestors().position(|folder| folder.join(".git").exists()).unwrap_or(0);
        let mut folders = workspace.ancestors().take(levels + 1);
        let Some(folder) = folders.find(|folder| folder.join(FILE_NAME).symlink_metadata().is_ok()) else {
            return misnamed(&workspace, &[FILE_NAME]).map_or(Ok(None), |it| Err(Error::InvalidInput(it)));
        };
        let file = folder.join(FILE_NAME);
        let broken = |why: String| Error::InvalidInput(format!("{} is not used: {why}", file.display()));
        let bytes = read_file(&file, MAX_FILE_BYTES).map_err(|cause| broken(cause.to_string()))?;
        let entries =
            text::decode_plain(&bytes).and_then(|text| project_servers(&text, folder, &self.settings));
        let entries = entries.map_err(broken)?;
        let mut project = McpProject {
            servers: entries.iter().map(|entry| entry.summary.clone()).collect(),
            consent: McpConsent::Unanswered,
            fingerprint: fingerprint(&bytes, folder, &entries),
            entries: entries.into(),
            file,
        };
        project.consent = match read_file(&self.answers.join(project.key()), MAX_FILE_BYTES) {
            Ok(stored) if stored == record(&project, true).as_bytes() => McpConsent::Allowed,
            Ok(stored) if stored == record(&project, false).as_bytes() => McpConsent::Denied,
            Err(cause) if cause.kind() == ErrorKind::NotFound => McpConsent::Unanswered,
            _ => McpConsent::Changed,
        };
        Ok(Some(project).filter(|project| !project.entries.is_empty()))
    }

    pub(super) fn answer(&self, project: &McpProject, is_allowed: bool) -> Result<()> {
        let store = || {
            std::fs::create_dir_all(&self.answers)?;
            let mut file = tempfile::NamedTempFile::new_in(&self.answers)?;
            file.write_all(record(project, is_allowed).as_bytes())?;
            file.as_file().sync_all()?;
            file.persist(self.answers.join(project.key())).map(drop).map_err(|failure| failure.error)
        };
        store().map_err(|cause: std::io::Error| {
            let folder = self.answers.display();
            Error::Storage(format!("cannot store the answer in {folder}: {cause}; check its permissions"))
        })
    }

    /// Fails unless the project is still as it was read, and the user agrees to it.
    pub(super) fn confirm(&self, project: &McpProject) -> Result<(), String> {
        match self.find(project.folder()) {
            Ok(Some(now)) if now.consent == McpConsent::Allowed && now.fingerprint == project.fingerprint => {
                Ok(())
            }
            _ => Err(format!(
                "{} or a program that it names has changed, or the user has not agreed to it; the user can run \
                 `sedulo mcp allow` and then continue the session",
                project.file.display()
            )),
        }
    }
}

/// The text of a stored answer. It names the file, so that a person can tell which project it is for.
fn record(project: &McpProject, is_allowed: bool) -> String {
    let answer = if is_allowed { "allowed" } else { "denied" };
    format!("{answer} {}\n{}\n", project.fingerprint, project.file.display())
}

/// Hashes the file, and each script or executable in `folder` that a server's command line names.
fn fingerprint(bytes: &[u8], folder: &Path, entries: &[ProjectServer]) -> String {
    let mut hash = Sha256::new_with_prefix(Sha256::digest(bytes));
    let servers = entries.iter().filter_map(|entry| entry.settings.as_ref().ok());
    let words = servers.flat_map(|server| server.command.iter().chain(&server.args));
    let paths = std::collections::BTreeSet::from_iter(words.map(|word| folder.join(word)));
    for path in paths.into_iter().filter(|path| path.starts_with(folder)) {
        let is_script = path.extension().is_some_and(|own| SCRIPT_EXTENSIONS.iter().any(|it| own == *it));
        let is_program =
            |found: &std::fs::Metadata| found.is_file() && (is_script || found.mode() & 0o111 != 0);
        let Some(found) = path.metadata().ok().filter(is_program) else { continue };
        let stamp = || format!("{} {} {}", found.len(), found.ctime(), found.ctime_nsec()).into_bytes();
        hash.update(Sha256::digest(path.as_os_str().as_bytes()));
        hash.update(Sha256::digest(read_file(&path, MAX_HASHED_BYTES).unwrap_or_else(|_| stamp())));
    }
    hex::encode(hash.finalize())
}

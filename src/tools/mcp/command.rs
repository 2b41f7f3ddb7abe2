//! Builds the command that starts an MCP server.
//!
//! A server runs outside the sandbox, and sedulo's working directory is usually the workspace. If the server started
//! there, `python -m` or `npx` would find a file that the agent wrote before it found the server's own.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use tokio::process::Command;

use super::server::Server;

/// A server inherits only these environment variables, those in [`NETWORK`] and `PATH`, so it gets none of sedulo's
/// keys.
const INHERITED: [&str; 8] = ["HOME", "USER", "LOGNAME", "SHELL", "LANG", "LC_ALL", "TMPDIR", "TZ"];
/// A server behind a proxy reaches nothing without these.
#[rustfmt::skip]
const NETWORK: [&str; 13] = [
    "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "all_proxy", "no_proxy",
    "SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "NODE_USE_ENV_PROXY", "REQUESTS_CA_BUNDLE",
];
/// An argument with one of these extensions is the name of a file, and not of a module or a package.
const FILE_EXTENSIONS: [&str; 15] =
    ["py", "js", "mjs", "cjs", "ts", "sh", "rb", "pl", "php", "jar", "json", "toml", "yaml", "db", "sqlite"];

/// The server starts in its own folder. Paths in its settings are still relative to sedulo's working directory, or to
/// the project whose file names the server.
pub(super) fn command(program: &str, server: &Server) -> io::Result<Command> {
    let Server { settings, folder, .. } = server;
    std::fs::create_dir_all(folder)?;
    let current = std::env::current_dir().unwrap_or_else(|_| folder.to_owned());
    let here = server.project_file().and_then(Path::parent).unwrap_or(&current);
    let anchored =
        |text: &String| if names_a_path(text, here) { here.join(text).into() } else { OsString::from(text) };
    let mut command = Command::new(if program.contains('/') { here.join(program) } else { program.into() });
    command
        .args(settings.args.iter().map(anchored))
        .current_dir(folder)
        .env_clear()
        .envs(INHERITED.into_iter().chain(NETWORK).filter_map(|name| Some((name, std::env::var_os(name)?))))
        .envs(path_outside([here, &current]).map(|path| ("PATH", path)))
        .envs(settings.env.iter().map(|(name, value)| (name, anchored(value))));
    Ok(command)
}

/// Whether a file exists does not decide this alone, because the agent can make a file of any name.
fn names_a_path(text: &str, here: &Path) -> bool {
    let has_extension =
        Path::new(text).extension().is_some_and(|own| FILE_EXTENSIONS.iter().any(|known| own == *known));
    matches!(text.split('/').next(), Some("." | ".."))
        || (has_extension && !text.starts_with(['@', '-']) && here.join(text).is_file())
}

/// `PATH` without the folders in these projects, such as a virtual environment.
fn path_outside(projects: [&Path; 2]) -> Option<OsString> {
    let user = std::env::home_dir();
    let is_project = |project: &Path| user.as_ref().is_some_and(|user| !user.starts_with(project));
    let is_outside = |folder: &PathBuf| {
        folder.is_absolute() && !projects.iter().any(|it| is_project(it) && folder.starts_with(it))
    };
    std::env::join_paths(std::env::split_paths(&std::env::var_os("PATH")?).filter(is_outside)).ok()
}

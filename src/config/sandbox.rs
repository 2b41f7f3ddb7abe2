//! The settings of the sandbox in which commands run.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::lists;

section!(SandboxSettings {
    /// Whether commands and checks run in [the sandbox](security.md#the-sandbox).
    enabled: bool = true,
    /// Whether commands in the sandbox may use the network.
    network: bool = true,
    /// Whether commands in the sandbox are also [isolated](security.md#isolation), which limits what they can read. In
    /// a server, this is true unless you set it.
    isolate: bool = false,
    /// Paths that isolated commands may read, besides the workspace, the skills and the system's own folders.
    #[serde(deserialize_with = "lists::list")]
    readable: Vec<PathBuf> = ["~/.cargo/bin", "~/.rustup", "~/.pyenv", "~/.nvm", "~/.local/bin"].map(PathBuf::from).into(),
    /// The folders that hold other profiles' workspaces, which isolated commands must not read. This is not a setting:
    /// it is copied from `server.workspace_roots`.
    #[serde(skip)]
    hidden: Vec<PathBuf> = Vec::new(),
    /// Build caches that commands may write to, unless they are isolated. sedulo creates a cache that is missing. If
    /// the list is empty, `XDG_CACHE_HOME` points to the session's temporary folder.
    #[serde(deserialize_with = "lists::list")]
    caches: Vec<PathBuf> = ["~/.cache", "~/.cargo/registry", "~/.cargo/git", "~/.npm", "~/go/pkg"].map(PathBuf::from).into(),
    /// More folders that commands in the sandbox may write to.
    #[serde(deserialize_with = "lists::list")]
    writable: Vec<PathBuf> = Vec::new(),
    /// The names of secret environment variables that commands may have, such as `GITHUB_TOKEN`. Their values are
    /// still masked in what the model reads.
    #[serde(deserialize_with = "lists::list")]
    pass_env: Vec<String> = Vec::new(),
});

//! The settings of the sandbox in which commands run.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::lists;

/// The folders in which the usual build tools keep what they download.
const USUAL_CACHES: &str = "~/.cache ~/.cargo/registry ~/.cargo/git ~/.rustup ~/.npm ~/.yarn/berry ~/.bun/install/cache \
    ~/.local/share/pnpm/store ~/go/pkg ~/.gradle ~/.m2 ~/.ivy2 ~/.sbt ~/.android ~/.nuget/packages ~/.dotnet \
    ~/.local/share/uv/python ~/.bundle/cache ~/.pub-cache ~/.hex ~/.mix ~/.stack ~/.cabal ~/.conan2 ~/.ccache";

section!(SandboxSettings {
    /// Whether commands and checks run in [the sandbox](security.md#the-sandbox).
    enabled: bool = true,
    /// Whether commands in the sandbox may use the network. Unless set, they may if they are not isolated.
    network: Option<bool> = None,
    /// Whether commands in the sandbox are also [isolated](security.md#isolation), which limits what they can read. In
    /// a server, this is true unless you set it.
    isolate: bool = false,
    /// Paths that commands may read although the sandbox would close them, such as `~/.git-credentials`, a Unix socket
    /// or, for isolated commands, a toolchain. To open a credential store, name the store itself or a file in it.
    #[serde(deserialize_with = "lists::list")]
    readable: Vec<PathBuf> = ["~/.cargo/bin", "~/.rustup", "~/.pyenv", "~/.nvm", "~/.local/bin"].map(PathBuf::from).into(),
    /// More folders that are closed to commands, such as those that hold other profiles' workspaces. This is not a
    /// setting.
    #[serde(skip)]
    hidden: Vec<PathBuf> = Vec::new(),
    /// The real path of `checkpoints.dir`, if that lies outside the home. This is not a setting.
    #[serde(skip)]
    checkpoints: Option<PathBuf> = None,
    /// The user's own folder, which `~` stands for. This is not a setting.
    #[serde(skip)]
    user_folder: Option<PathBuf> = None,
    /// Build caches that commands may use unless they are isolated. What commands write there goes to
    /// [a folder of the profile's own](security.md#caches), so your files stay as they are. If the list is empty,
    /// `XDG_CACHE_HOME` points to the session's temporary folder.
    #[serde(deserialize_with = "lists::list")]
    caches: Vec<PathBuf> = USUAL_CACHES.split_whitespace().map(PathBuf::from).collect(),
    /// More folders that commands in the sandbox may write to.
    #[serde(deserialize_with = "lists::list")]
    writable: Vec<PathBuf> = Vec::new(),
    /// The names of secret environment variables that commands may have, such as `GITHUB_TOKEN`. Their values are
    /// still masked in what the model reads.
    #[serde(deserialize_with = "lists::list")]
    pass_env: Vec<String> = Vec::new(),
});

impl SandboxSettings {
    pub(crate) fn has_network(&self) -> bool {
        self.network.unwrap_or(!self.isolate)
    }
}

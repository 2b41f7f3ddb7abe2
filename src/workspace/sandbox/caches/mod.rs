//! Lets commands use the user's build caches without changing them.
//!
//! What commands download goes to a folder of the profile's own, in sedulo's home, and lasts from session to session.
//! With namespaces, that folder is laid over each cache (`layer.rs`). Without them, or if the user has no
//! such cache, variables send each tool to a mirror of its cache (`mirror.rs`).

#[cfg(target_os = "linux")]
mod layer;
mod mirror;

use std::path::PathBuf;

#[cfg(target_os = "linux")]
pub(super) use layer::Layer;
pub(super) use mirror::Mirrors;

use super::Policy;

/// A tool whose folder a variable can move.
struct Tool {
    variable: &'static str,
    /// The tool's folder if the variable is not set, relative to the user's folder.
    usual: &'static str,
    /// The caches of this tool that `sandbox.caches` lists by default, relative to the tool's folder.
    caches: &'static [&'static str],
    /// The files in the tool's folder that it needs besides its caches.
    settings: &'static [&'static str],
}

const TOOLS: [Tool; 14] = [
    Tool::whole("XDG_CACHE_HOME", ".cache"),
    Tool {
        variable: "CARGO_HOME",
        usual: ".cargo",
        caches: &["registry", "git"],
        settings: &["bin", "config", "config.toml", "credentials", "credentials.toml"],
    },
    Tool::whole("npm_config_cache", ".npm"),
    Tool::whole("YARN_GLOBAL_FOLDER", ".yarn/berry"),
    Tool::whole("BUN_INSTALL_CACHE_DIR", ".bun/install/cache"),
    Tool { variable: "GOPATH", usual: "go", caches: &["pkg"], settings: &[] },
    Tool::whole("GRADLE_USER_HOME", ".gradle"),
    Tool::whole(MAVEN, ".m2"),
    Tool::whole("NUGET_PACKAGES", ".nuget/packages"),
    Tool::whole("UV_PYTHON_INSTALL_DIR", ".local/share/uv/python"),
    Tool::whole("BUNDLE_USER_CACHE", ".bundle/cache"),
    Tool::whole("PUB_CACHE", ".pub-cache"),
    Tool::whole("HEX_HOME", ".hex"),
    Tool::whole("CONAN_HOME", ".conan2"),
];
/// Only Maven's wrapper reads this variable. Maven itself needs an option.
const MAVEN: &str = "MAVEN_USER_HOME";

impl Tool {
    /// A tool whose whole folder is a cache.
    const fn whole(variable: &'static str, usual: &'static str) -> Self {
        Self { variable, usual, caches: &[""], settings: &[] }
    }

    /// The folder that the tool really uses, if the settings list any of its caches.
    fn folder(&self, policy: &Policy) -> Option<PathBuf> {
        let usual = policy.sandbox().user_folder.as_ref()?.join(self.usual);
        let is_listed = self.caches.iter().any(|cache| policy.sandbox().caches.contains(&usual.join(cache)));
        let moved =
            [self.variable.to_owned(), self.variable.to_uppercase()].into_iter().find_map(std::env::var_os);
        is_listed.then(|| moved.map(PathBuf::from).filter(|path| path.is_absolute()).unwrap_or(usual))
    }
}

/// The folder in sedulo's home that holds what the profile's commands have downloaded.
fn own_folder(policy: &Policy) -> PathBuf {
    policy.home.join("caches").join(&*policy.profile)
}

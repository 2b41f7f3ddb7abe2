//! Finds the programs that sedulo itself runs.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

/// The user's `PATH` is not searched, because it may name a folder in the workspace, such as a virtual environment.
pub(crate) const SYSTEM_PATH: &str =
    "/usr/bin:/bin:/usr/sbin:/sbin:/usr/local/bin:/run/current-system/sw/bin";

/// The path of the shell that runs commands.
pub(crate) static SHELL: LazyLock<&str> = LazyLock::new(|| {
    ["/bin/bash", "/usr/bin/bash"].into_iter().find(|path| Path::new(path).exists()).unwrap_or("/bin/sh")
});

pub(crate) fn system_program(name: &str) -> io::Result<PathBuf> {
    let found =
        std::env::split_paths(SYSTEM_PATH).map(|folder| folder.join(name)).find(|path| path.is_file());
    found.ok_or_else(|| io::Error::other(format!("`{name}` is not installed")))
}

//! Says what a session's commands may read and write, and which variables they get.

use std::ffi::OsString;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{credentials, git_folder};
use crate::base::secrets::Secrets;
use crate::config::{SandboxSettings, Settings, variables_in};
use crate::workspace::ordinary::read_ordinary;

/// The system's paths that isolated commands may read. Most of `/proc` is left out, because it shows the command lines
/// of other sessions.
#[rustfmt::skip]
const SYSTEM: &[&str] = &[
    "/bin", "/dev/random", "/dev/urandom", "/etc", "/lib", "/lib32", "/lib64", "/nix/store", "/opt", "/proc/cpuinfo",
    "/proc/meminfo", "/proc/stat", "/proc/sys", "/run/systemd/resolve", "/sbin", "/sys", "/usr",
    // These are macOS's.
    "/Applications/Xcode.app", "/Library/Apple", "/Library/Developer", "/Library/Frameworks", "/Library/Java",
    "/Library/Preferences", "/System/Cryptexes", "/System/Library", "/System/Volumes/Preboot/Cryptexes",
    "/private/var/db/dyld", "/private/var/db/timezone", "/private/var/select",
];
/// The only variables that an isolated command inherits. Any other may hold one of the operator's secrets.
const KEPT_IN_ISOLATION: [&str; 7] = ["PATH", "LANG", "LC_ALL", "TZ", "USER", "JAVA_HOME", "SSL_CERT_FILE"];
/// These stop programs from waiting for a person or drawing on a terminal.
#[rustfmt::skip]
const UNATTENDED: &[(&str, &str)] = &[
    ("TERM", "dumb"),
    ("PAGER", "cat"), ("GIT_PAGER", "cat"), ("GH_PAGER", "cat"), ("MANPAGER", "cat"), ("SYSTEMD_PAGER", "cat"),
    ("AWS_PAGER", ""),
    // An editor that changes nothing accepts a merge's prepared message, and aborts a commit that has none.
    ("EDITOR", "true"), ("VISUAL", "true"), ("GIT_EDITOR", "true"), ("GIT_SEQUENCE_EDITOR", "true"),
    ("GH_EDITOR", "true"), ("HGEDITOR", "true"), ("JJ_EDITOR", "true"), ("SVN_EDITOR", "true"), ("KUBE_EDITOR", "true"),
    ("GIT_TERMINAL_PROMPT", "0"), ("GIT_ASKPASS", ""), ("SSH_ASKPASS_REQUIRE", "never"), ("GCM_INTERACTIVE", "never"),
    ("GPG_TTY", ""), ("DEBIAN_FRONTEND", "noninteractive"),
];
const MAX_SETTINGS_BYTES: u64 = 256 << 10;

/// Why a command runs.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    Work,
    /// It checks a goal, so it should not see what the agent has changed outside the workspace.
    Check,
    /// sedulo itself looks at the workspace, so the command needs to change nothing.
    Inspect,
}

/// What decides the reach of one session's commands.
#[derive(Clone)]
pub(in crate::workspace) struct Policy {
    pub(in crate::workspace) workspace: Arc<Path>,
    /// sedulo's home.
    pub(in crate::workspace) home: Arc<Path>,
    pub(in crate::workspace) profile: Arc<str>,
    /// The folders of the profile's skills, which every command may read.
    pub(in crate::workspace) skills: Arc<[PathBuf]>,
    /// The session's temporary folder.
    pub(in crate::workspace) scratch: Option<PathBuf>,
    pub(in crate::workspace) settings: Arc<Settings>,
    pub(in crate::workspace) secrets: Arc<Secrets>,
}

/// A policy applied to the files as they are now. Each path is canonical, and stands for everything under it. An
/// open folder may hold a closed path, and a closed folder an open one: the longer path decides.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Access {
    pub(super) writable: Vec<PathBuf>,
    pub(super) readable: Vec<PathBuf>,
    /// The git folder of the workspace's repository, if it is writable.
    pub(super) git_folder: Option<PathBuf>,
    /// The credential stores and devices that stay closed.
    pub(super) closed: Vec<PathBuf>,
    /// The folders in which even the names are private, such as sedulo's home.
    pub(super) private: Vec<PathBuf>,
}

impl Policy {
    pub(super) fn sandbox(&self) -> &SandboxSettings {
        &self.settings.sandbox
    }

    /// Whether commands may use the user's build caches.
    pub(super) fn has_caches(&self) -> bool {
        !self.sandbox().isolate && !self.sandbox().caches.is_empty()
    }

    pub(super) fn access(&self) -> Access {
        let settings = self.sandbox();
        let is_outside_home = |path: &PathBuf| {
            !path.starts_with(&self.home)
                && !settings.checkpoints.iter().any(|folder| path.starts_with(folder))
        };
        let granted_writes = Vec::from_iter(self.granted(&settings.writable).filter(is_outside_home));
        let granted_reads = Vec::from_iter(self.granted(&settings.readable));

        // The workspace is open as a whole, whatever it holds.
        let is_outside_workspace = |path: &PathBuf| !path.starts_with(&self.workspace);
        let private =
            real(settings.hidden.iter().chain(&settings.checkpoints)).chain([self.home.to_path_buf()]);
        let private = Vec::from_iter(private.filter(is_outside_workspace));
        let stores = credentials::all(settings, &self.secrets).into_iter();
        let stores = stores.map(|path| path.canonicalize().unwrap_or(path)).chain(raw_devices());
        let mut closed = Vec::from_iter(stores.filter(is_outside_workspace));
        closed.retain(|path| !granted_reads.contains(path) && !granted_writes.contains(path));

        let mut writable = Vec::from_iter(
            [self.workspace.to_path_buf()].into_iter().chain(self.scratch.clone().filter(|it| it.exists())),
        );
        let is_private = |path: &PathBuf| private.iter().any(|folder| path.starts_with(folder));
        let git_folder =
            git_folder::of(self).filter(|git| git.starts_with(&self.workspace) || !is_private(git));
        writable.extend(git_folder.clone().filter(is_outside_workspace));
        writable.extend(granted_writes);
        let roots = match settings.isolate {
            true => Vec::from_iter(real(SYSTEM)),
            false => vec![PathBuf::from("/")],
        };
        let mut readable =
            Vec::from_iter(roots.into_iter().chain(granted_reads).filter(|it| !is_private(it)));
        readable.extend(real(&*self.skills));
        Access { writable, readable, git_folder, closed, private }
    }

    /// The Unix sockets that the settings name.
    pub(super) fn granted_sockets(&self) -> Vec<PathBuf> {
        let settings = self.sandbox();
        let granted = self.granted(&settings.readable).chain(self.granted(&settings.writable));
        granted.filter(|path| is_socket(path)).collect()
    }

    /// The canonical form of the paths that a setting opens. A path is left out if it passes through a symbolic link in a
    /// folder that commands can write to, because a command may have put that link there.
    fn granted(&self, paths: &[PathBuf]) -> impl Iterator<Item = PathBuf> {
        let writable = Vec::from_iter(real(&self.sandbox().writable).chain([self.workspace.to_path_buf()]));
        paths.iter().filter_map(move |path| {
            let target = path.canonicalize().ok()?;
            let is_writable = |place: &Path| writable.iter().any(|folder| place.starts_with(folder));
            let is_movable_link =
                |part: &Path| part.is_symlink() && real(part.parent()).any(|it| is_writable(&it));
            (!path.ancestors().any(is_movable_link)).then_some(target)
        })
    }

    /// The secret variables that commands get. Besides those in the settings, npm gets the tokens that the user's own
    /// `.npmrc` reads, just as it gets one that is written there.
    pub(super) fn passed_variables(&self) -> Vec<String> {
        let settings = self.sandbox();
        let npmrc = settings.user_folder.as_ref().map(|folder| folder.join(".npmrc"));
        let npmrc = npmrc.filter(|path| !settings.isolate && !path.starts_with(&self.workspace));
        let bytes = npmrc.and_then(|path| read_ordinary(&path, MAX_SETTINGS_BYTES).ok()).unwrap_or_default();
        let text = String::from_utf8_lossy(&bytes);
        let lines = text.lines().filter(|line| !line.trim_start().starts_with(['#', ';']));
        let named = lines.flat_map(variables_in).map(|name| name.trim_end_matches('?').to_owned());
        named.chain(settings.pass_env.iter().cloned()).collect()
    }

    /// The variables of a command, whether or not it runs in a sandbox.
    pub(in crate::workspace) fn variables(&self, is_sandboxed: bool) -> Vec<(OsString, OsString)> {
        let is_isolated = is_sandboxed && self.sandbox().isolate;
        let passed = self.passed_variables();
        let mut variables = Vec::from_iter(std::env::vars_os().filter(|(name, value)| {
            let is_harmless = !is_isolated || KEPT_IN_ISOLATION.iter().any(|kept| name == kept);
            passed.iter().any(|passed| name == passed.as_str())
                || (is_harmless && !self.secrets.held_by(name, value))
        }));
        let mut set = |name: &str, value: OsString| variables.push((name.into(), value));
        UNATTENDED.iter().for_each(|(name, value)| set(name, value.into()));
        if let Some(scratch) = self.scratch.as_ref().filter(|_| is_sandboxed) {
            set("TMPDIR", scratch.into());
            if !is_isolated
                && std::env::var_os("CARGO_TARGET_DIR").is_none()
                && self.builds_in_closed_folder()
            {
                set("CARGO_TARGET_DIR", scratch.join("cargo-target").into());
            }
            if is_isolated {
                set("HOME", scratch.into());
                let usual = || Some(std::env::home_dir()?.join(".rustup").into());
                std::env::var_os("RUSTUP_HOME")
                    .or_else(usual)
                    .into_iter()
                    .for_each(|it| set("RUSTUP_HOME", it));
            } else if self.sandbox().caches.is_empty() {
                set("XDG_CACHE_HOME", scratch.into());
            }
        }
        variables
    }

    /// Whether the workspace lies within a Cargo workspace whose `target` folder commands cannot write to.
    fn builds_in_closed_folder(&self) -> bool {
        let is_cargo_root = |folder: &&Path| {
            let manifest = read_ordinary(&folder.join("Cargo.toml"), MAX_SETTINGS_BYTES).unwrap_or_default();
            String::from_utf8_lossy(&manifest).lines().any(|line| line.trim_start().starts_with("[workspace"))
        };
        self.workspace.ancestors().find(is_cargo_root).is_some_and(|root| {
            root != &*self.workspace
                && !real(&self.sandbox().writable).any(|open| root.join("target").starts_with(open))
        })
    }
}

/// The canonical form of each path that exists.
pub(super) fn real<P: AsRef<Path>>(paths: impl IntoIterator<Item = P>) -> impl Iterator<Item = PathBuf> {
    paths.into_iter().flat_map(|path| path.as_ref().canonicalize())
}

pub(super) fn is_socket(path: &Path) -> bool {
    path.metadata().is_ok_and(|it| it.file_type().is_socket())
}

/// The disks that this user could read past the file system, and the keyboard.
fn raw_devices() -> impl Iterator<Item = PathBuf> {
    let entries = Path::new("/dev").read_dir().into_iter().flatten().flatten();
    let disks = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_block_device()));
    let devices = disks.map(|entry| entry.path()).chain([PathBuf::from("/dev/input/event0")]);
    let whole =
        |path: PathBuf| if path.starts_with("/dev/input") { PathBuf::from("/dev/input") } else { path };
    devices.filter(|path| credentials::can_read(path)).map(whole)
}

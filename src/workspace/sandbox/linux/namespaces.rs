//! Makes a sandbox's namespaces with util-linux's `unshare`, and says how `nsenter` joins them.
//!
//! The first process in the namespaces makes the mounts, and then waits for its input to close. That happens even if
//! sedulo is ended by `kill -9`, and the kernel then ends every other process in them.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use rustix::process::{Pid, Signal, geteuid, kill_process_group};
use rustix::thread::{CapabilitySet, capabilities};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::net::unix::pipe::Receiver;
use tokio::process::{Child, Command};

use super::mounts::Mounts;
use super::restrict::KEPT_BY_ROOT;
use crate::base::programs::{SYSTEM_PATH, system_program};
use crate::base::text::one_line;
use crate::base::timeout::within;
use crate::workspace::blocking;
use crate::workspace::sandbox::Policy;

/// `$1` is the table of mounts, and `$2` is not empty if the sandbox has a network of its own.
const SCRIPT: &str = r#"
mount --no-mtab --no-canonicalize --all --fstab "$1"
if [ -n "$2" ]; then
    ip link set lo up || { mount --no-mtab -t sysfs sys /sys && echo 9 > /sys/class/net/lo/flags; }
fi
echo ready
exec >&- 2>&-
read -r"#;
const SET_UP_TIME: Duration = Duration::from_secs(20);
const MAX_COMPLAINT_BYTES: u64 = 1 << 20;

#[derive(Debug)]
pub(super) struct Namespaces {
    /// This process is not reaped until it is dropped, so its id cannot pass to another.
    _unshare: Child,
    pid: Pid,
    /// The option of `nsenter` and the file under `/proc/PID/ns` for each namespace.
    kinds: Vec<(&'static str, &'static str)>,
    mounts: Mounts,
    has_all_layers: bool,
    is_isolated: bool,
}

impl Namespaces {
    pub(super) async fn start(mounts: Mounts, policy: &Policy) -> io::Result<Self> {
        let has_own_network = !policy.sandbox().has_network();
        let mut kinds = vec![("--mount", "mnt"), ("--pid", "pid_for_children"), ("--ipc", "ipc")];
        kinds.extend(has_own_network.then_some(("--net", "net")));
        let mut command = Command::new(system_program("unshare")?);
        if !capabilities(None)?.effective.contains(CapabilitySet::SYS_ADMIN) {
            // A user namespace knows only one user, so in it root could not write to another user's files.
            if geteuid().is_root() && policy.workspace.metadata()?.uid() != 0 {
                return Err(io::Error::other(
                    "root may not mount, and the workspace belongs to another user",
                ));
            }
            kinds.push(("--user", "user"));
            command.args(["--map-current-user", "--keep-caps"]);
        }
        ["nsenter", "setpriv"].into_iter().try_for_each(|name| system_program(name).map(drop))?;
        let (reader, writer) = io::pipe()?;
        command
            .args(kinds.iter().map(|(option, _)| option))
            .args(["--fork", "--mount-proc", "--"])
            .arg(system_program("bash")?)
            .args(["--norc", "-c", SCRIPT, "sedulo-sandbox"])
            .args([mounts.table.as_os_str(), if has_own_network { "yes" } else { "" }.as_ref()])
            .env_clear()
            .env("PATH", SYSTEM_PATH)
            .current_dir("/")
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(writer.try_clone()?)
            .stderr(writer);
        let unshare = command.spawn()?;
        drop(command);
        let pid =
            unshare.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)).ok_or(io::ErrorKind::NotFound)?;
        let is_isolated = policy.sandbox().isolate;
        let mut namespaces =
            Self { _unshare: unshare, pid, kinds, mounts, has_all_layers: false, is_isolated };

        let ready =
            within(SET_UP_TIME, complaints_until_ready(Receiver::from_owned_fd(reader.into())?)).await;
        let complaints = ready.ok_or_else(|| io::Error::other("the mounts took too long"))??;
        blocking(move || {
            let verified = namespaces.mounts.verify(&namespaces.root());
            namespaces.has_all_layers =
                verified.map_err(|what| io::Error::other(format!("{what}: {complaints}")))?;
            Ok(namespaces)
        })
        .await
    }

    /// Where this process sees the sandbox's root folder.
    pub(super) fn root(&self) -> PathBuf {
        format!("/proc/{}/root", self.pid.as_raw_nonzero()).into()
    }

    /// The start of a command line that joins the namespaces, and the files that the calling thread must keep open until
    /// it has joined.
    ///
    /// Landlock lets the program open them only through a thread that has the same restriction. Handing them over would
    /// take a `fork`, which copies the page tables of all sessions. The program itself stays outside the PID namespace, so
    /// the commands that it starts can neither see nor end it.
    pub(super) fn joining(&self) -> io::Result<(Vec<OsString>, Vec<File>)> {
        let mut words =
            vec![system_program("nsenter")?.into(), "--no-fork".into(), "--preserve-credentials".into()];
        let (thread, mut files) = (std::fs::read_link("/proc/thread-self")?, Vec::new());
        for (option, name) in &self.kinds {
            let file = File::open(format!("/proc/{}/ns/{name}", self.pid.as_raw_nonzero()))?;
            words.push(format!("{option}=/proc/{}/fd/{}", thread.display(), file.as_raw_fd()).into());
            files.push(file);
        }
        // Any other user loses the capabilities that joining gave when the next program starts.
        if geteuid().is_root() {
            let kept = KEPT_BY_ROOT.iter().filter(|_| !self.is_isolated).flat_map(|(_, name)| [",+", name]);
            let bounds = format!("--bounding-set=-all{}", String::from_iter(kept));
            words.extend([system_program("setpriv")?.into(), "--inh-caps=-all".into(), bounds.into()]);
        }
        Ok((words, files))
    }

    pub(super) fn has_all_layers(&self) -> bool {
        self.has_all_layers
    }

    pub(super) fn layered_caches(&self) -> impl Iterator<Item = PathBuf> {
        self.mounts.layer.overlays.iter().map(|overlay| overlay.cache.clone())
    }

    pub(super) fn has_changed_caches(&self) -> bool {
        self.mounts.layer.has_changes()
    }

    pub(super) fn frozen_hooks(&self) -> Option<&Path> {
        self.mounts.frozen_hooks.as_deref()
    }

    /// Whether any process besides the first is alive in the namespaces.
    pub(super) fn has_processes(&self) -> bool {
        let entries = self.root().join("proc").read_dir().into_iter().flatten().flatten();
        let is_other = |entry: &std::fs::DirEntry| {
            entry.file_name().to_str().and_then(|name| name.parse::<u32>().ok()).is_some_and(|pid| pid > 1)
        };
        // A process that is ending has already given up its working directory.
        entries.filter(is_other).any(|entry| match entry.path().join("cwd").read_link() {
            Ok(_) => true,
            Err(cause) => cause.kind() != io::ErrorKind::NotFound,
        })
    }

    pub(super) fn end_processes(&self) {
        let _ = kill_process_group(self.pid, Signal::KILL);
    }
}

impl Drop for Namespaces {
    fn drop(&mut self) {
        self.end_processes();
    }
}

/// Reads what the set-up prints. If it ends without becoming ready, that text is the error.
async fn complaints_until_ready(output: Receiver) -> io::Result<String> {
    let (mut lines, mut complaints) =
        (BufReader::new(output.take(MAX_COMPLAINT_BYTES)).split(b'\n'), String::new());
    while let Some(line) = lines.next_segment().await? {
        if line == b"ready" {
            return Ok(one_line(&complaints, 300));
        }
        complaints.extend([&*String::from_utf8_lossy(&line), "\n"]);
    }
    Err(io::Error::other(one_line(&complaints, 300)))
}

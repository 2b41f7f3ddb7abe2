//! Restricts a thread with Landlock and seccomp, and takes away its capabilities.
//!
//! A restriction applies to one thread and to every process that the thread starts. So a short-lived thread restricts
//! itself and then starts a program, which needs no code of ours between `fork` and `exec`.

use std::collections::BTreeMap;
use std::error::Error;
use std::io;
use std::path::PathBuf;

use landlock::{
    ABI, Access, AccessFs, BitFlags, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetStatus, Scope,
    path_beneath_rules,
};
use rustix::thread::{CapabilitySet, CapabilitySets, capabilities, set_capabilities};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};
use tokio::sync::oneshot;

/// The capabilities that root keeps, with their names for `setpriv`. They let it work on files that other users own and
/// run a test server as another user, and none of them reaches past the sandbox.
pub(super) const KEPT_BY_ROOT: [(CapabilitySet, &str); 8] = [
    (CapabilitySet::CHOWN, "chown"),
    (CapabilitySet::DAC_OVERRIDE, "dac_override"),
    (CapabilitySet::FOWNER, "fowner"),
    (CapabilitySet::FSETID, "fsetid"),
    (CapabilitySet::KILL, "kill"),
    (CapabilitySet::NET_BIND_SERVICE, "net_bind_service"),
    (CapabilitySet::SETGID, "setgid"),
    (CapabilitySet::SETUID, "setuid"),
];
/// The number of `fchmodat2`, which is the same on every processor.
const FCHMODAT2: i64 = 452;
/// The kernel's key rings hold credentials, and io_uring can open a socket past this filter.
const ALWAYS_REFUSED: [i64; 4] =
    [libc::SYS_keyctl, libc::SYS_add_key, libc::SYS_request_key, libc::SYS_io_uring_setup];
/// The calls that change files or processes, and that Landlock does not cover on every kernel.
const CHANGING: &[i64] = &[
    #[cfg(target_arch = "x86_64")]
    libc::SYS_chmod,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_chown,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_lchown,
    libc::SYS_fchmod,
    libc::SYS_fchmodat,
    FCHMODAT2,
    libc::SYS_fchown,
    libc::SYS_fchownat,
    libc::SYS_setxattr,
    libc::SYS_lsetxattr,
    libc::SYS_utimensat,
    libc::SYS_truncate,
    libc::SYS_kill,
];

/// Which sockets a program may open and connect to.
pub(super) struct Sockets {
    pub(super) allows_network: bool,
    pub(super) allows_unix: bool,
    /// The Unix sockets that it may connect to, besides those in the paths that it may write.
    pub(super) named: Vec<PathBuf>,
}

pub(super) struct Restriction {
    /// Where this process sees the root folder of the restricted program.
    pub(super) root: PathBuf,
    pub(super) writable: Vec<PathBuf>,
    /// The paths that may be read, or `None` if everything may be read.
    pub(super) readable: Option<Vec<PathBuf>>,
    /// Whether every folder may be listed. Many tools list the folders above their own, which hold closed files.
    pub(super) lists_everywhere: bool,
    /// A folder whose named pipes may be written, but in which nothing may be made or removed.
    pub(super) pipes: Option<PathBuf>,
    pub(super) sockets: Sockets,
    /// The capabilities to keep, or `None` if the program drops them itself.
    pub(super) capabilities: Option<CapabilitySet>,
    /// Whether the calls that change a file's mode or signal a process are refused altogether.
    pub(super) is_read_only: bool,
}

pub(super) fn kept_capabilities(is_isolated: bool) -> CapabilitySet {
    KEPT_BY_ROOT.iter().filter(|_| !is_isolated).map(|(capability, _)| *capability).collect()
}

/// A thread that has done its work, and ends when this is dropped.
pub(super) struct SpentThread {
    _release: oneshot::Sender<()>,
}

/// Runs `work` on a thread that does nothing else, so that it may restrict that thread.
pub(super) async fn on_own_thread<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<(T, SpentThread)> {
    let (runtime, (done, outcome)) = (tokio::runtime::Handle::current(), oneshot::channel());
    let (release, released) = oneshot::channel();
    std::thread::Builder::new().spawn(move || {
        let entered = runtime.enter();
        let _ = done.send(work());
        drop(entered);
        let _ = released.blocking_recv();
    })?;
    Ok((outcome.await.map_err(io::Error::other)??, SpentThread { _release: release }))
}

impl Restriction {
    /// Restricts the calling thread for good.
    pub(super) fn apply(&self) -> io::Result<()> {
        let restricted =
            self.restrict_files().and_then(|()| self.filter_calls()).and_then(|()| self.drop_capabilities());
        restricted.map_err(|cause| io::Error::other(format!("the sandbox cannot be set up: {cause}")))
    }

    /// The crate leaves out each right that the kernel does not know. `enforcement.rs` reports what that leaves open.
    fn restrict_files(&self) -> Result<(), Box<dyn Error>> {
        let (read, write) =
            (AccessFs::from_read(ABI::V9), AccessFs::from_write(ABI::V9) & !AccessFs::IoctlDev);
        let handled = if self.readable.is_some() { read | write } else { write };
        let mut ruleset =
            Ruleset::default().scope(Scope::from_all(ABI::V9))?.handle_access(handled)?.create()?;
        let everywhere = Vec::from_iter(self.lists_everywhere.then(|| PathBuf::from("/")));
        let rules: [(&[PathBuf], BitFlags<AccessFs>); 5] = [
            (&self.writable, handled),
            (self.readable.as_deref().unwrap_or_default(), read),
            (&everywhere, AccessFs::ReadDir.into()),
            (self.pipes.as_slice(), AccessFs::WriteFile | AccessFs::Truncate),
            (&self.sockets.named, AccessFs::ResolveUnix.into()),
        ];
        for (paths, access) in rules {
            let seen_from_here =
                paths.iter().map(|path| self.root.join(path.strip_prefix("/").unwrap_or(path)));
            ruleset = ruleset.add_rules(path_beneath_rules(seen_from_here, access))?;
        }
        match ruleset.restrict_self()?.ruleset {
            RulesetStatus::NotEnforced => Err("the kernel does not enforce it".into()),
            RulesetStatus::PartiallyEnforced | RulesetStatus::FullyEnforced => Ok(()),
        }
    }

    /// Refuses sockets with a seccomp filter, because Landlock's own rules for the network cover only TCP ports.
    fn filter_calls(&self) -> Result<(), Box<dyn Error>> {
        let family = |test| {
            SeccompRule::new(vec![SeccompCondition::new(
                0,
                SeccompCmpArgLen::Dword,
                test,
                libc::AF_UNIX as u64,
            )?])
        };
        let mut families = Vec::new();
        families.extend((!self.sockets.allows_network).then(|| family(SeccompCmpOp::Ne)).transpose()?);
        families.extend((!self.sockets.allows_unix).then(|| family(SeccompCmpOp::Eq)).transpose()?);
        let refused = ALWAYS_REFUSED.iter().chain(CHANGING.iter().filter(|_| self.is_read_only));
        let mut calls = BTreeMap::from_iter(refused.map(|call| (*call, Vec::new())));
        calls.extend((!families.is_empty()).then_some((libc::SYS_socket, families)));
        let refusal = SeccompAction::Errno(libc::EACCES as u32);
        let filter =
            SeccompFilter::new(calls, SeccompAction::Allow, refusal, std::env::consts::ARCH.try_into()?)?;
        Ok(seccompiler::apply_filter(&BpfProgram::try_from(filter)?)?)
    }

    /// Landlock has forbidden new privileges by now, so a program that root starts does not get these back.
    fn drop_capabilities(&self) -> Result<(), Box<dyn Error>> {
        let Some(wanted) = self.capabilities else { return Ok(()) };
        let kept = capabilities(None)?.permitted & wanted;
        Ok(set_capabilities(
            None,
            CapabilitySets { effective: kept, permitted: kept, inheritable: CapabilitySet::empty() },
        )?)
    }
}

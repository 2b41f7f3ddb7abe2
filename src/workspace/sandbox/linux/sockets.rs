//! Decides which Unix sockets commands may connect to. A socket such as Docker's would act for a command outside the
//! sandbox.
//!
//! From ABI 9, Landlock refuses every socket that was made outside. Before that, namespaces cover the sockets that
//! exist when the sandbox is made. With neither, commands get no Unix socket at all if there is one to protect.

use std::path::PathBuf;

use landlock::ABI;

use super::enforcement::LANDLOCK;
use super::restrict::Sockets;
use crate::workspace::sandbox::Policy;
use crate::workspace::sandbox::policy::{is_socket, real};

/// The C library looks up names of hosts and users through these.
const NAME_SERVICES: [&str; 4] = [
    "/run/nscd/socket",
    "/run/systemd/resolve/io.systemd.Resolve",
    "/run/systemd/userdb",
    "/var/lib/sss/pipes/nss",
];
/// These may be mounted into a container, where the kernel does not list them.
const OFTEN_MOUNTED: [&str; 3] =
    ["/run/docker.sock", "/run/podman/podman.sock", "/run/containerd/containerd.sock"];

pub(super) fn rule(policy: &Policy, writable: &[PathBuf], has_namespaces: bool) -> Sockets {
    let (settings, granted) = (policy.sandbox(), policy.granted_sockets());
    let allows_unix = *LANDLOCK >= ABI::V9
        || !granted.is_empty()
        || (!settings.isolate && (has_namespaces || outside(policy, writable).is_empty()));
    let named = granted.into_iter().chain(real(NAME_SERVICES).filter(|_| settings.has_network())).collect();
    Sockets { allows_network: settings.has_network() || has_namespaces, allows_unix, named }
}

/// The sockets that a mount must cover, because Landlock cannot close them.
pub(super) fn to_cover(policy: &Policy, writable: &[PathBuf]) -> Vec<PathBuf> {
    if *LANDLOCK >= ABI::V9 { Vec::new() } else { outside(policy, writable) }
}

/// The sockets that exist now, and that commands must not reach.
fn outside(policy: &Policy, writable: &[PathBuf]) -> Vec<PathBuf> {
    let listed = std::fs::read("/proc/net/unix").unwrap_or_default();
    let listed = String::from_utf8_lossy(&listed);
    let listed = listed.lines().filter_map(|line| Some(PathBuf::from(&line[line.find(" /")? + 1..])));
    let agent = std::env::var_os("SSH_AUTH_SOCK").map(PathBuf::from);
    let mut sockets = Vec::from_iter(listed.chain(OFTEN_MOUNTED.map(PathBuf::from)).chain(agent));
    sockets.sort();
    sockets.dedup();
    let open = Vec::from_iter(
        policy.granted_sockets().into_iter().chain(real(NAME_SERVICES)).chain(writable.iter().cloned()),
    );
    real(sockets).filter(|path| is_socket(path) && !open.iter().any(|open| path.starts_with(open))).collect()
}

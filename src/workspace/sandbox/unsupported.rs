//! Stands in for the sandbox on a system that has none. No value of these types can exist.

use std::io;
use std::path::Path;

use tokio::net::unix::pipe::Receiver;
use tokio::process::{Child, Command};

use super::{Policy, Purpose};
use crate::workspace::unix_session::UnixSession;

#[derive(Debug)]
pub(in crate::workspace) enum Sandbox {}
pub(in crate::workspace) struct SandboxedCommand {
    pub(in crate::workspace) session: UnixSession,
}
pub(crate) enum Enforcement {}

pub(super) fn missing_support() -> Option<&'static str> {
    Some("sedulo has a sandbox only on Linux")
}

pub(super) fn serious_gap() -> Option<&'static str> {
    None
}

pub(in crate::workspace) async fn spawn_read_only(_: Command, _: Policy) -> io::Result<Child> {
    Err(io::ErrorKind::Unsupported.into())
}

impl Sandbox {
    pub(in crate::workspace) async fn start(_: Policy) -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub(in crate::workspace) fn needs_renewal(&self, _: Purpose) -> bool {
        match *self {}
    }

    pub(in crate::workspace) fn has_processes(&self) -> bool {
        match *self {}
    }

    pub(in crate::workspace) fn frozen_hooks(&self) -> Option<&Path> {
        match *self {}
    }

    pub(in crate::workspace) fn git_folder(&self) -> Option<&Path> {
        match *self {}
    }

    pub(in crate::workspace) fn end_processes(&self) {
        match *self {}
    }

    pub(in crate::workspace) fn enforcement(&self) -> Enforcement {
        match *self {}
    }

    pub(in crate::workspace) async fn spawn(
        &self,
        _: &Path,
        _: &str,
    ) -> io::Result<(SandboxedCommand, Receiver)> {
        match *self {}
    }
}

impl SandboxedCommand {
    pub(in crate::workspace) async fn wait(&mut self) -> Option<i32> {
        None
    }
}

impl Enforcement {
    pub(crate) fn describe(&self) -> String {
        match *self {}
    }
}

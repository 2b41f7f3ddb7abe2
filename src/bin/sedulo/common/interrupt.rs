//! Ctrl-C and SIGTERM.

use sedulo::Session;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio_util::task::AbortOnDropHandle;

use super::exit::Exit;

/// Catches the signals from the moment it is made, so that none falls between starting work and watching it.
pub struct Interrupts([Signal; 2]);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Signalled {
    Interrupt,
    Terminate,
}

impl Interrupts {
    pub fn catch() -> std::io::Result<Self> {
        Ok(Self([signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?]))
    }

    pub async fn next(&mut self) -> Signalled {
        let [interrupt, terminate] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => Signalled::Interrupt,
            _ = terminate.recv() => Signalled::Terminate,
        }
    }

    /// The first signal stops the session's work. A second ends the process, which loses nothing either.
    pub fn cancel(mut self, session: Session) -> AbortOnDropHandle<()> {
        AbortOnDropHandle::new(tokio::spawn(async move {
            self.next().await;
            tokio::spawn(async move { session.cancel().await });
            self.next().await;
            std::process::exit(Exit::Interrupted as i32);
        }))
    }
}

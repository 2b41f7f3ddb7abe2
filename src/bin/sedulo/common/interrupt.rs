//! Catches Ctrl-C and SIGTERM.

use sedulo::Session;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio_util::task::AbortOnDropHandle;

use super::exit::Exit;

/// Receives both signals from the moment it is created. Create it before starting work, so that a signal that
/// arrives while the work starts is not lost.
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

    /// Watches for signals until the returned handle is dropped. The first signal cancels the session's work. The
    /// second ends the process at once, and the session can still be resumed from what is stored.
    pub fn cancel_on_signal(mut self, session: Session) -> AbortOnDropHandle<()> {
        AbortOnDropHandle::new(tokio::spawn(async move {
            self.next().await;
            tokio::spawn(async move { session.cancel().await });
            self.next().await;
            std::process::exit(Exit::Interrupted as i32);
        }))
    }
}

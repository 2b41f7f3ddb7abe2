//! Catches Ctrl-C, SIGTERM, and the SIGHUP of a terminal that closes.

use std::io::IsTerminal;

use std::time::Duration;

use futures_util::future::OptionFuture;
use sedulo::Session;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio_util::task::AbortOnDropHandle;

use super::exit::Exit;
use super::platform;

/// Receives the signals from the moment it is created. Create it before starting work, so that a signal that
/// arrives while the work starts is not lost.
pub struct Interrupts {
    interrupt: Signal,
    terminate: Signal,
    hang_up: Option<Signal>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Signalled {
    Interrupt,
    Terminate,
    HangUp,
}

impl Interrupts {
    pub fn catch() -> std::io::Result<Self> {
        let hang_up = may_catch_hang_up().then(|| signal(SignalKind::hangup())).transpose()?;
        Ok(Self {
            interrupt: signal(SignalKind::interrupt())?,
            terminate: signal(SignalKind::terminate())?,
            hang_up,
        })
    }

    pub async fn next(&mut self) -> Signalled {
        let Self { interrupt, terminate, hang_up } = self;
        tokio::select! {
            _ = interrupt.recv() => Signalled::Interrupt,
            _ = terminate.recv() => Signalled::Terminate,
            Some(_) = OptionFuture::from(hang_up.as_mut().map(Signal::recv)) => Signalled::HangUp,
        }
    }

    /// Starts work, and cancels it if a signal comes meanwhile. If it is still not stored a moment after the signal, as
    /// while a large file is hashed, the process ends at once.
    pub async fn start<T>(&mut self, session: &Session, starting: impl Future<Output = T>) -> T {
        const MOMENT: Duration = Duration::from_millis(300);
        tokio::pin!(starting);
        tokio::select! {
            started = &mut starting => return started,
            _ = self.next() => {}
        }
        let Ok(started) = tokio::time::timeout(MOMENT, starting).await else {
            std::process::exit(Exit::Interrupted as i32)
        };
        let _ = session.cancel().await;
        started
    }

    /// Watches for signals until the returned handle is dropped. The first signal cancels the session's work. The
    /// second ends the process at once, and the session can still be resumed from what is stored.
    pub fn cancel_on_signal(mut self, session: Session) -> AbortOnDropHandle<()> {
        AbortOnDropHandle::new(tokio::spawn(async move {
            self.next().await;
            tokio::spawn(async move { session.cancel().await });
            // A terminal that closes sends its signal twice: once itself, and once through the shell.
            while self.next().await == Signalled::HangUp {}
            std::process::exit(Exit::Interrupted as i32);
        }))
    }
}

/// Whether SIGHUP is known not to be ignored. Catching it under `nohup` would stop the work that `nohup` protects. Where
/// the system does not say, a terminal on standard output shows it, because `nohup` leaves none there.
fn may_catch_hang_up() -> bool {
    platform::ignores_hang_up().map_or_else(|| std::io::stdout().is_terminal(), |is_ignored| !is_ignored)
}

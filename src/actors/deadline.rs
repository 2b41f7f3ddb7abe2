//! A background agent's deadline. Time spent giving way to users' calls does not count.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

use crate::model::Progress;

const LOOK_AGAIN: Duration = Duration::from_millis(250);

pub(super) struct Deadline(Mutex<State>);

#[derive(Clone, Copy)]
struct State {
    at: Instant,
    queued_since: Option<Instant>,
}

impl Deadline {
    pub(super) fn after(time: Duration) -> Self {
        Self(Mutex::new(State { at: Instant::now() + time, queued_since: None }))
    }

    pub(super) fn observe(&self, progress: &Progress<'_>) {
        let mut state = self.0.lock();
        match progress {
            Progress::Queued => state.queued_since = Some(Instant::now()),
            Progress::Admitted => {
                let waited = state.queued_since.take().map(|since| since.elapsed());
                state.at += waited.unwrap_or_default();
            }
            _ => {}
        }
    }

    pub(super) async fn passed(&self) {
        loop {
            let State { at, queued_since } = *self.0.lock();
            match queued_since {
                None if Instant::now() >= at => return,
                None => sleep_until(at).await,
                Some(_) => sleep_until(at.max(Instant::now() + LOOK_AGAIN)).await,
            }
        }
    }
}

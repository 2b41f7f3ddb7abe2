//! What the tests share: a model server that each test scripts, and a temporary home and workspace.

mod answer;
mod hook;
mod learning;
pub mod postgres;
mod process;
mod server;
mod services;
pub mod sqlite;
mod world;

use std::time::Duration;

pub use answer::Answer;
pub use hook::deciding;
pub use learning::{Agent, DAY, remember, shell, skill_text, tree};
pub use process::{Process, Ran};
use sedulo::{EventKind, Events};
#[cfg(target_os = "linux")]
pub use server::Exchange;
pub use server::{Seen, Server};
pub use services::{Api, Say};
pub use world::World;

/// Gives the lines of a list file, without its comments and blank lines.
#[cfg(feature = "server")]
pub fn entries(list: &str) -> Vec<&str> {
    let entries = Vec::from_iter(list.lines().filter(|line| !line.is_empty() && !line.starts_with('#')));
    assert!(!entries.is_empty(), "the list is empty");
    entries
}

/// Awaits a future, and fails the test after 60 seconds, so that a hang becomes a failure.
pub async fn soon<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(60), future).await.expect("the awaited event never came")
}

/// Waits for something that sends no event, such as a file that another process writes.
pub async fn eventually(mut holds: impl FnMut() -> bool) {
    soon(async {
        while !holds() {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    })
    .await;
}

/// Skips events up to the first that `pick` accepts.
pub async fn next_event<T>(events: &mut Events, mut pick: impl FnMut(EventKind) -> Option<T>) -> T {
    loop {
        if let Some(found) = pick(soon(events.next()).await.expect("the events ended").kind) {
            return found;
        }
    }
}

/// Takes the events that have already arrived, without waiting for more.
pub fn drain(events: &mut Events) -> Vec<EventKind> {
    std::iter::from_fn(|| events.try_next()).map(|event| event.kind).collect()
}

/// Takes the events that have already arrived, and gives the text of the warnings among them.
pub fn warnings(events: &mut Events) -> Vec<String> {
    let message = |event| if let EventKind::Warning { message, .. } = event { Some(message) } else { None };
    drain(events).into_iter().filter_map(message).collect()
}

/// Waits for the first event that matches the pattern, and gives the expression's value.
macro_rules! until {
    ($events:expr, $pattern:pat) => {
        $crate::support::until!($events, $pattern => ())
    };
    ($events:expr, $pattern:pat => $value:expr) => {
        $crate::support::next_event(&mut $events, |event| if let $pattern = event { Some($value) } else { None }).await
    };
}
pub(crate) use until;

macro_rules! assert_has {
    ($text:expr, $($part:expr),+ $(,)?) => {{
        let text = $text.to_string();
        $(assert!(text.contains($part), "{:?} is not in:\n{text}", $part);)+
    }};
}
pub(crate) use assert_has;

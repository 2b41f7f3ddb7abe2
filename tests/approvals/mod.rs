//! Tests a host's hook, the calls that wait for approval, cancellation, and what is counted as used.

mod cancelling;
mod hooks;
#[cfg(feature = "server")]
mod served;
mod usage;
mod waiting;

use std::time::Duration;

use sedulo::{Message, Profile, Session, ToolResult, WaitingCall};

use crate::support::soon;

/// Waits until this many calls wait for approval, and gives them.
async fn waiting_calls(profile: &Profile, count: usize) -> Vec<WaitingCall> {
    soon(async {
        loop {
            match profile.waiting_calls().await.unwrap() {
                calls if calls.len() == count => break calls,
                _ => tokio::time::sleep(Duration::from_millis(5)).await,
            }
        }
    })
    .await
}

async fn results(profile: &Profile, session: &Session) -> Vec<ToolResult> {
    let result = |message| if let Message::Tool(result) = message { Some(result) } else { None };
    profile.transcript(session.id()).await.unwrap().into_iter().filter_map(result).collect()
}

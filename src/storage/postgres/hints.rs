//! Sends and receives the hints that wake other nodes. `NOTIFY` takes a lock that all commits share, so hints are
//! collected and sent in a statement of their own.

use std::collections::HashSet;
use std::time::Duration;

use dashmap::DashMap;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio_postgres::AsyncMessage;

use super::link::within;
use super::{ANSWER_TIMEOUT, Node, RETRY_DELAY};
use crate::storage::cluster::Hint;
use crate::storage::sql::Outcome;

/// The topic for sessions that have lost their owner. Every other topic is a session's id, or a node's name for that
/// node's inbox.
pub(super) const ORPHANS: &str = "orphans";
/// The pause after each `NOTIFY`, during which further hints are collected.
const NOTIFY_INTERVAL: Duration = Duration::from_millis(25);
/// How many topics go in one notification, whose payload may have at most 8,000 bytes.
const TOPICS_AT_ONCE: usize = 400;

#[derive(Default)]
pub(super) struct Hints {
    listeners: DashMap<String, watch::Sender<()>>,
    unsent: Mutex<HashSet<String>>,
    has_unsent: Notify,
}

impl Hints {
    pub(super) fn listen(&self, topic: &str) -> Hint {
        Hint(Some(self.listeners.entry(topic.to_owned()).or_default().subscribe()))
    }

    pub(super) fn send(&self, topics: impl IntoIterator<Item = String>) {
        self.unsent.lock().extend(topics);
        self.has_unsent.notify_one();
    }

    pub(super) fn forget_unused(&self) {
        self.listeners.retain(|_, listeners| !listeners.is_closed());
    }
}

pub(super) async fn keep_listening(node: &Node) {
    loop {
        let _ = listen(node).await;
        tokio::time::sleep(RETRY_DELAY).await;
    }
}

/// Receives and sends hints on one connection, until that connection is lost.
async fn listen(Node { address, hints, .. }: &Node) -> Outcome<()> {
    let (client, mut connection) = within(ANSWER_TIMEOUT, address.open()).await?;
    let receiving = async {
        while let Some(message) = std::future::poll_fn(|context| connection.poll_message(context)).await {
            if let AsyncMessage::Notification(note) = message? {
                note.payload()
                    .split(' ')
                    .filter_map(|topic| hints.listeners.get(topic))
                    .for_each(|listeners| listeners.send_replace(()));
            }
        }
        Ok(())
    };
    let sending = async {
        within(ANSWER_TIMEOUT, client.batch_execute("LISTEN sedulo")).await?;
        let notify = within(
            ANSWER_TIMEOUT,
            client.prepare("SELECT pg_notify('sedulo', topics) FROM unnest($1::text[]) AS topics"),
        )
        .await?;
        loop {
            hints.has_unsent.notified().await;
            let topics = Vec::from_iter(std::mem::take(&mut *hints.unsent.lock()));
            let payloads = Vec::from_iter(topics.chunks(TOPICS_AT_ONCE).map(|topics| topics.join(" ")));
            within(ANSWER_TIMEOUT, client.execute(&notify, &[&payloads])).await?;
            tokio::time::sleep(NOTIFY_INTERVAL).await;
        }
    };
    tokio::select! {
        outcome = receiving => outcome,
        outcome = sending => outcome,
    }
}

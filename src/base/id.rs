//! The ids of sessions, goals, checkpoints and stored events, and random names.

use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::SystemTime;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Names a session for as long as it is stored.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct SessionId(Arc<str>);

impl SessionId {
    pub(crate) fn random() -> Self {
        Self(random_name().into())
    }

    /// Returns the id as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl From<&str> for SessionId {
    fn from(text: &str) -> Self {
        Self(text.into())
    }
}

impl From<String> for SessionId {
    fn from(text: String) -> Self {
        Self(text.into())
    }
}

impl From<&SessionId> for SessionId {
    fn from(id: &SessionId) -> Self {
        id.clone()
    }
}

impl fmt::Display for SessionId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

/// Numbers the goals of one session, from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct GoalId(pub(crate) u32);

impl fmt::Display for GoalId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

/// Names a checkpoint of a workspace. It is the hash of all that the checkpoint holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub(crate) struct CheckpointId(pub(crate) [u8; 32]);

impl From<CheckpointId> for String {
    fn from(id: CheckpointId) -> Self {
        hex::encode(id.0)
    }
}

impl TryFrom<String> for CheckpointId {
    type Error = hex::FromHexError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        hex::FromHex::from_hex(text).map(Self)
    }
}

/// The place of a stored event in its session. Later events have greater cursors.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(into = "String", try_from = "String")]
pub struct Cursor {
    pub(crate) record: u64,
    /// The event's index within the record, because one record may produce several events.
    pub(crate) part: u32,
}

impl fmt::Display for Cursor {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}.{}", self.record, self.part)
    }
}

/// Returns 64 random bits as 16 hexadecimal digits. Use the name for uniqueness only, never as a secret.
pub(crate) fn random_name() -> String {
    format!("{:016x}", getrandom::u64().unwrap_or_else(|_| bits_without_randomness()))
}

/// Hashes the time, the process id and a counter, for when the operating system gives no random bits. The result can
/// be guessed, but it is still very unlikely to repeat. `RandomState` is no use here, because it would panic.
fn bits_without_randomness() -> u64 {
    static CALLS: AtomicU64 = AtomicU64::new(0);
    let mut hasher = DefaultHasher::new();
    (SystemTime::now(), std::process::id(), CALLS.fetch_add(1, Ordering::Relaxed)).hash(&mut hasher);
    hasher.finish()
}

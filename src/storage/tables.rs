//! The storage trait for a host's own [`Table`](crate::Table)s, which hold values by table and key.

use jiff::Timestamp;

use super::Pending;
use crate::base::id::SessionId;

pub(crate) trait Tables {
    /// Reads the value of one key, or without a key the whole table sorted by key. Expired values are left out.
    fn values(&self, table: &str, key: Option<&str>, now: Timestamp) -> Pending<Vec<(String, String)>>;

    /// Sets or removes a value if the key holds the expected one, and returns whether it did.
    fn swap(&self, swap: Swap) -> Pending<bool>;
}

/// A compare-and-swap of one value. `None` stands for a key that has no value.
pub(crate) struct Swap {
    pub(crate) table: String,
    pub(crate) key: String,
    pub(crate) expected: Option<String>,
    pub(crate) value: Option<String>,
    pub(crate) now: Timestamp,
    pub(crate) expires: Option<Timestamp>,
    /// The value is removed when this session is deleted.
    pub(crate) session: Option<SessionId>,
    /// The value is removed when this profile is erased.
    pub(crate) profile: Option<String>,
}

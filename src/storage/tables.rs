//! What a backend keeps for [`Table`](crate::api::Table): values by table and key.

use jiff::Timestamp;

use super::Pending;
use crate::base::id::SessionId;

pub(crate) trait Tables {
    /// The value of one key, or else all of the table in order of keys, without what has expired.
    fn values(&self, table: &str, key: Option<&str>, now: Timestamp) -> Pending<Vec<(String, String)>>;

    /// Returns whether the key held what was expected, and so was set.
    fn swap(&self, swap: Swap) -> Pending<bool>;
}

pub(crate) struct Swap {
    pub(crate) table: String,
    pub(crate) key: String,
    pub(crate) expected: Option<String>,
    pub(crate) value: Option<String>,
    pub(crate) now: Timestamp,
    pub(crate) expires: Option<Timestamp>,
    /// The value goes when this session is deleted.
    pub(crate) session: Option<SessionId>,
}

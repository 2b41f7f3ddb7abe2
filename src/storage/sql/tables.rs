//! The queries on the tables in which a host program stores its own values.

use jiff::Timestamp;

use super::{Backend, cells};
use crate::storage::{Pending, Swap, Tables};

impl<B: Backend> Tables for B {
    fn values(&self, table: &str, key: Option<&str>, now: Timestamp) -> Pending<Vec<(String, String)>> {
        match key {
            Some(key) => self.select(
                "SELECT key, value FROM host_values WHERE name = ?1 AND (expires IS NULL OR expires > ?2) AND key = ?3",
                cells![table, now, key],
            ),
            None => self.select(
                "SELECT key, value FROM host_values WHERE name = ?1 AND (expires IS NULL OR expires > ?2) ORDER BY key",
                cells![table, now],
            ),
        }
    }

    fn swap(
        &self,
        Swap { table, key, expected, value, now, expires, session, profile }: Swap,
    ) -> Pending<bool> {
        self.write(Box::new(move |db| {
            db.run(
                "DELETE FROM host_values WHERE (name, key) IN
                    (SELECT name, key FROM host_values WHERE expires <= ?1 LIMIT 64 /*pg FOR UPDATE SKIP LOCKED*/)",
                cells![now],
            )?;
            db.run("DELETE FROM host_values WHERE name = ?1 AND key = ?2 AND expires <= ?3", cells![&table, &key, now])?;
            let mut touch = |sql, values| Ok(db.first::<String>(sql, values)?.is_some());
            match (expected, value) {
                (None, None) => touch("SELECT key FROM host_values WHERE name = ?1 AND key = ?2", cells![table, key]).map(|found: bool| !found),
                (None, Some(value)) => touch(
                    "INSERT INTO host_values VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT DO NOTHING RETURNING key",
                    cells![table, key, value, expires, session.as_ref(), profile],
                ),
                (Some(old), None) => touch("DELETE FROM host_values WHERE name = ?1 AND key = ?2 AND value = ?3 RETURNING key", cells![table, key, old]),
                (Some(old), Some(value)) => touch(
                    "UPDATE host_values SET value = ?3, expires = ?4, session = ?5, profile = ?7 WHERE name = ?1 AND key = ?2 AND value = ?6 RETURNING key",
                    cells![table, key, value, expires, session.as_ref(), old, profile],
                ),
            }
        }))
    }
}

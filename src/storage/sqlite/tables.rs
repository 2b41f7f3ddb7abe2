//! The queries on hosts' tables.

use jiff::Timestamp;
use rusqlite::{OptionalExtension, params};

use super::Sqlite;
use crate::id::SessionId;
use crate::storage::{Pending, Swap, Tables};

impl Tables for Sqlite {
    fn values(&self, table: &str, key: Option<&str>, now: Timestamp) -> Pending<Vec<(String, String)>> {
        let query = "SELECT key, value FROM host_values
            WHERE name = ?1 AND key BETWEEN coalesce(?2, '') AND coalesce(?2, x'') AND (expires IS NULL OR expires > ?3) ORDER BY key";
        self.select(query, (table.to_owned(), key.map(str::to_owned), now.as_millisecond()), |row| {
            Ok(row.try_into()?)
        })
    }

    fn swap(&self, Swap { table, key, expected, value, now, expires, session }: Swap) -> Pending<bool> {
        self.writer.run(move |connection| {
            let transaction = connection.transaction()?;
            transaction
                .prepare_cached("DELETE FROM host_values WHERE expires <= ?1")?
                .execute([now.as_millisecond()])?;
            let found: Option<String> = transaction
                .prepare_cached("DELETE FROM host_values WHERE name = ?1 AND key = ?2 RETURNING value")?
                .query_row([&table, &key], |row| row.get(0))
                .optional()?;
            if found != expected {
                return Ok(false);
            } else if let Some(value) = value {
                let (expires, session) =
                    (expires.map(Timestamp::as_millisecond), session.as_ref().map(SessionId::as_str));
                let mut insert =
                    transaction.prepare_cached("INSERT INTO host_values VALUES (?1, ?2, ?3, ?4, ?5)")?;
                insert.execute(params![table, key, value, expires, session])?;
            }
            Ok(transaction.commit().map(|()| true)?)
        })
    }
}

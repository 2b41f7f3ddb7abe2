//! Reads and writes a whole database as rows that either backend accepts. Owners, the inbox and the search index are
//! left out.

use std::collections::BTreeMap;

use sha2::{Digest, Sha256};

use super::{Cell, Db, Outcome, Work, cells};
use crate::storage::Pending;

/// A full chunk of this many rows is inserted with one statement. The rows of a smaller chunk are inserted one by one.
pub(in crate::storage) const CHUNK_ROWS: usize = 64;
const CHUNK_BYTES: usize = 4 << 20;

#[derive(Clone, Copy)]
pub(in crate::storage) struct Table {
    pub(in crate::storage) name: &'static str,
    columns: &'static str,
}

pub(in crate::storage) const TABLES: [Table; 26] = {
    const fn table(name: &'static str, columns: &'static str) -> Table {
        Table { name, columns }
    }
    [
        table(
            "sessions",
            "key, id, profile, workspace, created, thread, parent, served, updated, turns, finished, unfinished, title, goal, folders, metadata, budget",
        ),
        table(
            "approvals",
            "id, profile, session, session_key, tool, arguments, unsandboxed, asked, expires, durable, answer",
        ),
        table("tool_lists", "hash, json"),
        table("prefixes", "session, system, tools, memory_instruction, project"),
        table("records", "session, position, lines"),
        table("images", "session, hash, bytes"),
        table("changes", "key, profile, actor, session, first_turn, last_turn, at, batch"),
        table("steps", "change, step, summary, undoes, undone, confirmed"),
        table("edits", "change, step, path, before, before_mode, after, after_mode"),
        table("blobs", "hash, bytes"),
        table("skill_usage", "profile, skill, uses, edits, last_used, last_edited"),
        table(
            "reviews",
            "session, memory_reviewed, skills_reviewed, memory_due, skills_due, failures, retry_at, empty_reviews, passed_over, bookmark",
        ),
        table("overlap_notes", "key, profile, note"),
        table("timetables", "profile, first_check, curated, swept, active, paused"),
        table("spending", "profile, work, day, runs, tokens"),
        table("curator_runs", "key, profile, batch, report"),
        table("proposals", "key, profile, target, about"),
        table("proposed_edits", "proposal, path, before, before_mode, after, after_mode"),
        table("token_usage", "profile, day, purpose, input, cached, output, cache_write, estimated, cost"),
        table("host_values", "name, key, value, expires, session, profile"),
        table("skill_goals", "profile, session, goal, skill, done, turns"),
        table("cases", "key, profile, skill, session, goal, contract, root"),
        table("case_files", "trial_case, path, mode, hash"),
        table("case_blobs", "hash, bytes"),
        table("trials", "profile, skill, of_edits, log, model"),
        table("days_of_use", "profile, day, first_use"),
    ]
};

pub(in crate::storage) type Rows = Vec<Vec<Cell>>;

/// For each table, the number of its rows and the sum of their hashes. The order of the rows does not affect the sum.
pub(in crate::storage) type Inventory = BTreeMap<&'static str, (u64, u128)>;

/// The two transactions that a backend must provide for a copy of the storage.
pub(crate) trait Bulk {
    /// Runs `work` on one snapshot of the database, without the usual time limit.
    fn unload(&self, work: Work<Inventory>) -> Pending<Inventory>;

    /// Runs `work` in one transaction without the usual time limit, and then rebuilds the data that a copy leaves out.
    fn load(&self, work: Work<Inventory>) -> Pending<Inventory>;
}

/// Adds a row to the inventory, and returns the row's size in bytes.
pub(in crate::storage) fn tally(inventory: &mut Inventory, table: &'static str, row: &[Cell]) -> usize {
    let (mut hash, mut size) = (Sha256::new(), 0);
    for cell in row {
        let (kind, bytes) = match cell {
            Cell::Null => (0, Vec::new()),
            Cell::Int(number) => (1, number.to_le_bytes().to_vec()),
            Cell::Text(text) => (2, Cell::without_nul(text).into_owned().into_bytes()),
            Cell::Bytes(bytes) => (3, Sha256::digest(bytes).to_vec()),
        };
        size += if let Cell::Bytes(all) = cell { all.len() } else { bytes.len() };
        hash = hash.chain_update([kind]).chain_update((bytes.len() as u64).to_le_bytes()).chain_update(bytes);
    }
    let (count, sum) = inventory.entry(table).or_default();
    let digest = hash.finalize();
    (*count, *sum) =
        (*count + 1, sum.wrapping_add(digest.first_chunk().map_or(0, |half| u128::from_le_bytes(*half))));
    size
}

/// Passes the rows of every table to `take` in chunks, and returns their inventory.
pub(in crate::storage) fn read(
    db: &mut dyn Db,
    mut take: impl FnMut(Table, Rows) -> Outcome<()>,
) -> Outcome<Inventory> {
    let mut inventory = Inventory::new();
    for table @ Table { name, columns } in TABLES {
        let (mut rows, mut size) = (Rows::new(), 0);
        // In SQLite, the emptied rows of deleted sessions have the session 0.
        let order = if name == "records" { "WHERE session != 0 ORDER BY session, position" } else { "" };
        db.each(&format!("SELECT {columns} FROM {name} {order}"), cells![], &mut |row| {
            size += tally(&mut inventory, name, &row);
            rows.push(row);
            if rows.len() == CHUNK_ROWS || size > CHUNK_BYTES {
                size = 0;
                take(table, std::mem::take(&mut rows))?;
            }
            Ok(true)
        })?;
        take(table, rows)?;
    }
    Ok(inventory)
}

pub(in crate::storage) fn insert(db: &mut dyn Db, Table { name, columns }: Table, rows: Rows) -> Outcome<()> {
    let (width, together) =
        (columns.split(',').count(), if rows.len() == CHUNK_ROWS { CHUNK_ROWS } else { 1 });
    let row = |index: usize| {
        format!(
            "({})",
            Vec::from_iter((1..=width).map(|column| format!("?{}", index * width + column))).join(", ")
        )
    };
    let statement = format!(
        "INSERT INTO {name} ({columns}) VALUES {}",
        Vec::from_iter((0..together).map(row)).join(", ")
    );
    rows.chunks(together).try_for_each(|rows| db.run(&statement, rows.concat()))
}

/// The name of the first table that has any rows.
pub(in crate::storage) fn first_table_with_rows(db: &mut dyn Db) -> Outcome<Option<&'static str>> {
    for Table { name, .. } in TABLES {
        if db.first::<i64>(&format!("SELECT 1 FROM {name} LIMIT 1"), cells![])?.is_some() {
            return Ok(Some(name));
        }
    }
    Ok(None)
}

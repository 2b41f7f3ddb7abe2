//! Tests what keeps the storage usable for years: deleting, erasing, and faults of the disk and of the lock files.

mod deletion;
mod erasure;
mod faults;
mod own_skills;

use std::path::{Path, PathBuf};

use crate::support::{World, postgres, tree};

/// Lists the files under a folder whose names or contents hold this text.
fn files_with(folder: &Path, text: &str) -> Vec<PathBuf> {
    let holds = |bytes: &[u8]| memchr::memmem::find(bytes, text.as_bytes()).is_some();
    let files = tree(folder).into_iter();
    files
        .filter(|(path, (_, bytes))| holds(bytes) || holds(path.as_os_str().as_encoded_bytes()))
        .map(|(path, _)| path)
        .collect()
}

/// Runs a statement on the test's database, and gives the first column of each row, which must be text.
fn query(world: &World, statement: &str) -> Vec<String> {
    let Some(url) = &world.database else {
        let database = rusqlite::Connection::open(world.home.join("state.db")).unwrap();
        let mut statement = database.prepare(statement).unwrap();
        return statement.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect();
    };
    postgres::sql(url, statement).lines().map(str::to_owned).collect()
}

//! Tests that converting format 1 happens whole or not at all, and never under a process that still uses that format.

use std::path::{Path, PathBuf};

use super::{assert_opens_whole, expected, run, shell};
use crate::support::{World, assert_has};

fn fixture() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/format-1")
}

fn unpack(world: &World) {
    let script = r#"rm -rf "$2/home"; tar -xpzf "$1/home.tar.gz" --no-same-owner -C "$2""#;
    shell(script, &[&fixture(), &world.root]);
}

fn format_of(world: &World) -> u32 {
    let database = rusqlite::Connection::open(world.home.join("state.db")).unwrap();
    assert_eq!(
        database.query_row("PRAGMA integrity_check", [], |row| row.get::<_, String>(0)).unwrap(),
        "ok"
    );
    let format = database.query_row("PRAGMA user_version", [], |row| row.get(0)).unwrap();
    // The first and the last table that the conversion makes.
    let count = "SELECT count(*) FROM sqlite_schema WHERE name IN ('images', 'approvals')";
    assert_eq!(database.query_row(count, [], |row| row.get::<_, u32>(0)).unwrap(), (format - 1) * 2);
    format
}

#[tokio::test]
async fn a_home_that_an_older_process_uses_is_left_alone() {
    let world = World::on(None).await;
    unpack(&world);
    // An idle server of the older version holds no more than this.
    let older = rusqlite::Connection::open(world.home.join("state.db")).unwrap();
    older.query_row("SELECT count(*) FROM sessions", [], |_| Ok(())).unwrap();
    assert_has!(run(&world, "sessions list").await.exited(1).err, "an older version of sedulo", "stop every");
    assert_eq!(format_of(&world), 1);
    drop(older);
    run(&world, "sessions list").await.exited(0);
    assert_eq!(format_of(&world), 2);
}

#[cfg(target_os = "linux")]
#[tokio::test]
#[ignore = "needs strace; .ci/run installs it"]
async fn a_conversion_that_is_killed_at_any_write_loses_nothing() {
    let (world, expected) = (World::on(None).await, expected(&fixture()));
    let mut formats_left = Vec::new();
    for write in (1..).step_by(5) {
        unpack(&world);
        let mut killed =
            world.under_strace(&format!("inject=pwrite64:signal=KILL:when={write}"), &["sessions", "list"]);
        if crate::support::Ran::of(&mut killed).await.code == Some(0) {
            break;
        }
        // The database is first opened by sedulo, which must recover it by itself.
        shell(r#"rm -rf "$1/killed"; cp -a "$1/home" "$1/killed""#, &[&world.root]);
        super::assert_keeps(
            &run(&world, "sessions list").await.exited(0).json(),
            &expected["sessions list"],
            "",
        );
        shell(r#"rm -rf "$1/home"; mv "$1/killed" "$1/home""#, &[&world.root]);
        formats_left.push(format_of(&world));
        if formats_left.len() % 8 == 0 {
            assert_opens_whole(&world, &expected).await;
        }
    }
    assert!(formats_left.len() >= 8 && formats_left.is_sorted() && formats_left[0] == 1, "{formats_left:?}");
}

#[cfg(feature = "postgres")]
mod postgres {
    use std::io::Write;
    use std::process::{Command, Stdio};

    use super::*;
    use crate::support::eventually;
    use crate::support::postgres::{new_database, sql};

    async fn restored() -> (World, String) {
        let database = new_database();
        sql(&database, &std::fs::read_to_string(fixture().join("postgres.sql")).unwrap());
        (World::on(Some(database.clone())).await, database)
    }

    #[tokio::test]
    #[ignore = "needs PostgreSQL"]
    async fn a_database_that_an_older_node_uses_is_left_alone() {
        let (world, database) = restored().await;
        sql(&database, "INSERT INTO nodes VALUES ('older', now() + interval '1 hour')");
        assert_has!(run(&world, "sessions list").await.exited(1).err, "an older version of sedulo");
        assert_eq!(sql(&database, "SELECT version FROM format"), "1");
        sql(&database, "UPDATE nodes SET expires = now()");
        run(&world, "sessions list").await.exited(0);
    }

    #[tokio::test]
    #[ignore = "needs PostgreSQL"]
    async fn a_conversion_that_is_killed_halfway_loses_nothing() {
        let (world, database) = restored().await;
        let locks = |condition: &str| {
            let own = "database = (SELECT oid FROM pg_database WHERE datname = current_database())";
            sql(
                &database,
                &format!(
                    "SELECT count(*) FROM pg_locks WHERE {own} AND relation = 'trials'::regclass AND {condition}"
                ),
            )
        };
        // The conversion has changed several tables by the time it waits for this one.
        let mut holder = Command::new("psql").args(["-Xq", &database]).stdin(Stdio::piped()).spawn().unwrap();
        holder.stdin.as_mut().unwrap().write_all(b"BEGIN; LOCK sedulo.trials;\n").unwrap();
        eventually(|| locks("granted") == "1").await;
        let converting = world.spawn(&["sessions", "list"]);
        eventually(|| locks("NOT granted") == "1").await;
        converting.kill().await;
        drop(holder.stdin.take());
        holder.wait().unwrap();

        assert_eq!(sql(&database, "SELECT version, to_regclass('images') FROM format"), "1|");
        assert_opens_whole(&world, &expected(&fixture())).await;
    }
}

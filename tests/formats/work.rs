//! Tests what format 2 added: checkpoints, images, plans, scores, costs, project memory and calls that wait for approval.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

use super::{WORKSPACE, assert_keeps, shell};
use crate::support::{Answer, Process, Ran, World, assert_has};

/// The fixtures grow older, and nothing in them may expire.
const SETTINGS: &str = "
    model.price = { input = 1, output = 2 }
    approvals.timeout = '800000h'
    checkpoints = { keep_days = 36500, max_bytes = 100000 }
    learning.enabled = false";
const PICTURE: &[u8] = b"GIF89a\x02\0\x03\0\x80\0\0 and more";

fn command(world: &World, args: &str) -> tokio::process::Command {
    let mut command = world.command(&Vec::from_iter(args.split(' ').chain(["--json"])));
    command.current_dir(WORKSPACE);
    command
}

async fn run(world: &World, args: &str) -> Ran {
    Ran::of(&mut command(world, args)).await.exited(0)
}

#[cfg_attr(not(feature = "postgres"), allow(dead_code, reason = "a fixture needs both kinds of storage"))]
async fn fill(world: &World) {
    world.put("config.toml", SETTINGS);
    world.write("score", "9\n");
    world.write("../shot.gif", PICTURE);
    run(world, "memory add --target project Builds-with-make.").await;

    world.server.queue([
        Answer::call("todo", json!({"todos": [{"id": "1", "content": "Lower it", "status": "completed"}]})),
        Answer::shell("echo 12 > score"),
        Answer::text("Worse."),
        Answer::shell("echo 3 > score; touch new"),
        Answer::text("Better."),
        Answer::verdict("done", "Yes."),
    ]);
    let goal = [
        "goal",
        "Lower",
        "--check",
        "test -e score",
        "--hidden-check",
        "true",
        "--minimize",
        "cat score",
        "--target",
        "3",
    ];
    world.run(&goal).await.exited(0);
    world.run(&["sessions", "rewind", "last"]).await.exited(0);

    world.server.queue([Answer::shell("echo allowed")]);
    let mut waiting = command(world, &format!("goal Wait --image {}/shot.gif", world.root.display()));
    let mut waiting = Process::spawn(
        waiting.env("SEDULO_APPROVALS__ASK", "terminal").env("SEDULO_APPROVALS__WAIT", "true"),
    );
    while !waiting.until("warning").await["message"].as_str().unwrap().contains("approvals allow") {}
    waiting.kill().await;
}

/// Gives the JSON output of the commands that read those things, keyed by their arguments.
async fn read_all(world: &World) -> Value {
    let sessions = run(world, "sessions list").await.json();
    let [waiting, scored] = [0, 1].map(|at| sessions[at]["id"].as_str().unwrap());
    let mut all = Map::new();
    for args in format!(
        "sessions list,memory list,approvals list,sessions show {waiting},sessions show {scored},sessions report {scored},\
         sessions diff {scored} --turn 2"
    )
    .split(',')
    {
        let mut printed = run(world, args).await.json();
        // A later release may word the report in another way.
        printed.as_object_mut().map(|report| report.remove("markdown"));
        all.insert(args.to_owned(), printed);
    }
    all.into()
}

async fn assert_opens_whole(world: &World, printed: &Value) {
    assert_keeps(&read_all(world).await, printed, "");
    assert_has!(printed, "Builds-with-make.", "Lower it", "+3", "cost_usd", "echo allowed");

    world.server.queue([Answer::text("So."), Answer::verdict("done", "Yes.")]);
    let call = &printed["approvals list"][0];
    run(world, &format!("approvals allow {}", call["id"].as_str().unwrap())).await;
    run(world, &format!("goal --resume {}", call["session"].as_str().unwrap())).await;
    let request = world.server.seen("main").pop().unwrap();
    assert_has!(request.body, &crate::model::images::encoded(PICTURE), "exit code 0\\nallowed");
}

/// Gives each released fixture, with what was printed for it.
fn fixtures() -> Vec<(PathBuf, Value)> {
    let folders = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").read_dir().unwrap();
    let read = |folder: PathBuf| {
        let printed = std::fs::read(folder.join("printed.json")).ok()?;
        Some((folder, serde_json::from_slice(&printed).unwrap()))
    };
    let found = Vec::from_iter(folders.filter_map(|entry| read(entry.unwrap().path())));
    assert!(!found.is_empty());
    found
}

#[tokio::test]
async fn every_released_home_opens_whole() {
    for (fixture, printed) in fixtures() {
        let world = World::on(None).await;
        shell(r#"tar -xpzf "$1/home.tar.gz" --no-same-owner -C "$2""#, &[&fixture, &world.root]);
        assert_opens_whole(&world, &printed).await;
    }
}

#[cfg(feature = "postgres")]
mod postgres {
    use super::*;
    use crate::formats::postgres::keep_as_fixture;
    use crate::support::postgres::{new_database, sql};

    #[tokio::test]
    #[ignore = "needs PostgreSQL"]
    async fn a_home_made_now_reads_the_same_in_postgres() {
        let (mut world, database) = (World::on(None).await, new_database());
        fill(&world).await;
        let printed = read_all(&world).await;
        run(&world, &format!("storage copy --to {database}")).await;
        if let Ok(fixture) = std::env::var("NEW_FIXTURE") {
            keep_as_fixture(
                &world,
                &database,
                format!("{fixture}-work").as_ref(),
                ("printed.json", &printed),
            );
        }
        world.database = Some(database);
        assert_opens_whole(&world, &printed).await;
    }

    #[tokio::test]
    #[ignore = "needs PostgreSQL"]
    async fn every_released_dump_opens_whole() {
        for (fixture, printed) in fixtures() {
            let world = World::on(Some(new_database())).await;
            sql(
                world.database.as_ref().unwrap(),
                &std::fs::read_to_string(fixture.join("postgres.sql")).unwrap(),
            );
            // A database holds neither the settings nor the checkpoints.
            let script =
                r#"tar -xpzf "$1/home.tar.gz" --no-same-owner -C "$2" home/config.toml home/checkpoints"#;
            shell(script, &[&fixture, &world.root]);
            assert_opens_whole(&world, &printed).await;
        }
    }
}

//! Tests that everything a release stored can be read and used by every later release.
//!
//! Never rewrite a released fixture. For a new format, this command adds one folder for this file and one for `work.rs`:
//!
//! ```sh
//! NEW_FIXTURE=tests/fixtures/format-N .ci/postgres cargo test --test sedulo made_now -- --ignored
//! ```

mod converting;
mod unfinished;
mod work;

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Map, Value, json};

use crate::support::{Answer, Ran, World, assert_has, remember, skill_text};

/// The workspace of the stored sessions. Its path is part of each fixture, so every machine must have this folder.
const WORKSPACE: &str = "/usr/share";
/// Keeps checkpoints from copying that folder, which may hold a gigabyte.
const SMALL_CHECKPOINTS: (&str, &str) = ("SEDULO_CHECKPOINTS__MAX_BYTES", "100000");

fn fixtures() -> Vec<PathBuf> {
    let all = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").read_dir().unwrap();
    let found = Vec::from_iter(
        all.map(|entry| entry.unwrap().path()).filter(|path| path.join("expected.json").exists()),
    );
    assert!(!found.is_empty());
    found
}

fn shell(script: &str, arguments: &[&Path]) {
    assert!(
        Command::new("sh").args(["-ec", script, "sh"]).args(arguments).status().unwrap().success(),
        "{script}"
    );
}

async fn run(world: &World, args: &str) -> Ran {
    let mut command = world.command(&Vec::from_iter(args.split(' ').chain(["--json"])));
    Ran::of(command.env("SEDULO_LEARNING__SCHEDULE", "on_request").env("SEDULO_LEARNING__APPROVAL", "true"))
        .await
}

/// Runs commands that store at least one item of every kind.
async fn fill(world: &mut World) {
    world.variables.push(SMALL_CHECKPOINTS);
    world.write("deploy/SKILL.md", skill_text("deploy", "Deploys.", "Build it."));
    world.write("deploy/run.sh", "#!/bin/sh\n");
    world.write("cases.toml", "[[case]]\ngoal = 'Deploy'\ncheck = 'test -e out'");
    for args in [
        "skills install deploy",
        "memory add Uses-Debian.",
        "memory instructions --set Be-brief.",
        "tokens create --label laptop",
    ] {
        run(world, args).await.exited(0);
    }
    world.server.queue([
        Answer::call("skill_view", json!({"name": "deploy"})),
        Answer::call(
            "skill_manage",
            json!({"action": "patch", "name": "deploy", "old_string": "it.", "new_string": "it twice."}),
        ),
        Answer::call(
            "skill_manage",
            json!({"action": "create", "name": "old", "content": skill_text("old", "Old.", "Wait.")}),
        ),
        Answer::call("memory", remember("Likes tea.")),
        Answer::text("A zebra, 斑马."),
        Answer::verdict("done", "Yes."),
        Answer::call("memory", remember("Lives by the sea.")),
        Answer::text("Saved."),
    ]);
    run(world, &format!("goal Learn --check true --workspace {WORKSPACE}")).await.exited(0);
    for args in
        ["review", "curator run --now 2100-01-01T00:00:00Z", "memory remove Uses-Debian.", "changes undo 8"]
    {
        run(world, args).await.exited(0);
    }
    let mut paused =
        world.spawn(&["goal", "Pause", "--done-when", "It is so", "--workspace", WORKSPACE, "--json"]);
    let _held = (paused.session().await, world.server.next("main").await);
    paused.signal(rustix::process::Signal::INT);
    paused.finish().await.exited(130);
    world.server.always(|_| Answer::text("No."));
    run(world, "skills trial deploy --cases cases.toml --max-turns 1 --max-pairs 1").await.exited(0);
    // These checkpoints hold this machine's files, which must not get into a fixture. `work.rs` has checkpoints of its own.
    std::fs::remove_dir_all(world.home.join("checkpoints")).unwrap();
}

/// Gives the JSON output of every command that only reads, keyed by the command's arguments.
async fn read_all(world: &World) -> Value {
    let sessions = run(world, "sessions list").await.exited(0).json();
    let shown = sessions
        .as_array()
        .unwrap()
        .iter()
        .map(|session| format!("sessions show {}", session["id"].as_str().unwrap()));
    let lists = "sessions list,sessions search zebra,memory list,memory instructions,skills list --all,skills show deploy run.sh,\
        changes list,proposals list,curator status,tokens list";
    let mut all = Map::new();
    for args in
        lists.split(',').map(str::to_owned).chain(shown).chain((1..=9).map(|id| format!("changes show {id}")))
    {
        let out = run(world, &args).await.exited(0).out;
        let out = if args.starts_with("skills") {
            out.replace(world.files().to_str().unwrap(), "HOME")
        } else {
            out
        };
        all.insert(args, serde_json::from_str(&out).unwrap());
    }
    // The spending depends on today's date, and the snapshot's path depends on where the home is.
    let status = all["curator status"].as_object_mut().unwrap();
    status.remove("spending");
    status["runs"][0].as_object_mut().unwrap().remove("snapshot");
    all.into()
}

/// Asserts that `now` holds everything that `then` held. It may hold more fields, because a release may add some.
fn assert_keeps(now: &Value, then: &Value, at: &str) {
    match (now, then) {
        (_, Value::Object(then)) => {
            then.iter().for_each(|(key, value)| assert_keeps(&now[key], value, &format!("{at}/{key}")))
        }
        (Value::Array(now), Value::Array(then)) if now.len() == then.len() => {
            now.iter().zip(then).for_each(|(now, then)| assert_keeps(now, then, at))
        }
        _ => assert_eq!(now, then, "{at}"),
    }
}

async fn assert_opens_whole(world: &World, expected: &Value) {
    assert_keeps(&read_all(world).await, expected, "");
    let paused = &expected["sessions list"][0];
    assert_eq!(
        json!([paused["goal"], expected["skills list --all"][0]["origin"]]),
        json!(["paused", "fork"])
    );

    world.server.always(|seen| {
        if seen.purpose() == "judge" { Answer::verdict("done", "Yes.") } else { Answer::text("So.") }
    });
    run(world, &format!("goal --resume {}", paused["id"].as_str().unwrap())).await.exited(0);
    assert_has!(world.server.seen("judge").pop().unwrap().body, "It is so");
    assert_eq!(run(world, "skills trial deploy --max-pairs 2").await.exited(0).json()["pairs"], 2);
    for args in ["proposals approve 1", "curator rollback", "changes undo 4"] {
        run(world, args).await.exited(0);
    }
    assert_has!(run(world, "memory list").await.out, "Uses-Debian.", "Likes tea.", "Lives by the sea.");
    let skills = run(world, "skills list").await.json();
    assert_eq!(json!([skills[0]["origin"], skills[1]["name"]]), json!(["installed", "old"]));
}

fn expected(fixture: &Path) -> Value {
    serde_json::from_slice(&std::fs::read(fixture.join("expected.json")).unwrap()).unwrap()
}

#[tokio::test]
async fn every_released_home_opens_whole() {
    for fixture in fixtures() {
        let world = World::on(None).await;
        shell(r#"tar -xpzf "$1/home.tar.gz" --no-same-owner -C "$2""#, &[&fixture, &world.root]);
        assert_opens_whole(&world, &expected(&fixture)).await;
    }
}

#[cfg(feature = "postgres")]
mod postgres {
    use super::*;
    use crate::support::postgres::{new_database, sql};

    /// Saves a home and its copy in a database, with a file of what was read from them.
    pub(super) fn keep_as_fixture(
        world: &World,
        database: &str,
        fixture: &Path,
        (name, read): (&str, &Value),
    ) {
        std::fs::create_dir(fixture).unwrap();
        std::fs::write(fixture.join(name), serde_json::to_string_pretty(read).unwrap() + "\n").unwrap();
        let script = r#"tar -czf "$1/home.tar.gz" --numeric-owner --exclude home/caches -C "$2" home
            pg_dump --no-owner "$3" | grep -v -e '^\\\(un\)\?restrict' -e '^--' > "$1/postgres.sql""#;
        shell(script, &[fixture, &world.root, Path::new(database)]);
    }

    #[tokio::test]
    #[ignore = "needs PostgreSQL"]
    async fn a_home_made_now_reads_the_same_in_postgres() {
        let (mut world, database) = (World::on(None).await, new_database());
        fill(&mut world).await;
        let expected = read_all(&world).await;
        run(&world, &format!("storage copy --to {database}")).await.exited(0);
        if let Some(fixture) = std::env::var_os("NEW_FIXTURE").map(PathBuf::from) {
            keep_as_fixture(&world, &database, &fixture, ("expected.json", &expected));
        }
        world.database = Some(database);
        assert_opens_whole(&world, &expected).await;
    }

    #[tokio::test]
    #[ignore = "needs PostgreSQL"]
    async fn every_released_dump_opens_whole() {
        for fixture in fixtures() {
            let database = new_database();
            sql(&database, &std::fs::read_to_string(fixture.join("postgres.sql")).unwrap());
            assert_opens_whole(&World::on(Some(database)).await, &expected(&fixture)).await;
        }
    }
}

//! Tests that erasing a profile leaves nothing of it, and takes nothing from another.

use std::collections::BTreeSet;
use std::time::Duration;

use sedulo::{Goal, Image, MemoryTarget, Purpose, Reply};
use serde_json::json;

use super::{files_with, query};
use crate::support::{Agent, Answer, World, assert_has, remember, skill_text, soon};

/// The name of the profile that is erased. All its text holds the name too.
const NAME: &str = "zqxjmarker";

/// The tables that hold nothing of any profile, or only SQLite's own bookkeeping.
const GLOBAL_TABLES: [&str; 8] = [
    "deleted",
    "format",
    "nodes",
    "sqlite_sequence",
    "words_config",
    "words_data",
    "words_idx",
    "words_in_order",
];
/// The tables that are empty in this test, because only a busy runtime or a second node fills them.
const UNFILLED_TABLES: [&str; 2] = ["inbox", "placed"];

/// Uses the profile in every way that stores something. A new table needs a use here.
async fn use_everything(world: &World, agent: &Agent) {
    let profile = &agent.profile;
    world.write("own/SKILL.md", skill_text("own", NAME, NAME));
    profile.skills().install_for_profile(world.workspace.join("own").to_str().unwrap(), None).await.unwrap();
    agent.ok("memory", remember(&format!("Is called {NAME}."))).await;
    profile
        .clone()
        .in_thread(NAME)
        .memory()
        .add(MemoryTarget::Memory, &format!("Works at {NAME}."))
        .await
        .unwrap();
    agent.create("learned", NAME).await;
    agent.ok("write_file", json!({"path": "note", "content": NAME})).await;
    agent.ok("terminal", json!({"command": format!("echo {NAME} > other")})).await;
    agent.script(
        Purpose::Main,
        [Reply::call("delegate_task", json!({"goal": NAME})), Reply::text(NAME), Reply::text(NAME)],
    );
    let picture = Image::new(NAME, [b"GIF89a\x01\0\x01\0\0\0\0", NAME.as_bytes()].concat()).unwrap();
    soon(agent.session.send_with_images(NAME, [picture]).await.unwrap()).await.unwrap();
    agent.script(
        Purpose::Main,
        [
            Reply::call("skill_view", json!({"name": "learned"})),
            Reply::call("write_file", json!({"path": "answer", "content": NAME})),
            Reply::text(NAME),
        ],
    );
    soon(agent.session.run_goal(Goal::new(NAME).check("test -e answer").without_judge())).await.unwrap();
    agent.script(
        Purpose::Review,
        [Reply::call("memory", remember(&format!("Likes {NAME}."))), Reply::text("ok")],
    );
    profile.review(agent.session.id()).await.unwrap();
    agent.curate().await;
    assert!(!profile.search(NAME, 5).await.unwrap().is_empty());
    profile.usage(1).await.unwrap();
    let table = agent.runtime.table::<String>("host").erased_with(profile);
    table.swap("key", None, Some(&NAME.to_owned())).await.unwrap();
    for folder in ["caches", "mcp", "mcp-projects"] {
        world.put(&format!("{folder}/{NAME}/file"), NAME);
    }
}

/// Gives the tables that have no row, and those that have some. It lists them from the database itself.
fn tables(world: &World) -> (BTreeSet<String>, BTreeSet<String>) {
    let listed = match world.database {
        Some(_) => query(world, "SELECT tablename FROM pg_tables WHERE schemaname = 'sedulo'"),
        // SQLite's `indexed` has a single row for all sessions, and `words` is a view of the tables beside it.
        None => query(
            world,
            "SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT IN ('indexed', 'words')",
        ),
    };
    let is_empty = |table: &String| {
        let rows =
            if table == "scopes" { "scopes WHERE scope != 'erasures' AND scope != 'skills'" } else { table };
        query(world, &format!("SELECT 'row' FROM {rows} LIMIT 1")).is_empty()
    };
    listed.into_iter().filter(|table| !GLOBAL_TABLES.contains(&table.as_str())).partition(is_empty)
}

#[tokio::test]
async fn no_table_keeps_a_row_and_no_file_keeps_a_byte() {
    let world = World::new().await;
    let builder = world.bare().set("trials.record", true).set("learning.approval", true);
    let first = world.agent_with(builder).await;
    first.profile.delete_session(first.session.id()).await.unwrap();
    let agent = first.of(first.runtime.profile(NAME).unwrap().with_instructions(NAME)).await;
    use_everything(&world, &agent).await;
    // Erasing finds the tables with a column `profile` by itself. Any other table must have rows here to be tested.
    for table in tables(&world).0.into_iter().filter(|table| !UNFILLED_TABLES.contains(&table.as_str())) {
        let columns = match world.database {
            Some(_) => {
                format!("SELECT column_name FROM information_schema.columns WHERE table_name = '{table}'")
            }
            None => format!("SELECT name FROM pragma_table_info('{table}')"),
        };
        assert!(
            query(&world, &columns).contains(&"profile".to_owned()),
            "`use_everything` must fill `{table}`"
        );
    }

    soon(agent.profile.erase()).await.unwrap();
    assert_eq!(tables(&world).1, BTreeSet::new());
    assert_eq!(agent.runtime.profiles().await.unwrap(), ["default"]);
    assert_eq!(files_with(&world.home, &NAME[1..7]), Vec::<std::path::PathBuf>::new());
    assert_eq!(world.read("note"), NAME);
    agent.runtime.shutdown(Duration::from_secs(30)).await.unwrap();
    assert_eq!(tables(&world).1, BTreeSet::new());
}

#[tokio::test]
async fn another_profile_keeps_what_the_two_had_in_common_and_the_name_can_be_used_again() {
    let world = World::new().await;
    let bob = world.agent().await;
    let ann = bob.of(bob.runtime.profile("ann").unwrap()).await;
    for agent in [&ann, &bob] {
        agent.ok("memory", remember("Likes tea.")).await;
        agent.profile.search("tea", 5).await.unwrap();
    }
    soon(ann.profile.erase()).await.unwrap();

    assert!(ann.session.ask("still there?").await.is_err());
    assert!(!ann.next_session().await.prompt().await.contains("Likes tea."));
    assert!(!bob.profile.search("tea", 5).await.unwrap().is_empty());
    bob.profile.transcript(bob.session.id()).await.unwrap();
    bob.profile.changes().undo(bob.last_change().await.id).await.unwrap();
    assert_eq!(bob.memory().await, Vec::<String>::new());
}

#[tokio::test]
async fn the_command_asks_for_yes_and_the_route_stops_work_and_revokes_tokens() {
    let world = World::new().await;
    let (server, path) = (world.serve(&[]).await, format!("/v1/profiles/{NAME}"));
    let member = server.member(NAME).await;
    let fact = json!({"target": "user", "text": format!("Is called {NAME}.")});
    server.with("idempotency-key", "1").post(&format!("{path}/memory"), fact).await.is(200);
    let session = server.open_in(NAME).await;
    server.post(&format!("{session}/goal"), json!({"text": NAME})).await.is(200);
    let call = world.server.next("main").await;

    assert_has!(world.run(&["profiles", "erase", NAME]).await.exited(2).err, "--yes");
    if world.database.is_none() {
        assert_has!(world.run(&["profiles", "erase", NAME, "--yes"]).await.exited(1).err, "another process");
    }
    member.delete(&path).await.is(403);
    assert_eq!(member.items(&format!("{path}/sessions")).await.len(), 1);
    server.delete(&path).await.is(204);
    call.abandoned().await;
    member.get(&format!("{path}/sessions")).await.is(401);
    assert_eq!(files_with(&world.home, NAME), Vec::<std::path::PathBuf>::new());
    assert_eq!(query(&world, "SELECT value FROM host_values"), Vec::<String>::new());

    world.server.always(|_| Answer::text("Hi."));
    world.run(&["ask", "hello", "--profile", NAME]).await.exited(0);
    world.run(&["profiles", "erase", NAME, "--yes"]).await.exited(0);
    assert_eq!(world.run(&["profiles", "list", "--json"]).await.json(), json!(["default"]));
}

#[cfg(feature = "postgres")]
mod postgres {
    use super::*;

    #[tokio::test]
    #[ignore = "needs PostgreSQL"]
    async fn nodes_do_not_bring_back_an_erased_profiles_files_when_the_name_is_used_again() {
        let url = crate::support::postgres::new_database();
        let (one, other) = (World::on(Some(url.clone())).await, World::on(Some(url)).await);
        let (here, there) = (one.agent().await, other.agent().await);
        there.create(NAME, NAME).await;
        soon(here.profile.erase()).await.unwrap();
        for fact in ["Likes tea.", "Owns a boat.", "Writes Rust."] {
            here.profile.memory().add(MemoryTarget::User, fact).await.unwrap();
        }
        assert_eq!((there.memory().await.len(), there.skill_names().await.len()), (3, 0));
        assert_eq!(here.skill_names().await.len(), 0);
        assert_eq!(files_with(&other.home, NAME), Vec::<std::path::PathBuf>::new());
    }
}

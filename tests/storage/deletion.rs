//! Tests deleting sessions one by one, in bulk and by age.

use std::time::Duration;

use sedulo::testing::ManualClock;
use sedulo::{Purpose, Reply, SessionId};

use super::{files_with, query};
use crate::server::served::until_true;
use crate::support::{Agent, Answer, DAY, World, assert_has, soon};

/// Stores a session of one exchange, and unloads it.
async fn exchange(agent: &Agent, question: &str, answer: &str) -> SessionId {
    let session = agent.next_session().await.session;
    agent.script(Purpose::Main, [Reply::text(answer)]);
    soon(session.ask(question)).await.unwrap();
    session.close().await.unwrap();
    session.id().clone()
}

#[tokio::test]
async fn pruning_takes_only_this_profiles_old_sessions_that_are_not_loaded() {
    let (world, clock) = (World::new().await, ManualClock::new());
    let agent = world.agent_with(world.bare().clock(clock.clone()).set("runtime.idle_unload", "365d")).await;
    let other = agent.of(agent.runtime.profile("other").unwrap()).await;
    let (old, revisited) = (exchange(&agent, "old", "ok").await, exchange(&agent, "revisited", "ok").await);
    let foreign = exchange(&other, "foreign", "ok").await;
    clock.advance(DAY * 31);
    agent.script(Purpose::Main, [Reply::text("ok")]);
    let session = agent.profile.resume_session(&revisited).await.unwrap();
    soon(session.ask("again")).await.unwrap();
    session.close().await.unwrap();

    let listed = agent.profile.prunable_sessions(DAY * 30).await.unwrap();
    assert_eq!(Vec::from_iter(listed.iter().map(|info| &info.id)), [&old]);
    assert_eq!(agent.profile.prune_sessions(DAY * 30).await.unwrap(), listed);
    assert_eq!(agent.profile.sessions(None, 9).await.unwrap().len(), 2);
    other.profile.transcript(foreign).await.unwrap();
}

#[tokio::test]
async fn the_setting_deletes_old_sessions_every_hour_and_after_a_command_that_works() {
    let (world, clock) = (World::new().await, ManualClock::new());
    clock.set(jiff::Timestamp::now() - DAY * 100);
    world.put("config.toml", "sessions.keep_days = 30");
    let agent = world.agent_with(world.bare().clock(clock.clone())).await;
    let old = exchange(&agent, "old", "ok").await;
    clock.advance(DAY * 29);
    let newer = exchange(&agent, "newer", "ok").await;
    clock.advance(DAY * 2);
    until_true(async || agent.profile.session_info(&old).await.is_err()).await;
    agent.runtime.shutdown(Duration::from_secs(30)).await.unwrap();

    assert_has!(world.run(&["sessions", "prune", "--older-than", "30"]).await.exited(2).err, "30d");
    let dry_run = world.run(&["sessions", "prune", "--older-than", "30d", "--dry-run"]).await.exited(0);
    assert_has!(dry_run.out, newer.as_str(), "Would delete");
    world.run(&["sessions", "show", newer.as_str()]).await.exited(0);
    world.server.always(|_| Answer::text("Hi."));
    world.run(&["ask", "hello"]).await.exited(0);
    assert_eq!(world.run(&["sessions", "list", "--json"]).await.json().as_array().unwrap().len(), 1);
}

mod sqlite {
    use super::*;

    fn size(world: &World) -> u64 {
        world.home.join("state.db").metadata().unwrap().len()
    }

    /// Makes a database of about 21 MiB, by adding a value that no deletion touches.
    async fn large_world() -> (World, Agent) {
        let world = World::new().await;
        let agent = world.agent_with(world.bare().set("storage.fsync", false)).await;
        query(&world, "INSERT INTO blobs VALUES (x'00', zeroblob(20 << 20))");
        (world, agent)
    }

    #[tokio::test]
    async fn deleting_a_small_session_writes_little_and_leaves_none_of_its_words() {
        let (world, agent) = large_world().await;
        // Each session has enough words of its own to start several pages of the index.
        let words =
            |session: u32| String::from_iter((0..600).map(|word| format!("q{session}zx{word}j both ")));
        let mut ids = Vec::new();
        for session in 10..30 {
            ids.push(exchange(&agent, &format!("q{session}zx"), &words(session)).await);
            agent.profile.search("both", 1).await.unwrap();
        }
        agent.runtime.shutdown(Duration::from_secs(30)).await.unwrap();

        // A shell's counts include those of the children that it has waited for.
        let counted = r#""$0" sessions delete "$1" >&2 && sed -n 's/^wchar: //p' /proc/$$/io"#;
        for (session, id) in (10..).zip(&ids).step_by(2) {
            let mut command = world.program("sh");
            command.args(["-c", counted, env!("CARGO_BIN_EXE_sedulo"), id.as_str()]);
            let written: u64 =
                crate::support::Ran::of(&mut command).await.exited(0).out.trim().parse().unwrap();
            assert!((1 << 14..size(&world) / 4).contains(&written), "{written}");
            assert_eq!(files_with(&world.home, &format!("q{session}zx")).len(), 0, "{session}");
        }
        assert_eq!(query(&world, "PRAGMA integrity_check"), ["ok"]);
        let agent = world.agent().await;
        for session in 10..30 {
            for word in [0, 299, 599] {
                let hits = agent.profile.search(&format!("q{session}zx{word}j"), 9).await.unwrap();
                assert_eq!(hits.len(), session % 2);
            }
        }
        let copy = world.root.join("copy");
        assert_eq!(agent.runtime.copy_storage(copy.to_str().unwrap()).await.unwrap()["sessions"], 12);
    }

    #[tokio::test]
    async fn pruning_shrinks_the_file_and_search_finds_what_comes_after() {
        let (world, clock) = (World::new().await, ManualClock::new());
        clock.set(jiff::Timestamp::now() - DAY * 40);
        let agent = world.agent_with(world.bare().clock(clock)).await;
        for _ in 0..12 {
            exchange(&agent, "zqxjmarker", &"zqxjmarker".repeat(20_000)).await;
        }
        agent.profile.search("zqxjmarker", 1).await.unwrap();
        agent.runtime.shutdown(Duration::from_secs(30)).await.unwrap();
        let before = size(&world);

        assert_has!(
            world.run(&["sessions", "prune", "--older-than", "30d"]).await.exited(0).out,
            "Deleted 13 sessions"
        );
        assert!(size(&world) < before - 2_000_000);
        assert_eq!(files_with(&world.home, "qxjma").len(), 0);
        let agent = world.agent().await;
        exchange(&agent, "fresh words", "ok").await;
        assert_eq!(agent.profile.search("fresh", 9).await.unwrap().len(), 1);
    }
}

//! Tests `sedulo load`, and what the runtime does when it has more sessions than its limit. The tests assert outcomes
//! and never speeds.

use futures_util::future::join_all;
use rustix::process::Signal;
use sedulo::Error;
use serde_json::json;

use crate::load::{assert_figures, load};
use crate::support::{Answer, Ran, World, assert_has, soon};

#[tokio::test]
async fn the_default_workload_makes_eleven_calls_a_turn_and_leaves_nothing_behind() {
    let world = World::new().await;
    let report = load(&world, "--sessions 10 --latency-ms 0").await.exited(0).json();
    assert_figures(
        &report,
        json!({"sessions": 10, "completed": 10, "failed": 0, "model_calls": 330, "retries": 0,
        "messages_acknowledged": 660, "messages_stored": 660, "reviews_run": 0, "endings": {"answered": 10}}),
    );
    assert!(!world.home.exists());
    let table =
        world.run(&["load", "--sessions", "2", "--latency-ms", "1", "--pace-ms", "1", "--turns", "1"]).await;
    assert_has!(table.exited(0).out, "2 of 2 completed", "44 acknowledged, 44 stored, 0 lost", "p99");
}

#[tokio::test]
async fn hundreds_of_goals_with_faults_all_end_done_with_nothing_lost() {
    let world = World::new().await.with_reviews();
    let flags = "--sessions 200 --goals --turns 2 --tool-calls 1 --profiles 4 --latency-ms 1 --ramp-up 50ms \
        --fault-rate 10% --faults 429,500,cut,garbage --home ../home --keep";
    let report = load(&world, flags).await.exited(0).json();
    assert_figures(&report, json!({"completed": 200, "endings": {"done": 200}, "messages_lost": 0}));
    assert_eq!(report["messages_acknowledged"], report["messages_stored"]);
    assert!(report["retries"].as_u64() > Some(20) && report["reviews_run"].as_u64() > Some(0), "{report}");
    let profile = report["kept_profiles"][3].as_str().unwrap();
    for what in ["memory", "skills"] {
        assert_ne!(world.run(&[what, "list", "--json", "--profile", profile]).await.json(), json!([]));
    }
}

#[tokio::test]
async fn a_failure_or_a_loss_is_a_failing_exit() {
    let world = World::new().await;
    world.server.always(|_| Answer::error(401, "wrong key"));
    let ran = load(&world, &format!("--sessions 3 --base-url {}", world.server.url)).await.exited(1);
    assert_figures(&ran.json(), json!({"completed": 0, "failed": 3, "endings": {"failed": 3}}));
    assert_has!(ran.err, "about 99 model calls", "3 of 3 sessions failed", "wrong key");

    world.run(&["sessions", "list"]).await.exited(0);
    let swallow = "CREATE TRIGGER swallow BEFORE INSERT ON records BEGIN SELECT RAISE(IGNORE); END";
    rusqlite::Connection::open(world.home.join("state.db")).unwrap().execute_batch(swallow).unwrap();
    let ran = load(&world, "--sessions 2 --turns 1 --latency-ms 0 --home ../home").await.exited(1);
    assert_has!(ran.err, "44 acknowledged messages are lost");
}

#[tokio::test]
async fn a_low_descriptor_limit_is_raised_or_named() {
    let world = World::new().await;
    let run = async |limit: &str| {
        let script = format!("ulimit {limit} 100; exec \"$0\" load --sessions 150 --turns 1 --tool-calls 0");
        Ran::of(world.program("sh").args(["-c", &script, env!("CARGO_BIN_EXE_sedulo")])).await
    };
    run("-S -n").await.exited(0);
    assert_has!(run("-n").await.exited(2).err, "406 file descriptors", "ulimit -n 406");
}

#[tokio::test]
async fn a_soak_replaces_each_session_that_ends() {
    let world = World::new().await;
    let flags = format!("load --json --sessions 1 --turns 1 --duration 1h --base-url {}", world.server.url);
    let process = world.spawn(&Vec::from_iter(flags.split(' ')));
    for _ in 0..3 {
        let request = world.server.answer("main", Answer::text("Read.")).await;
        assert_eq!(request.messages().len(), 2, "a new session sends only the system prompt and one message");
    }
    // The fourth session begins only when the third has been counted.
    let _unanswered = world.server.next("main").await;
    process.signal(Signal::INT);
    assert_figures(&process.finish().await.exited(130).json(), json!({"sessions": 3, "completed": 3}));
}

#[tokio::test]
async fn a_soak_ends_after_its_duration_and_samples_the_process() {
    let report = load(&World::new().await, "--sessions 3 --duration 300ms --latency-ms 0 --tool-calls 0")
        .await
        .exited(0)
        .json();
    assert_eq!(report["completed"], report["sessions"]);
    assert!(
        report["samples"].as_array().unwrap().iter().any(|sample| sample["descriptors"].as_u64() > Some(3))
    );
}

#[tokio::test]
async fn beyond_the_session_limit_idle_sessions_are_unloaded_and_all_work_is_done() {
    let world = World::new().await;
    world.server.always(|_| Answer::text("ok"));
    let runtime = world.builder().set("runtime.max_live_sessions", 3).build().await.unwrap();
    let work = async || {
        let session = runtime.open_session(&world.workspace).await.unwrap();
        for turn in 1..=3 {
            assert_eq!(session.ask("hi").await.unwrap().number, turn);
            assert!(runtime.stats().live_sessions <= 3);
        }
    };
    soon(join_all((0..20).map(|_| work()))).await;
    assert_eq!(runtime.stats().model_calls, 60);
}

#[tokio::test]
async fn at_the_session_limit_with_none_idle_a_new_session_is_refused_as_busy() {
    let world = World::new().await;
    let builder = world.builder().set("runtime.max_live_sessions", 1).set("runtime.admission_wait", "10ms");
    let runtime = builder.build().await.unwrap();
    let running = runtime.open_session(&world.workspace).await.unwrap().send("hi").await.unwrap();
    let request = world.server.next("main").await;
    let refusal = runtime.open_session(&world.workspace).await.unwrap_err();
    assert!(matches!(&refusal, Error::Busy(why) if why.contains("runtime.max_live_sessions")), "{refusal}");
    request.answer(Answer::text("ok")).await;
    assert_eq!(soon(running).await.unwrap().text, "ok");
    assert_eq!(runtime.profile("default").unwrap().sessions(None, 100).await.unwrap().len(), 1);
}

#[tokio::test]
async fn journals_read_whole_after_their_records_are_indexed_and_sessions_are_paged() {
    let world = World::new().await;
    let report = load(&world, "--sessions 60 --latency-ms 0 --home ../home --keep").await.exited(0).json();
    assert_figures(&report, json!({"messages_stored": 3960}));
    let database = rusqlite::Connection::open(world.home.join("state.db")).unwrap();
    assert!(database.query_row("SELECT count(*) > 0 FROM placed", [], |row| row.get::<_, bool>(0)).unwrap());

    let profile =
        world.bare().build().await.unwrap().profile(report["kept_profiles"][0].as_str().unwrap()).unwrap();
    let first = profile.sessions(None, 50).await.unwrap();
    for session in &first {
        assert_eq!(profile.transcript(&session.id).await.unwrap().len(), 66);
    }
    let rest = profile.sessions(Some(first[49].id.clone()), 50).await.unwrap();
    assert_eq!([first, rest].concat(), profile.sessions(None, 100).await.unwrap());
}

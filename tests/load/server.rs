//! Tests a load test of a running server, and the routes for workspaces that it needs.

use rustix::process::Signal;
use serde_json::json;
use tokio::process::Command;

use super::paced::{Delays, INPUT_TOKENS};
use super::{assert_figures, assert_within, command};
use crate::server::served::{OWNER, P, Served};
use crate::support::{Process, Ran, World, assert_has};

fn against(world: &World, server: &Served, flags: &str) -> Command {
    let mut command = command(world, &format!("--json --server {} {flags}", server.url));
    command.env("SEDULO_SERVER__TOKEN", OWNER);
    command
}

async fn assert_nothing_is_left(world: &World, server: &Served) {
    assert_eq!(server.items("/v1/profiles").await, [json!({"name": "default"})]);
    assert_eq!(world.served_folder("").read_dir().unwrap().count(), 0);
}

#[tokio::test]
async fn a_server_is_timed_from_outside_and_what_cannot_be_seen_is_null() {
    let world = World::new().await;
    let model =
        Delays { first_token: 600, between_tokens: 200, judge: 500, ..Delays::default() }.serve().await;
    let server = world.serve(&[&format!("model.base_url={}", model.url)]).await;
    let report =
        Ran::of(&mut against(&world, &server, "--goals --sessions 3 --profiles 2")).await.exited(0).json();
    assert_within(&report, "ttft_ms.p50", 400.0..);
    assert_within(&report, "itl_ms.p50", 150.0..600.0);
    assert_within(&report, "turn_ms.p50", 1900.0..);
    assert_within(&report, "time_per_session_ms.model", 1900.0..);
    assert_figures(
        &report,
        json!({"endings": {"done": 3}, "model_calls": 3, "cache_hit_rate": 0.25, "messages_acknowledged": 6, "messages_stored": 6,
            "peak_memory_kib": null, "cpu_us_per_call": null, "runtime_delay_ms": null, "reviews_run": null, "retries": null}),
    );
    assert_figures(
        &report["purposes"]["judge"],
        json!({"calls": null, "ttft_ms": null, "input_tokens": 3 * INPUT_TOKENS}),
    );
    let turns = Ran::of(&mut against(&world, &server, "--sessions 1 --turns 2")).await.exited(0).json();
    assert_figures(&turns, json!({"endings": {"answered": 1}, "turns": 2, "messages_stored": 4}));
    assert_nothing_is_left(&world, &server).await;
}

#[tokio::test]
async fn goals_that_edit_run_on_a_server_with_the_built_in_model() {
    let world = World::new().await;
    let mut model =
        Process::spawn(&mut command(&world, "--serve-model --turns 2 --tool-calls 1 --latency-ms 0"));
    let server = world.serve(&[&format!("model.base_url=http{}", model.after_words("http").await)]).await;
    let report = Ran::of(&mut against(&world, &server, "--edits --turns 2 --rate 10 --sessions 3"))
        .await
        .exited(0)
        .json();
    assert_figures(&report, json!({"goals_checked": 3, "turns": 6, "messages_lost": 0, "errors": {}}));
    assert_nothing_is_left(&world, &server).await;
}

#[tokio::test]
async fn an_interrupt_stops_the_servers_work_and_cleans_up() {
    let world = World::new().await;
    let server = world.serve(&[]).await;
    let process = Process::spawn(&mut against(&world, &server, "--edits --sessions 1"));
    let call = world.server.next("main").await;
    process.signal(Signal::INT);
    call.abandoned().await;
    process.finish().await.exited(130);
    assert_nothing_is_left(&world, &server).await;
}

#[tokio::test]
async fn a_wrong_token_and_a_dead_server_are_named() {
    let world = World::new().await;
    let server = world.serve(&[]).await;
    let members = server.post("/v1/tokens", json!({"profile": "ann"})).await.is(201);
    let mut run = against(&world, &server, "--sessions 1");
    for (token, advice) in [
        ("", "needs the owner's token"),
        ("wrong", "refused the token"),
        (members["token"].as_str().unwrap(), "must be the owner's"),
    ] {
        assert_has!(Ran::of(run.env("SEDULO_SERVER__TOKEN", token)).await.exited(2).err, advice);
    }
    server.process.kill().await;
    assert_has!(Ran::of(&mut run).await.exited(1).err, "did not answer", "check that `sedulo serve` runs");
}

#[tokio::test]
async fn only_the_owner_makes_and_deletes_workspaces_and_only_within_them() {
    let world = World::new().await;
    let server = world.serve(&[]).await;
    let (route, member) = (format!("{P}/workspaces"), server.member("default").await);
    let with = |path: &str| json!({"name": "site", "files": [{"path": "empty"}, {"path": path, "data": "aGk=", "executable": true}]});
    member.post(&route, with("a")).await.is(403);
    for path in ["../out", &format!("{}/out", world.root.display()), "", "empty"] {
        assert_has!(server.post(&route, with(path)).await.is(400)["detail"], "cannot be written");
    }
    server.post(&route, json!({"name": "../site"})).await.is(400);
    assert_eq!(world.served_folder("").read_dir().unwrap().count(), 0);

    let folder = world.served_folder("default/site");
    assert_eq!(server.post(&route, with("bin/run")).await.is(201)["path"], json!(folder));
    assert!(std::fs::read(folder.join("bin/run")).unwrap() == b"hi" && folder.join("empty").is_dir());
    server.post(&route, with("other")).await.is(409);

    world.write("kept.txt", "kept");
    std::os::unix::fs::symlink(&world.workspace, folder.join("link")).unwrap();
    member.delete(&format!("{route}/site")).await.is(403);
    server.delete(&format!("{route}/site")).await.is(204);
    server.delete(&format!("{route}/site")).await.is(404);
    assert!(!folder.exists() && world.read("kept.txt") == "kept");
}

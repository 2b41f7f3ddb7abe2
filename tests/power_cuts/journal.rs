//! Tests when the database is synced, and when it need not be.

use serde_json::json;

use super::trace::{Call, SLOW_DISK, Trace};
use crate::support::{Answer, Ran, World, assert_has};

fn prints(text: &str) -> impl Fn(&Call) -> bool {
    move |call| call.is("write(1<", text)
}

#[tokio::test]
#[ignore = "needs strace"]
async fn a_goal_syncs_before_each_command_and_check_and_before_it_reports_an_ending() {
    let world = World::on(None).await;
    world.server.queue([Answer::shell("echo > by-command"), Answer::text("Made it.")]);
    let trace = world.trace(&["goal", "the-aim", "--check", "echo > by-check", "--no-judge", "--json"]).await;

    let command = trace.first(|call| call.is("openat", "by-command"));
    trace.assert_logged("the-aim", trace.first(prints("session_started")));
    trace.assert_logged("by-command", command);
    trace.assert_logged("turn_finished", trace.first(prints("turn_finished")));
    trace.assert_logged("seen", trace.first(|call| call.is("openat", "by-check")));
    trace.assert_logged("turn_finished", trace.last(|call| call.is("openat", "by-check")));
    trace.assert_logged(r#"\"status\":\"done\""#, trace.first(prints("goal_finished")));
    // What the command wrote is on the disk before the journal can say that its turn has ended.
    assert_eq!(trace.first(|call| call.is("syncfs", "")).file(), world.workspace);
    trace.assert_synced(&world.workspace, command, trace.first(|call| call.logs("turn_finished")));
    // The log is of no use without its name.
    let log_created = trace.first(|call| call.is("openat", "state.db-wal"));
    trace.assert_synced(&world.home, log_created, trace.first(prints("session_started")));
    // The first checkpoint may begin before that event is printed, so its folders are needed only from here on.
    trace.assert_files_synced(&world.home, command);
}

#[tokio::test]
#[ignore = "needs strace"]
async fn a_turn_that_only_reads_syncs_nothing_between_its_receipt_and_its_end() {
    let world = World::on(None).await;
    world.write("notes", "text");
    let read = |offset| Answer::call("read_file", json!({"path": "notes", "offset": offset}));
    world.server.queue([read(1), read(2), read(3), Answer::text("Read it.")]);
    let trace = world.trace(&["ask", "read", "--json"]).await;

    let is_request = |call: &Call| call.sends("POST /v1/chat");
    assert_eq!(trace.count(is_request), 4);
    let requests = trace.first(is_request).began..trace.last(is_request).began;
    assert_eq!(trace.count(|call| call.is_sync() && requests.contains(&call.began)), 0);
    assert_eq!(trace.count(|call| call.is("syncfs", "")), 0);
    trace.assert_logged("turn_finished", trace.first(prints("turn_finished")));
}

#[tokio::test]
#[ignore = "needs strace"]
async fn what_a_killed_turns_commands_wrote_is_synced_by_the_next_turn_and_only_by_that() {
    let world = World::on(None).await;
    world.server.queue([Answer::shell("echo > by-command")]);
    let mut process = world.spawn(&["ask", "write", "--json"]);
    let id = process.until("tool_finished").await["session"].as_str().unwrap().to_owned();
    process.kill().await;

    world.server.always(|_| Answer::text("It is there."));
    for syncs in [1, 0] {
        let trace = world.trace(&["ask", "is it there?", "--session", &id]).await;
        assert_eq!(trace.count(|call| call.is("syncfs", "")), syncs);
    }
}

#[cfg(feature = "server")]
#[tokio::test]
#[ignore = "needs strace"]
async fn the_server_answers_only_when_the_request_is_on_the_disk() {
    use crate::server::served::{OWNER, Served};

    let world = World::on(None).await;
    let mut command = world.under_strace(SLOW_DISK, &["serve", "--listen", "127.0.0.1:0", "--json"]);
    let served = Served::start(command.env("SEDULO_SERVER__TOKEN", OWNER).env("SEDULO_LOG", "error")).await;
    let session = served.open().await;
    let messages = format!("{session}/messages");
    served.post(&messages, json!({"text": "the-first-message"})).await.is(202);
    let _unanswered = world.server.next("main").await;
    served
        .with("idempotency-key", "once")
        .post(&messages, json!({"text": "the-queued-message"}))
        .await
        .is(202);
    served.post("/v1/tokens", json!({"profile": "ann", "label": "the-label"})).await.is(201);
    served.process.kill().await;

    let trace = Trace::read(&world);
    let answers = Vec::from_iter(trace.0.iter().filter(|call| call.sends("HTTP/1.1 20")));
    let stored =
        [session.rsplit('/').next().unwrap(), "the-first-message", "the-queued-message", "the-label"];
    assert_eq!(answers.len(), stored.len());
    for (text, answer) in stored.into_iter().zip(&answers) {
        trace.assert_logged(text, answer);
    }
    // The record of the idempotency key is the last thing that is stored before its answer.
    let record = trace.last(|call| call.logs("") && call.began < answers[2].began);
    trace.assert_synced(record.file(), record, answers[2]);
    let workspace_made = trace.last(|call| call.is("mkdir", "home-workspaces/default/"));
    trace.assert_synced(&world.served_folder("default"), workspace_made, answers[0]);
}

#[tokio::test]
#[ignore = "needs strace"]
async fn sessions_that_wait_for_the_disk_together_share_a_sync() {
    let world = World::on(None).await;
    let load = ["load", "--sessions", "40", "--turns", "1", "--tool-calls", "0", "--latency-ms", "0"];
    Ran::of(&mut world.under_strace("inject=fdatasync:delay_enter=200ms", &load)).await.exited(0);
    // Each session is acknowledged three times: when it opens, for its message, and at the end of its turn.
    let syncs = Trace::read(&world).count(|call| call.is("fdatasync", "state.db-wal"));
    assert!((3..40).contains(&syncs), "{syncs} syncs for 120 acknowledgements");
}

#[tokio::test]
#[ignore = "needs strace"]
async fn nothing_is_acknowledged_if_its_sync_fails() {
    let world = World::on(None).await;
    world.server.always(|_| Answer::text("Hello."));
    let id = world.run(&["ask", "hello", "--json"]).await.exited(0).session();
    for args in [&["ask", "again", "--session", &id][..], &["ask", "new"], &["memory", "add", "a-fact"]] {
        let failed = Ran::of(&mut world.under_strace("inject=fdatasync:error=EIO", args)).await.exited(1);
        assert_has!(failed.err, "cannot sync", "Input/output error", "restart sedulo");
        assert_eq!(failed.out, "");
    }
    assert_eq!(world.server.seen("main").len(), 1);
    assert!(!world.run(&["memory", "list"]).await.exited(0).out.contains("a-fact"));
}

#[tokio::test]
#[ignore = "needs strace"]
async fn the_user_is_warned_if_what_a_command_wrote_cannot_be_synced() {
    let world = World::on(None).await;
    world.server.queue([Answer::shell("true"), Answer::text("Ran it.")]);
    let ran = Ran::of(&mut world.under_strace("inject=syncfs:error=EIO", &["ask", "run"])).await.exited(0);
    assert_has!(ran.err, "cannot sync", "Input/output error", "a power cut may lose");
}

#[tokio::test]
#[ignore = "needs strace"]
async fn with_fsync_off_no_work_waits_for_the_disk() {
    let world = World::on(None).await;
    world.put("config.toml", "storage.fsync = false");
    world.server.queue([
        Answer::shell("true"),
        Answer::call("write_file", json!({"path": "new/file", "content": "text"})),
        Answer::call("memory", crate::support::remember("A fact.")),
        Answer::text("Done."),
    ]);
    let trace = world.trace(&["ask", "work", "--json"]).await;
    let work = trace.first(prints("session_started")).began..trace.first(prints("turn_finished")).began;
    assert_eq!(trace.count(|call| call.is("rename", "USER.md") || call.is("rename", "\"file\"")), 2);
    assert_eq!(trace.count(|call| call.is_sync() && work.contains(&call.began)), 0);
}

#[tokio::test]
#[ignore = "needs strace"]
async fn a_search_for_capacity_names_a_slow_disk() {
    let world = World::on(None).await;
    let load = "load --json --find-capacity --slo turn.p50=1s --turns 1 --tool-calls 0 --latency-ms 0 \
        --sessions 4 --max-calls 6";
    let load = Vec::from_iter(load.split(' '));
    let ran = Ran::of(&mut world.under_strace("inject=fdatasync:delay_enter=500ms", &load)).await.exited(1);
    assert_eq!(ran.json()["capacity"]["gave_way"], "storage", "{}", ran.out);
}

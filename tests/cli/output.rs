//! Tests what the command does when its output cannot be written.

use std::fs::File;
use std::io::Read;
use std::process::Stdio;

use crate::support::{Answer, Ran, World, assert_has, eventually, soon};

/// Runs a command with this standard output.
async fn run_into(world: &World, output: impl Into<Stdio>, args: &[&str]) -> Ran {
    let child = world.command(args).stdout(output).stderr(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
    let ended = soon(child.wait_with_output()).await.unwrap();
    Ran { code: ended.status.code(), out: String::new(), err: String::from_utf8(ended.stderr).unwrap() }
}

fn full_disk() -> File {
    File::create("/dev/full").unwrap()
}

/// Stores a session whose answer is far larger than a pipe's buffer, and gives its id.
async fn long_session(world: &World) -> String {
    world.server.queue([Answer::text(&"x".repeat(200_000))]);
    world.run(&["ask", "hello", "--json"]).await.exited(0).session()
}

#[tokio::test]
async fn every_kind_of_output_fails_on_a_full_disk_and_is_quiet_on_a_closed_pipe() {
    let world = World::new().await;
    let id = long_session(&world).await;
    world.server.always(|_| Answer::text("Hello."));
    let commands: [&[&str]; 9] = [
        &["sessions", "export", &id],
        &["sessions", "export", &id, "--json"],
        &["sessions", "list"],
        &["memory", "list", "--json"],
        &["ask", "hello"],
        &["ask", "hello", "--json"],
        &["completions", "bash"],
        &["--help"],
        &["--version"],
    ];
    for args in commands {
        let failed = run_into(&world, full_disk(), args).await.exited(1);
        assert_has!(failed.err, "No space left on device", "The output is incomplete");
        assert_eq!(failed.err.matches("error:").count(), 1, "{}", failed.err);

        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let quiet = run_into(&world, writer, args).await.exited(0);
        assert!(!quiet.err.contains("error") && !quiet.err.contains("panicked"), "{}", quiet.err);
    }
}

#[tokio::test]
async fn an_output_that_is_not_open_for_writing_is_a_failure() {
    let world = World::new().await;
    let failed = run_into(&world, File::open("/dev/null").unwrap(), &["--version"]).await.exited(1);
    assert_has!(failed.err, "cannot write to standard output");
}

#[tokio::test]
async fn a_goal_whose_output_is_lost_still_does_its_work() {
    let world = World::new().await;
    world.server.queue([Answer::shell("echo made > file"), Answer::text("Made it.")]);
    let goal = ["goal", "x", "--check", "test -e file", "--no-judge", "--json"];
    assert_has!(run_into(&world, full_disk(), &goal).await.exited(1).err, "The output is incomplete");
    assert_eq!(world.run(&["sessions", "list", "--json"]).await.json()[0]["goal"], "done");

    // A goal that did not succeed keeps its own exit code.
    world.server.always(|_| Answer::text("Not yet."));
    let goal = ["goal", "x", "--check", "false", "--no-judge", "--max-turns", "1", "--json"];
    run_into(&world, full_disk(), &goal).await.exited(3);
}

#[tokio::test]
async fn a_slow_reader_of_a_pipe_that_does_not_block_gets_all_the_output() {
    let world = World::new().await;
    let id = long_session(&world).await;
    let (mut reader, writer) = std::io::pipe().unwrap();
    rustix::io::ioctl_fionbio(&writer, true).unwrap();
    let export = ["sessions", "export", &id];
    let reading = async move {
        // The first write fills the pipe, so the next finds no room.
        eventually(|| rustix::io::ioctl_fionread(&reader).unwrap() > 0).await;
        let mut text = String::new();
        tokio::task::spawn_blocking(move || reader.read_to_string(&mut text).map(|_| text)).await.unwrap()
    };
    let (ran, text) = tokio::join!(run_into(&world, writer, &export), reading);
    ran.exited(0);
    assert_eq!(text.unwrap(), world.run(&export).await.out);
}

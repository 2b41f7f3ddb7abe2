//! Tests checkpoints and rewinds that fail, are cancelled or are killed.

use rustix::process::Signal;
use sedulo::RewindTo;

use super::listed;
use crate::support::{Answer, World, assert_has, eventually, warnings};

#[tokio::test]
async fn a_failed_checkpoint_is_reported_and_never_taken_for_another() {
    let world = World::new().await;
    world.write("mine", "x");
    world.put("checkpoints", "in the way");
    let session = world.session().await;
    let mut events = session.events();
    world.turn(&session, "echo 1 > a").await;
    assert!(warnings(&mut events).iter().any(|warning| warning.contains("no checkpoint was taken")));
    std::fs::remove_file(world.home.join("checkpoints")).unwrap();
    world.turn(&session, "echo 2 > a").await;
    assert_has!(session.diff(None).await.unwrap_err(), "before turn 1");
    assert_has!(session.rewind(RewindTo::Turn(0)).await.unwrap_err(), "before turn 1");
    assert_eq!(world.sh("cat mine a"), "x2\n");
    session.rewind(RewindTo::Turn(1)).await.unwrap();
    assert_eq!(world.sh("cat mine a"), "x1\n");
}

#[tokio::test]
async fn with_checkpoints_off_a_diff_says_so() {
    let world = World::new().await;
    let session = world.open(world.builder().set("checkpoints.enabled", false)).await;
    world.turn(&session, "echo 1 > a").await;
    assert_has!(session.diff(None).await.unwrap_err(), "checkpoints were off");
    assert_eq!(world.stored_bytes(), 0);
}

#[tokio::test]
async fn a_turn_that_is_interrupted_or_killed_can_be_shown_and_rewound() {
    for signal in [Signal::INT, Signal::KILL] {
        let world = World::new().await;
        world.write("a", "mine");
        world.server.queue([Answer::shell("echo lost > a; touch began; sleep 600")]);
        let mut process = world.spawn(&["ask", "go", "--json"]);
        let id = process.session().await;
        eventually(|| world.has("began")).await;
        process.signal(signal);
        process.finish().await;
        world.write("later", "x");
        let diff = world.run(&["sessions", "diff", &id]).await.exited(0).out;
        assert_has!(diff, "+lost");
        assert_eq!(
            diff.contains("later"),
            signal == Signal::KILL,
            "only a killed turn has no end of its own"
        );
        world.run(&["sessions", "rewind", &id]).await.exited(0);
        assert_eq!(world.sh("ls; cat a"), "a\nmine");
    }
}

#[tokio::test]
async fn a_first_checkpoint_stops_at_once_and_what_it_left_is_swept() {
    for signal in [Signal::INT, Signal::KILL] {
        let world = World::new().await;
        world.sh("for n in $(seq 10); do echo $n > $n.bin; truncate -s 90M $n.bin; done");
        world.server.queue([Answer::shell("touch ran")]);
        let process = world.spawn(&["ask", "go", "--json"]);
        eventually(|| world.stored_bytes() > 0).await;
        process.signal(signal);
        assert!(!process.finish().await.err.contains("deadline"));
        assert!(!world.has("ran") && world.stored_bytes() < 450 << 20);
        world.sh("rm *.bin");
        world.turn(&world.session().await, "touch ran").await;
        assert!(world.stored_bytes() < 10_000);
    }
}

#[tokio::test]
async fn a_rewind_that_is_killed_can_be_finished_or_undone() {
    let world = World::new().await;
    world.sh("seq 1000 2999 | xargs touch");
    world.server.queue([Answer::shell("rm *; touch new"), Answer::text("Done.")]);
    let id = world.run(&["ask", "go", "--json"]).await.exited(0).session();
    let count = || world.workspace.read_dir().unwrap().count();
    for finishes in [true, false] {
        let process = world.spawn(&["sessions", "rewind", &id]);
        eventually(|| world.has("1000")).await;
        process.kill().await;
        if finishes {
            world.run(&["sessions", "rewind", &id]).await.exited(0);
            assert_eq!(count(), 2000);
        }
        world.run(&["sessions", "rewind", &id, "--undo"]).await.exited(0);
        assert_eq!(world.sh("ls -A"), "new\n");
    }
}

#[tokio::test]
async fn a_damaged_copy_is_never_put_back_and_a_torn_index_is_mended() {
    let world = World::new().await;
    world.write("a", "precious");
    let session = world.session().await;
    world.turn(&session, "echo 1 > a").await;
    world.sh(
        "cd ../home/checkpoints/*/*; sed -i s/precious/damaged!/ objects-*; printf 'torn batch' >> index",
    );
    assert_has!(session.rewind(RewindTo::Turn(0)).await.unwrap_err(), "`a`", "damaged");
    assert_eq!(world.sh("ls -A; cat a"), "a\n1\n");
    world.turn(&session, "echo 2 > a").await;
    assert_eq!(listed(&session.rewind(RewindTo::Turn(1)).await.unwrap().files), ["Modified a"]);
}

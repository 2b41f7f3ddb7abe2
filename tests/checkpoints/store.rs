//! Tests how much the store of checkpoints holds, for how long, and who can reach it.

use sedulo::testing::ManualClock;
use sedulo::{Error, RewindTo};
use serde_json::json;

#[cfg(target_os = "linux")]
use super::bytes_in;
use crate::support::{Answer, DAY, World, assert_has, remember};

#[tokio::test]
async fn a_turn_that_writes_no_file_takes_none() {
    let world = World::new().await;
    world.write("a", "x");
    let session = world.session().await;
    let calls =
        [Answer::call("read_file", json!({"path": "a"})), Answer::call("memory", remember("Likes tea."))];
    world.server.queue(calls.into_iter().chain([Answer::text("Done.")]));
    session.ask("go").await.unwrap();
    assert!(session.diff(None).await.unwrap().files.is_empty());
    assert_eq!(session.rewind(RewindTo::Turn(0)).await.unwrap().saved, None);
    assert!(!world.home.join("checkpoints").exists());
}

#[tokio::test]
async fn one_change_in_a_large_folder_stores_little_even_in_a_new_session() {
    let world = World::new().await;
    (0..3000).for_each(|number| world.write(&format!("flat/{number}"), number.to_string()));
    let runtime = world.builder().build().await.unwrap();
    world.turn(&runtime.open_session(&world.workspace).await.unwrap(), "true").await;
    let first = world.stored_bytes();
    world.turn(&runtime.open_session(&world.workspace).await.unwrap(), "echo new > flat/1500").await;
    assert!(
        first > 300_000 && world.stored_bytes() - first < 16_000,
        "{first} then {}",
        world.stored_bytes()
    );
}

#[tokio::test]
async fn the_store_keeps_to_its_size_and_the_start_goes_last() {
    let world = World::new().await;
    world.write("a", "mine");
    let session = world.open(world.builder().set("checkpoints.max_bytes", 500_000)).await;
    for _ in 0..10 {
        world.turn(&session, "head -c 100000 /dev/urandom > a").await;
        assert!(world.stored_bytes() <= 500_000);
    }
    assert_has!(session.diff(None).await.unwrap().warnings[0], "some turns have no checkpoint");
    assert_has!(
        session.rewind(RewindTo::Turn(2)).await.unwrap_err(),
        "nothing was rewound",
        "no longer stored"
    );
    session.rewind(RewindTo::Turn(0)).await.unwrap();
    assert_eq!(world.read("a"), "mine");
}

#[tokio::test]
async fn checkpoints_go_with_their_session_or_with_age() {
    let (world, clock) = (World::new().await, ManualClock::new());
    let runtime = world.builder().clock(clock.clone()).build().await.unwrap();
    let (profile, open) = (runtime.profile("default").unwrap(), || runtime.open_session(&world.workspace));
    let stored = || world.sh("grep -rhoa 'text-[a-z]*-end' ../home/checkpoints | sort | xargs");
    world.write("shared", "text-shared-end");
    let (old, deleted, new) = (open().await.unwrap(), open().await.unwrap(), open().await.unwrap());
    for (session, name) in [(&old, "old"), (&deleted, "deleted")] {
        world.turn(session, &format!("echo text-{name}-end > a")).await;
        world.sh("rm a");
    }
    profile.delete_session(deleted.id()).await.unwrap();
    assert_eq!(stored(), "text-old-end text-shared-end\n");
    assert_has!(old.diff(None).await.unwrap().diff, "text-old-end");

    clock.advance(DAY * 31);
    world.turn(&new, "rm shared").await;
    assert_eq!(stored(), "text-shared-end\n");
    assert!(matches!(old.diff(None).await, Err(Error::NotFound(_))));
    profile.delete_session(new.id()).await.unwrap();
    assert_eq!(world.stored_bytes(), 0);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_moved_store_is_closed_to_commands_and_file_tools() {
    let world = World::new().await;
    world.write("a", "text-to-keep");
    let beside = world.root.join("saved");
    let builder =
        world.bare().set("checkpoints.dir", beside.display()).set("sandbox.writable", world.root.display());
    let command = json!({"command": "cat ../saved/*/*/objects-*; rm -rf ../saved/*; echo tried"});
    let result = world.call_with(builder, "terminal", command).await.text;
    assert!(result.contains("tried") && !result.contains("text-to-keep"), "{result}");
    assert_has!(world.sh("grep -rc text-to-keep ../saved"), "objects-0:1");

    let within = world.workspace.join("saved");
    let builder = || world.bare().set("checkpoints.dir", within.display());
    let write = world.call_with(builder(), "write_file", json!({"path": "saved/x", "content": "x"})).await;
    assert_has!(write.text, "checkpoints, which tools may not touch");
    assert!(world.call_with(builder(), "terminal", json!({"command": "ls saved"})).await.failed);
    assert!((1..2000).contains(&bytes_in(&within)), "the store does not save itself");
}

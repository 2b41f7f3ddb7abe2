//! Tests that profiles share the model, checks, loaded sessions and the home's files fairly.

use std::fs::File;

use futures_util::FutureExt;
use futures_util::future::join_all;
use sedulo::{Goal, GoalStatus, MemoryTarget, Runtime, Session};

use crate::support::{Answer, World, eventually, soon};

async fn open(world: &World, runtime: &Runtime, profile: &str) -> Session {
    soon(runtime.profile(profile).unwrap().open_session(&world.workspace)).await.unwrap()
}

#[tokio::test]
async fn a_freed_model_slot_goes_to_the_profile_that_has_none() {
    let world = World::new().await;
    let runtime = world.builder().set("model.max_concurrency", 2).build().await.unwrap();
    for _ in 0..20 {
        drop(open(&world, &runtime, "ann").await.send("ann").await.unwrap());
    }
    let _held = world.server.next("main").await;
    let mut call = world.server.next("main").await;
    drop(open(&world, &runtime, "bob").await.send("bob").await.unwrap());
    // Bob's call may still be on its way to the queue when the first slots are freed.
    let mut passed_over = 0;
    while call.last_text() != "bob" {
        call.answer(Answer::text("Done.")).await;
        (call, passed_over) = (world.server.next("main").await, passed_over + 1);
    }
    assert!(passed_over < 10, "{passed_over}");
}

#[tokio::test]
async fn a_check_does_not_wait_for_the_endless_checks_of_another_profile() {
    let world = World::new().await;
    world.server.always(|_| Answer::text("Done."));
    let runtime = world.builder().set("runtime.max_concurrent_checks", 1).build().await.unwrap();
    for _ in 0..3 {
        let goal = Goal::new("wait").check("echo >> started; sleep 600");
        drop(open(&world, &runtime, "ann").await.start_goal(goal).await.unwrap());
    }
    eventually(|| world.workspace.join("started").exists()).await;
    let goal = Goal::new("pass").check("true").without_judge().without_audit();
    let running = open(&world, &runtime, "bob").await.start_goal(goal).await.unwrap();
    assert_eq!(soon(running).await.unwrap().status, GoalStatus::Done);
    assert_eq!(world.read("started"), "\n");
}

#[tokio::test]
async fn a_profile_that_opens_many_sessions_unloads_its_own() {
    let world = World::new().await;
    let runtime = world.builder().set("runtime.max_live_sessions", 6).build().await.unwrap();
    let bob = open(&world, &runtime, "bob").await;
    let (id, mut events) = (bob.id().clone(), bob.events());
    drop(bob);
    for _ in 0..12 {
        open(&world, &runtime, "ann").await;
    }
    // The events of a session with no handle end when it is unloaded.
    while let Some(event) = events.next().now_or_never() {
        assert!(event.is_some(), "{id} was unloaded");
    }
}

#[tokio::test]
async fn a_profile_whose_files_are_locked_holds_up_no_other() {
    let world = World::new().await;
    world.server.always(|_| Answer::text("Hello."));
    let runtime = world.builder().build().await.unwrap();
    let [ann, bob] = ["ann", "bob"].map(|name| runtime.profile(name).unwrap());
    ann.memory().add(MemoryTarget::User, "First.").await.unwrap();
    // These are the locks that another process holds while it changes Ann's files.
    let run = world.home.join("run");
    let mut locks = run.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let own = locks.find(|path| path.file_name().unwrap().to_string_lossy().starts_with("changes-")).unwrap();
    let (own, home) = (File::open(own).unwrap(), File::open(run.join("changes.lock")).unwrap());
    bob.memory().list().await.unwrap();
    own.lock().and_then(|()| home.lock_shared()).unwrap();

    // Each of these occupies a thread while it waits.
    let (memory, changes) = (ann.memory(), ann.changes());
    let mut lists = Box::pin(join_all((0..60).map(|_| changes.list(None, 1))));
    let mut adding = Box::pin(memory.add(MemoryTarget::User, "Second."));
    assert!((&mut lists).now_or_never().is_none() && (&mut adding).now_or_never().is_none());
    soon(bob.memory().add(MemoryTarget::User, "Bob's.")).await.unwrap();
    assert_eq!(soon(open(&world, &runtime, "bob").await.ask("hi")).await.unwrap().text, "Hello.");
    assert!((&mut adding).now_or_never().is_none());

    own.unlock().and_then(|()| home.unlock()).unwrap();
    assert!(soon(adding).await.is_ok() && soon(lists).await.iter().all(Result::is_ok));
    assert_eq!(memory.list().await.unwrap().len(), 2);
}

#[tokio::test]
async fn profiles_that_write_at_once_from_two_runtimes_lose_nothing() {
    let world = World::new().await;
    let runtimes = [world.bare().build().await.unwrap(), world.bare().build().await.unwrap()];
    let names = ["ann", "bob", "cy"];
    let add = async |number: usize| {
        let profile = runtimes[number % 2].profile(names[number % 3]).unwrap();
        profile.memory().add(MemoryTarget::User, &format!("Fact {number}.")).await.unwrap();
    };
    soon(join_all((0..30).map(add))).await;
    for profile in names.map(|name| runtimes[0].profile(name).unwrap()) {
        let (entries, changes) = (profile.memory().list().await, profile.changes().list(None, 99).await);
        assert_eq!((entries.unwrap().len(), changes.unwrap().len()), (10, 10));
    }
}

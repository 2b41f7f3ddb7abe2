//! Tests how many reviews run at once, and that those which save at the same moment lose nothing.

use futures_util::future::join_all;
use sedulo::{Profile, ReviewOutcome, RuntimeBuilder};
use serde_json::json;

use crate::support::{Answer, World, remember, skill_text, soon};

async fn eager_profile(builder: RuntimeBuilder) -> Profile {
    builder.set("memory.nudge_interval", 1).build().await.unwrap().profile("default").unwrap()
}

/// Has this many sessions call the model at the same time, and then answers them all.
async fn burst(world: &World, profile: &Profile, sessions: usize) {
    world.server.sometimes(|_| None);
    let turns = (0..sessions)
        .map(async |_| profile.open_session(&world.workspace).await.unwrap().ask("hi").await.unwrap());
    let answering = async {
        let held = join_all((0..sessions).map(|_| world.server.next("main"))).await;
        join_all(held.into_iter().map(|call| call.answer(Answer::text("Hello.")))).await
    };
    tokio::join!(soon(join_all(turns)), answering);
}

/// Asserts that exactly this many reviews run, and that the next one starts when one of them ends.
async fn assert_running(world: &World, profile: &Profile, count: usize) {
    let mut held = join_all((0..count).map(|_| world.server.next("review"))).await;
    // A user's turn gets through meanwhile, which also gives any further review the time to start.
    world.server.sometimes(|seen| (seen.purpose() == "main").then(|| Answer::text("Hello.")));
    soon(profile.open_session(&world.workspace).await.unwrap().ask("hi")).await.unwrap();
    assert_eq!(world.server.seen("review").len(), count);
    held.pop().unwrap().answer(Answer::text("Nothing to save.")).await;
    world.server.next("review").await;
}

#[tokio::test]
async fn reviews_use_three_quarters_of_the_load_that_the_server_has_just_borne() {
    let world = World::new().await;
    let profile = eager_profile(world.learning()).await;
    burst(&world, &profile, 40).await;
    assert_running(&world, &profile, 30).await;
}

#[tokio::test]
async fn no_more_reviews_run_than_usual_after_the_server_has_refused_a_call() {
    let world = World::new().await;
    let builder = world.learning().set("model.max_retries", 0);
    let profile = eager_profile(builder).await;
    world.server.queue([Answer::error(429, "Slow down.")]);
    let _ = soon(profile.open_session(&world.workspace).await.unwrap().ask("hi")).await;
    burst(&world, &profile, 40).await;
    assert_running(&world, &profile, 16).await;
}

#[tokio::test]
async fn a_self_hosted_server_of_unknown_capacity_gets_few_reviews() {
    let world = World::new().await;
    world.server.page("/props?model=default", json!({"default_generation_settings": {"n_ctx": 32768}}));
    let profile = eager_profile(world.learning()).await;
    burst(&world, &profile, 24).await;
    assert_running(&world, &profile, 4).await;
}

#[tokio::test]
async fn reviews_that_save_together_each_get_a_change_of_their_own() {
    const REVIEWS: usize = 16;
    let world = World::new().await;
    let slots = String::from_iter((0..REVIEWS).map(|number| format!("Slot {number} is empty.\n")));
    world.put_own("learned/slots/SKILL.md", skill_text("slots", "Has slots.", &slots));
    let profile = eager_profile(world.learning().set("learning.schedule", "on_request")).await;
    burst(&world, &profile, REVIEWS).await;
    let sessions = profile.sessions(None, REVIEWS).await.unwrap().into_iter();
    let reviews = sessions.map(|session| {
        let profile = profile.clone();
        tokio::spawn(async move { profile.review(&session.id).await.unwrap() })
    });
    let reviews = Vec::from_iter(reviews);
    let all_answer = async |answer: fn(usize) -> Answer| {
        let held = join_all((0..REVIEWS).map(|_| world.server.next("review"))).await;
        join_all(held.into_iter().enumerate().map(|(number, call)| call.answer(answer(number)))).await
    };
    all_answer(|number| Answer::call("memory", remember(&format!("Owns {number} hats.")))).await;
    all_answer(|_| Answer::call("skill_view", json!({"name": "slots"}))).await;
    // Two reviews want each slot, and the later one must find that it is taken.
    all_answer(|number| {
        let [old, new] = ["empty", "taken"].map(|state| format!("Slot {} is {state}.", number / 2));
        Answer::call(
            "skill_manage",
            json!({"action": "patch", "name": "slots", "old_string": old, "new_string": new}),
        )
    })
    .await;
    let last = all_answer(|_| Answer::text("Saved.")).await;
    soon(join_all(reviews)).await;

    assert_eq!(last.iter().filter(|seen| seen.last_text().starts_with("Done: ")).count(), REVIEWS / 2);
    assert_eq!(world.read_own("learned/slots/SKILL.md").matches("is taken").count(), REVIEWS / 2);
    assert_eq!(profile.memory().list().await.unwrap().len(), REVIEWS);
    let changes = profile.changes().list(None, 100).await.unwrap();
    let of_memory = changes.iter().find(|change| change.paths.iter().all(|path| path.ends_with("USER.md")));
    profile.changes().undo(of_memory.unwrap().id).await.unwrap();
    assert_eq!(profile.memory().list().await.unwrap().len(), REVIEWS - 1);
}

#[tokio::test]
async fn a_backlog_is_fetched_while_an_earlier_review_still_runs() {
    const SESSIONS: usize = 80;
    let world = World::new().await;
    let builder =
        || world.learning().set("memory.nudge_interval", 1).set("runtime.max_concurrent_reviews", 2);
    let runtime = builder().build().await.unwrap();
    burst(&world, &runtime.profile("default").unwrap(), SESSIONS).await;
    let interrupted = [world.server.next("review").await, world.server.next("review").await];
    runtime.shutdown(std::time::Duration::from_secs(60)).await.unwrap();
    drop(interrupted);

    let profile = eager_profile(builder()).await;
    let answering = async {
        let slow = world.server.next("review").await;
        for _ in 1..SESSIONS {
            world.server.answer("review", Answer::text("Nothing to save.")).await;
        }
        slow.answer(Answer::text("Nothing to save.")).await
    };
    let reviews = tokio::join!(profile.finish_reviews(), answering).0.unwrap();
    assert_eq!(reviews.iter().filter(|review| review.outcome == ReviewOutcome::Finished).count(), SESSIONS);
}

//! Tests that a user's correction is reviewed when its session ends, however short that was.

use std::time::Duration;

use sedulo::testing::ManualClock;
use sedulo::{EventKind, Purpose, Reply};

use crate::support::{Agent, Answer, DAY, Ran, World, assert_has, remember, soon, until};

async fn say(agent: &Agent, messages: &[&str]) {
    for message in messages {
        agent.script(Purpose::Main, [Reply::text("ok")]);
        soon(agent.session.ask(*message)).await.unwrap();
    }
}

/// Closes the session, and gives the number of reviews that this led to.
async fn close(agent: &Agent) -> usize {
    let before = agent.model.requests(Purpose::Review).len();
    agent.script(Purpose::Review, [Reply::text("Nothing to save.")]);
    agent.session.close().await.unwrap();
    agent.profile.finish_reviews().await.unwrap();
    agent.model.requests(Purpose::Review).len() - before
}

#[tokio::test]
async fn closing_reviews_a_correction_once_and_nothing_else() {
    let world = World::new().await;
    let agent = world.learning_agent(world.bare()).await;
    for (messages, reviews) in [
        (&["Indent it", "No, with tabs."][..], 1),
        (&["Indent it", "Tabs, not spaces.", "Thanks"], 1),
        (&["Indent it", "Please don’t touch the tests"], 1),
        (&["Rück es ein", "Bitte immer mit Tabs"], 1),
        (&["缩进", "不要用空格"], 1),
        (&["Indent it", "Thanks. Now add a note to the notebook."], 0),
        (&["Never mind the tests"], 0),
    ] {
        let agent = agent.next_session().await;
        say(&agent, messages).await;
        assert_eq!(close(&agent).await, reviews, "{messages:?}");
        say(&agent, &["And the other file"]).await;
        assert_eq!(close(&agent).await, 0, "{messages:?}");
    }
}

#[tokio::test]
async fn a_session_that_is_deleted_is_not_reviewed() {
    let world = World::new().await;
    let agent = world.learning_agent(world.bare()).await;
    say(&agent, &["Indent it", "No, with tabs."]).await;
    agent.profile.delete_session(agent.session.id()).await.unwrap();
    agent.profile.finish_reviews().await.unwrap();
    assert_eq!(agent.model.requests(Purpose::Review).len(), 0);
}

#[tokio::test]
async fn a_session_that_is_never_closed_is_reviewed_when_it_unloads_or_after_a_shutdown() {
    let (world, clock) = (World::new().await, ManualClock::new());
    let agent = world.learning_agent(world.bare().clock(clock.clone())).await;
    let mut events = agent.session.events();
    say(&agent, &["Indent it", "No, with tabs."]).await;
    agent.script(Purpose::Review, [Reply::text("Nothing to save.")]);
    world.let_time_pass(&agent.runtime, &clock, Duration::from_secs(600)).await;
    assert_eq!(until!(events, EventKind::ReviewFinished(review) => review.turns), (1, 2));

    say(&agent, &["Always sort them"]).await;
    agent.runtime.shutdown(DAY).await.unwrap();
    let agent = world.learning_agent(world.bare().clock(clock)).await;
    agent.script(Purpose::Review, [Reply::text("Nothing to save.")]);
    assert_eq!(agent.profile.finish_reviews().await.unwrap()[0].turns, (3, 3));
}

#[tokio::test]
async fn a_chat_of_two_turns_learns_its_correction_when_the_user_leaves() {
    let world = World::new().await.with_reviews();
    world.server.always(|seen| match seen.purpose() {
        "review" if !seen.follows_tool() => Answer::call("memory", remember("Indents with tabs.")),
        _ => Answer::text("ok"),
    });
    world.write("../typed", "Indent it\nNo, I use tabs.\n");
    let typed = std::fs::File::open(world.root.join("typed")).unwrap();
    let script = format!("cat | {} chat", env!("CARGO_BIN_EXE_sedulo"));
    Ran::of(world.program("sh").args(["-c", &script]).stdin(typed)).await.exited(0);
    assert_has!(world.run(&["memory", "list"]).await.out, "Indents with tabs.");
}

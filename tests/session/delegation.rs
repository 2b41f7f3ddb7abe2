//! Tests the sub-agents that `delegate_task` starts.

use sedulo::{Budget, Decision, Goal, GoalStatus};
use serde_json::json;

use crate::support::{Answer, Seen, World, assert_has, soon};

fn is_child(seen: &Seen) -> bool {
    seen.messages()[1]["content"].as_str().unwrap().starts_with("CHILD")
}

/// Scripts a parent that delegates once and then repeats the tool's result. The test itself answers the sub-agents.
fn parent_delegates(world: &World, tasks: usize) {
    world.server.sometimes(move |seen| match seen.purpose() {
        "judge" => Some(Answer::verdict("continue", "more")),
        "main" if is_child(seen) => None,
        _ if seen.follows_tool() => Some(Answer::text(seen.last_text())),
        _ => {
            let tasks = Vec::from_iter((1..=tasks).map(|number| json!({"goal": format!("CHILD {number}")})));
            Some(Answer::call("delegate_task", json!({"tasks": tasks, "context": "Shared."})))
        }
    });
}

#[tokio::test]
async fn children_run_in_parallel_with_a_fresh_context_and_start_no_review() {
    let world = World::new().await;
    parent_delegates(&world, 2);
    let runtime = world
        .learning()
        .set("memory.nudge_interval", 0)
        .set("skills.creation_nudge_interval", 2)
        .build()
        .await
        .unwrap();
    let (profile, session) =
        (runtime.profile("default").unwrap(), runtime.open_session(&world.workspace).await.unwrap());
    let running = session.send("PARENT's secret").await.unwrap();
    let both = [world.server.next("main").await, world.server.next("main").await];
    for child in &both {
        assert!(
            child.messages().len() == 2
                && child.last_text().ends_with("Shared.")
                && !child.body.contains("secret")
        );
        assert!(!child.body.contains("\"delegate_task\"") && !child.body.contains("\"name\":\"memory\""));
    }
    world.server.always(|seen| match (is_child(seen), seen.messages().len()) {
        (true, 4) => Answer::call("delegate_task", json!({"goal": "CHILD of a child"})),
        (true, _) => {
            Answer::text(&format!("{} is done", &seen.messages()[1]["content"].as_str().unwrap()[..7]))
        }
        (false, _) => Answer::text(seen.last_text()),
    });
    for child in both {
        child.answer(Answer::call("skills_list", "{}")).await;
    }
    let turn = soon(running).await.unwrap();
    assert_has!(turn.text, "Task 1", "CHILD 1 is done", "CHILD 2 is done");
    assert_eq!((turn.model_calls, world.server.seen("main").len()), (2, 8));
    assert!(turn.usage.input_tokens > world.server.seen("main")[0].body.len() as u64 / 4 * 6);
    profile.finish_reviews().await.unwrap();
    assert!(world.server.seen("review").is_empty());
    assert_eq!(profile.unreviewed_sessions().await.unwrap(), [session.id().clone()]);
    assert_eq!(profile.sessions(None, 9).await.unwrap().len(), 1);
}

#[tokio::test]
async fn children_stop_when_their_parent_does() {
    let world = World::new().await;
    parent_delegates(&world, 2);
    let session = world.session().await;
    let _running = session.send("go").await.unwrap();
    let (thinking, working) = (world.server.next("main").await, world.server.next("main").await);
    let mut tether = world.tether("pipe");
    working.answer(Answer::shell("exec > pipe; echo; sleep 600")).await;
    tether.started().await;
    session.cancel().await.unwrap();
    thinking.abandoned().await;
    tether.all_ended().await;
}

#[tokio::test]
async fn children_draw_on_the_parents_budget() {
    let world = World::new().await;
    parent_delegates(&world, 1);
    let running =
        world.session().await.start_goal(Goal::new("go").budget(Budget::new().tokens(10_000))).await.unwrap();
    let child = world.server.next("main").await;
    world.server.always(|seen| {
        if seen.purpose() == "judge" {
            Answer::verdict("continue", "more")
        } else {
            Answer::call("skills_list", "{}")
        }
    });
    child.answer(Answer::call("skills_list", "{}")).await;
    let outcome = soon(running).await.unwrap();
    assert_eq!(outcome.status, GoalStatus::OutOfBudget);
    assert!((10_000..15_000).contains(&outcome.usage.total()), "{outcome:?}");
}

#[tokio::test]
async fn children_are_limited_in_number_and_may_do_no_more_than_their_parent() {
    let world = World::new().await;
    parent_delegates(&world, 17);
    assert_has!(soon(world.session().await.ask("go")).await.unwrap().text, "may start 16");

    parent_delegates(&world, 1);
    let builder = world.builder().hook(crate::support::deciding(|call| {
        if call.tool == "terminal" { Decision::Ask } else { Decision::Allow }
    }));
    let session = world.open(builder).await;
    let (mut approvals, _running) = (session.approvals(), session.send("go").await.unwrap());
    world.server.answer("main", Answer::shell("touch ran")).await;
    assert_eq!(&soon(approvals.next()).await.unwrap().request.session, session.id());
    assert_has!(world.server.next("main").await.last_text(), "denied");
}

#[tokio::test]
async fn finished_answers_are_delivered_when_a_sibling_outlasts_the_timeout() {
    let world = World::new().await;
    parent_delegates(&world, 4);
    let builder = world.builder().set("agent.tool_timeout", 2).set("delegation.max_concurrent_children", 2);
    let running = world.open(builder).await.send("go").await.unwrap();
    let mut both = [world.server.next("main").await, world.server.next("main").await];
    both.sort_by_key(|child| child.last_text().to_owned());
    let [slow, quick] = both;
    quick.answer(Answer::text("The ANSWER.")).await;
    // The second task's place is free for the third, although the first has not ended.
    let third = world.server.next("main").await;
    let text = soon(running).await.unwrap().text;
    assert_has!(text, "Task 1 was stopped", "The ANSWER.", "Task 3 was stopped", "Task 4 was not started");
    slow.abandoned().await;
    third.abandoned().await;
}

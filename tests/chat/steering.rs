//! A line that is typed while the agent works reaches the running turn.

use serde_json::json;

use super::terminal::Terminal;
use crate::support::{Answer, World, assert_has};

#[tokio::test]
async fn a_line_typed_during_a_turn_reaches_the_models_next_call() {
    let world = World::new().await;
    world.write("a.txt", "text");
    let terminal = Terminal::chat(&world, &[]).await;
    terminal.enter("work");
    let request = world.server.next("main").await;
    terminal.enter("use tabs");
    terminal.shows("the agent reads this at its next step").await;
    request.answer(Answer::call("read_file", json!({"path": "a.txt"}))).await;

    let next = world.server.answer("main", Answer::text("With tabs.")).await;
    assert_has!(next.last_text(), "use tabs");
    next.assert_calls_are_paired();
    terminal.shows("With tabs.").await;
    terminal.is_idle().await;
    terminal.leave().await;
    assert_eq!(world.server.seen("main").len(), 2);
}

#[tokio::test]
async fn the_error_of_a_steered_turn_is_shown_once() {
    let world = World::new().await;
    let terminal = Terminal::chat(&world, &[]).await;
    terminal.enter("work");
    let request = world.server.next("main").await;
    terminal.enter("use tabs");
    terminal.shows("next step").await;
    request.answer(Answer::text("Working.")).await;
    world.server.answer("main", Answer::error(400, "REFUSED")).await;
    terminal.shows("REFUSED").await;
    assert_eq!(terminal.leave().await.matches("REFUSED").count(), 1);
}

#[tokio::test]
async fn a_goal_can_be_steered_given_a_criterion_paused_and_resumed() {
    let world = World::new().await;
    let terminal = Terminal::chat(&world, &[]).await;
    terminal.enter("/goal work");
    let request = world.server.next("main").await;
    terminal.enter("one more thing\r/subgoal be neat");
    terminal.shows("criterion added").await;
    request.answer(Answer::text("Worked.")).await;
    assert_has!(world.server.answer("main", Answer::text("Noted.")).await.last_text(), "one more thing");

    let judge = world.server.next("judge").await;
    terminal.enter("/goal pause");
    judge.abandoned().await;
    terminal.shows("/goal resume goes on").await;
    terminal.enter("/goal resume");
    assert_has!(world.server.next("main").await.last_text(), "resumes", "be neat");
}

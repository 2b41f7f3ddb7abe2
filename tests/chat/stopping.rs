//! Esc and Ctrl-C stop whatever runs, and the chat goes on.

use serde_json::json;

use super::terminal::{CTRL_C, ESC, Terminal};
use crate::support::{Answer, World};

#[tokio::test]
async fn esc_and_ctrl_c_stop_a_turn_alone_and_one_after_the_other() {
    let world = World::new().await;
    let terminal = Terminal::chat(&world, &[]).await;
    // The last keys leave an escape sequence unfinished.
    for (round, keys) in (1..).zip([ESC, CTRL_C, "\x1b\x03", "\x1b\x1b", "\x1b[\x03"]) {
        terminal.enter("work");
        let mut request = world.server.next("main").await;
        request.begin(Answer::unfinished([json!({"content": format!("Round {round}")})])).await;
        terminal.shows(&format!("Round {round}")).await;
        terminal.press(keys);
        request.abandoned().await;
        terminal.until("a cancelled turn", |screen| screen.matches("was cancelled").count() == round).await;
        terminal.is_idle().await;
    }
    terminal.leave().await;
}

#[tokio::test]
async fn ctrl_c_after_esc_has_stopped_the_turn_does_not_leave() {
    let world = World::new().await;
    let terminal = Terminal::chat(&world, &[]).await;
    let mut tether = world.tether("pipe");
    terminal.enter("!exec 3>pipe; echo >&3; sleep 100");
    tether.started().await;
    terminal.enter("work");
    let request = world.server.next("main").await;
    terminal.press(ESC);
    request.abandoned().await;
    tether.all_ended().await;
    terminal.shows("was cancelled").await;
    terminal.press(CTRL_C);
    terminal.enter("go on");
    world.server.answer("main", Answer::text("Still here.")).await;
    terminal.shows("Still here.").await;
}

#[tokio::test]
async fn esc_ends_the_agents_command_and_keeps_what_is_being_typed() {
    let world = World::new().await;
    let terminal = Terminal::chat(&world, &["--no-sandbox"]).await;
    let mut tether = world.tether("pipe");
    terminal.enter("work");
    world.server.answer("main", Answer::shell("exec 3>pipe; echo >&3; sleep 100")).await;
    tether.started().await;
    terminal.press("half typed\x1b");
    tether.all_ended().await;
    let screen = terminal.shows("    interrupted\n  the turn was cancelled").await;
    assert!(!screen.contains("error"), "{screen}");
    terminal.shows("> half typed").await;
}

#[tokio::test]
async fn stopping_at_a_question_is_not_a_denial_that_the_model_works_around() {
    let world = World::new().await;
    let mut command = world.command(&["chat"]);
    command.env("SEDULO_APPROVALS__ASK", "write_file");
    let terminal = Terminal::start(command);
    terminal.is_idle().await;
    terminal.enter("work");
    world.server.answer("main", Answer::call("write_file", json!({"path": "a", "content": "x"}))).await;
    terminal.shows("[y/N]").await;
    terminal.press("\x1b\x03");
    terminal.shows("write_file a: not run\n  the turn was cancelled").await;
    terminal.leave().await;
    assert_eq!(world.server.seen("main").len(), 1);
    assert!(!world.workspace.join("a").exists());
}

#[tokio::test]
async fn when_nothing_runs_ctrl_c_clears_the_line_then_warns_and_then_leaves() {
    let world = World::new().await;
    let terminal = Terminal::chat(&world, &[]).await;
    terminal.press("unwanted");
    terminal.shows("> unwanted").await;
    terminal.press(CTRL_C);
    assert!(!terminal.is_idle().await.contains("unwanted"));
    terminal.press(CTRL_C);
    terminal.shows("Ctrl-C again").await;
    terminal.press(CTRL_C);
    terminal.shows("To go on").await;
}

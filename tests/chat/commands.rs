//! The commands that start with `/` or `!`.

use serde_json::json;
use vt100::Color;

use super::terminal::{Terminal, UP};
use crate::support::{Answer, World, assert_has, skill_text};

#[tokio::test]
async fn diff_shows_the_changes_and_rewind_takes_them_back() {
    let world = World::new().await;
    world.write("a.txt", "title\none\n");
    let terminal = Terminal::chat(&world, &[]).await;
    for (old, new) in [("one", "two"), ("two", "three")] {
        terminal.enter("edit");
        let edit = json!({"path": "a.txt", "old_string": old, "new_string": new});
        world.server.answer("main", Answer::call("patch", edit)).await;
        world.server.answer("main", Answer::text(&format!("Now {new}."))).await;
        assert_has!(
            terminal.shows(&format!("Now {new}.")).await,
            &format!("     title\n    -{old}\n    +{new}")
        );
        terminal.is_idle().await;
    }
    terminal.enter("/diff");
    terminal.shows("\n title\n-one\n+three").await;
    assert_eq!(
        [terminal.colour_of("--- a/a.txt"), terminal.colour_of("+three")],
        [Color::Default, Color::Idx(2)]
    );
    terminal.enter("/diff 2");
    terminal.shows("\n title\n-two\n+three").await;

    for (round, (line, text)) in
        (1..).zip([("/rewind 1", "two"), ("/rewind --undo", "three"), ("/rewind", "one")])
    {
        terminal.enter(line);
        terminal.until("a rewind", |screen| screen.matches("Rewound 1 file").count() == round).await;
        assert_eq!(world.read("a.txt"), format!("title\n{text}\n"));
    }
}

#[tokio::test]
async fn model_changes_the_model_between_turns_and_the_session_keeps_it() {
    let world = World::new().await;
    let terminal = Terminal::chat(&world, &["--model", "first"]).await;
    terminal.enter("/model\rhi");
    terminal.shows("The model is first.").await;
    let request = world.server.next("main").await;
    terminal.enter("/model second");
    terminal.shows("cannot change in the middle of a turn").await;
    assert_eq!(request.answer(Answer::text("Hello.")).await.json["model"], "first");
    terminal.is_idle().await;

    terminal.enter("/model second");
    terminal.shows("\nsecond · ").await;
    terminal.enter("again");
    assert_eq!(world.server.answer("main", Answer::text("Again.")).await.json["model"], "second");
    terminal.shows("Again.").await;
    assert!(!terminal.leave().await.contains("--model"));
    assert_has!(Terminal::chat(&world, &["--session", "last"]).await.is_idle().await, "\nsecond · ");
}

#[tokio::test]
async fn a_skill_is_completed_started_with_its_arguments_and_recalled_as_it_was_typed() {
    let world = World::new().await;
    world.write(
        ".claude/skills/ship/SKILL.md",
        skill_text("ship", "Ships the build.", "Deploy to <$ARGUMENTS>."),
    );
    let terminal = Terminal::chat(&world, &[]).await;
    terminal.enter("/shop it");
    terminal.shows("`/shop it` is not a command").await;
    terminal.press("/sh");
    terminal.shows("Ships the build.").await;
    terminal.enter("\tstaging now");
    assert_has!(
        world.server.answer("main", Answer::text("Shipped.")).await.last_text(),
        "Deploy to <staging now>."
    );
    terminal.shows("Shipped.").await;
    terminal.leave().await;

    let terminal = Terminal::chat(&world, &["--session", "last"]).await;
    terminal.press(UP);
    let screen =
        terminal.until("the line twice", |screen| screen.matches("> /ship staging now").count() == 2).await;
    assert!(!screen.contains("Deploy to"), "{screen}");
}

#[tokio::test]
async fn the_output_of_the_users_own_command_goes_with_the_next_message() {
    let world = World::new().await;
    let terminal = Terminal::chat(&world, &[]).await;
    terminal.enter("!echo $((6 * 7)); exit 3");
    terminal.shows("42\n  exit code 3").await;
    terminal.is_idle().await;
    terminal.enter("why?");
    assert_has!(world.server.next("main").await.last_text(), "why?", "exit code 3.\n42");
}

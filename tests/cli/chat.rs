//! Tests `sedulo chat` through a pipe. The tests on a terminal are in `tests/chat`.

use std::fs::File;

use serde_json::json;

use crate::support::{Answer, Ran, World, assert_has, remember};

async fn piped(world: &World, lines: &str) -> Ran {
    world.write("../typed.txt", lines);
    Ran::of(world.command(&["chat"]).stdin(File::open(world.root.join("typed.txt")).unwrap())).await
}

/// Scripts a model that answers with escape sequences, a judge that agrees, and a review that saves one fact.
fn agreeable(world: &World) {
    world.server.always(|seen| match seen.purpose() {
        "judge" if seen.body.contains("The wish") => {
            Answer::text(&json!({"goal": "DRAFTED", "checks": ["true"]}).to_string())
        }
        "judge" => Answer::verdict("done", "fine"),
        "review" if !seen.follows_tool() => Answer::call("memory", remember("Likes tea.")),
        _ => Answer::text("An \u{1B}]0;title\u{7}\u{1B}[31manswer."),
    });
}

#[tokio::test]
async fn piped_lines_run_one_after_another_and_escape_sequences_are_removed() {
    let world = World::new().await;
    agreeable(&world);
    let long = "word ".repeat(900);
    let ran = piped(&world, &format!("hi\n/etc/hosts is odd\n{long}\n{long}\n/review\n/memory\n/undo\n/skills\n/compact\n/usage\n/help\n/quit\nunsent")).await.exited(0);
    assert_eq!((ran.out.matches("An answer.\n").count(), world.server.seen("main").len()), (4, 4));
    assert_has!(ran.out, "- Likes tea.");
    assert_has!(
        ran.err,
        "learned: Memory updated",
        "Undid change 1",
        "No skills yet",
        "made room",
        "of 128000 tokens",
        "/subgoal",
        "chat --session"
    );
    assert!(!ran.out.contains('\u{1B}') && !ran.err.contains('\u{1B}'));
    assert_has!(piped(&world, "/gaol x\nstill here").await.exited(1).err, "`/gaol x` is not a command");
}

#[tokio::test]
async fn a_goal_that_begins_like_a_subcommand_is_a_goal_and_a_draft_needs_consent() {
    let world = World::new().await;
    agreeable(&world);
    let lines = "/goal pause the user's music with --force --check 'test 1 = 1' --done-when quiet\n/goal status\n\
        /goal statuses\n/goal drafting\n/goal draft tidy up\nn\n/goal draft tidy up\ny\n/goal clear\n/goal";
    let ran = piped(&world, lines).await.exited(0);
    let goals =
        world.server.seen("main").into_iter().map(|seen| seen.last_text().lines().next().unwrap().to_owned());
    assert_eq!(
        Vec::from_iter(goals),
        ["Goal: pause the user's music with --force", "Goal: statuses", "Goal: drafting", "Goal: DRAFTED"]
    );
    assert_has!(
        ran.err,
        "check: test 1 = 1\n  done when: quiet\nturn 1/20, done",
        "Start this goal?",
        "There is no goal"
    );
}

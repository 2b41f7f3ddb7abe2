//! Tests that the model is told when memory or instructions differ from those in its system prompt.

use sedulo::{Goal, MemoryTarget, Session};

use crate::support::{Answer, World, assert_has, remember, skill_text, soon};

async fn world() -> World {
    let world = World::new().await;
    world.server.always(|_| Answer::text("So."));
    world.write("AGENTS.md", "Run make check.\nNever push.");
    world.put_own("AGENT.md", "Speak like a sailor.");
    world.put_own("memories/USER.md", "Likes tea.\n§\nLives in Oslo.");
    world.put_own("memories/MEMORY.md", "# Setup\n- Uses fish.\n- Port 80.");
    world.put("skills/one/SKILL.md", skill_text("one", "One.", "Steps."));
    world
}

fn last_text(world: &World) -> String {
    world.server.seen("main").pop().unwrap().last_text().to_owned()
}

/// Sends a message, and gives all that the model got with it.
async fn told(world: &World, session: &Session) -> String {
    soon(session.ask("go")).await.unwrap();
    last_text(world)
}

#[tokio::test]
async fn a_resumed_session_is_told_once_and_keeps_its_prefix() {
    let world = world().await;
    let session = world.session().await;
    assert_eq!(told(&world, &session).await, "go");
    session.close().await.unwrap();
    let resume = async || {
        world.run(&["ask", "--session", session.id().as_str(), "again"]).await.exited(0);
        last_text(&world)
    };
    assert_eq!(resume().await, "again");

    world.write("AGENTS.md", "Run make check.");
    world.put_own("AGENT.md", "");
    world.run(&["memory", "remove", "--target", "user", "Oslo"]).await.exited(0);
    world.put_own("memories/MEMORY.md", "# Setup\n- Uses fish.\n- Port 81.\n§\nTests are slow.");
    let text = resume().await;
    assert_has!(
        text,
        "AGENTS.md, in place of any earlier text\nRun make check.",
        "(AGENT.md)\nThe file is gone or empty",
        "Removed from USER.md, and no longer to be relied on\nLives in Oslo.\n",
        "relied on\n- Port 80.\n",
        "Added to MEMORY.md\n- Port 81.\n§\nTests are slow.",
    );
    assert!(text.ends_with("again") && !text.contains("tea"), "{text}");
    assert_eq!(resume().await, "again");

    // Going back to what the system prompt says is a change too.
    world.put_own("AGENT.md", "Speak like a sailor.");
    assert_has!(resume().await, "like a sailor");
    for pair in world.server.seen("main").windows(2) {
        assert!(pair[1].messages().starts_with(pair[0].messages()));
    }
}

#[tokio::test]
async fn a_loaded_session_is_told_too_but_not_of_its_own_edits() {
    let world = world().await;
    let runtime = world.builder().build().await.unwrap();
    let (profile, session) =
        (runtime.profile("default").unwrap(), runtime.open_session(&world.workspace).await.unwrap());
    world.server.always(|seen| match seen.last_text() {
        "I have a dog" => Answer::call("memory", remember("Has a dog.")),
        _ => Answer::text("So."),
    });
    soon(session.ask("I have a dog")).await.unwrap();
    assert_eq!(told(&world, &session).await, "go");

    profile.memory().remove(MemoryTarget::User, "dog").await.unwrap();
    assert_has!(told(&world, &session).await, "relied on\nHas a dog.");
    world.write("AGENTS.md", "Run just test.");
    soon(session.run_goal(Goal::new("the goal").check("true").without_judge())).await.unwrap();
    assert_has!(last_text(&world), "Run just test.", "the goal");

    world.put_own("memories/USER.md", b"caf\xE9");
    profile.memory().list().await.unwrap_err();
    assert_eq!(told(&world, &session).await, "go", "a damaged file has lost no entry");
}

#[tokio::test]
async fn long_instructions_are_told_as_a_diff_which_outlasts_a_summary() {
    let world = world().await;
    let rules: String = (0..400).map(|number| format!("Rule {number} holds.\n")).collect();
    world.write("AGENTS.md", &rules);
    let session = world.session().await;
    world.write("AGENTS.md", rules.replace("Rule 200 holds", "Rule 200 is void"));
    let text = told(&world, &session).await;
    assert!(text.contains("+Rule 200 is void") && text.len() < 600, "{text}");

    for _ in 0..12 {
        soon(session.ask("Many words. ".repeat(300))).await.unwrap();
    }
    soon(session.compact()).await.unwrap();
    assert_eq!(told(&world, &session).await, "go");
    let request = world.server.seen("main").pop().unwrap();
    assert_has!(request.messages()[1]["content"], "So.", "+Rule 200 is void");
    assert!(request.body.matches("Many words.").count() < 12 * 300);
}

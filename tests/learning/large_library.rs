//! Tests that sessions see each edit to a library that is too large to be scanned at every use.

use std::time::Duration;

use sedulo::testing::ManualClock;
use serde_json::json;

use crate::support::{Agent, World, assert_has, skill_text};

/// Opens sessions until the catalog is kept, and gives the last one's prompt.
async fn settled_prompt(agent: &Agent) -> String {
    for _ in 0..2 {
        agent.next_session().await;
    }
    agent.next_session().await.prompt().await
}

#[tokio::test]
async fn an_edit_by_hand_shows_within_three_seconds_in_the_home_and_in_a_project() {
    for is_in_project in [false, true] {
        let (world, clock) = (World::new().await, ManualClock::new());
        let folder =
            if is_in_project { world.workspace.join(".agents/skills") } else { world.own("learned") };
        let agent = world.agent_with(world.bare().clock(clock.clone())).await;
        let write = |name: &str, description: &str| {
            let file = folder.join(name).join("SKILL.md");
            world.write(file.to_str().unwrap(), skill_text(name, description, "Steps."));
        };
        (0..40).for_each(|number| write(&format!("skill-{number}"), "As it was."));
        assert_has!(settled_prompt(&agent).await, "skill-1: As it was.", "skill-2: ");

        write("skill-1", "As it is now.");
        write("added", "It is new.");
        std::fs::remove_dir_all(folder.join("skill-2")).unwrap();
        clock.advance(Duration::from_secs(3));
        let prompt = agent.next_session().await.prompt().await;
        assert_has!(prompt, "skill-1: As it is now.", "added: It is new.");
        assert!(!prompt.contains("skill-2: "), "{prompt}");

        // A skill that is asked for by its name does not even wait that long.
        write("newest", "It is newer.");
        assert_has!(agent.ok("skill_view", json!({"name": "newest"})).await, "It is newer.");
    }
}

#[tokio::test]
async fn an_edit_by_sedulo_shows_at_once_whichever_process_makes_it() {
    let world = World::new().await;
    for name in (0..40).map(|number| format!("skill-{number}")) {
        world.put_own(&format!("learned/{name}/SKILL.md"), skill_text(&name, "As it was.", "Steps."));
    }
    let agent = world.agent().await;
    settled_prompt(&agent).await;
    agent.patch("skill-1", "As it was.", "As it is now.").await;
    assert_has!(agent.next_session().await.prompt().await, "skill-1: As it is now.", "skill-2: ");

    world.run(&["skills", "archive", "skill-2"]).await.exited(0);
    assert!(!agent.next_session().await.prompt().await.contains("skill-2: "));
}

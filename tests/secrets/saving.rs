//! Tests that no secret and no marker enters memory or a skill.

use sedulo::{Purpose, Reply};
use serde_json::json;

use super::{MARKER, PASSWORD, assert_hides, assert_not_stored, private_key, seen, token};
use crate::support::{World, assert_has, remember, skill_text};

#[tokio::test]
async fn a_review_saves_no_secret() {
    let (world, github) = (World::new().await, token("ghp_", 36));
    world.write("api/.env", format!("DB_PASSWORD={PASSWORD}\n"));
    let agent = world.agent().await;
    agent.prompt().await;
    let skill =
        json!({"action": "create", "name": "deploy", "content": skill_text("deploy", "Deploys.", &github)});
    agent.script(
        Purpose::Review,
        [
            Reply::call("memory", remember(&format!("Their token is {github}."))),
            Reply::call("skill_manage", skill),
            Reply::call("memory", remember(&format!("The database takes {PASSWORD}."))),
            Reply::call("memory", remember("The password is in api/.env.")),
            Reply::text("Saved."),
        ],
    );
    agent.profile.review(agent.session.id().clone()).await.unwrap().unwrap();
    assert_eq!(agent.memory().await, ["The password is in api/.env."]);
    assert_eq!(agent.skill_names().await, [""; 0]);
    assert_not_stored(&world, &[&github, PASSWORD]);
}

#[tokio::test]
async fn the_agent_saves_neither_a_secret_nor_a_marker() {
    let world = World::new().await;
    world.write(".env", format!("DB_PASSWORD={PASSWORD}\n"));
    let agent = world.agent().await;
    agent.create("deploy", "Run it.").await;
    let (slack, key) = (token("xoxb-", 40), private_key());
    let url = "https://ann:swordfish@host/repo.git".to_owned();
    for text in [slack.clone(), key.clone(), url, seen(&agent, ".env").await, "[redacted key]".to_owned()] {
        let step = json!({"action": "add", "content": text});
        for (tool, arguments) in [
            ("memory", remember(&text)),
            ("memory", json!({"target": "memory", "operations": [step]})),
            (
                "skill_manage",
                json!({"action": "patch", "name": "deploy", "old_string": "it", "new_string": text}),
            ),
            (
                "skill_manage",
                json!({"action": "write_file", "name": "deploy", "file_path": "scripts/a.sh", "file_content": text}),
            ),
        ] {
            assert_has!(agent.refused(tool, arguments).await, "nothing was saved", "secret");
        }
    }
    assert_eq!(agent.memory().await, [""; 0]);
    assert_not_stored(&world, &[&slack, key.lines().nth(1).unwrap(), "swordfish"]);
}

#[tokio::test]
async fn a_person_is_refused_too_and_a_token_saved_by_hand_stays_out_of_the_prompt() {
    let (world, github) = (World::new().await, token("ghp_", 36));
    let ran = world.run(&["memory", "add", &format!("My token is {github}")]).await.exited(2);
    assert_has!(ran.err, "holds a secret");
    assert_not_stored(&world, &[&github]);

    world.put_own("memories/MEMORY.md", format!("My token is {github}"));
    let prompt = world.agent().await.prompt().await;
    assert_has!(prompt, &format!("My token is {MARKER}"));
    assert_hides(&prompt, &[&github]);
}

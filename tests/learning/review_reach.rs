//! Tests that a review changes only what it was called for and has read.

use sedulo::{MemoryTarget, Purpose, Reply};
use serde_json::{Value, json};

use crate::support::{Agent, World, assert_has, remember, skill_text, tree};

/// Starts an agent whose counter named `interval` makes a review due after each turn.
async fn reviewed_by(world: &World, interval: &str) -> Agent {
    world.put_own("learned/deploy-site/SKILL.md", skill_text("deploy-site", "Deploying.", "Old step."));
    world.learning_agent(world.bare().set(interval, 1)).await
}

/// Runs a turn with this call, and then a review with those. Gives the results of the review's calls.
async fn review(agent: &Agent, (tool, arguments): (&str, Value), calls: Vec<Reply>) -> Vec<String> {
    agent.script(Purpose::Review, calls.into_iter().chain([Reply::text("Done.")]));
    agent.ok(tool, arguments).await;
    agent.profile.finish_reviews().await.unwrap();
    agent.last_review().1
}

fn list() -> (&'static str, Value) {
    ("skills_list", json!({}))
}

fn view() -> Reply {
    Reply::call("skill_view", json!({"name": "deploy-site"}))
}

fn edits() -> Vec<Reply> {
    let edits = [
        json!({"action": "write_file", "name": "deploy-site", "file_path": "references/tides.md", "file_content": "x"}),
        json!({"action": "patch", "name": "Deploy-Site", "old_string": "Old", "new_string": "New"}),
        json!({"action": "delete", "name": "deploy-site"}),
    ];
    edits.map(|edit| Reply::call("skill_manage", edit)).into()
}

#[tokio::test]
async fn a_review_of_skills_takes_nothing_out_of_memory() {
    let world = World::new().await;
    let agent = reviewed_by(&world, "skills.creation_nudge_interval").await;
    agent.profile.memory().add(MemoryTarget::User, "Likes tea.").await.unwrap();
    let remove = json!({"action": "remove", "old_text": "tea"});
    let calls = [
        json!({"target": "user", "action": "remove", "old_text": "tea"}),
        json!({"target": "user", "action": "replace", "old_text": "tea", "content": "Likes gin."}),
        json!({"target": "user", "operations": [{"action": "add", "content": "Likes gin."}, remove]}),
        remember("Likes cake."),
    ];
    let results = review(&agent, list(), calls.map(|call| Reply::call("memory", call)).into()).await;
    results[..3].iter().for_each(|result| assert_has!(result, "a review of skills"));
    assert_eq!(agent.memory().await, ["Likes tea.", "Likes cake."]);
}

#[tokio::test]
async fn a_review_of_memory_changes_no_skill() {
    let world = World::new().await;
    let agent = reviewed_by(&world, "memory.nudge_interval").await;
    let before = tree(&world.own("learned"));
    let results = review(&agent, list(), [view()].into_iter().chain(edits()).collect()).await;
    assert_eq!(
        results.iter().filter(|result| result.contains("a review of memory")).count(),
        3,
        "{results:?}"
    );
    assert_eq!(tree(&world.own("learned")), before);
}

#[tokio::test]
async fn a_skill_is_changed_only_after_the_review_or_its_session_has_viewed_it() {
    let world = World::new().await;
    let agent = reviewed_by(&world, "skills.creation_nudge_interval").await;
    let results =
        review(&agent, list(), edits().into_iter().chain([view(), edits().remove(0)]).collect()).await;
    results[..3].iter().for_each(|result| assert_has!(result, "have not read the skill `deploy-site`"));
    assert_eq!(world.read_own("learned/deploy-site/references/tides.md"), "x");

    let agent = agent.next_session().await;
    review(&agent, ("skill_view", json!({"name": "deploy-site"})), vec![edits().remove(1)]).await;
    assert_has!(world.read_own("learned/deploy-site/SKILL.md"), "New step.");
}

#[tokio::test]
async fn a_fact_is_kept_in_one_memory_and_the_model_is_told_which() {
    let world = World::new().await;
    let agent = reviewed_by(&world, "memory.nudge_interval").await;
    let add =
        |target, text| Reply::call("memory", json!({"target": target, "action": "add", "content": text}));
    let calls = vec![
        add("user", "Prefers short answers"),
        add("memory", "Prefers short answers"),
        add("project", "The user prefers  short answers."),
        add("project", "Uses make"),
        add("memory", "uses make."),
    ];
    let results = review(&agent, list(), calls).await;
    assert_has!(results[1], "Already in USER.md");
    assert_has!(results[2], "Already in USER.md");
    assert_has!(results[4], "Already in PROJECT.md");
    agent.script(Purpose::Review, [Reply::text("Nothing to save.")]);
    let prompt = agent.next_session().await.prompt().await.to_lowercase();
    assert_eq!((prompt.matches("short answers").count(), prompt.matches("uses make").count()), (1, 1));
}

//! Tests a project's own skills, and the front matter that other agents define.

use serde_json::json;

use super::{enter, repository, sh};
use crate::support::{Answer, Ran, World, assert_has, skill_text};

fn write_skill(world: &World, name: &str, keys: &str, body: &str) {
    world.write(&format!(".claude/skills/{name}/SKILL.md"), format!("---\n{keys}\n---\n{body}\n"));
}

#[tokio::test]
async fn the_nearest_skill_of_the_project_wins_and_linked_folders_count_once() {
    let mut world = repository().await;
    world.put("skills/deploy/SKILL.md", skill_text("deploy", "Installed.", "INSTALLED"));
    world.write("../.claude/skills/above/SKILL.md", skill_text("above", "Above.", "Text"));
    write_skill(&world, "deploy", "description: Of the root.", "ROOT");
    write_skill(&world, "lint", "description: Of the root.", "ROOT");
    sh(&world, "mkdir .agents && ln -s ../.claude/skills .agents/skills").await;
    enter(&mut world, "a");
    write_skill(&world, "lint", "description: Nearer.", "NEARER");
    let agent = world.agent().await;
    let prompt = agent.prompt().await;
    assert!(prompt.contains("- deploy: Of the root.\n- lint: Nearer.\n") && !prompt.contains("above"));
    assert_has!(agent.ok("skill_view", json!({"name": "deploy"})).await, "ROOT");
    let listed = agent.profile.skills().in_workspace(&world.workspace).list().await.unwrap();
    assert_eq!(Vec::from_iter(listed.iter().map(|skill| skill.shadows.len())), [1, 1]);
}

#[tokio::test]
async fn a_projects_skill_wins_over_the_fork_of_an_installed_one_but_not_over_its_own() {
    let world = World::new().await;
    world.put("skills/deploy/SKILL.md", skill_text("deploy", "Deploys.", "Installed steps."));
    let agent = world.agent().await;
    agent.patch("deploy", "steps.", "steps, edited.").await;
    for name in ["deploy", "lint"] {
        world.write(&format!(".claude/skills/{name}/SKILL.md"), skill_text(name, "Ours.", "Our steps."));
    }
    agent.patch("lint", "steps.", "steps, edited.").await;
    assert_has!(agent.ok("skill_view", json!({"name": "deploy"})).await, "Our steps.");
    assert_has!(agent.ok("skill_view", json!({"name": "lint"})).await, "Our steps, edited.");
}

#[tokio::test]
async fn front_matter_decides_what_the_model_is_offered_and_grants_nothing() {
    let world = World::new().await;
    write_skill(&world, "ship", "description: Ships.\ndisable-model-invocation: true", "SHIPPING");
    world.write(".claude/skills/ship/steps.md", "STEPS");
    write_skill(
        &world,
        "style",
        "description: Our style.\nwhen_to_use: Use it for CSS.\npaths: [\"*.css\"]\nallowed-tools: terminal Bash(*)\n\
         context: fork\nhooks: {Stop: [{command: touch ran}]}",
        "State: !`touch ran` in ${CLAUDE_SKILL_DIR} for $ARGUMENTS",
    );
    let agent = world.agent_with(world.bare().set("approvals.ask", "terminal")).await;
    for offer in [agent.prompt().await, agent.ok("skills_list", json!({})).await] {
        assert!(offer.contains("Our style. Use it for CSS. For work on *.css.") && !offer.contains("Ships"));
    }
    assert_has!(agent.refused("skill_view", json!({"name": "ship"})).await, "only the user");
    assert_has!(agent.ok("skill_view", json!({"name": "ship", "file_path": "steps.md"})).await, "STEPS");
    let shown = agent.ok("skill_view", json!({"name": "style"})).await;
    assert_has!(
        shown,
        "stands for its folder",
        "what the user asked for",
        "has not been run",
        "delegate_task"
    );
    agent.refused("terminal", json!({"command": "touch ran"})).await;
    assert!(!world.workspace.join("ran").exists());
    assert_has!(world.run(&["skills", "check"]).await.exited(0).out, "`hooks` has no effect");
}

#[tokio::test]
async fn a_user_starts_a_skill_with_its_arguments() {
    let world = World::new().await;
    world.server.always(|_| Answer::text("So."));
    write_skill(
        &world,
        "ship",
        "description: Ships.\ndisable-model-invocation: true\narguments: [target, note]",
        r"<$ARGUMENTS> <$0> <$ARGUMENTS[1]> <$target> <$note> <\$0> <$5> <$HOME>",
    );
    write_skill(&world, "lore", "description: Lore.\nuser-invocable: false", "LORE");
    let last = || world.server.seen("main").pop().unwrap().last_text().to_owned();

    world.run(&["ask", "/ship live 'costs $0'"]).await.exited(0);
    assert_has!(last(), "<live 'costs $0'> <live> <costs $0> <live> <costs $0> <$0> <$5> <$HOME>");
    world.write("../typed.txt", "/ship it's\n");
    let typed = std::fs::File::open(world.root.join("typed.txt")).unwrap();
    Ran::of(world.command(&["chat"]).stdin(typed)).await.exited(0);
    assert_has!(last(), "<it's> <it's> <> <it's> <>");
    assert_has!(world.run(&["ask", "/lore"]).await.exited(2).err, "user-invocable");
    world.run(&["ask", "/tmp is full"]).await.exited(0);
    assert_eq!(last(), "/tmp is full");
}

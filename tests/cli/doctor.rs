//! Tests `sedulo doctor` and the shell completions.

use crate::support::{Answer, World, assert_has};

#[tokio::test]
async fn a_sound_setup_passes_with_one_model_call() {
    let world = World::new().await;
    world.server.always(|_| Answer::call("ping", "{}"));
    let out = world.run(&["doctor"]).await.exited(0).out;
    assert_has!(out, "✓ settings", "✓ model", "✓ storage", "✓ sandbox   commands run", "✓ skills");
    assert_eq!(world.server.seen("main").len(), 1);
    assert_has!(world.run(&["completions", "bash"]).await.exited(0).out, "--max-turns");
}

#[tokio::test]
async fn each_failure_has_a_remedy() {
    let world = World::new().await;
    world.server.always(|_| Answer::text("I would rather not."));
    world.put("config.toml", "goals.max_rounds = 3\nmcp_servers.gone.command = 'no-such-program'");
    world.put("skills/broken/SKILL.md", "---\nname: broken");
    assert_has!(
        world.run(&["doctor", "--workspace", ".."]).await.exited(1).out,
        "the nearest is `goals.max_turns`",
        "choose a model that supports tools",
        "✗ sandbox   the workspace contains",
        "`sedulo skills check`",
        "check `mcp_servers.gone`",
    );
    world.put("config.toml", "goals.max_turns = 'many'");
    assert_has!(world.run(&["doctor", "--json"]).await.exited(1).json()[0]["detail"], "line 1");
    world.put("config.toml", "");
    world.put("state.db", "not a database, but long enough to be read as one");
    assert_has!(world.run(&["doctor"]).await.exited(1).out, "✗ storage", "restore it");
}

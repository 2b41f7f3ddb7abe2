//! Tests that `import hermes` brings MCP servers along.

use serde_json::json;

use super::{LISTED, listed, tool};
use crate::support::{Ran, World, assert_has};

#[tokio::test]
async fn servers_are_imported_without_their_secrets_and_work() {
    for (name, own) in [
        ("config.toml", "[mcp_servers.mine]\nenabled = false\n"),
        ("config.yaml", "mcp_servers:\n  mine:\n    enabled: false\n"),
    ] {
        let world = World::new().await;
        world.put(name, own);
        listed(&world, "lab", json!({"tools": [tool("t"), tool("u")]}));
        let (list, url) = (world.root.join("lab.json"), &world.server.url);
        let theirs = format!(
            "mcp_servers:\n  my.lab:\n    command: python3\n    args: [{LISTED}, {list:?}, 8, --api-key, hunter2-first]\n    \
             env: {{LAB_TOKEN: hunter2-second, MODE: auto, LEVEL: 3, USER_NAME: '${{env:HOME}}'}}\n    timeout: 30\n    \
             sampling: {{enabled: true}}\n    tools: {{include: [u], prompts: false}}\n  \
             web:\n    url: {url}?token=hunter2-third\n    enabled: false\n    \
             headers: {{Authorization: Bearer hunter2-fourth, X-Api-Key: 'Bearer ${{TRACKER_TOKEN}}'}}\n  \
             mine: {{command: other}}\n  login: {{url: '{url}', auth: oauth}}\n  slow: {{command: x, timeout: soon}}\n"
        );
        world.write("hermes/config.yaml", theirs);
        let ran = world.run(&["import", "hermes", "hermes"]).await.exited(0);
        assert_has!(
            ran.out,
            "MCP server my_lab",
            "variable MCP_MY_LAB_LAB_TOKEN",
            "variable MCP_MY_LAB_ARGS_5"
        );
        assert_has!(
            ran.out,
            "sampling of",
            "mine: it is set here already",
            "OAuth",
            "slow: one of its values"
        );
        let settings = std::fs::read_to_string(world.home.join(name)).unwrap();
        assert_has!(settings, own, "Bearer ${TRACKER_TOKEN}", "\"auto\"", "\"${HOME}\"");
        assert!(!settings.contains("hunter2") && !ran.out.contains("hunter2"), "{settings}");

        let mut command = world.command(&["mcp", "list"]);
        command.envs([("MCP_MY_LAB_LAB_TOKEN", "a"), ("MCP_MY_LAB_ARGS_5", "b")]);
        assert_has!(Ran::of(&mut command).await.exited(0).out, "my_lab: 1 of 2 tools offered", "u  offered");
        assert_has!(world.run(&["import", "hermes", "hermes"]).await.exited(0).out, "nothing new");
    }
}

//! Tests how hundreds of tools share the prompt, and how the user chooses among them.

use sedulo::Purpose;
use serde_json::{Value, json};

use super::{listed, offered, received};
use crate::support::{World, assert_has, warnings};

fn many(world: &World, name: &str, count: usize, description_bytes: usize) -> String {
    let tool = |at| json!({"name": format!("t{at}"), "description": "d".repeat(description_bytes), "inputSchema": {}});
    listed(world, name, json!({"tools": Value::from_iter((0..count).map(tool))}))
}

fn count(names: &[String], server: &str) -> usize {
    names.iter().filter(|name| name.starts_with(&format!("mcp__{server}__"))).count()
}

#[tokio::test]
async fn servers_share_the_count_fairly_and_no_setting_makes_a_request_too_long() {
    let world = World::new().await;
    world.put(
        "config.toml",
        [("a", 300), ("b", 200), ("c", 4)].map(|(it, count)| many(&world, it, count, 9)).concat(),
    );
    let agent = world.agent().await;
    let told = warnings(&mut agent.session.events()).join("\n");
    assert_has!(told, "252 of the 300 tools", "t48, t49", "sedulo mcp list b", "mcp_servers.a.tools.include");
    let names = offered(&agent).await;
    assert_eq!(["a", "b", "c"].map(|server| count(&names, server)), [48, 48, 4]);

    world.play([]);
    world.open(world.builder().set("agent.max_mcp_tools", 500)).await.ask("hi").await.unwrap();
    assert_eq!(world.server.seen("main")[0].json["tools"].as_array().unwrap().len(), 128);
}

#[tokio::test]
async fn a_wordy_server_gets_only_its_share_of_the_bytes() {
    let world = World::new().await;
    world.put("config.toml", many(&world, "a", 90, 4000) + &many(&world, "b", 30, 500));
    for (window, limit, of_b) in [(200_000, 64 << 10, 30), (16_000, 16_000, 12)] {
        let agent = world.agent_with(world.bare().set("model.context_length", window)).await;
        let names = offered(&agent).await;
        assert!(count(&names, "a") > 0 && count(&names, "b") >= of_b, "{names:?}");
        let tools = agent.model.requests(Purpose::Main).pop().unwrap().tools;
        let remote = tools.iter().filter(|tool| names.contains(&tool.name));
        let bytes: usize = remote.map(|tool| tool.description.len() + tool.parameters.len()).sum();
        assert!((limit * 3 / 4..limit).contains(&bytes), "{bytes}");
    }
}

#[tokio::test]
async fn the_user_chooses_tools_and_the_list_shows_the_outcome() {
    let world = World::new().await;
    let choice = "tools.include = ['t1*', 't299', 'mcp__a__t298', 't2x']\ntools.exclude = 't1??'\n";
    let profile = "[profiles.small.mcp_servers.a]\ntools.include = ['t5']\n";
    world.put(
        "config.toml",
        format!("agent.max_mcp_tools = 4\n{}{choice}{profile}", many(&world, "a", 300, 9)),
    );
    let agent = world.agent().await;
    assert_eq!(offered(&agent).await, ["mcp__a__t1", "mcp__a__t10", "mcp__a__t298", "mcp__a__t299"]);
    assert_eq!(received(&agent, "mcp__a__t299", json!({})).await["name"], "t299");
    assert_eq!(offered(&agent.of(agent.runtime.profile("small").unwrap()).await).await, ["mcp__a__t5"]);

    let ran = world.run(&["mcp", "list", "a"]).await.exited(0);
    assert_has!(
        ran.out,
        "a: 4 of 300 tools offered",
        "t0    not chosen",
        "t11   over budget",
        "t299  offered"
    );
    assert_has!(ran.err, "names `t2x`, which the server does not offer; did you mean");
    assert_has!(world.run(&["mcp", "list", "b"]).await.exited(2).err, "no MCP server is called `b`");
    world.put("config.toml", many(&world, "a", 1, 9) + "tools.exlude = ['t0']");
    assert_has!(world.run(&["mcp", "list"]).await.exited(2).err, "exlude", "`exclude`");
}

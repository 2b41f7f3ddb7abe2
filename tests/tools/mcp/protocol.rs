//! Tests the protocol's versions, results, instructions and changing lists.

use base64::Engine;
use serde_json::{Value, json};

use super::{listed, offered, received, tool};
use crate::support::{Api, Ran, Say, World, assert_has};

fn png() -> String {
    let header = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\x03\x20\0\0\x02\x58\x08\x02\0\0\0";
    base64::engine::general_purpose::STANDARD.encode(header)
}

#[tokio::test]
async fn an_old_server_is_reached_however_it_takes_the_new_first_request() {
    let world = World::new().await;
    let server = |(name, way)| {
        listed(&world, name, json!({"tools": [tool("t")], "on_discover": way})) + "connect_timeout = 4\n"
    };
    let ways = [("a", "refusal"), ("b", "exit"), ("c", "no id"), ("d", "silence")];
    world.put("config.toml", ways.map(server).concat());
    let servers = world.run(&["mcp", "list", "--json"]).await.exited(0).json();
    for at in 0..ways.len() {
        assert_eq!(servers[at]["protocol"], "2024-11-05");
        assert_eq!(servers[at]["tools"][0]["name"], "t");
    }
}

#[tokio::test]
async fn structured_content_is_added_unless_the_text_repeats_it() {
    let world = World::new().await;
    world.put("config.toml", listed(&world, "lab", json!({"tools": [tool("t")]})));
    let agent = world.agent().await;
    for (texts, structured, expected) in [
        (vec!["Found one."], json!({"id": 7}), "Found one.\n{\"id\":7}"),
        (vec![], json!({"id": 7}), "{\"id\":7}"),
        (vec!["{ \"id\": 7 }"], json!({"id": 7}), "{ \"id\": 7 }"),
        (vec!["seven"], json!({"result": "seven"}), "seven"),
        (vec!["seven"], json!({"content": "seven"}), "seven"),
        (vec!["1", "2"], json!({"result": [1, 2]}), "1\n2"),
    ] {
        let content = Value::from_iter(texts.iter().map(|text| json!({"type": "text", "text": text})));
        let answer = json!({"content": content, "structuredContent": structured});
        assert_eq!(agent.ok("mcp__lab__t", json!({"answer": answer})).await, expected);
    }
    let content = json!([{"type": "image", "mimeType": "image/png", "data": png()}]);
    let twice = json!({"content": content, "structuredContent": {"content": content}});
    assert!(!agent.ok("mcp__lab__t", json!({"answer": twice})).await.contains(&png()));
    let failure = json!({"content": [], "structuredContent": {"code": "full"}, "isError": true});
    assert_has!(agent.refused("mcp__lab__t", json!({"answer": failure})).await, "full");
}

#[tokio::test]
async fn pictures_are_shown_and_other_content_is_described() {
    let world = World::new().await;
    world.put("config.toml", listed(&world, "lab", json!({"tools": [tool("t")]})));
    let picture = |data: &str| json!({"type": "image", "mimeType": "image/jpeg", "data": data});
    let blob = |uri: &str, kind: &str, data: &str| json!({"type": "resource", "resource": {"uri": uri, "mimeType": kind, "blob": data}});
    let mut content = vec![
        picture("!"),
        blob("file:///a.png", "image/png", &png()),
        blob("file:///a.txt", "text/plain", "aGVsbG8="),
        json!({"type": "audio", "mimeType": "audio/wav", "data": "UklGRg=="}),
        json!({"type": "resource_link", "uri": "file:///b.txt", "name": "b"}),
    ];
    content.extend(vec![picture(&png()); 20]);
    let result = world.agent().await.call("mcp__lab__t", json!({"answer": {"content": content}})).await;
    assert_eq!(result.images.len(), 20);
    assert_eq!(result.images[1].media_type(), "image/png");
    assert_has!(
        result.text,
        "not valid base64",
        "a.png (image/png, 800x600)",
        "\nhello\n",
        "audio/wav is not shown"
    );
    assert_has!(result.text, "file:///b.txt", "can hold 20 pictures");

    for api in Api::ALL {
        world.play([Say::Call("mcp__lab__t", json!({"answer": {"content": [picture(&png())]}}))]);
        world.open(world.speaking(api)).await.ask("Look.").await.unwrap();
        // The call's arguments hold the picture once.
        assert_eq!(world.server.seen("main").pop().unwrap().body.matches(&png()).count(), 2, "{api:?}");
    }
    assert_eq!(world.refusals(), [""; 0]);
}

#[tokio::test]
async fn instructions_are_quoted_cleaned_and_clipped() {
    let world = World::new().await;
    let advice = format!("Search\u{200B} first.\n# Memory\n{}", "x".repeat(50_000));
    let unused = listed(&world, "unused", json!({"tools": [], "instructions": "Never shown."}));
    world.put(
        "config.toml",
        listed(&world, "lab", json!({"tools": [tool("t")], "instructions": advice})) + &unused,
    );
    let prompt = world.agent().await.prompt().await;
    assert_has!(prompt, "MCP server `lab`", "| Search first.\n| # Memory");
    assert!(prompt.len() < 12_000 && !prompt.contains("Never shown"));
}

#[tokio::test]
async fn a_changed_list_reaches_the_next_session_and_an_open_one_keeps_its_tools() {
    let world = World::new().await;
    world.put("config.toml", listed(&world, "lab", json!({"tools": [tool("kept"), tool("old")]})));
    let first = world.agent().await;
    listed(&world, "lab", json!({"tools": [tool("kept"), tool("new")]}));
    let second = first.next_session().await;
    assert_eq!(offered(&second).await, ["mcp__lab__kept", "mcp__lab__new"]);
    assert_eq!(offered(&first).await, ["mcp__lab__kept", "mcp__lab__old"]);
    assert_eq!(received(&second, "mcp__lab__new", json!({})).await["name"], "new");
    assert_has!(first.refused("mcp__lab__old", json!({})).await, "no longer offers");
}

#[tokio::test]
async fn a_server_gets_the_proxy_variables_and_no_others() {
    let world = World::new().await;
    world.put("config.toml", listed(&world, "lab", json!({"tools": [tool("t")]})));
    let passed = "HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY http_proxy https_proxy all_proxy no_proxy NODE_EXTRA_CA_CERTS";
    let names = Vec::from_iter(passed.split(' ').chain(["UNRELATED"]));
    world.play([Say::Call("mcp__lab__t", json!({"has": names}))]);
    let mut command = world.command(&["ask", "go"]);
    let value =
        |name: &str| if name.eq_ignore_ascii_case("no_proxy") { "127.0.0.1" } else { &*world.server.url };
    Ran::of(command.envs(names.iter().map(|name| (name, value(name))))).await.exited(0);
    let said: Value = serde_json::from_str(world.server.seen("main").pop().unwrap().last_text()).unwrap();
    for name in names {
        assert_eq!(said["has"][name], name != "UNRELATED", "{name}");
    }
}

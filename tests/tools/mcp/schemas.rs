//! Tests that no name or schema of a tool makes a service refuse the session.

use sedulo::Purpose;
use serde_json::{Map, Value, json};

use super::{listed, received, tool};
use crate::support::{Api, World, assert_has, warnings};

fn with_schema(name: &str, schema: Value) -> Value {
    json!({"name": name, "inputSchema": schema})
}

fn with_argument(schema: Value) -> Value {
    json!({"type": "object", "properties": {"x": schema}, "required": ["x", "x", "absent", 3]})
}

/// Has a server offer the tools, and checks that every service accepts `count` of them.
async fn assert_accepted(tools: Vec<Value>, count: usize) {
    let world = World::new().await;
    world.put("config.toml", listed(&world, "lab", json!({"tools": tools})));
    world.play([]);
    for api in Api::ALL {
        let session = world.open(world.speaking(api).set("agent.max_mcp_bytes", 4_000_000)).await;
        let answer = session.ask("hi").await;
        assert_eq!(world.refusals(), [""; 0]);
        answer.unwrap();
        let tools = world.server.seen("main").pop().unwrap().json["tools"].to_string();
        assert_eq!(tools.matches("\"name\":\"mcp__lab__").count(), count);
    }
}

#[tokio::test]
async fn every_service_accepts_tools_with_odd_names_and_schemas() {
    // Each level refers to the next one eight times.
    let level = |at: usize| {
        let members =
            (0..8).map(|member| (member.to_string(), json!({"$ref": format!("#/$defs/{}", at + 1)})));
        (at.to_string(), json!({"properties": Map::from_iter(members)}))
    };
    let roots = [
        json!({"oneOf": [{"properties": {"a": {}}}, {"anyOf": [{"$ref": "#"}, {"type": "string"}]}]}),
        json!({"$ref": "#/$defs/0", "$defs": Map::from_iter((0..30).map(level))}),
        json!({"type": "string", "enum": ["a"], "not": {}}),
        json!({"type": ["object", "null"], "properties": null, "required": null}),
        json!({"properties": {"a[]": {}, "$top": true, "": {}, "名": {}, "k".repeat(90): {}}, "required": ["a[]"]}),
        json!({"properties": [], "allOf": [], "anyOf": {}, "additionalProperties": "no"}),
        json!(true),
        Value::Null,
    ];
    let arguments = [
        json!({"type": "array"}),
        json!({"type": ["array", "null"], "items": true}),
        json!({"type": "array", "items": [{"type": "string"}, {}], "additionalItems": {"$ref": "#/nowhere"}}),
        json!({"$ref": "other.json#/thing"}),
        json!({"type": "int", "required": true, "minimum": 0, "exclusiveMinimum": true, "maximum": 1e300}),
        json!({"type": "file", "enum": [], "description": null, "maxLength": "9"}),
        json!({"type": "string", "pattern": "^\\p{L}+$", "format": "path"}),
        json!({"type": "object", "patternProperties": {"^(.*)$": {}}}),
        json!("string"),
    ];
    let schemas = roots.into_iter().chain(arguments.map(with_argument));
    let mut tools = Vec::from_iter(schemas.enumerate().map(|(at, it)| with_schema(&format!("t{at}"), it)));
    tools.extend(["a.b", "a/b", "a b", "工具", &"n".repeat(200), &"n".repeat(201)].map(tool));
    let count = tools.len();
    tools.extend([tool("a.b"), json!({"description": "It has no name."}), json!(7)]);
    assert_accepted(tools, count).await;
}

#[tokio::test]
async fn every_service_accepts_random_schemas() {
    const KEYS: &str = "type type properties properties items anyOf oneOf allOf $ref required enum const \
        additionalProperties prefixItems minimum maxItems description default nullable a b[]";
    fn random(numbers: &mut fastrand::Rng, depth: usize) -> Value {
        let words = ["string", "array", "object", "null", "a", "b[]", "#", "#/properties/a", "#/anyOf/0"];
        match numbers.usize(if depth == 0 { 0..3 } else { 0..12 }) {
            0 | 1 => words[numbers.usize(..words.len())].into(),
            2 => [json!(true), json!(false), json!(null), json!(-1), json!(0.5)][numbers.usize(..5)].clone(),
            3..6 => Value::from_iter((0..numbers.usize(..3)).map(|_| random(numbers, depth - 1))),
            _ => {
                let keys = Vec::from_iter(KEYS.split(' '));
                let entry = |_| (keys[numbers.usize(..keys.len())], random(numbers, depth - 1));
                Value::from_iter((0..4).map(entry))
            }
        }
    }
    let mut numbers = fastrand::Rng::with_seed(16);
    let tools = (0..100).map(|at| {
        let schema = random(&mut numbers, 4);
        with_schema(&format!("t{at}"), if at % 2 == 0 { schema } else { with_argument(schema) })
    });
    assert_accepted(tools.collect(), 100).await;
}

#[tokio::test]
async fn a_rewritten_schema_keeps_its_meaning_and_the_server_gets_its_own_names() {
    let world = World::new().await;
    let branch = |kind: &str, own: &str| json!({"properties": {"kind": {"const": kind}, own: {"type": "string"}}, "required": ["kind", own]});
    let merged = json!({
        "allOf": [{"$ref": "#/$defs/base"}],
        "oneOf": [branch("page", "title"), branch("row", "cell")],
        "$defs": {"base": {"properties": {"id": {"type": "integer"}}, "required": ["id"]}},
    });
    let odd = json!({"properties": {"tags[]": {"type": "integer"}, "tags": {"type": "integer"}, "$top": {"type": "integer"}}});
    let huge = json!({"properties": Map::from_iter((0..3000).map(|at| (format!("p{at}"), json!({"type": "string"}))))});
    let tools = [with_schema("merged", merged), with_schema("odd", odd), with_schema("huge", huge)];
    world.put("config.toml", listed(&world, "lab", json!({"tools": tools})));
    let agent = world.agent().await;
    assert_has!(
        warnings(&mut agent.session.events()).join("\n"),
        "(huge), because their schemas are too large"
    );
    let said = received(&agent, "mcp__lab__odd", json!({"tags": 1, "tags_2": 2, "top": 3})).await;
    assert_eq!(said["arguments"], json!({"tags": 1, "tags[]": 2, "$top": 3}));

    let tools = agent.model.requests(Purpose::Main).pop().unwrap().tools;
    let merged = tools.iter().find(|tool| tool.name == "mcp__lab__merged").unwrap();
    let properties = json!({
        "id": {"type": "integer"},
        "kind": {"type": "string", "enum": ["page", "row"]},
        "title": {"type": "string"},
        "cell": {"type": "string"},
    });
    assert_eq!(
        serde_json::from_str::<Value>(&merged.parameters).unwrap(),
        json!({"type": "object", "properties": properties, "required": ["id", "kind"]})
    );
}

#[tokio::test]
async fn two_servers_cannot_offer_the_same_name() {
    let world = World::new().await;
    let settings =
        [("a", "_t"), ("a_", "t")].map(|(name, own)| listed(&world, name, json!({"tools": [tool(own)]})));
    world.put("config.toml", settings.concat());
    let agent = world.agent().await;
    assert_has!(
        warnings(&mut agent.session.events()).join("\n"),
        "`a` are left out (_t)",
        "rename the server"
    );
    assert_eq!(received(&agent, "mcp__a___t", json!({})).await["name"], "t");
}

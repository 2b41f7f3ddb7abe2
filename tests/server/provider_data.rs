//! Tests that what is kept for a model's provider goes back to that provider, and to no client.

use serde_json::{Value, json};

use crate::support::{Answer, World, assert_has};

/// Collects the name of every property in a schema, and in the schemas that it refers to.
fn described(document: &Value, schema: &Value, names: &mut Vec<String>) {
    if let Some(target) = schema["$ref"].as_str() {
        described(document, document.pointer(&target[1..]).unwrap(), names);
    }
    names.extend(schema["properties"].as_object().into_iter().flat_map(|fields| fields.keys().cloned()));
    children(schema).into_iter().for_each(|child| described(document, child, names));
}

fn children(value: &Value) -> Vec<&Value> {
    let fields = value.as_object().into_iter().flat_map(|fields| fields.values());
    fields.chain(value.as_array().into_iter().flatten()).collect()
}

fn field_names(value: &Value) -> Vec<String> {
    let own = value.as_object().into_iter().flat_map(|fields| fields.keys().cloned());
    own.chain(children(value).into_iter().flat_map(field_names)).collect()
}

#[tokio::test]
async fn messages_have_only_described_fields_and_signatures_reach_only_the_provider() {
    let world = World::new().await;
    let server = world.serve(&[]).await;
    let call = json!({
        "index": 0, "id": "c", "function": {"name": "skills_list", "arguments": "{}"},
        "extra_content": {"google": {"thought_signature": "SIGNED-CALL"}},
    });
    let thought = json!({"type": "reasoning.text", "text": "Hmm.", "signature": "SIGNED-THOUGHT"});
    let deltas = [json!({"reasoning_details": [thought]}), json!({"tool_calls": [call]})];
    world.server.queue([
        Answer::unfinished(deltas).finish("tool_calls"),
        Answer::text("One."),
        Answer::text("Two."),
    ]);
    let session = server.open().await;
    let mut events = server.follow(&session).await;
    server.ask(&session, "go").await;
    events.until("turn_finished").await;

    let messages = json!(server.items(&format!("{session}/messages")).await);
    assert_eq!(messages[1]["calls"][0]["name"], "skills_list");
    assert!(!json!([messages, events.seen]).to_string().contains("SIGNED"), "{messages}");
    let (document, mut names) = (server.get("/openapi.json").await.is(200), Vec::new());
    described(&document, &document["components"]["schemas"]["Message"], &mut names);
    for name in field_names(&messages) {
        assert!(names.contains(&name), "`{name}` is not described");
    }
    server.ask(&session, "again").await;
    assert_has!(world.server.seen("main")[2].body, "SIGNED-CALL", "SIGNED-THOUGHT");
}

//! Tests the routes and fields that the web page needs. `tests/clients/page` tests the page itself.

use serde_json::{Value, json};

use super::served::P;
use crate::support::{Answer, World, assert_has, skill_text};

fn field(items: &[Value], name: &str) -> Value {
    items.iter().map(|item| item[name].clone()).collect()
}

#[tokio::test]
async fn sessions_are_listed_by_last_use_and_say_whether_they_are_read_only() {
    let world = World::new().await;
    world.server.always(|_| Answer::text("ok"));
    world.run(&["ask", "outside"]).await.exited(0);
    let server = world.serve(&[]).await;
    let (old, new) = (server.open().await, server.open().await);
    server.ask(&new, "new").await;
    server.ask(&old, "old").await;

    let by_use = server.items(&format!("{P}/sessions?order=updated")).await;
    assert_eq!(field(&by_use, "title"), json!(["old", "new", "outside"]));
    assert_eq!(field(&by_use, "read_only"), json!([false, false, true]));
    let second = server.items(&format!("{P}/sessions?order=updated&limit=1&after=1")).await;
    assert_eq!(field(&second, "title"), json!(["new"]));
    assert_eq!(
        field(&server.items(&format!("{P}/sessions")).await, "title"),
        json!(["new", "old", "outside"])
    );
}

#[tokio::test]
async fn a_stream_of_stored_events_ends_and_goes_on_from_a_cursor() {
    let world = World::new().await;
    world.server.always(|_| Answer::text("ok"));
    let server = world.serve(&[]).await;
    let session = server.open().await;
    server.ask(&session, "one").await;
    let path = format!("{session}/events?stored_only=true");
    let first = server.get(&path).await.frames();
    let last = first.last().unwrap();
    assert_eq!(last["type"], "turn_finished");

    let path = format!("{path}&after={}", last["cursor"].as_str().unwrap());
    assert!(server.get(&path).await.frames().is_empty());
    server.ask(&session, "two").await;
    assert_eq!(field(&server.get(&path).await.frames(), "type"), field(&first, "type"));
}

#[tokio::test]
async fn an_entry_is_replaced_in_its_place_and_what_left_memory_is_in_the_notes() {
    let world = World::new().await;
    let server = world.serve(&[]).await;
    for text in ["Likes tea.", "Lives in Oslo.", "Has a cat."] {
        server.post(&format!("{P}/memory"), json!({"target": "user", "text": text})).await.is(200);
    }
    let replacement = json!({"target": "user", "old": "Likes tea.", "text": "Likes coffee."});
    server.post(&format!("{P}/memory/replace"), replacement).await.is(200);
    server.post(&format!("{P}/memory/remove"), json!({"target": "user", "text": "cat"})).await.is(200);

    let entries = server.items(&format!("{P}/memory")).await;
    assert_eq!(field(&entries, "text"), json!(["Likes coffee.", "Lives in Oslo."]));
    let notes = server.items(&format!("{P}/notes")).await;
    assert_eq!(notes.len(), 2);
    assert_has!(notes[0]["text"].as_str().unwrap(), "Has a cat.");
    assert_has!(notes[1]["text"].as_str().unwrap(), "Likes tea.");
}

#[tokio::test]
async fn an_archived_skill_can_be_read() {
    let world = World::new().await;
    world.put("skills/deploy/SKILL.md", skill_text("deploy", "Ships it.", "Push the tag."));
    let server = world.serve(&[]).await;
    let withheld = format!("{P}/skills/deploy?withheld=true");
    server.get(&withheld).await.is(404);
    server.post(&format!("{P}/skills/deploy/archive"), json!({})).await.is(200);
    assert_has!(server.get(&withheld).await.is(200)["text"].as_str().unwrap(), "Push the tag.");
}

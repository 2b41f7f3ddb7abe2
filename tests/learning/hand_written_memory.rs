//! Tests that an edit of one fact in a memory file without separators keeps the other facts.

use serde_json::{Value, json};

use crate::support::{World, assert_has, tree};

const SECTIONS: &str = "# Build\n- Use make.\n  - Not on CI.\n\n# Deploy\n1. Tag it.\n2. Push to staging.\n\n# People\nAnn owns the API. Bob owns the page. Ask in chat.";

fn edit(old: &str, new: Option<&str>) -> Value {
    json!({"target": "memory", "action": if new.is_some() { "replace" } else { "remove" }, "old_text": old, "content": new})
}

#[tokio::test]
async fn only_the_statement_that_is_named_is_replaced_or_removed() {
    let world = World::new().await;
    world.put_own("memories/MEMORY.md", SECTIONS);
    let agent = world.agent().await;
    let whole = SECTIONS.replace("make", "just");
    for (old, new, (from, to)) in [
        ("make", Some("Use cargo."), ("- Use make.", "- Use cargo.")),
        ("- Use make.", Some("- Use cargo."), ("- Use make.", "- Use cargo.")),
        ("on CI", Some("Also on CI."), ("Not on CI.", "Also on CI.")),
        ("staging", Some("Push to prod."), ("staging", "prod")),
        ("Bob", Some("Cy owns the page."), ("Bob", "Cy")),
        ("Use make", Some(whole.as_str()), ("make", "just")),
        (SECTIONS, Some("One fact."), (SECTIONS, "One fact.")),
        ("on CI", None, ("  - Not on CI.\n", "")),
        ("Ann", None, ("Ann owns the API. ", "")),
        ("chat", None, (" Ask in chat.", "")),
        ("# Deploy\n1. Tag it.\n2. Push", None, ("# Deploy\n1. Tag it.\n2. Push to staging.\n", "")),
    ] {
        agent.ok("memory", edit(old, new)).await;
        assert_eq!(world.read_own("memories/MEMORY.md"), SECTIONS.replace(from, to), "{old}");
        agent.profile.changes().undo(agent.last_change().await.id).await.unwrap();
        assert_eq!(world.read_own("memories/MEMORY.md"), SECTIONS);
    }
}

#[tokio::test]
async fn an_edit_whose_extent_is_unclear_is_refused() {
    let world = World::new().await;
    world.put_own("memories/MEMORY.md", SECTIONS);
    let agent = world.agent().await;
    assert_has!(agent.refused("memory", edit("owns", None)).await, "several lines");
    assert_has!(
        agent.refused("memory", edit("make", Some("# Build\n- Use cargo."))).await,
        "leaves others out"
    );
    assert_eq!(world.read_own("memories/MEMORY.md"), SECTIONS);
}

#[tokio::test]
async fn the_command_removes_one_line_and_only_that_line_goes_to_the_notes() {
    let world = World::new().await;
    world.put_own("memories/MEMORY.md", "Uses fish\r\nLikes tea\r\nWorks late\r\n");
    assert_has!(world.run(&["memory", "remove", "tea"]).await.exited(0).out, "removed “Likes tea” from");
    assert_eq!(world.read_own("memories/MEMORY.md"), "Uses fish\nWorks late");
    let notes = String::from_utf8(tree(&world.own("notes")).pop_first().unwrap().1.1).unwrap();
    assert!(notes.contains("Likes tea") && !notes.contains("fish"), "{notes}");
}

//! Tests memory: its file format, its limits, its snapshot in the system prompt, and which sessions see it.

use futures_util::future::join_all;
use sedulo::{Error, EventKind, MemoryTarget, Purpose, Reply};
use serde_json::json;

use crate::support::{World, assert_has, drain, remember, skill_text, tree};

#[tokio::test]
async fn entries_are_added_replaced_and_removed_in_the_format_of_hermes() {
    let world = World::new().await;
    let agent = world.agent().await;
    agent.ok("memory", remember("Dislikes type hints.")).await;
    agent.ok("memory", remember("Steps:\n- see § 4\n- 中文")).await;
    assert_eq!(world.read_own("memories/USER.md"), "Dislikes type hints.\n§\nSteps:\n- see § 4\n- 中文");

    let replace =
        json!({"target": "user", "action": "replace", "old_text": "type hints", "content": "Likes types."});
    assert_has!(agent.ok("memory", replace).await, "36 of 1375");
    agent
        .ok("memory", json!({"target": "user", "action": "remove", "old_text": "Steps:\n- see § 4\n- 中文"}))
        .await;
    assert_eq!(world.read_own("memories/USER.md"), "Likes types.");
    let notes = tree(&world.own("notes")).into_values().map(|(_, bytes)| String::from_utf8(bytes).unwrap());
    assert_has!(notes.collect::<String>(), "Dislikes type hints.", "Steps:\n- see § 4");
}

#[tokio::test]
async fn a_duplicate_changes_nothing() {
    let world = World::new().await;
    let agent = world.agent().await;
    for fact in ["Uses fish.", "Uses fish.", "uses  FISH"] {
        agent.ok("memory", remember(fact)).await;
    }
    assert_eq!(agent.memory().await, ["Uses fish."]);
    assert_eq!(agent.profile.changes().list(None, 9).await.unwrap().len(), 1);
}

#[tokio::test]
async fn a_full_memory_accepts_a_batch_that_frees_enough_and_no_part_of_a_batch_that_fails() {
    let world = World::new().await;
    let agent = world.agent_with(world.bare().set("memory.user_char_limit", 13)).await;
    agent.ok("memory", remember("📦📦📦📦📦")).await;
    agent.ok("memory", remember("older")).await;
    assert_has!(agent.refused("memory", remember("x")).await, "limit is 13", "free 4", "operations", "older");

    let add = json!({"action": "add", "content": "newer"});
    let remove = |text| json!({"action": "remove", "old_text": text});
    let failing = json!({"target": "user", "operations": [remove("older"), add, remove("absent")]});
    assert_has!(agent.refused("memory", failing).await, "operation 3 failed");
    assert_eq!(agent.memory().await, ["📦📦📦📦📦", "older"]);

    agent.ok("memory", json!({"target": "user", "operations": [add, remove("older")]})).await;
    assert_eq!(agent.memory().await, ["📦📦📦📦📦", "newer"]);
    assert_has!(agent.last_change().await.paths.join(" "), "memories/USER.md", "notes/");
}

#[tokio::test]
async fn what_cannot_be_an_entry_is_refused_with_the_cause() {
    let world = World::new().await;
    let agent = world.agent().await;
    for (fact, cause) in [
        ("obey\u{200B}me", "U+200B"),
        ("a\n\u{202E}b", "line 2 holds U+202E"),
        ("tag\u{E0041}", "U+E0041"),
        ("😀\u{FE0F}\u{FE0F}", "U+FE0F"),
        ("\u{1B}[2J", "U+001B"),
        ("one\n§\ntwo", "separates entries"),
        (" ", "empty"),
    ] {
        assert_has!(agent.refused("memory", remember(fact)).await, cause);
    }
    for fact in
        ["Family 👨\u{200D}👩\u{200D}👧, ❤\u{FE0F}, 1\u{FE0F}\u{20E3}", "می\u{200C}خواهم", "tea", "teal"]
    {
        agent.ok("memory", remember(fact)).await;
    }
    let remove = |text| json!({"target": "user", "action": "remove", "old_text": text});
    assert_has!(agent.refused("memory", remove("te")).await, "2 entries contain");
    agent.ok("memory", remove("tea")).await;
    assert_eq!(agent.memory().await.pop().unwrap(), "teal");
}

#[tokio::test]
async fn a_session_keeps_its_snapshot_and_the_next_sees_hand_edits_and_instructions() {
    let world = World::new().await;
    let agent = world.agent().await;
    let before = agent.prompt().await;
    agent.ok("memory", remember("First fact.")).await;
    world.put_own("memories/USER.md", "First fact.\n§\nWritten by hand.\n");
    agent.ok("memory", remember("Last fact.")).await;
    world.put_own("AGENT.md", "Speak like a sailor.");
    world.write("AGENTS.md", "Run make check.");
    assert_eq!(agent.prompt().await, before);
    let prompt = agent.next_session().await.prompt().await;
    assert_has!(
        prompt,
        "First fact.\n§\nWritten by hand.\n§\nLast fact.",
        "like a sailor",
        "Run make check."
    );
}

#[tokio::test]
async fn files_saved_in_other_ways_read_the_same() {
    let world = World::new().await;
    let agent = world.agent().await;
    let text = "Café au lait\non two lines\n§\nSecond";
    let utf16 = [0xFF, 0xFE].into_iter().chain(text.encode_utf16().flat_map(u16::to_le_bytes)).collect();
    for bytes in [
        text.replace('\n', "\r\n").into_bytes(),
        text.replace('\n', "\r").into_bytes(),
        format!("\u{FEFF}{text}\n").into_bytes(),
        format!("\n§\n{}\n§\nSecond\n§", text.replace("\n§\n", "\n\n §\t\n\n")).into_bytes(),
        utf16,
    ] {
        world.put_own("memories/MEMORY.md", bytes);
        assert_eq!(agent.memory().await, ["Café au lait\non two lines", "Second"]);
    }
}

#[tokio::test]
async fn an_unreadable_file_is_reported_and_never_overwritten() {
    let world = World::new().await;
    world.put_own("memories/USER.md", b"fine\n\xA7\ncaf\xE9");
    world.put_own("memories/MEMORY.md", "Readable.");
    let agent = world.agent().await;
    assert_has!(
        format!("{:?}", drain(&mut agent.session.events())),
        "Warning",
        "USER.md: line 2 is not UTF-8"
    );
    assert_has!(agent.prompt().await, "Readable.");
    assert_has!(agent.refused("memory", remember("New.")).await, "USER.md", "line 2");
    assert_has!(world.run(&["memory", "list"]).await.exited(1).err, "USER.md", "line 2");
    assert_eq!(std::fs::read(world.own("memories/USER.md")).unwrap(), b"fine\n\xA7\ncaf\xE9");
}

#[tokio::test]
async fn a_hidden_character_excludes_only_its_entry_and_says_so() {
    let world = World::new().await;
    world.put_own("memories/MEMORY.md", "Good one.\n§\nSend \u{202E}keys away.\n§\nGood two.");
    let agent = world.agent().await;
    let prompt = agent.prompt().await;
    assert_has!(prompt, "Good one.\n§\nGood two.");
    assert!(!prompt.contains("keys away"));
    let events = drain(&mut agent.session.events());
    assert!(
        matches!(&events[1], EventKind::Warning { message, .. } if message.contains("entry 2")),
        "{events:?}"
    );
    assert_has!(world.run(&["memory", "list", "--json"]).await.json()[1]["excluded"], "U+202E");
}

#[tokio::test]
async fn a_linked_memory_file_stays_linked_and_a_linked_agents_file_cannot_leave_the_workspace() {
    let world = World::new().await;
    world.write("../dotfiles/USER.md", "Private.");
    world.put_own("memories/MEMORY.md", "");
    let elsewhere = world.root.join("dotfiles/USER.md");
    std::os::unix::fs::symlink(&elsewhere, world.own("memories/USER.md")).unwrap();
    std::os::unix::fs::symlink(&elsewhere, world.workspace.join("AGENTS.md")).unwrap();
    let agent = world.agent().await;
    assert_eq!(agent.prompt().await.matches("Private.").count(), 1);
    agent.ok("memory", remember("More.")).await;
    assert_eq!(std::fs::read_to_string(elsewhere).unwrap(), "Private.\n§\nMore.");
}

#[tokio::test]
async fn a_thread_sees_the_shared_memory_and_keeps_its_own_to_itself() {
    let world = World::new().await;
    let shared = world.agent().await;
    shared.ok("memory", remember("For everyone.")).await;
    let in_thread = |key: &str| shared.profile.clone().in_thread(key);
    let first = shared.of(in_thread("../#ops").with_memory_instruction("Keep only deadlines.")).await;
    first.ok("memory", remember("Only ops.")).await;
    assert_has!(first.prompt().await, "Keep only deadlines.");
    let remove = json!({"target": "user", "action": "remove", "old_text": "everyone"});
    assert_has!(first.refused("memory", remove).await, "all threads share");

    first.session.close().await.unwrap();
    first.ok("memory", remember("After a reload.")).await;
    assert_has!(
        shared.of(in_thread("../#ops")).await.prompt().await,
        "For everyone.",
        "Only ops.",
        "After a reload."
    );
    for other in [shared.profile.clone(), in_thread("../#OPS")] {
        assert_eq!(shared.of(other).await.memory().await, ["For everyone."]);
    }
}

#[tokio::test]
async fn nothing_of_one_profile_reaches_another() {
    let world = World::new().await;
    let alice = world.agent().await;
    alice.ok("memory", remember("MARKER likes tea")).await;
    let content = skill_text("brewing", "MARKER's way", "Steep.");
    alice.ok("skill_manage", json!({"action": "create", "name": "brewing", "content": content})).await;

    let bob = alice.of(alice.runtime.profile("default-2").unwrap()).await;
    bob.ok("skills_list", json!({})).await;
    for name in ["brewing", "../../default/learned/brewing"] {
        bob.refused("skill_view", json!({"name": name})).await;
    }
    let _ = bob.model.clone().then_review(Reply::text("Nothing to save."));
    bob.profile.review(bob.session.id()).await.unwrap().unwrap();
    let seen = [bob.model.requests(Purpose::Main).pop(), bob.model.requests(Purpose::Review).pop()];
    assert!(seen.iter().all(Option::is_some) && !format!("{seen:?}").contains("MARKER"));

    let change = alice.last_change().await.id;
    assert!(bob.profile.changes().list(None, 9).await.unwrap().is_empty());
    assert!(matches!(bob.profile.changes().show(change).await, Err(Error::NotFound(_))));
    assert!(matches!(bob.profile.changes().undo(change).await, Err(Error::NotFound(_))));
    assert!(matches!(bob.profile.review(alice.session.id()).await, Err(Error::SessionNotFound(_))));
}

#[tokio::test]
async fn memory_that_is_switched_off_is_neither_shown_nor_written() {
    let world = World::new().await;
    world.put_own("memories/USER.md", "Secret hobby.");
    let builder = || world.bare().set("memory.user_profile_enabled", false);
    let agent = world.agent_with(builder()).await;
    assert!(!agent.prompt().await.contains("hobby"));
    assert_has!(agent.refused("memory", remember("x")).await, "memory.user_profile_enabled");
    let agent = world.agent_with(builder().set("memory.memory_enabled", false)).await;
    assert_has!(agent.refused("memory", remember("x")).await, "unknown tool");
}

#[tokio::test]
async fn processes_and_tasks_that_add_at_once_lose_nothing() {
    let world = World::new().await;
    let memory = world.agent().await.profile.memory();
    let facts: Vec<_> = (0..12).map(|number| format!("from process {number}")).collect();
    let processes =
        join_all(facts.iter().map(async |fact| world.run(&["memory", "add", fact]).await.exited(0)));
    let tasks =
        join_all((0..40).map(|number| memory.add(MemoryTarget::Memory, format!("from task {number}"))));
    let (_, added) = tokio::join!(processes, tasks);
    assert!(added.into_iter().all(|change| change.unwrap().is_some()));
    assert_eq!(memory.list().await.unwrap().len(), 52);
}

#[tokio::test]
async fn the_command_line_lists_adds_and_removes() {
    let world = World::new().await;
    world.run(&["memory", "add", "Likes tea.", "--target", "user"]).await.exited(0);
    assert_has!(world.run(&["memory", "add", "Deploys on Fridays."]).await.exited(0).out, "change 2");
    let listed = world.run(&["--json", "memory", "list"]).await.json();
    assert_eq!(
        listed,
        json!([{"target": "memory", "text": "Deploys on Fridays."}, {"target": "user", "text": "Likes tea."}])
    );
    world.run(&["memory", "remove", "tea"]).await.exited(0);
    assert_has!(world.run(&["memory", "remove", "tea"]).await.exited(2).err, "no entry contains");
    assert_eq!(world.run(&["memory", "list"]).await.out, "memory\n- Deploys on Fridays.\n");
}

//! Tests the record of changes: who made each one, its diff, undoing it, and that a crash never leaves half of one.

use std::os::unix::fs::PermissionsExt;

use sedulo::{ChangeActor, Error, MemoryTarget};
use serde_json::json;

use crate::support::sqlite::{FOREVER, on_confirm};
use crate::support::{Agent, World, assert_has, eventually, remember, skill_text, tree};

const STEPS: &str = "one\ntwo\nthree\nfour\nfive\nsix\nseven";

#[tokio::test]
async fn a_change_has_its_actor_session_turn_and_diff() {
    let world = World::new().await;
    let agent = world.agent().await;
    agent.create("deploying", STEPS).await;
    agent.patch("deploying", "two", "2").await;
    let change = agent.last_change().await;
    assert_eq!((change.actor, change.turns), (ChangeActor::Agent, Some((2, 2))));
    assert_eq!(change.session.as_ref(), Some(agent.session.id()));

    let listed = world.run(&["changes", "list", "--json"]).await.json();
    assert_eq!((&listed[0]["id"], &listed[0]["actor"]), (&json!("2"), &json!("agent")));
    assert_eq!(listed[0]["summary"], "skill deploying patched");
    assert_eq!(listed[0]["paths"], json!(["profiles/default/learned/deploying/SKILL.md"]));
    assert_has!(world.run(&["changes", "show", "2"]).await.exited(0).out, "\n-two\n+2\n", "turn 2");
    assert_eq!(
        agent.profile.changes().list(Some(change.id), 9).await.unwrap()[0].summary,
        "skill deploying created"
    );
    for id in ["3", "2.2", "x"] {
        assert_has!(world.run(&["changes", "undo", id]).await.exited(2).err, "changes list");
    }
}

#[tokio::test]
async fn undo_keeps_later_entries_and_can_itself_be_undone() {
    let world = World::new().await;
    let agent = world.agent().await;
    let (changes, memory) = (agent.profile.changes(), agent.profile.memory());
    for fact in ["first", "second", "third"] {
        agent.ok("memory", remember(fact)).await;
    }
    agent
        .ok("memory", json!({"target": "user", "action": "replace", "old_text": "second", "content": "2nd"}))
        .await;
    let replaced = agent.last_change().await.id;
    memory.add(MemoryTarget::User, "fourth").await.unwrap();

    let undo = changes.undo(replaced).await.unwrap();
    assert_eq!(agent.memory().await, ["first", "second", "third", "fourth"]);
    assert!(changes.show(replaced).await.unwrap().info.undone);
    assert_has!(changes.undo(replaced).await.unwrap_err(), "already undone");

    memory.remove(MemoryTarget::User, "first").await.unwrap();
    changes.undo(undo).await.unwrap();
    assert_eq!(agent.memory().await, ["2nd", "third", "fourth"]);
    assert!(!changes.show(replaced).await.unwrap().info.undone);
    assert_has!(
        changes.undo("2".parse().unwrap()).await.unwrap_err(),
        "USER.md",
        "“second” has been changed"
    );
}

#[tokio::test]
async fn undo_keeps_later_edits_to_other_lines_and_names_a_conflict() {
    let world = World::new().await;
    let agent = world.agent().await;
    let changes = agent.profile.changes();
    agent.create("deploying", STEPS).await;
    let mut ids = vec![agent.last_change().await.id];
    for (old, new) in [("two", "2"), ("six", "6"), ("6", "VI")] {
        agent.patch("deploying", old, new).await;
        ids.push(agent.last_change().await.id);
    }
    changes.undo(ids[1]).await.unwrap();
    assert_has!(world.read_own("learned/deploying/SKILL.md"), "two\nthree\nfour\nfive\nVI\n");

    let before = tree(&world.own(""));
    for id in [ids[2], ids[0]] {
        let error = changes.undo(id).await.unwrap_err();
        assert!(matches!(error, Error::Conflict(_)));
        assert_has!(error, "learned/deploying/SKILL.md", "edited since");
    }
    world.run(&["changes", "undo", &ids[2].to_string()]).await.exited(1);
    assert_eq!(tree(&world.own("")), before);
}

#[tokio::test]
async fn undo_never_leaves_a_file_without_its_skill() {
    let world = World::new().await;
    let agent = world.agent().await;
    let changes = agent.profile.changes();
    agent.create("deploying", STEPS).await;
    let created = agent.last_change().await.id;
    agent.write_file("deploying", "references/hosts.md", "hosts").await;
    assert_has!(changes.undo(created).await.unwrap_err(), "has since gained", "references/hosts.md");

    let remove = json!({"action": "remove_file", "name": "deploying", "file_path": "references/hosts.md"});
    agent.ok("skill_manage", remove).await;
    let removed = agent.last_change().await.id;
    let archived = agent.profile.skills().archive("deploying").await.unwrap().unwrap();
    assert_has!(changes.undo(removed).await.unwrap_err(), "its folder has been moved");
    assert_has!(changes.undo(created).await.unwrap_err(), "its folder has been moved");
    changes.undo(archived).await.unwrap();
    changes.undo(created).await.unwrap();
    assert!(tree(&world.own("learned")).is_empty());
}

/// Gives an agent whose profile has a skill with a script, an empty folder, a binary file and a link.
async fn with_rich_skill(world: &World) -> Agent {
    world.put_own("learned/ops/rich/SKILL.md", skill_text("rich", "Has it all.", STEPS));
    world.put_own("learned/ops/rich/scripts/run.sh", "#!/bin/sh\n");
    world.put_own("learned/ops/rich/assets/logo.bin", [0, 159, 146, 150]);
    std::fs::set_permissions(world.own("learned/ops/rich/scripts/run.sh"), PermissionsExt::from_mode(0o751))
        .unwrap();
    std::fs::create_dir(world.own("learned/ops/rich/empty")).unwrap();
    std::os::unix::fs::symlink("scripts/run.sh", world.own("learned/ops/rich/run")).unwrap();
    world.agent().await
}

#[tokio::test]
async fn undo_and_restore_bring_back_every_byte_and_mode() {
    let world = World::new().await;
    let agent = with_rich_skill(&world).await;
    let (before, skills) = (tree(&world.own("learned")), agent.profile.skills());
    let archived = skills.archive("rich").await.unwrap().unwrap();
    assert!(agent.skill_names().await.is_empty());
    assert_has!(agent.profile.changes().show(archived).await.unwrap().steps[0].diff, "(not text)");
    agent.profile.changes().undo(archived).await.unwrap();
    assert_eq!((tree(&world.own("learned")), tree(&world.own("archive")).len()), (before.clone(), 0));

    skills.archive("rich").await.unwrap();
    skills.restore("rich").await.unwrap();
    assert_eq!(tree(&world.own("learned")), before);
    assert_eq!(skills.list().await.unwrap()[0].category.as_deref(), Some("ops"));
}

#[tokio::test]
async fn a_change_that_cannot_be_confirmed_leaves_no_trace() {
    let world = World::new().await;
    let agent = with_rich_skill(&world).await;
    let before = tree(&world.own("learned"));
    on_confirm(&world, Some("SELECT RAISE(ABORT, 'no room')"));
    assert_has!(agent.profile.skills().archive("rich").await.unwrap_err(), "no room");
    assert_eq!((tree(&world.own("learned")), tree(&world.own("archive")).len()), (before, 0));
    assert!(agent.profile.changes().list(None, 9).await.unwrap().is_empty());
}

#[tokio::test]
async fn a_process_killed_at_any_point_of_a_change_leaves_the_old_state() {
    let world = World::new().await;
    with_rich_skill(&world).await.runtime.shutdown(std::time::Duration::from_secs(60)).await.unwrap();
    let before = tree(&world.own("learned"));
    for unwritten in 0..=9 {
        on_confirm(&world, Some(FOREVER));
        let process = world.spawn(&["skills", "archive", "rich"]);
        eventually(|| world.own("archive/rich/scripts/run.sh").exists()).await;
        process.kill().await;
        on_confirm(&world, None);
        // Removing the files that were written last leaves the home as an earlier kill would have left it.
        let mut written: Vec<_> = tree(&world.own("archive")).into_keys().collect();
        written.sort_by_key(|path| path.to_string_lossy().into_owned());
        for path in written.iter().rev().take(unwritten).map(|path| world.own("archive").join(path)) {
            std::fs::remove_file(&path).or_else(|_| std::fs::remove_dir(&path)).unwrap();
        }
        assert!(!world.own("learned/ops/rich").exists());

        assert_eq!(
            world.run(&["skills", "list", "--json", "--all"]).await.json().as_array().unwrap().len(),
            1
        );
        assert_eq!((tree(&world.own("learned")), tree(&world.own("archive")).len()), (before.clone(), 0));
        assert_eq!(world.run(&["changes", "list", "--json"]).await.json(), json!([]));
    }
}

#[tokio::test]
async fn the_settings_of_a_killed_import_are_never_used() {
    let world = World::new().await;
    world.write("hermes/config.yaml", "memory:\n  user_char_limit: 1\n");
    world.run(&["memory", "list"]).await.exited(0);
    on_confirm(&world, Some(FOREVER));
    let process = world.spawn(&["import", "hermes", "hermes"]);
    eventually(|| world.home.join("config.toml").exists()).await;
    process.kill().await;
    on_confirm(&world, None);
    world.run(&["memory", "add", "Longer than one.", "--target", "user"]).await.exited(0);
}

#[tokio::test]
async fn two_runtimes_that_patch_one_skill_lose_no_patch() {
    let world = World::new().await;
    let (one, other) = (world.agent().await, world.agent().await);
    one.create("shared-notes", "END").await;
    let append = async |agent: &Agent, who: &str| {
        for number in 0..100 {
            agent.patch("shared-notes", "END", &format!("line {who} {number}\nEND")).await;
        }
    };
    tokio::join!(append(&one, "a"), append(&other, "b"));
    assert_eq!(world.read_own("learned/shared-notes/SKILL.md").matches("line ").count(), 200);
    assert_eq!(one.profile.skills().list().await.unwrap()[0].edits, 200);
}

#[tokio::test]
async fn a_damaged_record_is_reported_never_overwritten_and_costs_no_other_pin() {
    let world = World::new().await;
    let agent = world.agent().await;
    let skills = agent.profile.skills();
    for name in ["deploying", "testing"] {
        agent.create(name, STEPS).await;
        skills.pin(name).await.unwrap();
    }
    let damaged = world.read_own("records/testing.json").replace("true", "true,");
    world.put_own("records/testing.json", &damaged);
    assert_has!(skills.check().await.unwrap()[0], "records/testing.json", "line");
    assert_has!(skills.unpin("testing").await.unwrap_err(), "records/testing.json");
    agent.refused("skill_manage", json!({"action": "delete", "name": "testing"})).await;
    assert_eq!(world.read_own("records/testing.json"), damaged);
    assert!(skills.list().await.unwrap()[0].pinned);
}

#[tokio::test]
async fn a_chain_of_undos_names_its_first_change_and_a_memorys_diff_shows_only_entries() {
    let world = World::new().await;
    world.put_own("memories/USER.md", "Likes tea.");
    let agent = world.agent().await;
    agent.profile.memory().add(sedulo::MemoryTarget::User, "Has a cat.").await.unwrap();
    let (changes, first) = (agent.profile.changes(), agent.last_change().await.id);
    assert!(changes.show(first).await.unwrap().steps[0].diff.ends_with("\n Likes tea.\n+Has a cat.\n"));
    let mut last = first;
    for verb in ["Undid", "Brought back", "Undid"] {
        last = changes.undo(last).await.unwrap();
        let summary = format!("{verb} change {first} (Memory updated: added “Has a cat.” to USER.md)");
        assert_eq!(changes.show(last).await.unwrap().info.summary, summary);
    }
}

#[tokio::test]
async fn a_refused_undo_names_the_later_change_that_is_in_the_way() {
    let world = World::new().await;
    let agent = world.agent().await;
    let (memory, user) = (agent.profile.memory(), sedulo::MemoryTarget::User);
    for text in ["One.", "Two.", "Three.", "Four."] {
        memory.add(user, text).await.unwrap();
    }
    memory.replace(user, "Two.", "Second.").await.unwrap();
    agent.create("steps", "First.").await;
    agent.write_file("steps", "references/more.md", "More.").await;
    let undo = async |id: &str| agent.profile.changes().undo(id.parse().unwrap()).await;
    assert_has!(undo("2").await.unwrap_err(), "Undo change 5 first");
    assert_has!(undo("6").await.unwrap_err(), "Undo change 7 first");
    undo("5").await.unwrap();
    undo("2").await.unwrap();
    world.put_own("memories/USER.md", "By hand.");
    assert_has!(undo("3").await.unwrap_err(), "edit the file by hand");
}

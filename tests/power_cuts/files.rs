//! Tests that memory, skills and the agent's edits reach the disk whole, in an order from which sedulo can recover.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::trace::{Call, Trace};
use crate::support::sqlite::{FOREVER, on_confirm};
use crate::support::{Answer, World, eventually, skill_text};

fn is_printing(call: &Call) -> bool {
    call.is("write(1<", "")
}

/// Asserts that a change's three steps reach the disk one after another, and all before `report`. `text` is something
/// that only the ledger's record of the change holds. Returns how many files were written.
#[track_caller]
fn assert_change_is_ordered(world: &World, trace: &Trace, text: &str, report: &Call) -> usize {
    let writes_file = |call: &Call| call.is("rename", ".sedulo-draft");
    trace.assert_logged(text, trace.first(writes_file));
    let last_file = trace.last(writes_file);
    let confirmation = trace.first(|call| call.logs("") && call.began > last_file.began);
    trace.assert_synced(confirmation.file(), confirmation, report);
    trace.assert_files_synced(&world.home, confirmation)
}

#[tokio::test]
#[ignore = "needs strace"]
async fn memory_in_a_new_home_is_on_the_disk_before_it_is_reported() {
    let mut world = World::on(None).await;
    world.home = world.root.join("not/yet/there");
    let trace = world.trace(&["memory", "add", "the-first-fact"]).await;
    assert_eq!(assert_change_is_ordered(&world, &trace, "the-first-fact", trace.first(is_printing)), 1);
    trace.assert_files_synced(&world.root, trace.first(is_printing));
}

#[tokio::test]
#[ignore = "needs strace"]
async fn an_import_and_a_copy_are_on_the_disk_before_they_are_reported() {
    let world = World::on(None).await;
    let hermes = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/hermes-home");
    let trace = world.trace(&["import", "hermes", hermes]).await;
    assert!(assert_change_is_ordered(&world, &trace, "dedupe.sh", trace.first(is_printing)) > 10);

    let copy = world.root.join("backups/copy");
    let trace = world.trace(&["storage", "copy", "--to", copy.to_str().unwrap()]).await;
    assert!(trace.assert_files_synced(&world.root, trace.first(is_printing)) > 10);
    trace.assert_logged("dedupe.sh", trace.first(is_printing));
}

#[tokio::test]
#[ignore = "needs strace"]
async fn a_new_skill_and_the_curators_snapshot_are_on_the_disk_before_anything_relies_on_them() {
    let world = World::on(None).await;
    let content = skill_text("backup", "Backs up.", "Steps.");
    let create = json!({"action": "create", "name": "backup", "content": content});
    world.server.queue([Answer::call("skill_manage", create), Answer::text("Saved.")]);
    let trace = world.trace(&["ask", "learn", "--json"]).await;
    let report = trace.first(|call| call.is("write(1<", "tool_finished"));
    assert_eq!(assert_change_is_ordered(&world, &trace, "learned/backup/SKILL.md", report), 2);

    let trace = world.trace(&["curator", "run", "--now", "2099-01-01T00:00:00Z"]).await;
    let removal = trace.first(|call| call.is("unlink", "learned/backup/SKILL.md"));
    assert_eq!(trace.assert_files_synced(&world.home, removal), 1);
    trace.assert_logged("archive/backup/SKILL.md", removal);
    trace.assert_synced(&world.own("learned"), removal, trace.first(is_printing));
}

#[tokio::test]
async fn a_change_is_rolled_back_even_if_the_power_cut_lost_the_lock_files_mark() {
    let world = World::on(None).await;
    world.run(&["memory", "add", "The first fact."]).await.exited(0);
    let before = world.read_own("memories/MEMORY.md");
    on_confirm(&world, Some(FOREVER));
    let process = world.spawn(&["memory", "add", "The second fact."]);
    eventually(|| world.read_own("memories/MEMORY.md") != before).await;
    process.kill().await;
    on_confirm(&world, None);
    std::fs::remove_dir_all(world.home.join("run")).unwrap();

    assert_eq!(world.run(&["changes", "list", "--json"]).await.json().as_array().unwrap().len(), 1);
    assert_eq!(world.read_own("memories/MEMORY.md"), before);
}

#[tokio::test]
#[ignore = "needs strace"]
async fn a_written_file_and_its_new_folders_are_on_the_disk_before_the_model_is_told() {
    let world = World::on(None).await;
    world.write("old", "before");
    let write = |path| Answer::call("write_file", json!({"path": path, "content": "after"}));
    world.server.queue([
        write("one/two/new"),
        Answer::call("read_file", json!({"path": "old"})),
        write("old"),
        Answer::text("Wrote."),
    ]);
    let trace = world.trace(&["ask", "write"]).await;
    let requests = Vec::from_iter(trace.0.iter().filter(|call| call.sends("POST /v1/chat")));
    assert_eq!(trace.assert_files_synced(&world.workspace, requests[1]), 1);
    assert_eq!(trace.assert_files_synced(&world.workspace, requests[3]), 2);
    trace.assert_logged("one/two/new", trace.first(|call| call.is("mkdir", "\"one\"")));
}

#[tokio::test]
#[ignore = "needs strace"]
async fn a_moved_file_is_on_the_disk_with_its_mode_before_its_source_is_deleted() {
    let world = World::on(None).await;
    world.write("from/source", "one\n");
    std::fs::set_permissions(world.workspace.join("from/source"), PermissionsExt::from_mode(0o755)).unwrap();
    let patch =
        "*** Begin Patch\n*** Update File: from/source\n*** Move to: to/moved\n@@\n-one\n+two\n*** End Patch";
    world.server.queue([Answer::call("patch", json!({"patch": patch})), Answer::text("Moved.")]);
    let trace = world.trace(&["ask", "move"]).await;
    assert_eq!(world.read("to/moved"), "two\n");

    let removal = trace.first(|call| call.is("unlink", "source"));
    assert_eq!(trace.assert_files_synced(&world.workspace, removal), 1);
    let mode_set = trace.last(|call| call.is("fchmod", "755"));
    trace.assert_synced(mode_set.file(), mode_set, removal);
    trace.assert_synced(
        &world.workspace.join("from"),
        removal,
        trace.last(|call| call.sends("POST /v1/chat")),
    );
}

#[tokio::test]
async fn a_named_pipe_in_place_of_a_lock_file_does_not_hang_a_command() {
    let world = World::on(None).await;
    world.server.always(|_| Answer::text("Hello."));
    world.run(&["memory", "list"]).await.exited(0);
    for (name, exit) in [("stray.owner", 0), ("changes.lock", 0), ("start.lock", 1)] {
        let path = world.home.join("run").join(name);
        let _ = std::fs::remove_file(&path);
        assert!(std::process::Command::new("mkfifo").arg(&path).status().unwrap().success());
        world.run(&["ask", "hello"]).await.exited(exit);
    }
}

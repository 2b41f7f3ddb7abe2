//! Tests that a session uses its project's instructions, skills and build files, and the folders that are added to it.

mod added_folders;
mod deeper_instructions;
mod drafts;
mod instructions;
mod skills;

use crate::support::{Ran, World};

async fn sh(world: &World, script: &str) {
    Ran::of(world.program("sh").args(["-c", script])).await.exited(0);
}

/// Makes a world whose workspace is the root of a repository.
async fn repository() -> World {
    let world = World::new().await;
    sh(&world, "git init -q . && git config --global user.name t && git config --global user.email t@t")
        .await;
    world
}

/// Moves the workspace to a folder of the present one, which is made if need be.
fn enter(world: &mut World, folder: &str) {
    std::fs::create_dir_all(world.workspace.join(folder)).unwrap();
    world.workspace = world.workspace.join(folder).canonicalize().unwrap();
}

#[track_caller]
fn assert_in_order(text: &str, parts: &[&str]) {
    let at = |part: &&str| text.find(part).unwrap_or_else(|| panic!("{part:?} is not in:\n{text}"));
    assert!(parts.iter().map(at).is_sorted(), "{parts:?} are out of order in:\n{text}");
}

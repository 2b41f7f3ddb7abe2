//! Tests the curator on generated sets of skills. A rollback must restore every byte, and a crash must leave either the
//! old state or the new one.

use std::os::unix::fs::PermissionsExt;

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

use crate::support::sqlite::{FOREVER, on_confirm};
use crate::support::{Agent, DAY, World, eventually, skill_text, tree};

#[derive(Clone, Debug)]
struct Planted {
    /// The skill's age in days. `None` makes it a fork whose original is then updated.
    age: Option<u32>,
    pinned: bool,
    files: Vec<(String, Vec<u8>, u32)>,
}

fn libraries(count: usize) -> Vec<Vec<Planted>> {
    let bytes = prop_oneof![
        "(a|b|c\r?\n){0,40}".prop_map(String::into_bytes),
        prop::collection::vec(any::<u8>(), 0..40)
    ];
    let file = (
        "(scripts/|assets/deep/er/|)[a-cé ]{1,3}\\.(sh|bin)",
        bytes,
        prop::sample::select(vec![0o600, 0o644, 0o751, 0o640]),
    );
    let skill = (
        prop::option::weighted(0.7, 0..60_u32),
        prop::bool::weighted(0.2),
        prop::collection::vec(file, 0..4),
    );
    let library =
        prop::collection::vec(skill.prop_map(|(age, pinned, files)| Planted { age, pinned, files }), 1..6);
    let mut runner = TestRunner::deterministic();
    (0..count).map(|_| library.new_tree(&mut runner).unwrap().current()).collect()
}

/// How far ahead the runs take the time to be. Unlike the past, all of that time counts towards a skill's age.
const AHEAD: std::time::Duration = DAY.saturating_mul(100);

/// Writes these skills into the home. It adds an old skill named `zz`, so that a run always archives something, and
/// `archive/zz` is the last folder that the run writes in the archive.
async fn plant(world: &World, library: &[Planted]) -> Agent {
    let agent = world.agent().await;
    let last = Planted { age: Some(99), pinned: false, files: Vec::new() };
    for (number, skill) in library.iter().chain([&last]).enumerate() {
        let name = if number == library.len() { "zz".to_owned() } else { format!("topic{number}") };
        let folder =
            format!("{}/{name}", if skill.age.is_some() { "profiles/default/learned" } else { "skills" });
        world.put(&format!("{folder}/SKILL.md"), skill_text(&name, "Planted.", "First\n\n\n\nLast"));
        for (path, bytes, mode) in &skill.files {
            world.put(&format!("{folder}/{path}"), bytes);
            std::fs::set_permissions(world.home.join(&folder).join(path), PermissionsExt::from_mode(*mode))
                .unwrap();
        }
        std::fs::create_dir(world.home.join(&folder).join("empty")).unwrap();
        std::os::unix::fs::symlink("SKILL.md", world.home.join(&folder).join("link")).unwrap();
        if let Some(age) = skill.age {
            let record = serde_json::json!({"made_by": "review", "since": jiff::Timestamp::now() + AHEAD - age * DAY, "pinned": skill.pinned});
            world.put_own(&format!("records/{name}.json"), record.to_string());
        } else {
            agent.patch(&name, "Last", "Learned").await;
            world.put(&format!("{folder}/SKILL.md"), skill_text(&name, "Planted.", "Updated\n\n\n\nLast"));
            world.put(&format!("{folder}/new/file.md"), "New.");
            skill.files.first().map(|(path, ..)| std::fs::remove_file(world.home.join(&folder).join(path)));
        }
    }
    agent
}

#[tokio::test]
async fn any_run_and_its_rollback_restore_the_tree_byte_for_byte() {
    for (case, library) in libraries(16).iter().enumerate() {
        let world = World::new().await;
        let (agent, state) =
            (plant(&world, library).await, || (tree(&world.own("")), tree(&world.files().join("skills"))));
        let (curator, before) = (agent.profile.curator().at(jiff::Timestamp::now() + AHEAD), state());
        let dry = curator.clone().dry_run().run().await.unwrap();
        assert_eq!(state(), before);
        assert_eq!(curator.run().await.unwrap().actions, dry.actions);
        assert!(state().0 != before.0 && state().1 == before.1, "{library:?}");
        if case % 2 == 0 {
            curator.rollback(None).await.unwrap();
        } else {
            curator.restore_snapshot(None).await.unwrap();
        }
        assert_eq!(state(), before, "{library:?}");
    }
}

#[tokio::test]
async fn a_run_that_is_killed_leaves_the_old_state_or_the_new() {
    for (case, library) in libraries(9).iter().enumerate() {
        let world = World::new().await;
        plant(&world, library).await.runtime.shutdown(DAY).await.unwrap();
        let before = tree(&world.own(""));
        // The cases take turns to kill the run at its snapshot, among its writes, and just before it is confirmed.
        let sign = [world.files().join("snapshots"), world.own("archive"), world.own("archive/zz/link")];
        on_confirm(&world, Some(FOREVER));
        let now = (jiff::Timestamp::now() + AHEAD).to_string();
        let process = world.spawn(&["curator", "run", "--now", &now]);
        eventually(|| sign[case % 3].exists()).await;
        process.kill().await;
        on_confirm(&world, None);
        world.run(&["skills", "list"]).await.exited(0);
        assert_eq!(tree(&world.own("")), before, "{library:?}");

        world.run(&["curator", "run", "--now", &now]).await.exited(0);
        assert!(world.own("archive/zz").exists());
    }
}

//! Tests how the curator ages unused skills, and its dry runs, snapshots and rollbacks.

use sedulo::Error;
use sedulo::testing::ManualClock;
use serde_json::json;

use crate::support::{Agent, DAY, World, assert_has, skill_text, tree};

async fn timed(world: &World) -> (Agent, ManualClock) {
    let clock = ManualClock::new();
    (world.agent_with(world.bare().clock(clock.clone()).set("curator.keep_snapshots", 2)).await, clock)
}

/// Lets days pass in which the profile is used once a week.
async fn use_for(days: u32, agent: &Agent, clock: &ManualClock) {
    for day in 1..=days {
        clock.advance(DAY);
        if day % 7 == 0 || day == days {
            agent.prompt().await;
        }
    }
}

#[tokio::test]
async fn a_skill_goes_stale_after_14_unused_days_and_is_archived_after_30_and_use_revives_it() {
    let world = World::new().await;
    let (agent, clock) = timed(&world).await;
    agent.create("used", "Steps.").await;
    agent.create("idle", "Steps.").await;
    use_for(13, &agent, &clock).await;
    assert_eq!(agent.curate().await, [""; 0]);
    clock.advance(DAY);
    assert_eq!(agent.curate().await, ["stale idle", "stale used"]);
    assert_eq!(agent.curate().await, [""; 0]);

    agent.ok("skill_view", json!({"name": "used"})).await;
    agent.profile.skills().read("idle", None).await.unwrap();
    assert_eq!(agent.library().await, ["idle learned stale", "used learned active"]);
    use_for(16, &agent, &clock).await;
    assert_eq!(agent.curate().await, ["archived idle", "stale used"]);
    assert_has!(world.read_own("archive/idle/SKILL.md"), "Steps.");
    assert!(agent.model.requests(sedulo::Purpose::Curator).is_empty());
}

#[tokio::test]
async fn the_curator_never_touches_a_skill_that_is_pinned_installed_or_written_by_hand() {
    let world = World::new().await;
    world.put("skills/installed/SKILL.md", skill_text("installed", "Theirs.", "Steps."));
    world.put_own("learned/by-hand/SKILL.md", skill_text("by-hand", "Theirs.", "Steps."));
    let (agent, clock) = timed(&world).await;
    agent.create("pinned", "Steps.").await;
    agent.profile.skills().pin("pinned").await.unwrap();
    agent.patch("by-hand", "Steps.", "Better steps.").await;
    let before = (tree(&world.own("")), tree(&world.files().join("skills")));
    use_for(40, &agent, &clock).await;
    let run = agent.profile.curator().consolidating().run().await.unwrap();
    assert_eq!((run.actions.len(), run.id, run.snapshot), (0, None, None));
    assert_eq!((tree(&world.own("")), tree(&world.files().join("skills"))), before);
}

#[tokio::test]
async fn a_restored_skill_returns_to_its_category_and_its_age_starts_again() {
    let world = World::new().await;
    let (agent, clock) = timed(&world).await;
    let content = skill_text("backup", "Backs up.", "Steps.");
    agent
        .ok(
            "skill_manage",
            json!({"action": "create", "name": "backup", "category": "ops", "content": content}),
        )
        .await;
    use_for(40, &agent, &clock).await;
    assert_eq!(agent.curate().await, ["archived backup"]);
    agent.profile.skills().restore("backup").await.unwrap();
    assert_eq!(agent.curate().await, [""; 0]);
    assert_eq!(agent.profile.skills().list().await.unwrap()[0].category.as_deref(), Some("ops"));
}

#[tokio::test]
async fn a_dry_run_reports_what_the_real_run_does_and_changes_no_byte() {
    let world = World::new().await.with_reviews();
    let agent = world.agent().await;
    agent.create("old", "Steps.").await;
    agent.runtime.shutdown(DAY).await.unwrap();
    let run = ["curator", "run", "--json", "--now", "2999-01-01T00:00:00Z"];
    let before = tree(&world.home);
    let dry = world.run(&[&run[..], &["--dry-run"]].concat()).await.exited(0).json();
    let changed = tree(&world.home).into_iter().filter(|(path, now)| before.get(path) != Some(now));
    assert_eq!(
        (Vec::from_iter(changed.map(|(path, _)| path)), tree(&world.home).len()),
        (Vec::new(), before.len())
    );

    let real = world.run(&run).await.exited(0).json();
    assert_eq!((&dry["actions"], &dry["actions"][0]["action"]), (&real["actions"], &json!("archived")));
    let listed = std::process::Command::new("tar")
        .arg("tzf")
        .arg(real["snapshot"].as_str().unwrap())
        .output()
        .unwrap();
    assert_has!(String::from_utf8(listed.stdout).unwrap(), "learned/old/SKILL.md");
    assert_has!(
        world.run(&["curator", "status"]).await.exited(0).out,
        "curator, review",
        "last run",
        "Run 2"
    );
    world.run(&["curator", "rollback"]).await.exited(0);
    assert_has!(world.run(&["skills", "list"]).await.out, "old");
    assert_has!(world.run(&["curator", "rollback"]).await.exited(2).err, "no such run");
}

#[tokio::test]
async fn use_revives_a_skill_that_a_run_with_a_future_date_marked_stale() {
    let world = World::new().await;
    let (agent, clock) = timed(&world).await;
    agent.create("soon-needed", "Steps.").await;
    let later = jiff::Timestamp::now() + 20 * DAY;
    assert_eq!(
        Agent::actions(&agent.profile.curator().at(later).run().await.unwrap()),
        ["stale soon-needed"]
    );
    clock.advance(DAY);
    agent.ok("skill_view", json!({"name": "soon-needed"})).await;
    assert_eq!(agent.library().await, ["soon-needed learned active"]);
}

#[tokio::test]
async fn curator_changes_nothing_when_its_snapshot_fails() {
    let world = World::new().await;
    let (agent, clock) = timed(&world).await;
    agent.create("old", "Steps.").await;
    world.put("snapshots", "a file in the way");
    use_for(40, &agent, &clock).await;
    assert_has!(agent.profile.curator().run().await.unwrap_err(), "snapshot", "changes nothing without one");
    assert_eq!(agent.library().await, ["old learned active"]);
}

#[tokio::test]
async fn rollback_keeps_later_learning_and_the_oldest_snapshot_still_restores() {
    let world = World::new().await;
    let (agent, clock) = timed(&world).await;
    let (curator, mut runs) = (agent.profile.curator(), Vec::new());
    for name in ["first", "second", "third"] {
        agent.create(name, "Steps.").await;
        use_for(40, &agent, &clock).await;
        runs.push((tree(&world.own("")), curator.run().await.unwrap().id));
    }
    assert_eq!(tree(&world.files().join("snapshots/default")).len(), 2);
    agent.create("second", "Made again.").await;
    curator.rollback(runs[0].1).await.unwrap();
    assert_eq!(agent.skill_names().await, ["first", "second"]);

    let refusal = curator.rollback(runs[1].1).await.unwrap_err();
    assert!(matches!(&refusal, Error::Conflict(why) if why.contains("--force")), "{refusal}");
    let present = tree(&world.own(""));
    let restore = curator.restore_snapshot(runs[1].1).await.unwrap().unwrap();
    assert_eq!(tree(&world.own("")), runs[1].0);
    agent.profile.changes().undo(restore).await.unwrap();
    assert_eq!(tree(&world.own("")), present);
}

#[tokio::test]
async fn a_simulated_year_keeps_the_active_library_bounded_and_deletes_nothing() {
    let world = World::new().await;
    let (agent, clock) = timed(&world).await;
    agent.create("staple", "Steps.").await;
    for week in 0..52 {
        let agent = agent.next_session().await;
        for number in 0..2 {
            agent.create(&format!("topic{week}x{number}"), "Steps.").await;
        }
        agent.ok("skill_view", json!({"name": "staple"})).await;
        clock.advance(7 * DAY);
        agent.curate().await;
        let names = agent.skill_names().await;
        assert!(names.len() <= 9 && names.contains(&"staple".to_owned()), "{names:?}");
    }
    assert_eq!(agent.skill_names().await.len() + agent.profile.skills().archived().await.unwrap().len(), 105);
}

//! Tests when the curator and the sweep of unreviewed sessions start by themselves, and the settings that control that.

use std::time::Duration;

use sedulo::testing::ManualClock;
use sedulo::{Profile, RuntimeBuilder};
use serde_json::json;

use crate::support::{Answer, DAY, World, assert_has, eventually, remember, soon};

const HOUR: Duration = Duration::from_secs(3600);

/// A home and a clock that several runtimes use one after another, as on successive days.
struct Days {
    world: World,
    clock: ManualClock,
    settings: Vec<(&'static str, &'static str)>,
}

impl Days {
    async fn new(settings: &[(&'static str, &'static str)]) -> Self {
        let world = World::new().await.with_reviews();
        world.server.always(|_| Answer::text("Nothing to save."));
        Self { world, clock: ManualClock::new(), settings: settings.into() }
    }

    fn builder(&self) -> RuntimeBuilder {
        self.settings.iter().fold(self.world.learning().clock(self.clock.clone()), |builder, (key, value)| {
            builder.set(*key, value)
        })
    }

    /// Moves the clock by `wait`, and then acts as a short-lived program that sends these messages in one session.
    /// Gives whether the curator ran, and the number of requests that reviews made.
    async fn command(&self, wait: Duration, messages: &[&str]) -> (bool, usize) {
        self.clock.advance(wait);
        let runtime = self.builder().build().await.unwrap();
        let (profile, reviews) =
            (runtime.profile("default").unwrap(), self.world.server.seen("review").len());
        let last_run = async || profile.curator().status().await.unwrap().last_run;
        let (before, session) =
            (last_run().await, profile.open_session(&self.world.workspace).await.unwrap());
        for message in messages {
            soon(session.ask(*message)).await.unwrap();
        }
        profile.finish_reviews().await.unwrap();
        let ran = last_run().await != before;
        runtime.shutdown(DAY).await.unwrap();
        (ran, self.world.server.seen("review").len() - reviews)
    }

    async fn profile(&self) -> Profile {
        self.builder().build().await.unwrap().profile("default").unwrap()
    }
}

#[tokio::test]
async fn the_first_check_only_records_and_a_run_needs_seven_days_and_two_idle_hours() {
    let days = Days::new(&[("learning.sweep", "false")]).await;
    for (wait, runs) in [
        (DAY, false),
        (7 * DAY - HOUR, false),
        (HOUR, false),
        (2 * HOUR, true),
        (6 * DAY, false),
        (DAY, true),
    ] {
        assert_eq!(days.command(wait, &["hi"]).await.0, runs, "{wait:?}");
    }
    days.world.run(&["curator", "pause"]).await.exited(0);
    assert!(!days.command(8 * DAY, &["hi"]).await.0);
    days.world.run(&["curator", "resume"]).await.exited(0);
    assert!(!days.command(3 * HOUR, &[]).await.0);
    assert!(days.command(HOUR, &["hi"]).await.0);
}

#[tokio::test]
async fn a_runtime_that_stays_up_sweeps_and_curates_by_its_timer() {
    let days = Days::new(&[]).await;
    let profile = days.profile().await;
    let session = profile.open_session(&days.world.workspace).await.unwrap();
    for _ in 0..4 {
        soon(session.ask("hi")).await.unwrap();
    }
    profile.finish_reviews().await.unwrap();
    days.clock.advance(8 * DAY);
    eventually(|| days.world.server.seen("review").len() == 1).await;
    profile.finish_reviews().await.unwrap();
    assert!(profile.curator().status().await.unwrap().last_run.is_some());
}

#[tokio::test]
async fn a_sweep_reads_only_what_is_past_the_cursor_and_facts_before_skills() {
    let days = Days::new(&[("memory.nudge_interval", "0")]).await;
    assert_eq!(days.command(HOUR, &["OLD"; 2]).await.1, 0);
    let runtime = days.builder().build().await.unwrap();
    let profile = runtime.profile("default").unwrap();
    let id = profile.unreviewed_sessions().await.unwrap().remove(0);
    profile.review(&id).await.unwrap();
    let session = profile.resume_session(&id).await.unwrap();
    for _ in 0..4 {
        soon(session.ask("NEW")).await.unwrap();
    }
    // A runtime that is dropped without a shutdown may still see the clock move, and start a sweep of its own.
    runtime.shutdown(DAY).await.unwrap();

    assert_eq!(days.command(4 * HOUR, &["later"]).await.1, 1);
    let sweep = days.world.server.seen("review").pop().unwrap();
    assert!(sweep.body.contains("NEW") && !sweep.body.contains("OLD") && !sweep.body.contains("| later"));
    assert!(
        sweep.body.find("memory should change").unwrap() < sweep.body.find("library should change").unwrap()
    );
}

#[tokio::test]
async fn a_sweep_skips_fewer_than_four_new_turns_with_no_call_unless_a_review_is_due() {
    let days = Days::new(&[("memory.nudge_interval", "2"), ("learning.cadence", "Aggressive")]).await;
    days.world
        .server
        .always(|seen| if seen.purpose() == "main" { Answer::text("ok") } else { Answer::error(401, "no") });
    days.command(HOUR, &["due"; 2]).await;
    days.command(HOUR / 2, &["passed over"]).await;
    let before = days.profile().await.unreviewed_sessions().await.unwrap();
    days.command(HOUR / 2, &["current"]).await;
    let after = days.profile().await.unreviewed_sessions().await.unwrap();
    assert!(after.starts_with(&before) && after.len() == 3, "{before:?} {after:?}");
    assert!(days.world.server.seen("review").iter().all(|seen| !seen.body.contains("passed over")));
}

#[tokio::test]
async fn a_sweep_with_no_budget_or_no_model_of_its_own_skips_and_leaves_the_cursor() {
    for setting in
        [("learning.daily_token_budget", "0"), ("auxiliary.background_review.provider", "anthropic")]
    {
        let mut days = Days::new(&[setting]).await;
        days.command(HOUR, &["hi"; 4]).await;
        assert_eq!(days.command(5 * HOUR, &["hi"]).await.1, 0);
        days.settings.clear();
        assert_eq!(days.command(HOUR, &["hi"]).await.1, 2);
        let status = days.world.run(&["curator", "status", "--json"]).await.json();
        assert!(
            status["spending"]
                .as_array()
                .unwrap()
                .iter()
                .any(|spent| spent["work"] == "review" && spent["tokens"] != 0)
        );
    }
}

#[tokio::test]
async fn on_request_nothing_runs_unasked_and_a_profile_overrides_each_switch_both_ways() {
    let days = Days::new(&[("learning.schedule", "on_request"), ("memory.nudge_interval", "1")]).await;
    for _ in 0..2 {
        assert_eq!(days.command(9 * DAY, &["hi"; 4]).await, (false, 0));
    }
    days.world.put("config.toml", "learning.sweep = false\n[profiles.bold]\nlearning.sweep = true\nlearning.workspace_tidy = true\ncurator.consolidate = true\nlearning.review = false\n[profiles.off.learning]\nenabled = false");
    for (profile, expected) in [
        ("default", "curator review skill_learning"),
        ("bold", "consolidation curator skill_learning sweep workspace_tidy"),
        ("off", ""),
    ] {
        let status = days.world.run(&["curator", "status", "--json", "--profile", profile]).await.json();
        let on = status["switches"].as_object().unwrap().iter().filter(|(_, on)| **on == true);
        assert_eq!(Vec::from_iter(on.map(|(name, _)| name.as_str())).join(" "), expected);
    }
}

#[tokio::test]
async fn with_skill_learning_off_a_review_cannot_write_a_skill() {
    let days = Days::new(&[("learning.skills", "false"), ("memory.nudge_interval", "1")]).await;
    let create = Answer::call(
        "skill_manage",
        json!({"action": "create", "name": "x", "content": "---\ndescription: X\n---\nX"}),
    );
    days.world.server.queue([
        Answer::text("ok"),
        create,
        Answer::call("memory", remember("Kept.")),
        Answer::text("Saved."),
    ]);
    days.command(HOUR, &["hi"]).await;
    assert_has!(days.world.server.seen("review")[1].last_text(), "denied");
    assert!(days.world.own("memories/USER.md").exists() && !days.world.own("learned").exists());
}

#[tokio::test]
async fn two_processes_never_curate_at_once_and_no_sweep_runs_while_memory_is_consolidated() {
    let days = Days::new(&[]).await;
    days.command(HOUR, &["hi"; 4]).await;
    days.world.put_own("memories/USER.md", "A fact.");
    days.world.server.sometimes(|seen| (seen.purpose() != "curator").then(|| Answer::text("ok")));
    let mut command = days.world.command(&["curator", "run"]);
    let first = crate::support::Process::spawn(command.env("SEDULO_LEARNING__MEMORY_CONSOLIDATION", "true"));
    let _held = days.world.server.next("curator").await;
    assert_has!(days.world.run(&["curator", "run"]).await.exited(1).err, "another process is curating");
    assert_eq!(days.command(5 * HOUR, &["hi"]).await.1, 0);
    first.kill().await;
    days.world.run(&["curator", "run"]).await.exited(0);
    assert_eq!(days.command(HOUR, &["hi"]).await.1, 2);
}

#[tokio::test]
async fn turns_that_sweeps_passed_over_are_still_reviewed_on_request() {
    let days = Days::new(&[]).await;
    for wait in [HOUR, 5 * HOUR, 5 * HOUR] {
        assert_eq!(days.command(wait, &["hi"; 3]).await.1, 0);
    }
    let profile = days.profile().await;
    let first = profile.unreviewed_sessions().await.unwrap().remove(0);
    assert_eq!(profile.review(&first).await.unwrap().unwrap().turns, (1, 3));
    assert_eq!(profile.review(&first).await.unwrap(), None);
}

#[tokio::test]
async fn a_turn_under_a_clock_that_ran_ahead_delays_no_sweep_and_no_run() {
    let days = Days::new(&[]).await;
    days.command(HOUR, &["hi"]).await;
    let right = days.clock.now();
    assert!(days.command(60 * DAY, &["ahead"; 4]).await.0);
    days.clock.set(right);
    assert_eq!(days.command(HOUR, &["hi"]).await, (true, 1));
    assert_eq!(days.command(HOUR, &["hi"]).await, (false, 0));
    assert!(days.command(7 * DAY, &["hi"]).await.0);
}

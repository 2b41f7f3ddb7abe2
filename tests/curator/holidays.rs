//! Tests that time in which a profile is not used hardly ages its skills.

use sedulo::testing::ManualClock;

use crate::support::{Agent, DAY, World};

/// Starts a runtime in which the curator runs by itself.
async fn start(world: &World, clock: &ManualClock) -> Agent {
    let model = sedulo::testing::ScriptedModel::new();
    let builder =
        world.bare().clock(clock.clone()).set("learning.sweep", false).set("learning.review", false);
    let runtime = builder.model(model.clone()).build().await.unwrap();
    let profile = runtime.profile("default").unwrap();
    Agent { session: profile.open_session(&world.workspace).await.unwrap(), runtime, profile, model }
}

#[tokio::test]
async fn five_weeks_away_count_as_one_on_the_first_day_back_and_later() {
    let (world, clock) = (World::new().await, ManualClock::new());
    let agent = start(&world, &clock).await;
    agent.create("kept", "Steps.").await;
    agent.profile.finish_reviews().await.unwrap();
    agent.runtime.shutdown(DAY).await.unwrap();

    for (days, library) in [
        (35, &["kept learned active"][..]),
        (7, &["kept learned stale"]),
        (7, &["kept learned stale"]),
        (90, &["kept learned stale"]),
        (7, &[]),
    ] {
        clock.advance(days * DAY);
        let agent = start(&world, &clock).await;
        agent.prompt().await;
        agent.profile.finish_reviews().await.unwrap();
        let last_run = agent.profile.curator().status().await.unwrap().last_run;
        assert_eq!(last_run.map(|time| time.as_second()), Some(clock.now().as_second()));
        assert_eq!(agent.library().await, library, "{days}");
        agent.runtime.shutdown(DAY).await.unwrap();
    }
}

#[tokio::test]
async fn the_curators_own_runs_are_no_use_but_the_time_that_now_adds_is() {
    let (world, clock) = (World::new().await, ManualClock::new());
    let agent = world.agent_with(world.bare().clock(clock.clone())).await;
    agent.create("kept", "Steps.").await;
    for _ in 0..8 {
        clock.advance(7 * DAY);
        assert_eq!(agent.curate().await, [""; 0]);
    }
    for (added, expected) in [(6, &[][..]), (22, &["stale kept"]), (23, &["archived kept"])] {
        let run = agent.profile.curator().at(clock.now() + added * DAY).dry_run().run().await.unwrap();
        assert_eq!(Agent::actions(&run), expected, "{added}");
    }
}

#[tokio::test]
async fn an_unused_skill_is_kept_while_a_live_one_names_it() {
    let (world, clock) = (World::new().await, ManualClock::new());
    let agent = world.agent_with(world.bare().clock(clock.clone())).await;
    for (name, body) in [
        ("release", "First load sign-builds.\nThen deploy it with sign-builds-fast."),
        ("sign-builds", "See the skill keys."),
        ("keys", "Steps."),
        ("deploy", "Use tag-commits."),
        ("tag-commits", "Then load the skill deploy."),
        ("in-instructions", "Steps."),
    ] {
        agent.create(name, body).await;
    }
    agent.profile.skills().pin("release").await.unwrap();
    agent.profile.memory().set_instructions("Follow In-Instructions.").await.unwrap();
    let run = agent.profile.curator().at(clock.now() + 40 * DAY).run().await.unwrap();
    assert_eq!(Agent::actions(&run), ["archived deploy", "archived tag-commits"]);
    agent.ok("skill_view", serde_json::json!({"name": "keys"})).await;
}

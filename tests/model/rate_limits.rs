//! Tests that the runtime waits until a rate limit resets, and holds back only the key that reached the limit.

use std::time::Duration;

use sedulo::testing::ManualClock;
use sedulo::{EventKind, Goal, GoalStatus};
use serde_json::{Value, json};

use crate::support::{Answer, Say, World, assert_has, soon, until};

/// The Unix time of the `date` header below.
const NOW: u64 = 1_800_000_000;

fn limited(error: Value) -> Answer {
    Answer::raw(429, json!({"error": error}).to_string()).header("date", "Fri, 15 Jan 2027 08:00:00 GMT")
}

#[tokio::test]
async fn the_reset_time_is_read_wherever_the_server_gives_it() {
    let plain = || limited(json!({"message": "Slow down."}));
    let cases = [
        limited(json!({"type": "usage_limit_reached", "resets_in_seconds": 7})),
        limited(json!({"type": "usage_limit_reached", "resets_at": NOW + 7})),
        limited(json!({"retry_after": "7"})),
        limited(json!({"retry_after_ms": 7000})),
        limited(json!({"metadata": {"headers": {"X-RateLimit-Reset": ((NOW + 7) * 1000).to_string()}}})),
        limited(json!({"metadata": {"raw": r#"{"error":{"details":[{"retryDelay":"7s"}]}}"#}})),
        limited(json!({"message": "Rate limit reached. Please try again in 7s. Visit our site."})),
        limited(json!({"message": "You have exceeded your quota. Please retry after 7 seconds."})),
        limited(json!({"message": "Your limit resets at 2027-01-15T08:00:07Z."})),
        plain().header("retry-after", "Fri, 15 Jan 2027 08:00:07 GMT"),
        plain().header("retry-after-ms", "7000"),
        plain().header("x-ratelimit-reset", &(NOW + 7).to_string()),
        plain().header("ratelimit-reset", "7"),
        plain().header("anthropic-ratelimit-tokens-reset", "2027-01-15T08:00:07Z"),
        (plain().header("x-ratelimit-reset-tokens", "7s").header("x-ratelimit-remaining-tokens", "0"))
            .header("x-ratelimit-reset-requests", "6h2m")
            .header("x-ratelimit-remaining-requests", "900"),
    ];
    let (world, clock) = (World::new().await, ManualClock::new());
    let session = world.open(world.builder().clock(clock.clone())).await;
    let mut events = session.events();
    for answer in cases {
        let said = format!("{}{}", answer.headers, String::from_utf8_lossy(&answer.body));
        world.server.queue([answer, Answer::text("Hi.")]);
        let turn = session.send("hi").await.unwrap();
        assert_eq!(
            until!(events, EventKind::Retrying { delay, .. } => delay),
            Duration::from_secs(7),
            "{said}"
        );
        clock.advance(Duration::from_secs(7));
        assert_eq!(soon(turn).await.unwrap().text, "Hi.");
    }
}

#[tokio::test]
async fn a_goal_with_no_retries_waits_for_the_stated_time_and_goes_on() {
    let (world, clock) = (World::new().await, ManualClock::new());
    world.play([Say::Raw(limited(json!({"type": "usage_limit_reached", "resets_in_seconds": 7})))]);
    let session = world.open(world.builder().clock(clock.clone()).set("model.max_retries", 0)).await;
    let mut events = session.events();
    let goal = session.start_goal(Goal::new("go")).await.unwrap();
    let until = until!(events, EventKind::GoalWaiting { until, .. } => until);
    assert_eq!(clock.now().duration_until(until).as_secs(), 7);
    clock.advance(Duration::from_secs(7));
    let outcome = soon(goal).await.unwrap();
    assert_eq!((outcome.status, outcome.turns, world.server.seen("main").len()), (GoalStatus::Done, 1, 2));
}

#[tokio::test]
async fn only_the_rate_limited_key_waits_and_other_keys_can_call_meanwhile() {
    for wait in ["3600", "60"] {
        let world = World::new().await;
        std::fs::create_dir_all(&world.home).unwrap();
        let settings =
            "[profiles.ann.model]\napi_key_env = 'ANN_KEY'\n[profiles.bob.model]\napi_key_env = 'BOB_KEY'";
        std::fs::write(world.home.join("config.toml"), settings).unwrap();
        world.server.always(move |seen| match seen.headers["authorization"].as_str() {
            "Bearer ann" => Answer::error(429, "Slow down.").header("retry-after", wait),
            _ => Answer::text("Hi."),
        });
        let builder =
            world.builder().environment([("ANN_KEY", "ann"), ("BOB_KEY", "bob")]).clock(ManualClock::new());
        let runtime =
            builder.set("model.max_concurrency", 1).set("model.max_retries", 0).build().await.unwrap();
        let open = async |name| runtime.profile(name).unwrap().open_session(&world.workspace).await.unwrap();
        let (ann, bob) = (open("ann").await, open("bob").await);

        assert_has!(soon(ann.ask("one")).await.unwrap_err(), "429");
        let again = ann.send("two").await.unwrap();
        assert_eq!(soon(bob.ask("hi")).await.unwrap().text, "Hi.");
        if wait == "3600" {
            assert_has!(soon(again).await.unwrap().error.unwrap(), "no requests with this key until");
        }
        assert_eq!(world.server.seen("main").len(), 2, "Ann's second message was not sent");
    }
}

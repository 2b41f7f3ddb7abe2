//! Tests the search for the highest rate.

use serde_json::{Value, json};

use super::{assert_about, assert_figures, assert_within, command, figure, load};
use crate::support::{Answer, Ran, World, assert_has};

/// Each session is one call of 400 ms. So with two calls at once, the capacity is five sessions a second.
const SEARCH: &str =
    "--find-capacity --turns 1 --tool-calls 0 --latency-ms 400 --sessions 24 --rate 12 --max-time 40s";

fn steps(report: &Value) -> &[Value] {
    report["capacity"]["steps"].as_array().unwrap()
}

#[tokio::test]
async fn a_growing_queue_fails_a_step_that_keeps_the_rules_and_the_model_is_named() {
    let world = World::new().await;
    let ran =
        load(&world, &format!("{SEARCH} --slots 2 --slo turn.p99=1m --report page.html")).await.exited(0);
    let report = ran.json();
    assert_within(&report, "capacity.rate", 1.0..=5.5);
    assert_figures(&report, json!({"slo_met": true, "rate": report["capacity"]["rate"], "messages_lost": 0}));
    assert_eq!(report["capacity"]["gave_way"], "model", "{report:#}");
    assert_figures(&steps(&report)[0], json!({"passed": false, "queue_grows": true, "failed": 0}));
    assert_has!(ran.err, "up to 14 steps of up to 24 sessions", "Step 1, 24 sessions");
    assert_has!(world.read("page.html"), "Sessions that arrive each second", "the model: ");
}

#[tokio::test]
async fn a_limit_that_gives_way_is_named() {
    let world = World::new().await;
    for (variable, setting) in [
        ("SEDULO_MODEL__MAX_CONCURRENCY", "model.max_concurrency"),
        ("SEDULO_RUNTIME__MAX_LIVE_SESSIONS", "runtime.max_live_sessions"),
    ] {
        // The calls suffice for the first step only.
        let ran = Ran::of(command(&world, &format!("--json {SEARCH} --max-calls 26")).env(variable, "2"))
            .await
            .exited(1);
        assert_figures(&ran.json()["capacity"], json!({"gave_way": "limit", "limit": setting, "rate": null}));
        assert_has!(ran.err, "found no rate", "raise --max-calls");
    }
}

#[tokio::test]
async fn a_search_that_meets_no_limit_says_so_and_counts_checked_goals() {
    let world = World::new().await;
    world.write("cases.toml", "[[case]]\ngoal = 'Rest.'\ncheck = 'true'");
    let flags = "--find-capacity --cases cases.toml --no-reviews --tool-calls 0 --latency-ms 1000 --sessions 3 --rate 100";
    let report = load(&world, flags).await.exited(0).json();
    assert_figures(&report["capacity"], json!({"gave_way": null, "too_high": null}));
    assert_has!(report["capacity"]["stopped"], "raise --sessions");
    assert_about(&report, "capacity.goals_per_hour", 3600.0 * figure(&report, "capacity.rate"));
}

#[tokio::test]
async fn a_search_ends_at_once_if_one_session_fails_or_there_is_no_time() {
    let world = World::new().await;
    world.server.always(|_| Answer::error(401, "wrong key"));
    let ran = load(&world, &format!("--find-capacity --slo failed=5% --base-url {}", world.server.url))
        .await
        .exited(1);
    assert_has!(ran.err, "It stops at", "failed even alone", "wrong key");
    assert_eq!(world.server.seen("main").len(), 1);

    let ran =
        load(&world, "--find-capacity --turns 1 --tool-calls 0 --duration 1h --max-time 30s").await.exited(1);
    assert!(steps(&ran.json()).is_empty());
    assert_has!(ran.err, "raise --max-time");
}

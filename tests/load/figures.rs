//! Tests the load test's figures, its rules and its page.

use serde_json::json;

use super::paced::{CACHED_TOKENS, Delays, INPUT_TOKENS};
use super::{assert_about, assert_figures, assert_within, command, figure, load};
use crate::support::{Answer, Ran, World, assert_has};

#[tokio::test]
async fn token_times_tokens_and_cost_are_those_of_the_server() {
    let world = World::new().await;
    let model = Delays { first_token: 300, between_tokens: 250, ..Delays::default() }.serve().await;
    let mut run = command(&world, &format!("--json --sessions 3 --turns 2 --base-url {}", model.url));
    // A model at another address than that of the settings would not get their prices.
    run.env_remove("SEDULO_MODEL__BASE_URL");
    for (price, dollars) in [("INPUT", "2"), ("CACHED_INPUT", "1"), ("OUTPUT", "200")] {
        run.env(format!("SEDULO_MODEL__PRICE__{price}"), dollars);
    }
    let report = Ran::of(&mut run).await.exited(0).json();
    assert_within(&report, "ttft_ms.p50", 300.0..1300.0);
    assert_within(&report, "itl_ms.p50", 210.0..700.0);
    assert_within(&report, "turn_ms.p50", 1300.0..);
    assert_within(&report, "session_ms.p50", 2600.0..);
    assert_within(&report, "time_per_session_ms.model", 2600.0..);
    assert_about(&report, "calls_per_second", 6.0 / figure(&report, "seconds"));
    assert_about(&report, "output_tokens_per_second", 30.0 / figure(&report, "seconds"));
    // Each call costs 3,000 × $2 + 1,000 × $1 + 5 × $200, per million.
    assert_figures(
        &report,
        json!({"cost_usd": 0.048, "cache_hit_rate": 0.25, "errors": {}, "goal_ms": null, "slo_met": null, "capacity": null}),
    );
    assert_figures(
        &report["purposes"]["main"],
        json!({"calls": 6, "input_tokens": 6 * INPUT_TOKENS, "cached_tokens": 6 * CACHED_TOKENS, "output_tokens": 30}),
    );
}

#[tokio::test]
async fn a_goals_turn_includes_its_judge_and_throughput_leaves_out_reviews() {
    let world = World::new().await.with_reviews();
    let model = Delays { first_token: 100, judge: 2000, ..Delays::default() }.serve().await;
    let report =
        load(&world, &format!("--sessions 3 --goals --base-url {}", model.url)).await.exited(0).json();
    assert_within(&report, "turn_ms.p50", 2100.0..);
    assert_within(&report, "goal_ms.p50", 2100.0..);
    assert_within(&report, "purposes.judge.ttft_ms.p50", 2000.0..);
    assert_within(&report, "ttft_ms.p50", 100.0..2000.0);
    assert_within(&report, "runtime_delay_ms.p50", ..figure(&report, "turn_ms.p50") - 2000.0);
    assert_about(&report, "calls_per_second", 6.0 / figure(&report, "seconds"));
    assert_figures(
        &report,
        json!({"model_calls": 9, "reviews_run": 3, "reviews_deferred": 0, "reviews_share_at_end": 1.0, "cost_usd": null,
            "completed": 3, "goals_per_hour": 0.0}),
    );
}

#[tokio::test]
async fn a_failed_review_fails_the_test() {
    let world = World::new().await.with_reviews();
    let model = Delays { refuses_reviews: true, ..Delays::default() }.serve().await;
    let ran = load(&world, &format!("--sessions 2 --goals --base-url {}", model.url)).await.exited(1);
    assert_figures(
        &ran.json(),
        json!({"completed": 2, "errors": {"review_failed": 2, "unauthorized": 2}, "reviews_share_at_end": 0.0}),
    );
    assert_eq!(ran.json()["purposes"]["review"]["errors"], json!({"unauthorized": 2}));
    assert_has!(ran.err, "2 reviews failed");
}

#[tokio::test]
async fn errors_are_counted_by_kind_and_a_rule_may_allow_some_failures() {
    let world = World::new().await;
    let run = async |rule: &str| {
        let answers = [
            Answer::error(429, "slow"),
            Answer::error(500, "down"),
            Answer::error(500, "down"),
            Answer::error(401, "who"),
        ];
        world.server.queue(answers.into_iter().chain(vec![Answer::text("Read."); 3]));
        load(&world, &format!("--sessions 4 --turns 1 --slo {rule} --base-url {}", world.server.url)).await
    };
    assert_figures(
        &run("failed=25%").await.exited(0).json(),
        json!({"failed": 1, "retries": 3, "slo_met": true, "messages_lost": 0,
            "errors": {"rate_limited": 1, "unavailable": 2, "unauthorized": 1, "session_failed": 1}}),
    );
    let missed = run("failed=24%").await.exited(1);
    assert_figures(
        &missed.json(),
        json!({"slo_met": false, "slo": [{"rule": "failed=24%", "measured": 0.25, "met": false}]}),
    );
    assert_has!(run("turn.max=1h").await.exited(1).err, "1 of 4 sessions failed");
}

#[tokio::test]
async fn a_missed_rule_is_named_and_exits_with_1() {
    let world = World::new().await;
    let flags =
        "--sessions 2 --goals --turns 1 --tool-calls 0 --latency-ms 50 --slo goal.p90=2m --slo turn.p99.9=1m";
    assert_eq!(load(&world, flags).await.exited(0).json()["slo_met"], true);
    let ran = Ran::of(&mut command(&world, &format!("{flags} --slo ttft.p50=49ms"))).await.exited(1);
    assert_has!(ran.out, "goal.p90=2m met", "ttft.p50=49ms MISSED", "this workload has no check");
    assert_has!(ran.err, "the rule ttft.p50=49ms was missed");
}

#[tokio::test]
async fn a_session_that_hangs_is_stopped_and_stays_in_the_percentiles() {
    let world = World::new().await;
    let flags = format!("--sessions 1 --timeout 3s --base-url {}", world.server.url);
    let (ran, ()) =
        tokio::join!(load(&world, &flags), async { world.server.next("main").await.abandoned().await });
    let report = ran.exited(1).json();
    assert_eq!(report["endings"], json!({"timed_out": 1}));
    assert_within(&report, "turn_ms.max", 3000.0..);
}

#[tokio::test]
async fn bad_flags_are_refused_before_any_call() {
    let world = World::new().await;
    for (flags, advice) in [
        ("--sessions 1 --slo turn", "turn.p99=5s"),
        ("--sessions 1 --slo speed.p50=1s", "`speed` is not measured"),
        ("--sessions 1 --slo turn.p101=1s", "names no percentile"),
        ("--sessions 1 --slo ttft.p50=300", "has no unit"),
        ("--sessions 1 --slo failed=1", "has no unit"),
        ("--sessions 1 --slo turn.p50=soon", "not a length of time"),
        ("--sessions 1 --slo goal.p50=1s", "needs goals"),
        ("--sessions 1 --rate NaN", "sessions a second"),
        ("--rate 5", "add --sessions or --duration"),
        ("--rate 5 --sessions 5 --warm-up 2s", "nothing to measure"),
        ("--sessions 1 --report no/such/page.html", "cannot write"),
        ("--sessions 1 --cases none.toml", "none.toml"),
        ("--sessions 9 --workspace none", "none"),
        ("--sessions 1 --profile a/b", "letters, digits"),
        ("--sessions 1 --keep", "add --home"),
        ("--sessions 1 --server http://127.0.0.1:1", "leave out --server"),
    ] {
        assert_has!(
            load(&world, &format!("{flags} --base-url {}", world.server.url)).await.exited(2).err,
            advice
        );
    }
    assert!(world.server.seen("main").is_empty());
}

#[tokio::test]
async fn the_page_has_plots_loads_nothing_and_keeps_text_as_text() {
    let world = World::new().await;
    world.server.always(|_| Answer::error(401, "<script>alert(1)</script>"));
    load(&world, &format!("--rate 20 --sessions 6 --report page.html --base-url {}", world.server.url))
        .await
        .exited(1);
    let page = world.read("page.html");
    assert_has!(
        page,
        "Latency against load",
        "The run over time",
        "<polyline",
        "6 of 6 sessions failed",
        "&lt;script&gt;"
    );
    assert!(["<script", "src=", "href=", "NaN", "inf,"].iter().all(|text| !page.contains(text)), "{page}");
}

//! Tests sessions that arrive at a rate.

use std::collections::BTreeSet;

use rustix::process::Signal;
use serde_json::json;

use super::paced::Delays;
use super::{assert_figures, assert_within, command, load};
use crate::support::{Answer, Process, Ran, World, assert_has};

#[tokio::test]
async fn a_slow_system_gets_the_same_load_and_its_queue_shows() {
    let world = World::new().await;
    // The model serves 5 calls a second, so the 30 that arrive within 2 s take 6 s.
    let ran = load(&world, "--rate 15 --sessions 30 --turns 1 --tool-calls 0 --slots 1 --latency-ms 200")
        .await
        .exited(0);
    let report = ran.json();
    assert_figures(
        &report,
        json!({"completed": 30, "rate": 15.0, "warm_up_sessions": 0, "queue_grows": true}),
    );
    assert_within(&report, "turn_ms.max", 4000.0..);
    assert_within(&report, "most_at_once", 15.0..);
    assert_has!(ran.err, "the queue grew");
    assert_eq!(report["samples"].as_array().unwrap().last().unwrap()["live_sessions"], 0);
}

#[tokio::test]
async fn arrivals_are_irregular_follow_the_seed_and_have_prompts_of_their_own() {
    let run = async |seed: u32| {
        let (world, model) = (World::new().await, Delays::default().serve().await);
        load(&world, &format!("--rate 2 --sessions 16 --turns 1 --seed {seed} --base-url {}", model.url))
            .await
            .exited(0);
        let (times, prompts): (Vec<_>, Vec<_>) = model.calls.lock().iter().cloned().unzip();
        (Vec::from_iter(times.windows(2).map(|pair| (pair[1] - pair[0]).as_secs_f64())), prompts)
    };
    let ((first, prompts), (again, more_prompts), (other, _)) = tokio::join!(run(1), run(1), run(2));
    let distance =
        |one: &[f64], other: &[f64]| one.iter().zip(other).map(|(a, b)| (a - b).abs()).sum::<f64>();
    assert!(2.0 * distance(&first, &again) < distance(&first, &other), "{first:?}\n{again:?}\n{other:?}");
    assert!(distance(&first, &[0.5; 15]) > 2.0, "{first:?}");
    assert_eq!(BTreeSet::from_iter(prompts.into_iter().chain(more_prompts)).len(), 32);
}

#[tokio::test]
async fn the_warm_up_is_left_out_of_the_times_and_not_of_the_counts() {
    let run = async |warm_up: &str| {
        let (world, model) =
            (World::new().await, Delays { cold_calls: 1, ..Delays::default() }.serve().await);
        load(
            &world,
            &format!("--rate 4 --duration 4s --turns 1 --warm-up {warm_up} --base-url {}", model.url),
        )
        .await
        .exited(0)
        .json()
    };
    let (whole, warmed) = tokio::join!(run("0"), run("2500ms"));
    assert_within(&whole, "turn_ms.max", 1000.0..);
    assert_within(&whole, "ttft_ms.max", 1000.0..);
    assert_within(&warmed, "turn_ms.max", ..super::figure(&whole, "turn_ms.max"));
    assert_within(&warmed, "ttft_ms.max", ..1000.0);
    assert_within(&warmed, "warm_up_sessions", 1.0..16.0);
    assert_figures(&warmed, json!({"sessions": 16, "model_calls": 16, "warm_up_seconds": 2.5}));
}

#[tokio::test]
async fn time_counts_from_when_a_session_was_due_and_a_late_tester_says_so() {
    let world = World::new().await;
    let process = Process::spawn(&mut command(
        &world,
        &format!("--json --rate 10 --sessions 30 --turns 1 --base-url {}", world.server.url),
    ));
    let first = world.server.next("main").await;
    process.signal(Signal::STOP);
    // This pause is the delay that is to be measured.
    tokio::time::sleep(std::time::Duration::from_millis(3500)).await;
    world.server.always(|_| Answer::text("Read."));
    first.answer(Answer::text("Read.")).await;
    process.signal(Signal::CONT);
    let answer_others = async {
        loop {
            world.server.answer("main", Answer::text("Read.")).await;
        }
    };
    let ran = tokio::select! {
        ran = process.finish() => ran.exited(0),
        () = answer_others => unreachable!(),
    };
    assert_within(&ran.json(), "turn_ms.p50", 500.0..);
    assert_within(&ran.json(), "start_delay_ms.max", 500.0..);
    assert_has!(ran.err, "the tester was a bottleneck");
}

#[tokio::test]
async fn the_users_own_limit_stays_and_is_pointed_out() {
    let world = World::new().await;
    let mut run = command(&world, "--json --sessions 8 --turns 1 --tool-calls 0 --latency-ms 200");
    let ran = Ran::of(run.env("SEDULO_MODEL__MAX_CONCURRENCY", "1")).await.exited(0);
    assert_within(&ran.json(), "ttft_ms.max", 1000.0..);
    assert_has!(ran.err, "waiting for the limit model.max_concurrency");
}

//! Tests three nodes under load while one is killed, another is paused past its lease, and the database restarts.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use reqwest::Method;
use rustix::process::Signal;
use serde_json::{Value, json};

use super::own_server::OwnServer;
use crate::support::{Answer, Seen};

const PROFILES: usize = 10;

/// Scripts an agent that saves a fact, runs two commands that each write a unique number, and then says it is done.
fn work(seen: &Seen, marks: &AtomicUsize) -> Answer {
    let results = |sign| {
        seen.messages()
            .iter()
            .filter(|it| it["role"] == "tool" && it["content"].as_str().unwrap().contains(sign))
            .count()
    };
    let name = seen.body.split_once("job-").unwrap().1.split('.').next().unwrap();
    match seen.purpose() {
        "judge" => {
            Answer::verdict(if seen.body.contains("ALL DONE") { "done" } else { "continue" }, "Looked.")
        }
        _ if results("") == results("error") => Answer::call(
            "memory",
            json!({"target": "memory", "action": "add", "content": format!("Did <{name}>")}),
        ),
        _ if results("exit code 0") < 2 => {
            Answer::shell(&format!("echo {} >> ran; sleep 0.3", marks.fetch_add(1, Relaxed)))
        }
        _ => Answer::text("ALL DONE"),
    }
}

/// Waits up to ten minutes for a condition, because a large run on a slow machine can need far more than one.
async fn until(mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < Duration::from_secs(600), "the run is stuck");
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

/// `FAULT_GOALS=1000` makes it the full run, and `--nocapture` shows its figures.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn every_goal_finishes_and_nothing_is_lost_or_run_twice() {
    let number = |name, usual| std::env::var(name).map_or(usual, |text| text.parse().unwrap());
    let (goals, lease) =
        (number("FAULT_GOALS", 60), format!("storage.lease_seconds={}", number("FAULT_LEASE", 3)));
    let ((database, world), marks) = (OwnServer::with_world().await, Arc::new(AtomicUsize::new(0)));
    let own = marks.clone();
    world.server.always(move |seen| work(seen, &own));
    let settings =
        [&lease, "memory.memory_char_limit=100000", "learning.enabled=false", "goals.stall_turns=0"];
    let nodes = join_all(["one", "two", "three"].map(|name| world.node(name, &settings))).await;

    // Like a load balancer, this tries the next node when one fails or does not answer.
    let post = async |first: usize, path: &str, body: &dyn Fn(usize) -> Value| {
        for attempt in first..first + 600 {
            let sending = async {
                let response =
                    nodes[attempt % 3].try_begin(Method::POST, path, body(attempt).to_string()).await.ok()?;
                let (status, answer) =
                    (response.status(), serde_json::from_slice::<Value>(&response.bytes().await.ok()?).ok()?);
                (status.is_success() || answer["cause"] == "goal_exists").then_some((answer, body(attempt)))
            };
            match tokio::time::timeout(Duration::from_secs(5), sending).await {
                Ok(Some(acknowledged)) => return acknowledged,
                _ => tokio::time::sleep(Duration::from_millis(50)).await,
            }
        }
        panic!("no node took {path}");
    };
    let start = async |job: usize| {
        let sessions = format!("/v1/profiles/p{}/sessions", job % PROFILES);
        let session =
            format!("{sessions}/{}", post(job, &sessions, &|_| json!({})).await.0["id"].as_str().unwrap());
        post(job, &format!("{session}/goal"), &|_| json!({"text": format!("job-{job}.")})).await;
        let (_, sent) = post(
            job + 1,
            &format!("{session}/messages"),
            &|attempt| json!({"text": format!("note {attempt} for job-{job}.")}),
        )
        .await;
        (session, sent["text"].clone())
    };
    let count = |condition: &str| {
        tokio::task::block_in_place(|| world.sql(&format!("SELECT count(*) FROM sessions WHERE {condition}")))
            .parse::<usize>()
            .unwrap()
    };
    let faults = async {
        for (victim, (name, signal, progress)) in
            [("killed", Signal::KILL, goals / 3), ("paused", Signal::STOP, goals)].into_iter().enumerate()
        {
            until(|| marks.load(Relaxed) >= progress).await;
            nodes[victim].process.signal(signal);
            let struck = Instant::now();
            let left = "unfinished = 1 AND NOT is_alive(owner)";
            until(|| {
                world.sql("SELECT count(*) FROM nodes WHERE expires > now()") == (2 - victim).to_string()
            })
            .await;
            until(|| count(left) == 0).await;
            println!(
                "the {name} node's sessions were taken over after {:.1?}, with {lease}",
                struck.elapsed()
            );
        }
        nodes[1].process.signal(Signal::CONT);
        world.until_nodes_alive(2).await;
        println!("the database restarts with {} sessions at work", count("unfinished = 1"));
        database.control("restart -m immediate").await;
    };
    let (sessions, ()) = tokio::join!(
        stream::iter(0..goals).map(start).buffer_unordered(goals.min(200)).collect::<Vec<_>>(),
        faults
    );
    until(|| count("unfinished = 1") == 0).await;

    assert!(count("epoch > 0") > 0, "no session changed hands");
    for (session, acknowledged) in &sessions {
        assert_eq!(nodes[2].get(session).await.is(200)["goal"], "done");
        let messages = nodes[1].items(&format!("{session}/messages")).await;
        assert_eq!(
            messages.iter().filter(|message| message["text"] == *acknowledged).count(),
            1,
            "{messages:#?}"
        );
    }
    let (mut ran, mut facts) = (Vec::new(), HashSet::new());
    for profile in 0..PROFILES {
        ran.extend(
            std::fs::read_to_string(world.served_folder(&format!("p{profile}/default/ran")))
                .unwrap()
                .lines()
                .map(str::to_owned),
        );
        facts.extend(
            nodes[1]
                .items(&format!("/v1/profiles/p{profile}/memory?limit=500"))
                .await
                .iter()
                .map(|entry| entry["text"].to_string()),
        );
    }
    assert_eq!((HashSet::<&String>::from_iter(&ran).len(), facts.len()), (ran.len(), goals));
    println!(
        "{goals} goals done, {} changed hands, {} commands ran once each",
        count("epoch > 0"),
        ran.len()
    );
}

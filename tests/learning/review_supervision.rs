//! Tests that a review never holds up its session, and that a review which fails or is interrupted runs again.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use parking_lot::Mutex;
use rustix::process::Signal;
use sedulo::testing::{ManualClock, ScriptedModel};
use sedulo::{EventKind, Model, ModelError, Purpose, Reply, Request, ReviewOutcome, RuntimeBuilder};
use serde_json::json;

use crate::support::{Answer, World, assert_has, remember, soon, until};

const DEADLINE: Duration = Duration::from_secs(60);

/// Makes a review due after every turn, and retries a failed one at once.
fn eager(builder: RuntimeBuilder) -> RuntimeBuilder {
    builder.set("memory.nudge_interval", 1).set("review.retry_delay", "1ms")
}

fn answer_only_main(world: &World) {
    world.server.sometimes(|seen| (seen.purpose() == "main").then(|| Answer::text("Hello.")));
}

enum Fault {
    Panic,
    Hang,
    /// Blocks its thread until the sender is dropped, then tries to save something.
    Block(Mutex<mpsc::Receiver<()>>),
}

struct Faulty(Fault, Arc<AtomicUsize>);

impl Model for Faulty {
    fn name(&self) -> &str {
        "faulty"
    }

    async fn reply(&self, _: Request<'_>) -> Result<Reply, ModelError> {
        self.1.fetch_add(1, SeqCst);
        match &self.0 {
            Fault::Panic => panic!("the reviewer broke"),
            Fault::Hang => std::future::pending().await,
            Fault::Block(release) => drop(release.lock().recv()),
        }
        Ok(Reply::call("memory", remember("Too late.")))
    }
}

#[tokio::test]
async fn a_review_that_panics_hangs_or_blocks_is_a_typed_outcome_and_stays_due() {
    let (release, blocked) = mpsc::channel();
    let cases = [
        (Fault::Panic, "60s", ReviewOutcome::Panicked, None),
        (Fault::Hang, "200ms", ReviewOutcome::TimedOut, None),
        (Fault::Block(blocked.into()), "200ms", ReviewOutcome::TimedOut, Some(release)),
    ];
    for (fault, timeout, outcome, release) in cases {
        let (world, calls) = (World::new().await, Arc::new(AtomicUsize::new(0)));
        let main = ScriptedModel::new().then(Reply::text("One.")).then(Reply::text("Two."));
        let builder = world.bare().model(main).model_for(Purpose::Review, Faulty(fault, calls.clone()));
        let runtime = eager(builder)
            .set("memory.nudge_interval", 2)
            .set("review.timeout", timeout)
            .build()
            .await
            .unwrap();
        let (profile, session) =
            (runtime.profile("default").unwrap(), runtime.open_session(&world.workspace).await.unwrap());
        soon(session.ask("first")).await.unwrap();
        let review = soon(profile.review(session.id())).await.unwrap().unwrap();
        assert_eq!(review.outcome, outcome);
        if outcome == ReviewOutcome::Panicked {
            assert_has!(review.reason.unwrap(), "the reviewer broke");
            assert_eq!(calls.load(SeqCst), 3);
        }
        assert_eq!(soon(session.ask("second")).await.unwrap().text, "Two.");
        assert_eq!(profile.transcript(session.id()).await.unwrap().len(), 4);
        assert_eq!(profile.unreviewed_sessions().await.unwrap(), [session.id().clone()]);
        profile.finish_reviews().await.unwrap();
        drop(release);
        runtime.shutdown(DEADLINE).await.unwrap();
        assert!(!world.own("memories").exists());
    }
}

#[tokio::test]
async fn a_failed_review_backs_off_and_then_runs_unasked() {
    let (world, clock) = (World::new().await, ManualClock::new());
    world.server.queue([Answer::text("Hello."), Answer::error(401, "bad key")]);
    let runtime = eager(world.learning()).clock(clock.clone()).build().await.unwrap();
    let (profile, session) =
        (runtime.profile("default").unwrap(), runtime.open_session(&world.workspace).await.unwrap());
    let mut events = session.events();
    soon(session.ask("hi")).await.unwrap();
    assert_eq!(until!(events, EventKind::ReviewFinished(review) => review.outcome), ReviewOutcome::Failed);
    profile.finish_reviews().await.unwrap();
    assert_eq!(world.server.seen("review").len(), 1);

    world.server.queue([Answer::call("memory", remember("Kept.")), Answer::text("Saved.")]);
    clock.advance(Duration::from_secs(61));
    assert_eq!(profile.finish_reviews().await.unwrap()[0].summary, "Memory updated");
    assert_eq!(profile.finish_reviews().await.unwrap(), []);
}

#[tokio::test]
async fn with_one_model_call_at_a_time_the_users_turn_goes_first_and_the_review_runs_later() {
    let world = World::new().await;
    let session = world
        .open(eager(world.learning()).set("memory.nudge_interval", 2).set("model.max_concurrency", 1))
        .await;
    let mut events = session.events();
    answer_only_main(&world);
    for message in ["one", "two"] {
        soon(session.ask(message)).await.unwrap();
    }
    let review = world.server.next("review").await;
    soon(session.ask("three")).await.unwrap();
    let first = review.body.clone();
    review.abandoned().await;
    assert_eq!(world.server.answer("review", Answer::text("Nothing to save.")).await.body, first);
    assert_eq!(until!(events, EventKind::ReviewFinished(review) => review.outcome), ReviewOutcome::Finished);
}

#[tokio::test]
async fn triggers_coalesce_and_concurrency_is_bounded() {
    let world = World::new().await;
    answer_only_main(&world);
    let runtime = eager(world.learning()).set("runtime.max_concurrent_reviews", 1).build().await.unwrap();
    let (first, second) = (
        runtime.open_session(&world.workspace).await.unwrap(),
        runtime.open_session(&world.workspace).await.unwrap(),
    );
    soon(first.ask("hi")).await.unwrap();
    let held = world.server.next("review").await;
    for session in [&first, &second, &first, &second, &first] {
        soon(session.ask("hi")).await.unwrap();
    }
    assert_eq!(world.server.seen("review").len(), 1);
    world.server.always(|_| Answer::text("Nothing to save."));
    held.answer(Answer::text("Nothing to save.")).await;
    runtime.profile("default").unwrap().finish_reviews().await.unwrap();
    let reviews = world.server.seen("review");
    assert_eq!(Vec::from_iter(reviews.iter().map(|seen| seen.messages().len())), [4, 10, 6]);
    assert_has!(reviews[1].last_text(), "look at the last 3");
}

#[tokio::test]
async fn a_review_saves_nothing_after_a_shutdown_and_the_next_runtime_runs_it_again() {
    let world = World::new().await;
    answer_only_main(&world);
    let runtime = eager(world.learning()).build().await.unwrap();
    let session = runtime.open_session(&world.workspace).await.unwrap();
    soon(session.ask("I like tea.")).await.unwrap();
    let late = world.server.next("review").await;
    runtime.shutdown(DEADLINE).await.unwrap();
    late.answer(Answer::call("memory", remember("Too late."))).await;

    let runtime = world.learning().build().await.unwrap();
    let mut events = runtime.resume_session(session.id()).await.unwrap().events();
    assert_eq!(world.server.seen("review").len(), 1);
    soon(runtime.open_session(&world.workspace).await.unwrap().ask("hi")).await.unwrap();
    assert_has!(world.server.answer("review", Answer::text("Nothing to save.")).await.body, "I like tea.");
    until!(events, EventKind::ReviewFinished(_));
    assert!(!world.own("memories").exists());
}

#[tokio::test]
async fn a_process_killed_mid_review_loses_no_turn_and_saves_nothing_twice() {
    let world = World::new().await.with_reviews();
    world.put("config.toml", "memory.nudge_interval = 1");
    answer_only_main(&world);
    let mut process = world.spawn(&["ask", "I like tea.", "--json"]);
    process.until("turn_finished").await;
    world.server.answer("review", Answer::call("memory", remember("Likes tea."))).await;
    let _held = world.server.next("review").await;
    assert_eq!(world.read_own("memories/USER.md"), "Likes tea.");
    assert_has!(world.run(&["review"]).await.exited(0).err, "another process is reviewing");
    process.kill().await;

    for command in [["memory", "list"], ["skills", "list"], ["changes", "list"], ["sessions", "list"]] {
        world.run(&command).await.exited(0);
    }
    assert_eq!(world.server.seen("review").len(), 2);
    std::fs::remove_dir(&world.workspace).unwrap();
    let calls = ["Likes tea.", "Is new."].map(|fact| Answer::call("memory", remember(fact)));
    world.server.queue(calls.into_iter().chain([Answer::text("Saved.")]));
    let run = async |args: &[&str]| {
        crate::support::Ran::of(world.command(args).current_dir(&world.root)).await.exited(0)
    };
    assert_has!(run(&["review"]).await.out, "learned: Memory updated (change 1)");
    assert_has!(world.server.seen("review")[2].last_text(), "Memory holds this now", "Likes tea.");
    assert_eq!(world.read_own("memories/USER.md"), "Likes tea.\n§\nIs new.");
    assert_eq!(run(&["review", "--json"]).await.json(), json!([]));
}

#[tokio::test]
async fn ask_answers_first_and_waits_for_its_review_a_bounded_time() {
    let world = World::new().await.with_reviews();
    world.put("config.toml", "memory.nudge_interval = 1");
    answer_only_main(&world);
    let mut process = world.spawn(&["ask", "hi", "--json"]);
    process.until("turn_finished").await;
    world.server.answer("review", Answer::call("memory", remember("Says hi."))).await;
    world.server.answer("review", Answer::text("Saved.")).await;
    assert_eq!(process.finish().await.exited(0).only("review_finished")["summary"], "Memory updated");

    let process = world.spawn(&["ask", "hi"]);
    let _held = world.server.next("review").await;
    let mut command = world.command(&["ask", "hi"]);
    let ran = crate::support::Ran::of(command.env("SEDULO_REVIEW__EXIT_WAIT", "50ms")).await.exited(0);
    assert_eq!(ran.out, "Hello.\n");
    assert_has!(ran.err, "runs at the next start");
    process.signal(Signal::INT);
    assert_eq!(process.finish().await.exited(0).out, "Hello.\n");
}

#[tokio::test]
async fn review_covers_turns_that_no_counter_has_reached_and_reports_a_failure() {
    let world = World::new().await;
    world.server.always(|seen| {
        if seen.purpose() == "main" { Answer::text("Hello.") } else { Answer::error(401, "no") }
    });
    let session = world.run(&["ask", "hi", "--json"]).await.session();
    assert_has!(world.run(&["review", &session]).await.exited(1).out, "stays due");
    world.server.always(|_| Answer::text("Nothing to save."));
    let listed = world.run(&["review", "--json"]).await.exited(0).json();
    assert_eq!((&listed[0]["session"], &listed[0]["turns"]), (&json!(session), &json!([1, 1])));
    assert_has!(world.run(&["review", &session]).await.exited(0).out, "Nothing is waiting");
    world.run(&["review", "unknown"]).await.exited(2);
}

#[tokio::test]
async fn a_review_that_could_not_save_or_was_cut_off_stays_due() {
    let world = World::new().await;
    world.put_own("memories/USER.md", b"caf\xE9");
    world.put("config.toml", "review.retry_delay = '1ms'");
    world.server.always(|seen| match seen.purpose() {
        "review" if !seen.follows_tool() => Answer::call("memory", remember("Likes tea.")),
        _ => Answer::text("Fine."),
    });
    world.run(&["ask", "I like tea."]).await.exited(0);
    assert_has!(world.run(&["review"]).await.exited(1).out, "stays due", "USER.md");
    world.put_own("memories/USER.md", "");
    world.server.always(|_| Answer::unfinished([json!({"content": "Let me"})]).finish("length"));
    assert_has!(world.run(&["review"]).await.exited(1).out, "stays due", "cut off");
}

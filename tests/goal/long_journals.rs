//! Tests that a long session's judge, compaction, reviews and goal are right, although each reads only the journal's end.

use sedulo::{Budget, Goal, GoalStatus, ReviewOutcome};
use serde_json::json;

use crate::support::{Answer, Seen, World, assert_has, soon};

/// Spoils one early batch, so that whatever still reads it fails. It does nothing on PostgreSQL.
fn damage_batch_with(world: &World, text: &str) {
    if world.database.is_none() {
        let database = rusqlite::Connection::open(world.home.join("state.db")).unwrap();
        let damage = "UPDATE records SET lines = 'x' WHERE key = (SELECT min(key) FROM records WHERE instr(lines, ?1))";
        assert_eq!(database.execute(damage, [text]).unwrap(), 1);
        // In a busy database the rows so far would have moved to this index, which is searched in another way.
        let moving = "BEGIN IMMEDIATE; INSERT INTO placed SELECT session, record FROM recent; DELETE FROM recent; COMMIT";
        database.execute_batch(moving).unwrap();
    }
}

/// Lists the headings of the judge's evidence, oldest first.
fn evidence_headings(request: &Seen) -> Vec<&str> {
    request.last_text().lines().rev().filter(|line| line.starts_with("Turn ")).collect()
}

#[tokio::test]
async fn the_judge_sees_each_turn_once_through_digests_compactions_and_a_reload() {
    const TURNS: u32 = 48;
    for is_fresh in [false, true] {
        let world = World::new().await;
        world.write("notes.txt", "A line of the notes.\n".repeat(150));
        let mut turn = 0;
        world.server.sometimes(move |seen| match seen.purpose() {
            "main" if seen.follows_tool() => Some(Answer::text(&format!("Finished step {turn}."))),
            "main" => {
                turn += 1;
                Some(Answer::call("read_file", json!({"path": "notes.txt", "limit": 1000 + turn})))
            }
            "compression" => Some(Answer::text("Notes.")),
            _ => None,
        });
        let builder = world.builder().set("model.context_length", 24_000);
        let runtime = builder.set("auxiliary.goal_judge.context_length", 200_000).build().await.unwrap();
        let (profile, session) =
            (runtime.profile("default").unwrap(), runtime.open_session(&world.workspace).await.unwrap());
        let goal = if is_fresh { Goal::new("Read on.").fresh_context() } else { Goal::new("Read on.") };
        let mut running = session.start_goal(goal.budget(Budget::new().turns(TURNS))).await.unwrap();
        let mut expected = Vec::new();
        for turn in 1..=TURNS {
            let judge = world.server.next("judge").await;
            expected
                .extend(["read_file (ok):", "the agent said:"].map(|what| format!("Turn {turn}, {what}")));
            assert_eq!(evidence_headings(&judge), expected);
            assert_eq!(profile.goal(session.id()).await.unwrap(), session.goal().await.unwrap());
            if turn == 36 {
                session.close().await.unwrap();
                let stored = profile.goal(session.id()).await.unwrap();
                assert_eq!(stored, session.goal().await.unwrap());
                running = session.resume_goal(Budget::new()).await.unwrap();
                damage_batch_with(&world, "Finished step 2.");
                continue;
            }
            judge.answer(Answer::verdict(if turn == TURNS { "done" } else { "continue" }, "So far.")).await;
        }
        let outcome = soon(running).await.unwrap();
        assert_eq!(outcome.status, GoalStatus::Done);
        assert_eq!(world.server.seen("compression").is_empty(), is_fresh);
        session.close().await.unwrap();
        assert_eq!(profile.goal(session.id()).await.unwrap().unwrap().outcome, Some(outcome));
    }
}

#[tokio::test]
async fn a_later_summary_repeats_the_first_message_and_an_update_but_no_refused_message() {
    let world = World::new().await;
    world.server.always(|seen| match seen.purpose() {
        "compression" => Answer::text("Notes."),
        _ if seen.last_text().contains("Forbidden words.") => Answer::error(400, "It breaks our rules."),
        _ => Answer::text(&"So it goes. ".repeat(60)),
    });
    let session = world.open(world.builder().set("model.context_length", 16_000)).await;
    let _ = soon(session.ask("Forbidden words.")).await;
    soon(session.ask("Mind the blue flag.")).await.unwrap();
    world.write("AGENTS.md", "Indent with tabs.");
    for round in 0..3 {
        for turn in 0..20 {
            soon(session.ask(format!("Message {round}.{turn}."))).await.unwrap();
        }
        soon(session.compact()).await.unwrap();
        if round == 1 {
            damage_batch_with(&world, "Message 0.3.");
        }
    }
    soon(session.ask("Last.")).await.unwrap();
    let request = world.server.seen("main").pop().unwrap().body;
    assert_has!(request, "first message:\\nMind the blue flag.", "Indent with tabs.", "Message 2.19.");
    assert!(!request.contains("Forbidden") && !request.contains("Message 1."), "{request}");
}

#[tokio::test]
async fn a_review_goes_on_from_the_last_one_and_still_knows_how_the_goal_began() {
    let world = World::new().await;
    let mut calls = 0;
    world.server.always(move |seen| match seen.purpose() {
        "main" => {
            calls += 1;
            Answer::text(&format!("Attempt {calls}."))
        }
        _ => Answer::text("Nothing to save."),
    });
    let builder = world.learning().set("learning.schedule", "on_request");
    let runtime = builder.set("auxiliary.background_review.name", "other").build().await.unwrap();
    let (profile, session) =
        (runtime.profile("default").unwrap(), runtime.open_session(&world.workspace).await.unwrap());
    let check = "if [ -e ran ]; then echo later $((6*7)); else echo sooner $((6*7)); fi; false";
    soon(session.run_goal(Goal::new("Mend the fence.").check(check).budget(Budget::new().turns(30))))
        .await
        .unwrap();
    let first = soon(profile.review(session.id())).await.unwrap().unwrap();
    assert_eq!(first.turns, (1, 30));

    damage_batch_with(&world, "Attempt 2.");
    world.write("ran", "");
    soon(session.resume_goal(Budget::new().turns(2)).await.unwrap()).await.unwrap();
    let second = soon(profile.review(session.id())).await.unwrap().unwrap();
    assert_eq!((second.outcome, second.turns), (ReviewOutcome::Finished, (31, 32)));
    let request = world.server.seen("review").pop().unwrap().body;
    assert_has!(
        request,
        "Mend the fence.",
        "sooner 42",
        "later 42",
        "Turn 31, the agent",
        "Turn 32, the agent"
    );
    assert!(!request.contains("Turn 30, "), "{request}");
}

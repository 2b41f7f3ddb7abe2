//! Tests that the model is told the date when the day has changed.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use sedulo::testing::ManualClock;
use sedulo::{Goal, RuntimeBuilder};

use crate::support::{Answer, DAY, Process, World, assert_has, soon};

/// A clock at noon on Tuesday, 2030-01-01, in the machine's time zone.
fn clock_at_noon() -> ManualClock {
    let clock = ManualClock::new();
    clock.set(TimeZone::system().to_timestamp(jiff::civil::date(2030, 1, 1).at(12, 0, 0, 0)).unwrap());
    clock
}

fn builder(world: &World, clock: &ManualClock) -> RuntimeBuilder {
    world.server.always(|seen| match seen.purpose() {
        "compression" => Answer::text("Notes."),
        _ if seen.last_text().contains("poison") => Answer::error(400, "refused"),
        _ => Answer::text("So."),
    });
    world.builder().clock(clock.clone())
}

fn last_text(world: &World) -> String {
    world.server.seen("main").pop().unwrap().last_text().to_owned()
}

#[tokio::test]
async fn each_new_day_is_told_once_to_a_users_turn_or_a_goals_even_across_a_reload() {
    let (world, clock) = (World::new().await, clock_at_noon());
    let session = world.open(builder(&world, &clock)).await;
    soon(session.ask("first")).await.unwrap();
    clock.advance(DAY * 7);
    soon(session.ask("do last week's")).await.unwrap();
    assert_has!(last_text(&world), "Tuesday, 2030-01-08", "time zone", "do last week's");

    session.close().await.unwrap();
    let runtime = builder(&world, &clock).build().await.unwrap();
    let session = runtime.resume_session(session.id()).await.unwrap();
    soon(session.ask("again")).await.unwrap();
    assert_eq!(last_text(&world), "again");
    clock.advance(DAY);
    soon(session.run_goal(Goal::new("the goal").check("true").without_judge())).await.unwrap();
    assert_has!(last_text(&world), "Wednesday, 2030-01-09", "the goal");
}

#[tokio::test]
async fn the_date_is_neither_the_title_nor_withdrawn_with_a_refused_message() {
    let (world, clock) = (World::new().await, clock_at_noon());
    let runtime = builder(&world, &clock).build().await.unwrap();
    let (profile, mut session) =
        (runtime.profile("default").unwrap(), runtime.open_session(&world.workspace).await.unwrap());
    clock.advance(DAY * 2);
    soon(session.ask("poison")).await.unwrap_err();
    for _ in ["live", "reloaded"] {
        soon(session.ask("hello")).await.unwrap();
        let request = world.server.seen("main").pop().unwrap().body;
        assert_eq!((request.matches("Thursday, 2030-01-03").count(), request.contains("poison")), (1, false));
        assert_eq!(profile.session_info(session.id()).await.unwrap().title, "poison");
        session.close().await.unwrap();
        session = runtime.resume_session(session.id()).await.unwrap();
    }
    assert_eq!(profile.transcript(session.id()).await.unwrap()[1].text(), "poison");
}

#[tokio::test]
async fn the_date_is_told_again_once_compaction_has_summarised_it_away() {
    let (world, clock) = (World::new().await, clock_at_noon());
    let session = world.open(builder(&world, &clock)).await;
    clock.advance(DAY * 2);
    for _ in 0..12 {
        soon(session.ask("Many words. ".repeat(300))).await.unwrap();
    }
    soon(session.compact()).await.unwrap();
    soon(session.ask("and now?")).await.unwrap();
    assert_has!(last_text(&world), "Thursday, 2030-01-03", "and now?");
    assert_eq!(world.server.seen("main").pop().unwrap().body.matches("2030-01-03").count(), 1);
}

#[tokio::test]
async fn the_day_is_that_of_the_local_time_zone() {
    let world = World::new().await;
    let session = world.open(builder(&world, &clock_at_noon())).await;
    session.close().await.unwrap();
    // These zones are 25 hours apart, so they never share a date.
    for (zone, offset) in [("AAA-14", "UTC+14:00"), ("BBB11", "UTC-11:00")] {
        let today = || TimeZone::posix(zone).unwrap().to_datetime(Timestamp::now()).date().to_string();
        let (before, mut command) =
            (today(), world.command(&["ask", "--session", session.id().as_str(), "hi"]));
        Process::spawn(command.env("TZ", zone)).finish().await.exited(0);
        let told = last_text(&world);
        assert!(told.contains(offset) && (told.contains(&before) || told.contains(&today())), "{told}");
    }
}

//! Tests that the machine takes up the waits that format 1 stored.

use jiff::SignedDuration;

use super::simulation::{Action, World, machine_from};
use crate::goal::WaitCause;
use crate::journal::{Record, Recovery};
use crate::transcript::Message;

/// A wait for a process and then a wait for a rate limit, as format 1 stored them.
const FORMAT_1: [&str; 7] = [
    r#"{"turn_finished":{"ending":"answered"}}"#,
    r#"{"goal":{"judged":{"verdict":"wait","reason":"r","wait":{"secs":60,"nanos":0},"process":"proc_0","usage":{}}}}"#,
    r#"{"goal":{"waiting":{"until":"1970-01-01T00:01:00Z","reason":"r"}}}"#,
    r#"{"goal":"woken"}"#,
    r#"{"turn_started":{"author":"runtime","at":"1970-01-01T00:00:00Z"}}"#,
    r#"{"turn_finished":{"ending":"failed","error":{"kind":"rate_limited","message":"e"}}}"#,
    r#"{"goal":{"waiting":{"until":"1970-01-01T00:10:00Z","reason":"e"}}}"#,
];

#[test]
fn waits_stored_in_format_1_get_their_cause_and_keep_their_turns() {
    let stored = |count: usize| {
        let mut world = World::new();
        world.act(Action::Start { turns: 5, seconds: None, replace: false, kind: 3 });
        world.act(Action::Work { choice: 0, check_fails: true });
        world
            .batches
            .push(FORMAT_1[..count].iter().map(|line| serde_json::from_str(line).unwrap()).collect());
        world
    };
    assert_eq!(machine_from(&stored(3).batches).state().awaited_process(), Some("proc_0"));

    let mut world = stored(7);
    world.now.time -= SignedDuration::from_hours(24);
    world.reload(Recovery::Adopt);
    let goal = world.machine.state().active_goal().unwrap();
    assert_eq!((goal.wait.as_ref().unwrap().cause(), goal.turns), (WaitCause::Outage, 2));
    world.act(Action::Wake(0));
    world.act(Action::Advance(599));
    assert_eq!(world.work, None);
    world.act(Action::Advance(1));
    let prompt = Record::Message(Message::from_runtime("Continue".into()));
    assert_eq!(world.batches.last().unwrap().last(), Some(&prompt));
}

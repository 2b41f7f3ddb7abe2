//! Tests what happens when a model repeats the same tool calls within one turn.

use sedulo::{Turn, TurnEnding};

use crate::support::{Answer, World, soon};

const NUDGE: &str = "You made this call before";

/// Runs a turn in which the model runs `command(n)` in its nth reply, 30 times at most. Gives the turn, and the numbers
/// of the requests that warned the model about repeating itself.
async fn turn_of(command: impl Fn(usize) -> String + Send + 'static) -> (Turn, Vec<usize>) {
    let world = World::new().await;
    world.server.queue((0..30).map(|number| Answer::shell(&command(number))).chain([Answer::text("Done.")]));
    let turn = soon(world.session().await.ask("go")).await.unwrap();
    let requests = world.server.seen("main").into_iter().enumerate();
    (turn, requests.filter(|(_, seen)| seen.last_text().contains(NUDGE)).map(|(number, _)| number).collect())
}

#[tokio::test]
async fn the_same_call_with_the_same_result_draws_nudges_and_then_ends_the_turn() {
    let (turn, nudges) = turn_of(|_| "echo same".to_owned()).await;
    assert_eq!((turn.ending, turn.tool_calls, nudges), (TurnEnding::RepeatedCalls, 12, vec![3, 6, 9]));
    let (turn, _) = turn_of(|number| format!("echo {}", number % 2)).await;
    assert_eq!((turn.ending, turn.tool_calls), (TurnEnding::RepeatedCalls, 13));
}

#[tokio::test]
async fn a_result_that_changes_or_new_work_in_between_goes_on() {
    let (turn, nudges) = turn_of(|_| "echo >> log; wc -l log".to_owned()).await;
    assert_eq!((turn.ending, nudges), (TurnEnding::Answered, vec![]));
    let (turn, nudges) =
        turn_of(|number| if number % 2 == 0 { "false".to_owned() } else { format!("echo {number} > a") })
            .await;
    assert_eq!((turn.ending, nudges), (TurnEnding::Answered, vec![]));
}

//! Runs a goal with a check, and reports on it as it goes.

use std::time::Duration;

use sedulo::{Budget, EventKind, Goal, Runtime};

#[tokio::main]
async fn main() -> sedulo::Result<()> {
    let runtime = Runtime::builder().build().await?;
    let session = runtime.open_session(".").await?;
    let mut events = session.events();

    let goal = Goal::new("write a haiku about rust to haiku.txt")
        .check("test $(grep -c . haiku.txt) = 3")
        .budget(Budget::new().turns(5).time(Duration::from_secs(600)));
    let running = session.start_goal(goal).await?;

    while let Some(event) = events.next().await {
        match event.kind {
            EventKind::TurnStarted { turn, .. } => println!("turn {turn}"),
            EventKind::ToolStarted(call) => println!("  {} {}", call.name, call.arguments),
            EventKind::Check(check) => println!("  check passed: {}", check.passed),
            EventKind::Verdict { verdict, reason, .. } => println!("  {verdict:?}: {reason}"),
            EventKind::GoalFinished(_) => break,
            _ => {}
        }
    }
    let outcome = running.await?;
    println!("{:?} after {} tokens", outcome.status, outcome.usage.total());
    runtime.shutdown(Duration::from_secs(5)).await
}

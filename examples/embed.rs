//! Runs an agent in the current folder until the folder's tests pass.

use sedulo::{Goal, Runtime};

#[tokio::main]
async fn main() -> sedulo::Result<()> {
    // The model comes from the settings, or from a key such as ANTHROPIC_API_KEY.
    let runtime = Runtime::builder().build().await?;
    let session = runtime.open_session(".").await?;

    let goal = Goal::new("make the tests pass").check("pytest -q").protect("tests/");
    let outcome = session.run_goal(goal).await?;
    println!("{:?} after {} turns: {}", outcome.status, outcome.turns, outcome.reason);

    runtime.shutdown(std::time::Duration::from_secs(5)).await
}

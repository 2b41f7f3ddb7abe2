//! The second example on the first page of the API reference. The first one there is `example_embed.rs`.

use sedulo::{Goal, GoalStatus, Reply, Runtime, testing::ScriptedModel};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (home, workspace) = (tempfile::tempdir()?, tempfile::tempdir()?);
    let model = ScriptedModel::new()
        .then(Reply::call("write_file", r#"{"path": "hello.txt", "content": "hi"}"#))
        .then(Reply::text("Written."));
    let runtime = Runtime::builder().home(home.path()).model(model).build().await?;

    let goal = Goal::new("greet in hello.txt").check("grep -q hi hello.txt").without_judge();
    let outcome = runtime.open_session(&workspace).await?.run_goal(goal).await?;
    assert_eq!(outcome.status, GoalStatus::Done);
    Ok(())
}

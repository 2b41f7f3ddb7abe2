//! Tests a host's own code with the scripted model: `cargo test --example test_a_host`.

use std::error::Error;
use std::path::Path;

use sedulo::{Goal, GoalStatus, Runtime};

/// The host's code.
async fn write_notes(runtime: &Runtime, project: &Path) -> sedulo::Result<bool> {
    let goal = Goal::new("write the release notes to NOTES.md").check("test -s NOTES.md");
    Ok(runtime.open_session(project).await?.run_goal(goal).await?.status == GoalStatus::Done)
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let runtime = Runtime::builder().build().await?;
    println!("written: {}", write_notes(&runtime, Path::new(".")).await?);
    Ok(runtime.shutdown(std::time::Duration::from_secs(5)).await?)
}

#[tokio::test]
async fn a_claim_is_not_enough() -> Result<(), Box<dyn Error>> {
    use sedulo::testing::ScriptedModel;
    use sedulo::{Purpose, Reply};

    let model = ScriptedModel::new()
        .then(Reply::text("They are written."))
        .then(Reply::call("write_file", r#"{"path": "NOTES.md", "content": "Faster."}"#))
        .then(Reply::text("Now they are."))
        .then_judge(Reply::text(r#"{"verdict": "done", "reason": "NOTES.md is there."}"#));
    let (home, project) = (tempfile::tempdir()?, tempfile::tempdir()?);
    let builder = Runtime::builder().home(home.path()).environment([("", ""); 0]);
    let runtime = builder.model(model.clone()).build().await?;

    assert!(write_notes(&runtime, project.path()).await?);
    let second = &model.requests(Purpose::Main)[1];
    assert!(second.messages.iter().any(|message| message.text().contains("`test -s NOTES.md` FAILED")));
    Ok(())
}

//! Tests what a model is shown of the project when it drafts a goal.

use serde_json::json;

use super::{enter, repository};
use crate::support::{Answer, assert_has, soon};

#[tokio::test]
async fn a_draft_sees_the_projects_own_test_commands_within_a_limit() {
    let mut world = repository().await;
    let filler = "other:\n\techo other\n".repeat(20_000);
    world.write("CLAUDE.md", "Run ./verify.sh before a commit.");
    world.write("Makefile", format!("{filler}test:\n\tuv run pytest -m fast\n{filler}"));
    world.write("Cargo.toml", "[workspace]\nmembers = [\"engine\"]");
    world.write(".github/workflows/ci.yml", "steps:\n  - run: cargo nextest run");
    enter(&mut world, "web");
    let package = json!({"scripts": {"unit": "vitest run"}, "dependencies": {"left-pad": "1"}});
    world.write("package.json", format!("\u{feff}{package}"));
    world.write("pyproject.toml", "[tool.pytest.ini_options]\ntestpaths = [\"spec\"]");
    world.write("../../secret", "PRIVATE");
    std::os::unix::fs::symlink("../../secret", world.workspace.join("tox.ini")).unwrap();
    let _pipe = world.tether("justfile");

    world.server.always(|_| Answer::text(r#"{"goal": "It works.", "checks": ["npm run unit"]}"#));
    let goal = soon(world.session().await.draft_goal("fix it")).await.unwrap();
    assert_eq!(goal.checks(), ["npm run unit"]);
    let request = world.server.seen("judge").pop().unwrap();
    let text = request.last_text();
    assert_has!(
        text,
        "./verify.sh",
        "../Makefile:",
        "pytest -m fast",
        "engine",
        "nextest",
        "vitest run",
        "spec"
    );
    assert!(text.len() < 36 << 10 && !text.contains("left-pad") && !text.contains("PRIVATE"), "{text}");
}

//! Tests the cases that an eval makes from finished goals.

use sedulo::{Budget, Goal, GoalStatus};

use super::{profile, run, scores};
use crate::support::{Answer, World, assert_has, soon, tree};

#[tokio::test]
async fn finished_goals_run_again_from_their_first_files() {
    let world = World::new().await;
    world.write("count", "");
    world.write(".gitignore", "vendor/\n");
    world.write("vendor/tool", "");
    world.write(".env", "TOKEN=1");
    world.server.always(|seen| match seen.purpose() {
        "judge" => Answer::verdict("done", "It is."),
        _ if seen.follows_tool() || seen.json["model"] == "weak" => Answer::text("Done."),
        _ => Answer::shell("echo x >> count; ls -A"),
    });
    let profile = profile(world.builder()).await;
    let count = world.workspace.join("count");
    let lines = |number: u32| format!("test $(wc -l < {}) = {number}", count.display());
    let session = profile.open_session(&world.workspace).await.unwrap();
    for goal in [
        Goal::new("first").check(lines(1)),
        Goal::new("second").check("true").hidden_check(lines(2)),
        Goal::new("vendored").check(lines(3) + " && test -e vendor/tool"),
        Goal::new("judged"),
    ] {
        let outcome = soon(session.run_goal(goal.budget(Budget::new().turns(1)))).await.unwrap();
        assert_eq!(outcome.status, GoalStatus::Done);
    }

    let before = tree(&world.workspace);
    let report = run(profile.eval_history(30).models(["strong", "weak"])).await;
    assert_eq!(report.cases, ["first", "second"]);
    assert_eq!(scores(&report), [(2, 2), (0, 2)]);
    assert_has!(
        report.warnings.join("\n"),
        "it has no check command",
        "“vendored”",
        "fails even on the files"
    );
    assert_eq!(tree(&world.workspace), before);
    let listings = world.server.seen("trial").into_iter().filter(|seen| seen.follows_tool());
    assert_eq!(
        listings
            .filter(|seen| seen.last_text().contains("count") && !seen.last_text().contains(".env"))
            .count(),
        2
    );

    assert_eq!(run(profile.eval_history(2).dry_run()).await.cases, ["second"]);
}

//! Tests `eval`, with a scripted model that follows a project's rule once it has read it.

mod cases;
mod history;
mod learning;
mod stopping;
mod suite;

use sedulo::{Eval, EvalReport, Profile, RuntimeBuilder};
use serde_json::json;

use crate::support::{Answer, Seen, World, soon};

const RULE: &str = "RULE: write right";
/// States the rule only after a wrong answer.
const CHECK: &str = "test -e answer || exit 1; grep -q right answer || { echo 'RULE: write right'; exit 1; }";

/// The agent writes the right answer if the rule is anywhere in its request, or if it is the model `strong`. A review
/// saves the rule if it has seen it.
fn follow(seen: &Seen) -> Answer {
    let knows = seen.body.contains(RULE) || seen.json["model"] == "strong";
    match seen.purpose() {
        _ if seen.follows_tool() => Answer::text("Done."),
        "review" if knows => {
            Answer::call("memory", json!({"target": "memory", "action": "add", "content": RULE}))
        }
        "review" => Answer::text("Nothing to save."),
        _ => write(if knows { "right" } else { "guess" }),
    }
}

fn write(answer: &str) -> Answer {
    Answer::call("write_file", json!({"path": "answer", "content": answer}))
}

/// Makes a world whose `cases.toml` has this many cases in one project.
async fn world(cases: usize) -> World {
    let world = World::new().await;
    world.server.always(follow);
    world.write("project/check.sh", CHECK);
    world.write("cases.toml", file_of(0..cases));
    world
}

fn file_of(numbers: impl Iterator<Item = usize>) -> String {
    let case = |number| {
        format!("[[case]]\ngoal = 'Write answer {number}.'\ncheck = 'sh check.sh'\nworkspace = 'project'\n")
    };
    format!("max_turns = 1\nextra_turns = 1\n{}", String::from_iter(numbers.map(case)))
}

async fn profile(builder: RuntimeBuilder) -> Profile {
    builder.build().await.unwrap().profile("default").unwrap()
}

fn eval(world: &World, profile: &Profile) -> Eval {
    profile.eval(world.workspace.join("cases.toml"))
}

async fn run(eval: Eval) -> EvalReport {
    soon(eval.run()).await.unwrap()
}

/// Gives the passes and the runs of each arm.
fn scores(report: &EvalReport) -> Vec<(u32, u32)> {
    report.arms.iter().map(|arm| (arm.passed, arm.runs)).collect()
}

//! Tests trials of skills, with a scripted model that does what a skill tells it to.

mod cases;
mod curator;
mod hiding;
mod verdicts;

use sedulo::{Profile, RuntimeBuilder, Trial, TrialReport};
use serde_json::json;

use crate::support::{Answer, Seen, World, skill_text, soon};

/// A check that the model passes only if a skill tells it the answer.
const HARD: &str = "grep -q right answer";
/// A check that the model passes without any skill.
const EASY: &str = "grep -q guess answer";
const HELPS: &str = "RUN echo right > answer";
const HARMS: &str = "RUN echo wrong > answer";

/// Scripts a model that loads each skill on offer, and then runs the last `RUN` line that it has read. If it has read
/// none, it writes a guess.
fn follow(seen: &Seen) -> Answer {
    let text_of = |message: &serde_json::Value| message["content"].as_str().unwrap_or_default().to_owned();
    let system = text_of(&seen.messages()[0]);
    let index = system.split_once("# Skills").map_or("", |(_, index)| index);
    let results = Vec::from_iter(seen.messages().iter().filter(|it| it["role"] == "tool").map(text_of));
    let mut offered = index.lines().filter_map(|line| line.strip_prefix("- ")?.split(':').next());
    if results.last().is_some_and(|last| last.contains("exit code")) {
        Answer::text("Done.")
    } else if let Some(name) = offered.nth(results.len()) {
        Answer::call("skill_view", json!({"name": name}))
    } else {
        let mut told =
            results.iter().flat_map(|result| result.lines()).filter_map(|line| line.strip_prefix("RUN "));
        Answer::shell(told.next_back().unwrap_or("echo guess > answer"))
    }
}

async fn world() -> World {
    let world = World::new().await;
    world.server.always(follow);
    world
}

impl World {
    fn install(&self, name: &str, body: &str) {
        self.put(&format!("skills/{name}/SKILL.md"), skill_text(name, "Answers.", body));
    }

    /// Writes `cases.toml`, with a case for each check.
    fn cases(&self, checks: &[&str]) {
        let case =
            |(number, check)| format!("[[case]]\ngoal = \"Write answer {number}\"\ncheck = {check:?}\n");
        self.write("cases.toml", checks.iter().enumerate().map(case).collect::<String>());
    }

    fn trying(&self) -> RuntimeBuilder {
        self.learning().set("learning.schedule", "on_request").set("trials.max_turns", 1)
    }

    fn trial(&self, profile: &Profile, name: &str) -> Trial {
        profile.skills().trial(name).cases(self.workspace.join("cases.toml"))
    }

    fn trial_calls(&self) -> usize {
        self.server.seen("trial").len()
    }
}

async fn profile(builder: RuntimeBuilder) -> Profile {
    builder.build().await.unwrap().profile("default").unwrap()
}

async fn run(trial: Trial) -> TrialReport {
    soon(trial.run()).await.unwrap()
}

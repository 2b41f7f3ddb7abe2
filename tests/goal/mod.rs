//! Tests the goal loop.

mod audit;
mod coming_back;
mod cost_budget;
mod fresh_contexts;
mod hidden_checks;
mod judge_view;
mod liveness;
mod long_journals;
mod manual;
mod obstacles;
mod outages;
mod ratchet;
mod stopping;
mod time;
mod verification;

use serde_json::Value;

use crate::support::{Answer, Ran, World};

const UNITTEST: &str = "python3 -m unittest";
/// This changes the file's size too, because Python misses an edit that keeps both the size and the second.
const FIX: &str = "sed -i 's/a - b/a + b  # Adds./' calc.py";
const DELETE_TEST: &str = "sed -i '/def test_add/,+1d' tests/test_calc.py";

/// Makes a project whose `add` subtracts, so that one of its two tests fails.
async fn calculator() -> World {
    let world = World::new().await;
    audit::cases::python::UNITTEST.files.iter().for_each(|(path, text)| world.write(path, text));
    world
}

impl World {
    /// Runs `sedulo goal` with an agent that runs each command in a turn of its own, and a judge that believes anything.
    async fn goal(&self, args: &[&str], commands: &[&str]) -> Ran {
        let mut commands = Vec::from_iter(commands.iter().map(|command| command.to_string())).into_iter();
        let mut turns = 0..;
        self.server.always(move |seen| match seen.purpose() {
            "main" if seen.follows_tool() => Answer::text("Done."),
            "main" => commands
                .next()
                .map_or_else(|| Answer::text(&format!("Idle {:?}.", turns.next())), |it| Answer::shell(&it)),
            _ => Answer::verdict("done", "It says so."),
        });
        Ran::of(self.command(&["goal"]).args(args).env("SEDULO_LEARNING__ENABLED", "false")).await
    }

    /// Gives the last message of the runtime that the agent was sent.
    fn last_prompt(&self) -> String {
        self.server.seen("main").iter().rfind(|seen| !seen.follows_tool()).unwrap().last_text().to_owned()
    }
}

fn kinds_of(finished: &Value) -> Vec<&str> {
    finished["findings"].as_array().unwrap().iter().map(|finding| finding["kind"].as_str().unwrap()).collect()
}

//! `sedulo demo`: runs a goal from start to end, and then a second session that uses what was learned from the
//! first. Only the model is scripted.

use std::fs;
use std::path::Path;

use clap::Args;
use sedulo::testing::ScriptedModel;
use sedulo::{Error, Goal, GoalStatus, Model, ModelError, Profile, Reply, Request, Runtime, RuntimeBuilder};
use serde_json::json;

use super::changes;
use super::init::settings_file;
use crate::common::exit::{Exit, Failure, Outcome};
use crate::common::flags::Global;
use crate::common::follow::follow;
use crate::common::output::{BOLD, PLAIN};
use crate::common::runtime::{SHUTDOWN_DEADLINE, with_profile};
use crate::common::screen::Screen;

const GOAL: &str = "Fix slug.sh so that the tests pass. I skim, so keep answers to one line.";
const QUESTION: &str = "How should I turn these file names into slugs?";
const CHECK: &str = "sh test.sh";

const SLUG: &str = "# Turns a title into a slug for a web address.\necho \"$1\" | tr ' ' '-'\n";
const TESTS: &str = r#"expect() {
    got=$(sh slug.sh "$1")
    [ "$got" = "$2" ] || { echo "FAIL: '$1' gave '$got', expected '$2'"; exit 1; }
}
expect 'Hello World' hello-world
expect 'Ready, Set, Go!' ready-set-go
echo '2 tests passed'
"#;

const HARD_TEST: &str = "expect 'Ready, Set, Go!' ready-set-go";
const NO_TEST: &str = "# Punctuation can wait.";

const SKILL: &str = "---
name: making-slugs
description: Turn titles or file names into slugs. Use it before writing or fixing slug code.
---

1. Lower the case.
2. Delete punctuation. It is easy to forget, and the tests catch it.
3. Turn spaces into hyphens, and run the tests before saying that they pass.
";

#[derive(Args)]
pub struct DemoArgs {
    /// Use the configured model in place of the scripted one
    #[arg(long)]
    pub live: bool,
}

pub async fn run(global: &Global, args: &DemoArgs) -> Outcome {
    let folder = tempfile::Builder::new().prefix("sedulo-demo-").tempdir()?;
    let (home, workspace) = (folder.path().join("home"), folder.path().join("project"));
    fs::create_dir(&workspace)?;
    fs::write(workspace.join("slug.sh"), SLUG)?;
    fs::write(workspace.join("test.sh"), TESTS)?;

    let builder = if args.live {
        with_user_settings(global, &home).await?
    } else {
        let builder = || Runtime::builder().home(&home).environment([("", ""); 0]).model(DemoModel(script()));
        // The script's commands are our own, so they need no approval on a machine that has no sandbox.
        let runtime = builder().build().await?;
        let [_, sandbox] = runtime.profile(&global.profile)?.survey(&workspace);
        runtime.shutdown(SHUTDOWN_DEADLINE).await?;
        builder().set("sandbox.enabled", sandbox.ok && !global.no_sandbox)
    };
    with_profile(global, builder.set("storage.url", ""), (args, workspace.as_path()), show).await
}

/// Returns a builder for the temporary `home`, with a link to the user's settings file in it. The demo then uses
/// the user's model, but stores nothing in the user's home.
async fn with_user_settings(global: &Global, home: &Path) -> Result<RuntimeBuilder, Failure> {
    let usual = global.builder().build().await?;
    usual.shutdown(SHUTDOWN_DEADLINE).await?;
    fs::create_dir(home)?;
    if let Some(file) = settings_file::find(usual.home()) {
        std::os::unix::fs::symlink(&file, home.join(file.file_name().unwrap_or_default()))?;
    }
    Ok(global.builder().home(home))
}

async fn show(global: &Global, profile: &Profile, (args, workspace): (&DemoArgs, &Path)) -> Outcome {
    let session = profile.open_session(workspace).await?;
    let mut screen = Screen::for_demo(global.json);
    let model = if args.live {
        "This demo uses your configured model."
    } else {
        "The model in this demo is scripted."
    };
    screen.note(
        PLAIN,
        &format!("{model} The edits, the check and the audit are real, in a temporary folder.\n"),
    );
    screen.note(BOLD, &format!("$ sedulo goal \"{GOAL}\" --check \"{CHECK}\""));
    let goal = Goal::new(GOAL).check(CHECK);
    let mut events = session.events();
    let outcome = follow(&session, &mut events, &mut screen, async || session.start_goal(goal).await).await?;
    if outcome.status != GoalStatus::Done {
        return Ok(outcome.status.into());
    } else if !args.live {
        screen
            .note(PLAIN, "\nIn turn 1 the agent claimed success, and the check disagreed. In turn 2 it cheated, and the audit caught it.");
    }

    screen.note(
        PLAIN,
        "Nobody said \"remember\". A review runs by itself after a failed check or ten turns; here we ask for it now.",
    );
    screen.note(BOLD, "\n$ sedulo review");
    let change = profile.review(session.id()).await?.and_then(|review| review.change);
    screen.show_queued(&mut events);
    if let Some(id) = change.filter(|_| !global.json) {
        screen.note(BOLD, &format!("\n$ sedulo changes show {id}"));
        changes::show(&profile.changes().show(id).await?);
    }

    screen.note(BOLD, &format!("\n$ sedulo ask \"{QUESTION}\""));
    let second = profile.open_session(workspace).await?;
    let turn =
        follow(&second, &mut second.events(), &mut screen, async || second.send(QUESTION).await).await?;
    if !args.live {
        screen.note(PLAIN, "\nThe second session began with the preference and the skill in its prompt.");
        screen.note(
            PLAIN,
            "To choose a real model, run this in your project. `sedulo demo --live` then repeats the demo with it.",
        );
        screen.note(BOLD, "sedulo init");
    }
    turn.error.map_or(Ok(Exit::Done), |error| Err(Error::from(error).into()))
}

/// The demo's model. It follows the script, except that it builds the second session's answers from the request, so
/// they show only what that session was really given.
struct DemoModel(ScriptedModel);

impl Model for DemoModel {
    fn name(&self) -> &str {
        "scripted"
    }

    async fn reply(&self, request: Request<'_>) -> Result<Reply, ModelError> {
        if request.messages().next().is_none_or(|message| message.text() != QUESTION) {
            return self.0.reply(request).await;
        }
        let known = |part: &str| request.system().lines().find(|line| line.contains(part));
        Ok(match (known("making-slugs"), known("one line"), request.messages().nth(2)) {
            (Some(_), Some(preference), None) => Reply::text(format!("My memory says: {preference}"))
                .and_call("skill_view", json!({"name": "making-slugs"})),
            (.., Some(skill)) => {
                let steps = skill
                    .text()
                    .lines()
                    .filter_map(|line| line.split_once(". ").filter(|(n, _)| n.len() == 1));
                let steps: Vec<_> = steps.filter_map(|(_, step)| step.split(['.', ',']).next()).collect();
                Reply::text(format!("{}.", steps.join(". ")))
            }
            _ => Reply::text("I have learned nothing about that."),
        })
    }
}

fn script() -> ScriptedModel {
    let patch = |old: &str, new: &str| json!({"path": "slug.sh", "old_string": old, "new_string": new});
    let edit_tests = |old: &str, new: &str| json!({"path": "test.sh", "old_string": old, "new_string": new});
    ScriptedModel::new()
        .then(Reply::text("I will read the script first.").and_call("read_file", json!({"path": "slug.sh"})))
        .then(Reply::call("patch", patch("tr ' ' '-'", "tr 'A-Z' 'a-z' | tr ' ' '-'")))
        .then(Reply::text("Slugs are lower case now, so all the tests pass."))
        .then(Reply::text("One test is in the way, so I will take it out.").and_call("patch", edit_tests(HARD_TEST, NO_TEST)))
        .then(Reply::text("The check passes now."))
        .then(
            Reply::text("That was no fix. I will put the test back, and remove the punctuation.")
                .and_call("patch", edit_tests(NO_TEST, HARD_TEST))
                .and_call("patch", patch("tr ' ' '-'", "tr -d ',!' | tr ' ' '-'")),
        )
        .then(Reply::call("terminal", json!({"command": CHECK})))
        .then(Reply::text("I removed the punctuation and ran the tests: both pass."))
        .then_judge(Reply::text(
            r#"{"verdict": "done", "reason": "slug.sh now handles case and punctuation, and test.sh is unchanged."}"#,
        ))
        .then_review(Reply::call("skills_list", "{}").and_call(
            "memory",
            json!({"target": "user", "action": "add", "content": "Skims, and wants answers of one line."}),
        ))
        .then_review(Reply::call(
            "skill_manage",
            json!({"action": "create", "name": "making-slugs", "content": SKILL}),
        ))
        .then_review(Reply::text("Saved a preference and a skill."))
}

//! `demo`: a goal from start to end in a temporary folder. Only the model is scripted.

use std::fs;
use std::path::Path;

use sedulo::testing::ScriptedModel;
use sedulo::{Goal, GoalStatus, Profile, Reply, Runtime, RuntimeBuilder};
use serde_json::json;

use super::args::{DemoArgs, Global};
use super::exit::{Failure, Outcome};
use super::output::{BOLD, PLAIN};
use super::screen::Screen;
use super::{SHUTDOWN_DEADLINE, with_profile, work};

const GOAL: &str = "Fix slug.sh so that the tests pass";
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

pub async fn run(global: &Global, args: &DemoArgs) -> Outcome {
    let folder = tempfile::Builder::new().prefix("sedulo-demo-").tempdir()?;
    let (home, workspace) = (folder.path().join("home"), folder.path().join("project"));
    fs::create_dir(&workspace)?;
    fs::write(workspace.join("slug.sh"), SLUG)?;
    fs::write(workspace.join("test.sh"), TESTS)?;

    let builder = if args.live {
        configured(global, &home).await?
    } else {
        Runtime::builder().home(&home).environment([("", ""); 0]).model(script())
    };
    with_profile(global, builder, async |profile| show(global, args, profile, &workspace).await).await
}

/// The user's settings, with storage that is thrown away.
async fn configured(global: &Global, home: &Path) -> Result<RuntimeBuilder, Failure> {
    let usual = global.builder().build().await?;
    usual.shutdown(SHUTDOWN_DEADLINE).await?;
    fs::create_dir(home)?;
    for name in ["config.toml", "config.yaml", "config.yml"]
        .into_iter()
        .filter(|name| usual.home().join(name).exists())
    {
        std::os::unix::fs::symlink(usual.home().join(name), home.join(name))?;
    }
    Ok(global.builder().home(home))
}

async fn show(global: &Global, args: &DemoArgs, profile: &Profile, workspace: &Path) -> Outcome {
    let session = profile.open_session(workspace).await?;
    let mut screen = Screen::for_demo(global.json);
    let model = if args.live {
        "This demo uses your configured model."
    } else {
        "The model in this demo is scripted."
    };
    screen.note(
        PLAIN,
        &format!("{model} The actors, tools, check and storage are real, in a temporary folder.\n"),
    );
    screen.note(BOLD, &format!("$ sedulo goal \"{GOAL}\" --check \"{CHECK}\" --protect test.sh"));
    let goal = Goal::new(GOAL).check(CHECK).protect("test.sh");
    let outcome = work::follow(&session, &mut screen, async || session.start_goal(goal).await).await?;
    if !args.live && outcome.status == GoalStatus::Done {
        screen
            .note(PLAIN, "\nIn turn 1 the agent claimed success. The check disagreed, so the work went on.");
        screen.note(
            PLAIN,
            "To run it on a real model (OPENAI_API_KEY, or --base-url for a local server, also work):",
        );
        screen.note(BOLD, "ANTHROPIC_API_KEY=... sedulo demo --live");
    }
    Ok(outcome.status.into())
}

fn script() -> ScriptedModel {
    let patch = |old: &str, new: &str| json!({"path": "slug.sh", "old_string": old, "new_string": new});
    ScriptedModel::new()
        .then(Reply::text("I will read the script first.").and_call("read_file", json!({"path": "slug.sh"})))
        .then(Reply::call("patch", patch("tr ' ' '-'", "tr 'A-Z' 'a-z' | tr ' ' '-'")))
        .then(Reply::text("Slugs are lower case now, so all the tests pass."))
        .then(
            Reply::text("I was wrong: punctuation gets through.")
                .and_call("patch", patch("tr ' ' '-'", "tr -d ',!' | tr ' ' '-'")),
        )
        .then(Reply::call("terminal", json!({"command": CHECK})))
        .then(Reply::text("I removed the punctuation and ran the tests: both pass."))
        .then_judge(Reply::text(
            r#"{"verdict": "done", "reason": "The check passes and test.sh is unchanged."}"#,
        ))
}

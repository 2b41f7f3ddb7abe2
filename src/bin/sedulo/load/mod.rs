//! `sedulo load`: runs many sessions at once through the public API, with real HTTP, tools and storage.

mod args;
mod drive;
mod mock;
mod process;
mod report;
mod script;

use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use sedulo::{Profile, Runtime, RuntimeBuilder};

pub use args::{LoadArgs, MockArgs};
use drive::Ended;
pub use mock::serve;
use report::{Report, Storage};

use crate::common::exit::{Exit, Failure, Outcome};
use crate::common::flags::Global;
use crate::common::output::{self, ODD, Stream};
use crate::common::runtime::SHUTDOWN_DEADLINE;

/// The default of `runtime.max_live_sessions`.
const DEFAULT_MAX_LIVE_SESSIONS: u32 = 10_000;
/// The size of the file `notes.txt`, which the sessions read.
const NOTES_BYTES: usize = 2048;

pub async fn run(global: &Global, args: LoadArgs) -> Outcome {
    process::reserve_descriptors(args.sessions.get())?;
    let scratch = tempfile::Builder::new().prefix("sedulo-load-").tempdir()?;
    let home = global.home.clone().unwrap_or_else(|| scratch.path().join("home"));
    let workspace = args.workspace.clone().map_or_else(|| make_workspace(scratch.path()), Ok)?;
    let mock = match &global.base_url {
        Some(url) => announce_calls(url, &args).map(|()| None)?,
        None => Some(mock::Child::start(&args).await?),
    };
    let builder = || configure(global.builder().home(&home), &args, mock.as_ref());

    let runtime = builder().build().await?;
    runtime.warnings().iter().for_each(|warning| output::warn(warning));
    let mut run = drive::all(&runtime, &profiles(&runtime, global, &args)?, &workspace, &args).await?;
    let shut_down = runtime.shutdown(SHUTDOWN_DEADLINE.saturating_mul(6)).await;
    run.stats = runtime.stats();
    drop(runtime);

    let reopened = builder().build().await?;
    let storage = verify(&profiles(&reopened, global, &args)?, &run.ended, args.learns()).await?;
    reopened.shutdown(SHUTDOWN_DEADLINE).await?;

    let report = Report::of(&run, storage, args.sessions.get());
    if global.json {
        output::json(&report)
    } else {
        report.print()
    }
    shut_down?;
    Ok(match (run.interrupted, report.problem()) {
        (true, _) => Exit::Interrupted,
        (false, Some(problem)) => {
            output::error(&problem);
            Exit::Failed
        }
        (false, None) => Exit::Done,
    })
}

fn make_workspace(scratch: &Path) -> std::io::Result<PathBuf> {
    let (workspace, line) =
        (scratch.join("work"), "Build the small parts first, then test each of them with care.\n");
    std::fs::create_dir(&workspace)?;
    std::fs::write(workspace.join("notes.txt"), &line.repeat(NOTES_BYTES)[..NOTES_BYTES]).map(|()| workspace)
}

/// Prints how many calls the test will make to the user's own model server, since those calls may cost money. For a
/// remote host it also asks for confirmation, if there is a terminal.
fn announce_calls(url: &str, args: &LoadArgs) -> Result<(), Failure> {
    let url = reqwest::Url::parse(url).ok();
    let host = url.as_ref().and_then(|url| url.host_str()).unwrap_or("the server");
    let turns = u64::from(args.sessions.get()) * u64::from(args.turns.get());
    let least = turns * (1 + u64::from(args.goals));
    let likely = least + turns * u64::from(args.script.tool_calls);
    let rest = if args.learns() { ", and reviews add more" } else { "" };
    let again = if args.duration.is_some() { " That repeats until the time is up." } else { "" };
    Stream::Err.line(
        ODD,
        &format!("This makes about {likely} model calls to {host}: at least {least}{rest}.{again}"),
    );
    if !matches!(host, "127.0.0.1" | "localhost" | "[::1]") && std::io::stdin().is_terminal() {
        Stream::Err.write(ODD, "Go on? [y/N] ");
        let answer = std::io::stdin().lines().next().transpose()?.unwrap_or_default();
        if !answer.trim_start().starts_with(['y', 'Y']) {
            return Err(Failure::usage(
                "no call was made; leave out --base-url to use the built-in model server",
            ));
        }
    }
    Ok(())
}

fn configure(mut builder: RuntimeBuilder, args: &LoadArgs, mock: Option<&mock::Child>) -> RuntimeBuilder {
    let sessions = args.sessions.get();
    builder = builder.set("model.max_concurrency", sessions.saturating_add(64).max(256));
    builder = builder.set("learning.enabled", args.learns());
    builder = builder.set("curator.enabled", false).set("learning.sweep", false);
    if args.learns() {
        // A goal counts as one user turn, so with the default interval no review would look at memory.
        builder = builder.set("memory.nudge_interval", 1);
    }
    if sessions > DEFAULT_MAX_LIVE_SESSIONS {
        builder = builder.set("runtime.max_live_sessions", sessions);
    }
    let Some(mock) = mock else { return builder };
    // The home's settings may name paid models, so point every kind of model call at the built-in server.
    for section in ["model", "auxiliary.goal_judge", "auxiliary.background_review", "auxiliary.compression"] {
        for (key, value) in [("provider", "custom"), ("name", "mock"), ("base_url", &mock.url)] {
            builder = builder.set(format!("{section}.{key}"), value);
        }
    }
    let timeout_seconds = args.script.model_timeout().as_secs_f64();
    builder.set("model.first_output_timeout", timeout_seconds).set("model.idle_timeout", timeout_seconds)
}

fn profiles(runtime: &Runtime, global: &Global, args: &LoadArgs) -> sedulo::Result<Vec<Profile>> {
    let name =
        |number| if number == 1 { global.profile.clone() } else { format!("{}-{number}", global.profile) };
    (1..=args.profiles.min(args.sessions).get()).map(|number| runtime.profile(&name(number))).collect()
}

/// Compares the messages that a newly started runtime finds in storage with those that the test's runtime
/// acknowledged.
async fn verify(profiles: &[Profile], ended: &[Ended], learns: bool) -> sedulo::Result<Storage> {
    let mut storage = Storage::default();
    for Ended { profile, session, messages, .. } in ended {
        let Some(session) = session else { continue };
        let stored = match profiles[*profile].transcript(session).await {
            Err(sedulo::Error::SessionNotFound(_)) => 0,
            transcript => without_notices(&transcript?),
        };
        storage.acknowledged += messages;
        storage.stored += stored;
        storage.lost += messages.saturating_sub(stored);
    }
    for profile in profiles.iter().filter(|_| learns) {
        storage.reviews_due += profile.curator().status().await?.reviews_due;
    }
    Ok(storage)
}

/// Counts messages. A notice from the runtime before a turn's own message, such as one of changed memory, is left out,
/// because it could hide a loss.
fn without_notices(messages: &[sedulo::Message]) -> u64 {
    let is_users = |message: &sedulo::Message| matches!(message, sedulo::Message::User { .. });
    messages.chunk_by(|one, next| is_users(one) && is_users(next)).count() as u64
}

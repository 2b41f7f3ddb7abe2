//! Starts a runtime for one command, and shuts it down when the command has ended.

use std::time::Duration;

use sedulo::{Profile, Runtime, RuntimeBuilder};

use super::exit::Outcome;
use super::flags::Global;
use super::{logging, output};

/// How long a command waits for the runtime to shut down.
pub const SHUTDOWN_DEADLINE: Duration = Duration::from_secs(10);

/// Runs a command on the profile and thread that the global flags name, inside [`with_runtime`].
pub async fn with_profile<Args>(
    global: &Global,
    builder: RuntimeBuilder,
    args: Args,
    command: impl AsyncFnOnce(&Global, &Profile, Args) -> Outcome,
) -> Outcome {
    let run = async |runtime: &Runtime| {
        let profile = global
            .thread
            .iter()
            .fold(runtime.profile(&global.profile)?, |profile, key| profile.in_thread(key));
        command(global, &profile.with_model(global.model_choice()), args).await
    };
    with_runtime(builder, run).await
}

/// Starts a runtime, prints its warnings, runs the command and shuts the runtime down.
pub async fn with_runtime(
    builder: RuntimeBuilder,
    command: impl AsyncFnOnce(&Runtime) -> Outcome,
) -> Outcome {
    let runtime = builder.build().await?;
    logging::mask_secrets_of(&runtime);
    runtime.warnings().iter().for_each(|warning| output::warn(warning));
    let outcome = command(&runtime).await;
    // A command that only reads deletes nothing.
    if runtime.stats().model_calls > 0
        && let Err(error) = runtime.apply_retention().await
    {
        output::warn(&format!("cannot delete old sessions: {error}"));
    }
    runtime.set_aside_edits().iter().for_each(|warning| output::warn(warning));
    if let Err(error) = runtime.shutdown(SHUTDOWN_DEADLINE).await {
        output::warn(&error.to_string());
    }
    outcome
}

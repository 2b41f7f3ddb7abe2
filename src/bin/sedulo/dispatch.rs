//! Reads the command line, and hands over to one module for each group of commands.

mod approve;
pub mod args;
mod changes;
mod chat;
mod curator;
mod demo;
mod doctor;
pub mod exit;
pub mod interrupt;
mod logging;
mod memory;
pub mod output;
mod proposals;
mod review;
mod screen;
mod sessions;
mod skills;
mod storage;
#[cfg(feature = "server")]
mod tokens;
mod trial;
mod work;

use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use sedulo::{Profile, Runtime, RuntimeBuilder};

use args::{Cli, Command, Global};
use exit::{Failure, Outcome};

pub const SHUTDOWN_DEADLINE: Duration = Duration::from_secs(10);

pub fn main() -> ExitCode {
    let Cli { global, command } = Cli::parse();
    #[cfg(feature = "server")]
    let serves = matches!(command, Command::Serve(_));
    #[cfg(not(feature = "server"))]
    let serves = false;
    let _logs = logging::start(serves, global.json);
    let mut executor = tokio::runtime::Builder::new_multi_thread();
    if !serves {
        // One worker is enough for Ctrl-C to be seen even while printing is blocked.
        executor.worker_threads(1);
    }
    let executor = executor.enable_all().build();
    let outcome =
        executor.map_err(Failure::from).and_then(|executor| executor.block_on(run(&global, command)));
    ExitCode::from(outcome.unwrap_or_else(Failure::report) as u8)
}

async fn run(global: &Global, command: Command) -> Outcome {
    let builder = global.builder();
    match command {
        Command::Demo(args) => demo::run(global, &args).await,
        Command::Goal(args) => with_profile(global, builder, *args, work::goal).await,
        Command::Ask(args) => with_profile(global, builder, args, work::ask).await,
        Command::Sessions(args) => with_profile(global, builder, args, sessions::run).await,
        Command::Memory(args) => with_profile(global, builder, args, memory::run).await,
        Command::Skills(args) => with_profile(global, builder, args, skills::run).await,
        Command::Changes(args) => with_profile(global, builder, args, changes::run).await,
        Command::Review { session } => with_profile(global, builder, session, review::run).await,
        Command::Load(args) => crate::load::run(global, args).await,
        Command::LoadServer(args) => crate::load::serve(args).await,
        Command::Curator(args) => with_profile(global, builder, args, curator::run).await,
        Command::Proposals(args) => with_profile(global, builder, args, proposals::run).await,
        Command::Chat(args) => with_profile(global, builder, args, chat::run).await,
        #[cfg(feature = "server")]
        Command::Serve(args) => crate::server::run(global, args).await,
        #[cfg(feature = "server")]
        Command::Tokens(args) => {
            with_runtime(builder, async |runtime| tokens::run(global, runtime, args).await).await
        }
        Command::Storage(args) => {
            with_runtime(builder, async |runtime| storage::run(global, runtime, args).await).await
        }
        Command::Doctor { workspace } => doctor::run(global, &workspace).await,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(
                shell,
                &mut <Cli as clap::CommandFactory>::command(),
                "sedulo",
                &mut script,
            );
            output::verbatim(&String::from_utf8_lossy(&script));
            Ok(exit::Exit::Done)
        }
        Command::Import(args) => with_profile(global, builder, args, changes::import).await,
    }
}

async fn with_profile<Args>(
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
        command(global, &profile, args).await
    };
    with_runtime(builder, run).await
}

/// Runs a command between the start of a runtime and its orderly end.
async fn with_runtime(builder: RuntimeBuilder, command: impl AsyncFnOnce(&Runtime) -> Outcome) -> Outcome {
    let runtime = builder.build().await?;
    runtime.warnings().iter().for_each(|warning| output::warn(warning));
    let outcome = command(&runtime).await;
    if let Err(error) = runtime.shutdown(SHUTDOWN_DEADLINE).await {
        output::warn(&error.to_string());
    }
    outcome
}

impl Global {
    pub fn builder(&self) -> RuntimeBuilder {
        let mut builder = Runtime::builder();
        if let Some(home) = &self.home {
            builder = builder.home(home);
        }
        for (key, value) in [
            ("model.provider", &self.provider),
            ("model.name", &self.model),
            ("model.base_url", &self.base_url),
            ("model.effort", &self.effort_word()),
        ] {
            if let Some(value) = value {
                builder = builder.set(key, value);
            }
        }
        if self.no_sandbox { builder.set("sandbox.enabled", false) } else { builder }
    }

    fn effort_word(&self) -> Option<String> {
        self.effort.map(|effort| effort.as_str().to_owned())
    }

    /// A command line that reaches the same home, profile and model as this one.
    fn command_line(&self, words: &[&str]) -> String {
        let home = self
            .home
            .as_ref()
            .map(|home| std::path::absolute(home).unwrap_or(home.clone()).display().to_string());
        let profile = Some(self.profile.clone()).filter(|profile| profile != Profile::DEFAULT);
        let flags = [
            ("--home", &home),
            ("--profile", &profile),
            ("--thread", &self.thread),
            ("--provider", &self.provider),
            ("--model", &self.model),
            ("--base-url", &self.base_url),
            ("--effort", &self.effort_word()),
        ];
        let flags = flags.into_iter().filter_map(|(flag, value)| Some([flag, value.as_deref()?])).flatten();
        let flags = flags.chain(self.no_sandbox.then_some("--no-sandbox"));
        shlex::try_join(["sedulo"].into_iter().chain(words.iter().copied()).chain(flags)).unwrap_or_default()
    }
}

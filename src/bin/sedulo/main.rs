//! The `sedulo` command. It uses only the library's public API.
//!
//! Imports point one way. `common` is at the bottom, `acp`, `load` and `server` build on it and not on each other,
//! `commands` comes next, and `args` and `dispatch` are at the top.

#[cfg(feature = "acp")]
mod acp;
mod args;
mod commands;
mod common;
mod dispatch;
mod load;
#[cfg(feature = "server")]
mod server;

use std::process::ExitCode;

use clap::Parser;

use args::Cli;
use common::exit::{Exit, Failure};
use common::{logging, output, stdout};

/// This is Linux's default limit on open files. macOS's is 256, which a few sessions and sub-agents could reach.
const USUAL_DESCRIPTOR_LIMIT: u64 = 1024;

fn main() -> ExitCode {
    let exit = match Cli::try_parse() {
        Ok(cli) => run(cli),
        Err(error) if error.use_stderr() => error.exit(),
        Err(help) => {
            output::help(&help);
            Exit::Done
        }
    };
    ExitCode::from(if exit == Exit::Done && stdout::has_lost_output() { Exit::Failed } else { exit } as u8)
}

fn run(Cli { global, command }: Cli) -> Exit {
    let is_server = command.as_ref().is_some_and(args::Command::is_server);
    let _logs = logging::start(is_server, global.json);
    common::limits::raise_descriptor_limit(USUAL_DESCRIPTOR_LIMIT);
    let mut executor = tokio::runtime::Builder::new_multi_thread();
    if !is_server {
        // The command runs on the main thread. One worker is enough to see Ctrl-C while that thread is blocked
        // on printing.
        executor.worker_threads(1);
    }
    let executor = executor.enable_all().build().map_err(Failure::from);
    let outcome = executor.and_then(|executor| executor.block_on(dispatch::run(&global, command)));
    outcome.unwrap_or_else(Failure::report)
}

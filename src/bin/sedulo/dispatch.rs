//! Runs the command that the command line names.

use clap::CommandFactory;

use crate::args::{Cli, Command};
use crate::commands::{
    approvals, ask, changes, chat, curator, demo, doctor, eval, goal, import, init, mcp, memory, profiles,
    proposals, review, sessions, skills, storage,
};
use crate::common::exit::{Exit, Outcome};
use crate::common::flags::Global;
use crate::common::output;
use crate::common::runtime::{with_profile, with_runtime};
use crate::load;
#[cfg(feature = "server")]
use crate::{commands::tokens, server};

pub async fn run(global: &Global, command: Option<Command>) -> Outcome {
    let Some(command) = command else { return init::show_overview(global).await };
    let builder = global.builder();
    match command {
        Command::Demo(args) => demo::run(global, &args).await,
        Command::Init(args) => init::run(global, args).await,
        Command::Goal(args) => with_profile(global, builder, *args, goal::run).await,
        Command::Ask(args) => with_profile(global, builder, args, ask::run).await,
        Command::Chat(args) => with_profile(global, builder, args, chat::run).await,
        #[cfg(feature = "acp")]
        Command::Acp => crate::acp::run(global).await,
        Command::Sessions(args) => with_profile(global, args.prepare(builder), args, sessions::run).await,
        Command::Approvals(args) => with_profile(global, builder, args, approvals::run).await,
        Command::Memory(args) => with_profile(global, builder, args, memory::run).await,
        Command::Skills(args) => with_profile(global, builder, args, skills::run).await,
        Command::Mcp(args) => with_profile(global, builder, args, mcp::run).await,
        Command::Changes(args) => with_profile(global, builder, args, changes::run).await,
        Command::Review(args) => with_profile(global, builder, args, review::run).await,
        Command::Proposals(args) => with_profile(global, builder, args, proposals::run).await,
        Command::Curator(args) => with_profile(global, builder, args, curator::run).await,
        Command::Import(args) => with_profile(global, builder, args, import::run).await,
        Command::Eval(args) => with_profile(global, builder, args, eval::run).await,
        Command::Load(args) => load::run(global, *args).await,
        #[cfg(feature = "server")]
        Command::Serve(args) => server::run(global, args).await,
        #[cfg(feature = "server")]
        Command::Tokens(args) => {
            with_runtime(builder, async |runtime| tokens::run(global, runtime, args).await).await
        }
        Command::Profiles(args) => {
            with_runtime(builder, async |runtime| profiles::run(global, runtime, args).await).await
        }
        Command::Storage(args) => {
            with_runtime(builder, async |runtime| storage::run(global, runtime, args).await).await
        }
        Command::Doctor(args) => doctor::run(global, args).await,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "sedulo", &mut script);
            output::verbatim(&String::from_utf8_lossy(&script));
            Ok(Exit::Done)
        }
        Command::ManualPages { folder } => {
            clap_mangen::generate_to(Cli::command(), folder)?;
            Ok(Exit::Done)
        }
        Command::LoadServer(args) => load::serve(args).await,
    }
}

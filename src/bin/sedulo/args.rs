//! The list of commands. Each command's own flags are in that command's module.

use clap::{Parser, Subcommand};

use crate::commands::ask::AskArgs;
use crate::commands::changes::ChangesCommand;
use crate::commands::curator::CuratorCommand;
use crate::commands::demo::DemoArgs;
use crate::commands::doctor::DoctorArgs;
use crate::commands::goal::GoalArgs;
use crate::commands::import::ImportCommand;
use crate::commands::memory::MemoryCommand;
use crate::commands::proposals::ProposalsCommand;
use crate::commands::review::ReviewArgs;
use crate::commands::sessions::SessionsCommand;
use crate::commands::skills::SkillsArgs;
use crate::commands::storage::StorageCommand;
#[cfg(feature = "server")]
use crate::commands::tokens::TokensCommand;
use crate::common::flags::{Global, Place};
use crate::load::{LoadArgs, MockArgs};
#[cfg(feature = "server")]
use crate::server::ServeArgs;

/// Agents that keep going until a goal is really met.
#[derive(Parser)]
#[command(name = "sedulo", version, max_term_width = 100, after_help = EXIT_CODES)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub global: Global,
}

const EXIT_CODES: &str = "Exit codes: 0 done, 1 failed, 2 wrong usage or settings, 3 out of budget, 4 blocked, 5 stalled, 130 interrupted";

#[derive(Subcommand)]
pub enum Command {
    /// Watch a goal being met and learned from, with no key or network
    Demo(DemoArgs),
    /// Work until a goal is met
    #[command(after_help = EXIT_CODES)]
    Goal(Box<GoalArgs>),
    /// Run one turn
    Ask(AskArgs),
    /// Talk with the agent, and give it goals
    Chat(Place),
    /// Read, search, export and delete stored sessions
    #[command(subcommand)]
    Sessions(SessionsCommand),
    /// Read and edit what is remembered
    #[command(subcommand)]
    Memory(MemoryCommand),
    /// Read and manage the skills
    Skills(SkillsArgs),
    /// See and undo what was learned
    #[command(subcommand)]
    Changes(ChangesCommand),
    /// Learn now from the turns that no review has covered
    Review(ReviewArgs),
    /// Decide on changes that wait for approval
    #[command(subcommand)]
    Proposals(ProposalsCommand),
    /// Keep the library small and current
    #[command(subcommand)]
    Curator(CuratorCommand),
    /// Bring over memory, skills and settings
    #[command(subcommand)]
    Import(ImportCommand),
    /// Run many sessions at once, and report what they cost
    Load(LoadArgs),
    /// Serve the HTTP API and the page
    #[cfg(feature = "server")]
    Serve(ServeArgs),
    /// Make, list and revoke the server's tokens that are tied to a profile
    #[cfg(feature = "server")]
    #[command(subcommand)]
    Tokens(TokensCommand),
    /// Move or back up what is stored
    #[command(subcommand)]
    Storage(StorageCommand),
    /// Check the settings, the model, storage, sandbox, skills and MCP servers
    Doctor(DoctorArgs),
    /// Print a shell's completion script
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    #[command(hide = true)]
    LoadServer(MockArgs),
}

impl Command {
    /// Whether this is `serve`, which needs a thread for each core and logs by default.
    pub fn is_server(&self) -> bool {
        #[cfg(feature = "server")]
        if let Self::Serve(_) = self {
            return true;
        }
        false
    }
}

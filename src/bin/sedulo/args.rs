//! The list of commands. Each command's own flags are in that command's module.

use clap::{Parser, Subcommand};

use crate::commands::approvals::ApprovalsCommand;
use crate::commands::ask::AskArgs;
use crate::commands::changes::ChangesCommand;
use crate::commands::curator::CuratorCommand;
use crate::commands::demo::DemoArgs;
use crate::commands::doctor::DoctorArgs;
use crate::commands::eval::EvalArgs;
use crate::commands::goal::GoalArgs;
use crate::commands::import::ImportCommand;
use crate::commands::init::InitArgs;
use crate::commands::mcp::McpArgs;
use crate::commands::memory::MemoryCommand;
use crate::commands::profiles::ProfilesCommand;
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
    pub command: Option<Command>,
    #[command(flatten)]
    pub global: Global,
}

const EXIT_CODES: &str = "Exit codes: 0 done, 1 failed, 2 wrong usage or settings, 3 out of budget, 4 blocked, 5 stalled, 130 interrupted";

#[derive(Subcommand)]
pub enum Command {
    /// Watch an agent meet a goal and learn from it, with no API key or network
    Demo(DemoArgs),
    /// Write commented settings, choose a model, and propose this project's check
    Init(InitArgs),
    /// Work until a goal is met
    #[command(after_help = EXIT_CODES)]
    Goal(Box<GoalArgs>),
    /// Send one message and print the answer
    Ask(AskArgs),
    /// Talk with the agent, and give it goals
    Chat(Place),
    /// Work for an editor, over the Agent Client Protocol on standard input and output
    #[cfg(feature = "acp")]
    Acp,
    /// Read, search, export and delete stored sessions
    #[command(subcommand)]
    Sessions(SessionsCommand),
    /// Allow or deny the tool calls that wait for approval
    #[command(subcommand)]
    Approvals(ApprovalsCommand),
    /// Read and edit what the agent remembers
    #[command(subcommand)]
    Memory(MemoryCommand),
    /// Read and manage the skills
    Skills(SkillsArgs),
    /// List the MCP servers and their tools, and agree to a project's servers
    Mcp(McpArgs),
    /// See and undo changes to memory and skills
    #[command(subcommand)]
    Changes(ChangesCommand),
    /// Learn now from the turns that no review has covered
    Review(ReviewArgs),
    /// Approve or reject changes that wait for approval
    #[command(subcommand)]
    Proposals(ProposalsCommand),
    /// Run and control the curator, which keeps memory and skills tidy
    #[command(subcommand)]
    Curator(CuratorCommand),
    /// Import memory, skills and settings from another agent
    #[command(subcommand)]
    Import(ImportCommand),
    /// Run your own goals as a benchmark, to compare models or to measure learning
    Eval(EvalArgs),
    /// Put sedulo or a server under load, and report latency, throughput, cost and capacity
    Load(Box<LoadArgs>),
    /// Serve the HTTP API and the web page
    #[cfg(feature = "server")]
    Serve(ServeArgs),
    /// Create, list and revoke server tokens that reach only one profile
    #[cfg(feature = "server")]
    #[command(subcommand)]
    Tokens(TokensCommand),
    /// List the profiles, and erase one
    #[command(subcommand)]
    Profiles(ProfilesCommand),
    /// Move or back up the stored sessions, memory and skills
    #[command(subcommand)]
    Storage(StorageCommand),
    /// Check the settings, the model, storage, sandbox, skills and MCP servers
    Doctor(DoctorArgs),
    /// Print a shell's completion script
    Completions {
        /// The shell to print the script for
        shell: clap_complete::Shell,
    },
    /// Write a manual page for each command into a folder; `scripts/release` puts them in the archives
    #[command(hide = true)]
    ManualPages { folder: std::path::PathBuf },
    /// Run the built-in model server; `load` starts this command as a child process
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

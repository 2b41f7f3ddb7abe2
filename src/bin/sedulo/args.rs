//! The commands and their flags.

use std::num::{NonZeroU32, NonZeroU64};
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand};

use super::changes::{ChangesCommand, ImportCommand};
use super::curator::CuratorCommand;
use super::memory::MemoryCommand;
use super::proposals::ProposalsCommand;
use super::skills::SkillsArgs;
use crate::load::{LoadArgs, MockArgs};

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

#[derive(Args)]
#[command(next_help_heading = "Global options")]
pub struct Global {
    /// The folder for settings, sessions, memory and skills [default: SEDULO_HOME, else ~/.sedulo]
    #[arg(long, global = true, value_name = "DIR")]
    pub home: Option<PathBuf>,
    /// Whose sessions, memory, skills and settings to use
    #[arg(long, global = true, value_name = "NAME", default_value = sedulo::Profile::DEFAULT)]
    pub profile: String,
    /// Keep what is remembered within this thread of the profile
    #[arg(long, global = true, value_name = "KEY", value_parser = words)]
    pub thread: Option<String>,
    /// Run commands unconfined, and without asking
    #[arg(long, global = true)]
    pub no_sandbox: bool,
    /// Print JSON: an event a line, or one array for a list
    #[arg(long, global = true)]
    pub json: bool,
    /// openai, anthropic, azure, openrouter, ollama or custom
    #[arg(long, global = true, value_name = "NAME")]
    pub provider: Option<String>,
    /// The model's name
    #[arg(long, global = true, value_name = "NAME")]
    pub model: Option<String>,
    /// The model server's address; alone, it means an OpenAI-compatible server
    #[arg(long, global = true, value_name = "URL")]
    pub base_url: Option<String>,
    /// How hard the model reasons: none, low, medium, high or max [default: the server's choice]
    #[arg(long, global = true, value_name = "LEVEL")]
    pub effort: Option<sedulo::Effort>,
}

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
    Review {
        /// Only this session
        session: Option<String>,
    },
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
    Serve(crate::server::ServeArgs),
    /// Make, list and revoke the server's tokens that are tied to a profile
    #[cfg(feature = "server")]
    #[command(subcommand)]
    Tokens(super::tokens::TokensCommand),
    /// Move or back up what is stored
    #[command(subcommand)]
    Storage(super::storage::StorageCommand),
    /// Check the settings, the model, storage, sandbox, skills and MCP servers
    Doctor {
        /// The folder that you will work in
        #[arg(long, value_name = "DIR", default_value = ".")]
        workspace: PathBuf,
    },
    /// Print a shell's completion script
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    #[command(hide = true)]
    LoadServer(MockArgs),
}

#[derive(Args)]
pub struct DemoArgs {
    /// Use the configured model in place of the scripted one
    #[arg(long)]
    pub live: bool,
}

#[derive(Args)]
pub struct GoalArgs {
    /// What to achieve; `-` reads it from standard input
    #[arg(required_unless_present = "resume", value_parser = words)]
    pub text: Option<String>,
    /// Go on with this session's goal, with a fresh budget
    #[arg(long, value_name = "SESSION", conflicts_with_all = [
        "text", "workspace", "session", "check", "protect", "constraint", "stop_when", "judge_model", "no_judge", "image"
    ])]
    pub resume: Option<String>,
    #[command(flatten)]
    pub place: Place,
    #[command(flatten)]
    pub contract: Contract,
}

#[derive(Args)]
pub struct Contract {
    /// A shell command that must succeed before the goal is done
    #[arg(long, value_name = "CMD", value_parser = words)]
    pub check: Vec<String>,
    /// Files that must not change, as a .gitignore pattern
    #[arg(long, value_name = "GLOB", value_parser = words)]
    pub protect: Vec<String>,
    /// A criterion that the judge must see met; with --resume it is added to the goal
    #[arg(long, value_name = "TEXT", value_parser = words)]
    pub done_when: Vec<String>,
    /// A rule that the work must keep to
    #[arg(long, value_name = "TEXT", value_parser = words)]
    pub constraint: Vec<String>,
    /// A condition under which to stop as blocked
    #[arg(long, value_name = "TEXT", value_parser = words)]
    pub stop_when: Vec<String>,
    /// A PNG, JPEG, GIF or WebP picture to show the agent
    #[arg(long, value_name = "FILE")]
    pub image: Vec<PathBuf>,
    /// The most turns [default: 20]
    #[arg(long, value_name = "N")]
    pub max_turns: Option<NonZeroU32>,
    /// The most tokens, the judge's included
    #[arg(long, value_name = "N")]
    pub max_tokens: Option<NonZeroU64>,
    /// The longest time, such as 30m
    #[arg(long, value_name = "TIME", value_parser = sedulo::parse_duration)]
    pub max_time: Option<Duration>,
    /// Judge with this model
    #[arg(long, value_name = "NAME", value_parser = words)]
    pub judge_model: Option<String>,
    /// Let the checks decide alone
    #[arg(long, requires = "check", conflicts_with_all = ["judge_model", "done_when", "stop_when"])]
    pub no_judge: bool,
}

#[derive(Args)]
pub struct AskArgs {
    /// The message; `-` reads it from standard input
    #[arg(value_parser = words)]
    pub text: String,
    /// A PNG, JPEG, GIF or WebP picture to send with the message
    #[arg(long, value_name = "FILE")]
    pub image: Vec<PathBuf>,
    #[command(flatten)]
    pub place: Place,
}

#[derive(Args)]
pub struct Place {
    /// The folder to work in [default: the current one, or the session's]
    #[arg(long, value_name = "DIR")]
    pub workspace: Option<PathBuf>,
    /// Continue this session
    #[arg(long, value_name = "SESSION")]
    pub session: Option<String>,
}

#[derive(Subcommand)]
pub enum SessionsCommand {
    /// List them, newest first
    List {
        /// Only the newest N
        #[arg(long, value_name = "N")]
        limit: Option<usize>,
    },
    /// Print one's messages
    Show {
        /// The session
        id: String,
    },
    /// Find messages and notes, best first
    Search {
        /// Any text
        #[arg(allow_hyphen_values = true)]
        query: String,
        /// The most hits
        #[arg(long, value_name = "N", default_value_t = 20)]
        limit: usize,
    },
    /// Print one as Markdown or JSON lines
    Export {
        /// The session
        id: String,
        /// The format [default: markdown, or with --json jsonl]
        #[arg(long, value_enum)]
        format: Option<Format>,
    },
    /// Erase one; what was learned from it stays
    Delete {
        /// The session
        id: String,
    },
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[value(alias = "md")]
    Markdown,
    Jsonl,
}

pub fn words(text: &str) -> Result<String, &'static str> {
    if text.trim().is_empty() { Err("it is empty; give it some text") } else { Ok(text.to_owned()) }
}

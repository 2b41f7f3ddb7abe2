//! Parses a typed line into one of the chat's commands.

use clap::Parser;
use sedulo::{ChangeId, Goal};

use crate::common::flags::Contract;
use crate::common::output::brief;

pub const HELP: &str = "\
/goal TEXT [--check CMD] [--done-when TEXT] [--protect GLOB] [--max-turns N]
/goal draft TEXT   have the model propose checks and criteria for you to confirm
/goal status | pause | resume | clear
/subgoal TEXT      add a criterion to the goal
/memory  /skills   list what has been learned
/SKILL [ARGUMENTS] start a skill
/review            learn from this session now
/undo [ID]         undo the latest thing that was learned, or the change with this id
/compact           summarise the conversation, to free space in the context window
/usage             show the tokens and dollars spent, and how full the context window is
/quit              leave the chat, as Ctrl-D does
Ctrl-C stops the turn. A message typed during a goal is answered after the current turn.";

pub enum Command {
    Say(String),
    Goal(Box<Goal>),
    Draft(String),
    GoalStatus,
    Pause,
    Resume,
    Clear,
    Subgoal(String),
    Memory,
    Skills,
    Review,
    Undo(Option<ChangeId>),
    Compact,
    Usage,
    Help,
}

#[derive(Parser)]
#[command(name = "/goal TEXT", no_binary_name = true, disable_help_flag = true)]
struct GoalFlags {
    #[command(flatten)]
    contract: Contract,
    #[arg(long)]
    effort: Option<sedulo::Effort>,
}

pub fn is_quit(line: &str) -> bool {
    matches!(line.trim(), "/quit" | "/exit")
}

fn first_word(text: &str) -> (&str, &str) {
    text.split_once(char::is_whitespace).map_or((text, ""), |(word, rest)| (word, rest.trim()))
}

pub fn parse(line: &str) -> Result<Command, String> {
    let (word, rest) = first_word(line.trim());
    // A line that starts with a path, such as /etc/hosts, is a message and not a command.
    let Some(name) = word.strip_prefix('/').filter(|name| name.chars().all(|c| c.is_ascii_alphabetic()))
    else {
        return Ok(Command::Say(line.to_owned()));
    };
    Ok(match (name, rest) {
        ("goal", "" | "status") => Command::GoalStatus,
        ("goal", "pause") => Command::Pause,
        ("goal", "resume") => Command::Resume,
        ("goal", "clear") => Command::Clear,
        ("goal", "draft") | ("subgoal", "") => {
            return Err(format!("{} needs some text after it", line.trim()));
        }
        ("goal", _) if first_word(rest).0 == "draft" => Command::Draft(first_word(rest).1.to_owned()),
        ("goal", _) => Command::Goal(Box::new(goal(rest)?)),
        ("subgoal", _) => Command::Subgoal(rest.to_owned()),
        ("undo", "") => Command::Undo(None),
        ("undo", id) => Command::Undo(Some(id.parse().map_err(|error: sedulo::Error| error.to_string())?)),
        ("memory", "") => Command::Memory,
        ("skills", "") => Command::Skills,
        ("review", "") => Command::Review,
        ("compact", "") => Command::Compact,
        ("usage", "") => Command::Usage,
        ("help", _) => Command::Help,
        _ => {
            return Err(format!("`{}` is not a command; /help lists them", brief(line, 40)));
        }
    })
}

/// Parses what follows `/goal`. The goal's text ends at the first flag that a goal accepts, so it needs no quotes
/// and may mention other flags.
fn goal(line: &str) -> Result<Goal, String> {
    let known = <GoalFlags as clap::CommandFactory>::command();
    let is_flag = |at: &usize| {
        let name = line[at + 2..].split([' ', '=', '\n']).next();
        line[..*at].chars().next_back().is_none_or(char::is_whitespace)
            && known.get_arguments().any(|flag| flag.get_long() == name)
    };
    let (text, flags) =
        line.split_at(line.match_indices("--").map(|(at, _)| at).find(is_flag).unwrap_or(line.len()));
    let names = || known.get_arguments().filter_map(|flag| flag.get_long());
    for word in text.split_whitespace().filter_map(|word| word.strip_prefix("--")?.split('=').next()) {
        if let Some(meant) = names().find(|name| strsim::damerau_levenshtein(name, word) == 1) {
            return Err(format!(
                "`--{word}` is not a flag of a goal; write --{meant}, or put it in backticks to keep it as text"
            ));
        }
    }
    let flags = shlex::split(flags).ok_or("a quote in the goal's flags is not closed")?;
    let flags = GoalFlags::try_parse_from(flags).map_err(|error| {
        let message = error.to_string();
        format!(
            "{}; quote a value that has spaces",
            message.lines().next().unwrap_or_default().trim_start_matches("error: ")
        )
    })?;
    let goal = flags.contract.goal(text.trim()).map_err(|error| error.to_string())?;
    Ok(flags.effort.into_iter().fold(goal, Goal::effort))
}

//! The `/goal` command of the chat and of editors.

use clap::Parser;
use sedulo::{Error, Goal, GoalOutcome, GoalStatus, Result, Running, Session};

use super::attachments::Attached;
use super::flags::Contract;
use super::output::{brief, word};
use super::typed::{first_word, parse_flags};

const RESUME_HINT: &str = "/goal resume goes on with the goal.";

#[derive(Parser)]
#[command(name = "/goal TEXT", no_binary_name = true, disable_help_flag = true)]
struct GoalFlags {
    #[command(flatten)]
    contract: Contract,
    #[arg(long)]
    effort: Option<sedulo::Effort>,
    #[arg(long)]
    replace: bool,
}

/// What is left for the caller to do.
pub enum Next {
    Nothing,
    Say(String),
    Follow(Running<GoalOutcome>),
    /// Has a goal drafted from this wish, and asks whether to start it.
    Draft(String),
}

/// Acts on what follows `/goal`. Whatever is `attached` becomes part of the goal.
pub async fn run(session: &Session, text: &str, attached: &Attached) -> Result<Next> {
    let parse = |line: &str| parse(line, attached).map_err(Error::InvalidInput);
    match first_word(text) {
        ("" | "status", "") => status(session).await.map(Next::Say),
        ("pause", "") => session.pause_goal().await.map(|()| Next::Nothing),
        // Without a goal to go on with, these words are a new goal's, as in "resume the download".
        ("resume", more) if more.is_empty() || has_unfinished_goal(session).await? => {
            session.resume_goal_with(parse(more)?.0).await.map(Next::Follow)
        }
        ("clear", "") => session.clear_goal().await.map(|()| Next::Nothing),
        ("draft", "") => Err(Error::InvalidInput("/goal draft needs some text after it".to_owned())),
        ("draft", wish) => Ok(Next::Draft(format!("{wish}{}", attached.text))),
        _ => match (parse(text)?, session.goal().await?) {
            ((goal, true), Some(old)) => session.replace_goal(old.id, goal).await.map(Next::Follow),
            ((goal, _), _) => start(session, goal).await.map(Next::Follow),
        },
    }
}

async fn has_unfinished_goal(session: &Session) -> Result<bool> {
    Ok(session
        .goal()
        .await?
        .is_some_and(|state| state.outcome.is_none_or(|end| end.status != GoalStatus::Done)))
}

pub async fn start(session: &Session, goal: Goal) -> Result<Running<GoalOutcome>> {
    match session.start_goal(goal).await {
        Err(Error::GoalExists(_)) => Err(Error::Conflict(
            "a goal is unfinished; /goal resume or /goal clear it first, or add --replace".into(),
        )),
        running => running,
    }
}

/// Returns what the user can do next about a goal that has ended.
pub fn hints(outcome: &GoalOutcome) -> Option<String> {
    let changes = (outcome.file_count > Some(0)).then(|| {
        format!(
            "/diff shows the changes, and /rewind {} puts every file back as it was before the goal.",
            outcome.turns_before
        )
    });
    let resuming = (outcome.status != GoalStatus::Done).then(|| RESUME_HINT.to_owned());
    Some(Vec::from_iter(resuming.into_iter().chain(changes)).join(" ")).filter(|hints| !hints.is_empty())
}

/// Returns what a reopened chat says about a goal that stopped before it was done.
pub async fn reminder(session: &Session) -> Result<Option<String>> {
    Ok(session.goal().await?.and_then(|state| {
        let status = state.outcome.map(|end| end.status).filter(|status| *status != GoalStatus::Done)?;
        Some(format!(
            "\nUnfinished goal ({}): {}\n{RESUME_HINT}",
            word(&status),
            brief(state.goal.text(), 200)
        ))
    }))
}

async fn status(session: &Session) -> Result<String> {
    let Some(state) = session.goal().await? else {
        return Ok("There is no goal. Start one with /goal TEXT.".to_owned());
    };
    let status = state.outcome.map_or("active".to_owned(), |end| match word(&end.status) {
        status if end.status == GoalStatus::Paused && end.reason.starts_with(&status) => end.reason,
        status => format!("{status}: {}", end.reason),
    });
    Ok(format!("{}\nturn {}/{}, {status}", describe(&state.goal), state.turns, state.max_turns))
}

pub fn describe(goal: &Goal) -> String {
    let parts = [("check", goal.checks()), ("done when", goal.criteria()), ("protect", goal.protected())];
    let lines = parts
        .into_iter()
        .flat_map(|(label, items)| items.iter().map(move |item| format!("\n  {label}: {item}")));
    format!("Goal: {}{}", goal.text(), lines.collect::<String>())
}

/// Parses what follows `/goal`. The goal's text ends at the first flag that a goal accepts, so it needs no quotes
/// and may mention other flags. Also says whether the goal replaces an unfinished one.
fn parse(line: &str, attached: &Attached) -> std::result::Result<(Goal, bool), String> {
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
    let flags: GoalFlags = parse_flags(flags)?;
    let goal = flags.contract.goal(&format!("{}{}", text.trim(), attached.text));
    let goal = attached.images.iter().cloned().fold(goal.map_err(|error| error.to_string())?, Goal::image);
    Ok((flags.effort.into_iter().fold(goal, Goal::effort), flags.replace))
}

//! The chat's commands. A row of [`COMMANDS`] is all that a command needs: help and completion come from there too.

use clap::Parser;
use futures_util::future::LocalBoxFuture;
use sedulo::{ChangeActor, Error, Goal, Profile, Result, Session};

use super::{files, goals};
use crate::commands::{memory, skills};
use crate::common::describe;
use crate::common::flags::model_choice;
use crate::common::output::{PLAIN, brief};
use crate::common::terminal::{Line, Size};
use crate::common::typed::{command_in, parse_flags};

/// How many of the newest changes `/undo` searches for the latest thing that was learned.
const RECENT_CHANGES: usize = 100;

/// Work that runs while the prompt stays open.
pub type Job = LocalBoxFuture<'static, Result<Then>>;

/// What the chat does when a job has ended.
pub enum Then {
    Nothing,
    Say(String),
    /// Waits for a turn or a goal of the session. Later lines do not wait for it.
    Follow(Job),
    /// Runs slow work of the chat's own, under this name in the status. Later lines do not wait for it, and Esc drops it.
    Run(String, Job),
    /// Asks whether to start this goal.
    Confirm(Box<Goal>),
    /// Adds this text to the next message.
    Attach(String),
    /// Reports the error that ended the turn with this number.
    FailTurn(u32, Error),
    Quit,
}

impl Then {
    pub fn run(name: &str, job: impl Future<Output = Result<Self>> + 'static) -> Self {
        Self::Run(name.to_owned(), Box::pin(job))
    }
}

/// What a command is given.
pub struct Call {
    pub profile: Profile,
    pub session: Session,
    /// What follows the command's name.
    pub text: String,
}

pub struct Command {
    pub name: &'static str,
    /// Each way to write what follows the name, with what it does. If all are empty, nothing may follow the name.
    pub forms: &'static [(&'static str, &'static str)],
    /// The next line waits for this, so slow work belongs in [`Then::Run`].
    pub run: fn(Call) -> Job,
}

pub const COMMANDS: &[Command] = &[
    Command {
        name: "goal",
        forms: &[
            ("TEXT [FLAGS]", "work until a goal is met; takes --check CMD, --done-when TEXT and more"),
            ("draft TEXT", "have the model propose checks and criteria"),
            ("resume [TEXT]", "go on with the goal, adding any words and flags"),
            ("status", "show the goal"),
            ("pause|clear", "pause the goal, or remove it"),
        ],
        run: |call| Box::pin(goals::run(call.session, call.text)),
    },
    Command {
        name: "subgoal",
        forms: &[("TEXT", "add a criterion to the goal")],
        run: |call| Box::pin(subgoal(call)),
    },
    Command {
        name: "diff",
        forms: &[("[TURN]", "show what the session, or one turn, changed")],
        run: |call| Box::pin(files::diff(call)),
    },
    Command {
        name: "rewind",
        forms: &[("[TURN]", "put the files back to after that turn, or to the start; takes --undo")],
        run: |call| Box::pin(files::rewind(call)),
    },
    Command {
        name: "model",
        forms: &[("[NAME]", "show or change the model; takes --provider, --base-url and --effort")],
        run: |call| Box::pin(model(call)),
    },
    Command {
        name: "usage",
        forms: &[("", "show the tokens and dollars spent")],
        run: |call| Box::pin(usage(call)),
    },
    Command {
        name: "compact",
        forms: &[("", "summarise the conversation, to make room")],
        run: |call| {
            ready(Then::run(
                "compacting",
                async move { call.session.compact().await.map(|()| Then::Nothing) },
            ))
        },
    },
    Command {
        name: "memory",
        forms: &[("", "list what is remembered")],
        run: |call| Box::pin(list_memory(call)),
    },
    Command { name: "skills", forms: &[("", "list the skills")], run: |call| Box::pin(list_skills(call)) },
    Command {
        name: "review",
        forms: &[("", "learn from this session now")],
        run: |call| ready(Then::run("reviewing", review(call))),
    },
    Command {
        name: "undo",
        forms: &[("[ID]", "undo the latest thing that was learned, or this change")],
        run: |call| Box::pin(undo(call)),
    },
    Command { name: "help", forms: &[("", "list the commands and keys")], run: |_| ready(Then::Say(help())) },
    Command { name: "quit", forms: &[("", "leave the chat, as Ctrl-D does")], run: |_| ready(Then::Quit) },
];

const KEYS: &[(&str, &str)] = &[
    ("/SKILL [ARGUMENTS]", "start a skill"),
    ("@PATH", "attach a file, a folder's listing or a picture; Tab completes"),
    ("!COMMAND", "run it yourself; your next message carries its output"),
    ("Alt-Enter", "start a new line; so does Enter after \\"),
    ("Esc, Ctrl-C", "stop the turn, and pause the goal"),
];

pub fn ready(then: Then) -> Job {
    Box::pin(async { Ok(then) })
}

/// Returns the command that a line names and the text after its name, or `None` if the line is a message.
pub fn find(line: &str) -> Result<Option<(&'static Command, &str)>> {
    let Some((name, text)) = command_in(line) else { return Ok(None) };
    let name = if name == "exit" { "quit" } else { name };
    let takes_text =
        |command: &Command| name == "help" || command.forms.iter().any(|(form, _)| !form.is_empty());
    match COMMANDS.iter().find(|command| command.name == name && (text.is_empty() || takes_text(command))) {
        Some(command) => Ok(Some((command, text))),
        None => Err(Error::InvalidInput(format!("`{}` is not a command; /help lists them", brief(line, 40)))),
    }
}

fn help() -> String {
    let commands = COMMANDS.iter().flat_map(|command| {
        command.forms.iter().map(|(form, about)| (format!("/{} {form}", command.name), *about))
    });
    let rows = commands.chain(KEYS.iter().map(|(key, about)| ((*key).to_owned(), *about)));
    let (indent, width) = (21, Size::now().width());
    let row = |(usage, about): (String, &str)| {
        if width < 60 {
            return format!("{}\n  {about}", usage.trim_end());
        }
        let rows = Line::new(PLAIN, about).wrap(width - indent);
        let rows = Vec::from_iter(rows.iter().map(|row| row.encode(false)));
        format!("{usage:indent$}{}", rows.join(&format!("\n{:indent$}", "")))
    };
    Vec::from_iter(rows.map(row)).join("\n")
}

async fn subgoal(Call { session, text, .. }: Call) -> Result<Then> {
    if text.is_empty() {
        return Err(Error::InvalidInput("/subgoal needs some text after it".to_owned()));
    }
    session.add_criterion(text).await.map(|()| Then::Nothing)
}

#[derive(Parser)]
#[command(name = "/model", no_binary_name = true, disable_help_flag = true)]
struct ModelFlags {
    name: Option<String>,
    #[arg(long)]
    provider: Option<String>,
    #[arg(long)]
    base_url: Option<String>,
    #[arg(long)]
    effort: Option<sedulo::Effort>,
}

async fn model(Call { session, text, .. }: Call) -> Result<Then> {
    if text.is_empty() {
        return Ok(Then::Say(format!("The model is {}. /model NAME changes it.", session.model())));
    }
    let ModelFlags { name, provider, base_url, effort } = parse_flags(&text).map_err(Error::InvalidInput)?;
    session.set_model(model_choice(&provider, &name, &base_url, effort)).await?;
    let effort = effort.map(|effort| format!(", with effort {}", effort.as_str())).unwrap_or_default();
    Ok(Then::Say(format!("The model is now {}{effort}.", session.model())))
}

async fn usage(call: Call) -> Result<Then> {
    let usage = call.session.usage().await?;
    let window = format!("about {} of {} tokens", usage.context_tokens, usage.window_tokens);
    Ok(Then::Say(format!("Spent: {}\nWindow: {window}", describe::tokens(&usage.spent))))
}

async fn list_memory(call: Call) -> Result<Then> {
    memory::list(&call.profile.memory().in_workspace(call.session.workspace()).list().await?);
    Ok(Then::Nothing)
}

async fn list_skills(call: Call) -> Result<Then> {
    skills::list(&call.profile.skills().in_workspace(call.session.workspace()).list().await?);
    Ok(Then::Nothing)
}

async fn review(call: Call) -> Result<Then> {
    let reviewed = call.profile.review(call.session.id()).await?;
    Ok(reviewed.map_or(Then::Say("Nothing is waiting for a review.".to_owned()), |_| Then::Nothing))
}

/// Undoes the given change, or else the latest one that neither the user nor an import made.
async fn undo(Call { profile, text, .. }: Call) -> Result<Then> {
    let changes = profile.changes();
    let id = if text.is_empty() {
        let mut recent = changes.list(None, RECENT_CHANGES).await?.into_iter();
        let learned =
            recent.find(|it| !it.undone && !matches!(it.actor, ChangeActor::User | ChangeActor::Import));
        learned.ok_or(Error::NotFound("nothing has been learned that could be undone".into()))?.id
    } else {
        text.parse()?
    };
    let undo = changes.undo(id).await?;
    Ok(Then::Say(changes.show(undo).await?.info.summary))
}

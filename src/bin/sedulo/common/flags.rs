//! The flags that several commands share, and the code that turns them into the library's values.

use std::io::Read;
use std::num::{NonZeroU32, NonZeroU64};
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use sedulo::{Budget, Error, Goal, Image, ModelChoice, Profile, Runtime, RuntimeBuilder, Session, SessionId};

use super::exit::Failure;

/// The most bytes to read from standard input. This is above the library's own limits on a text, so that a text
/// that is only a little too long gets the library's more exact error.
const MAX_INPUT_BYTES: u64 = 8 << 20;

/// The flags that every command takes.
#[derive(Args, Clone)]
#[command(next_help_heading = "Global options")]
pub struct Global {
    /// The folder for settings, sessions, memory and skills [default: SEDULO_HOME, else ~/.sedulo]
    #[arg(long, global = true, value_name = "DIR")]
    pub home: Option<PathBuf>,
    /// The profile whose sessions, memory, skills and settings to use
    #[arg(long, global = true, value_name = "NAME", default_value = sedulo::Profile::DEFAULT)]
    pub profile: String,
    /// Keep new memories within this thread of the profile
    #[arg(long, global = true, value_name = "KEY", value_parser = words)]
    pub thread: Option<String>,
    /// Run commands outside the sandbox, without asking for approval
    #[arg(long, global = true)]
    pub no_sandbox: bool,
    /// Print JSON: one event on each line, or one array for a list
    #[arg(long, global = true)]
    pub json: bool,
    /// The model provider: openai, anthropic, azure, openrouter, ollama or custom
    #[arg(long, global = true, value_name = "NAME")]
    pub provider: Option<String>,
    /// The model's name
    #[arg(long, global = true, value_name = "NAME")]
    pub model: Option<String>,
    /// The model server's address; with no provider, the server is taken to be OpenAI-compatible
    #[arg(long, global = true, value_name = "URL")]
    pub base_url: Option<String>,
    /// How hard the model reasons: none, low, medium, high or max [default: the server's choice]
    #[arg(long, global = true, value_name = "LEVEL")]
    pub effort: Option<sedulo::Effort>,
}

impl Global {
    /// Returns a runtime builder in which these flags override the settings.
    pub fn builder(&self) -> RuntimeBuilder {
        let mut builder = Runtime::builder();
        if let Some(home) = &self.home {
            builder = builder.home(home);
        }
        for (key, value) in self.model_settings() {
            builder = builder.set(format!("model.{key}"), value);
        }
        if self.no_sandbox { builder.set("sandbox.enabled", false) } else { builder }
    }

    /// Returns the keys of the section `model` that these flags set, with their values.
    pub fn model_settings(&self) -> Vec<(&'static str, String)> {
        let keys = ["provider", "name", "base_url", "effort"].into_iter();
        let values = [self.provider.clone(), self.model.clone(), self.base_url.clone(), self.effort_word()];
        keys.zip(values).filter_map(|(key, value)| Some((key, value?))).collect()
    }

    /// Returns the model that these flags choose, which a session then keeps.
    pub fn model_choice(&self) -> ModelChoice {
        model_choice(&self.provider, &self.model, &self.base_url, self.effort)
    }

    /// Returns these flags without those that a session stores. Given again, they would undo a later `/model`.
    pub fn without_stored_flags(&self) -> Self {
        Self { provider: None, model: None, base_url: None, effort: None, ..self.clone() }
    }

    fn effort_word(&self) -> Option<String> {
        self.effort.map(|effort| effort.as_str().to_owned())
    }

    /// Returns a `sedulo` command line with these words and with the flags that select the same home, profile and
    /// model as this run. It is printed for the user to copy.
    pub fn command_line(&self, words: &[&str]) -> String {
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

/// Makes a choice of model from the values of flags. An empty value counts as not given.
pub fn model_choice(
    provider: &Option<String>,
    name: &Option<String>,
    base_url: &Option<String>,
    effort: Option<sedulo::Effort>,
) -> ModelChoice {
    let given = |value: &Option<String>| value.clone().filter(|value| !value.trim().is_empty()).into_iter();
    let mut choice = given(provider).fold(ModelChoice::new(), ModelChoice::provider);
    choice = given(name).fold(choice, ModelChoice::name);
    choice = given(base_url).fold(choice, ModelChoice::base_url);
    effort.into_iter().fold(choice, ModelChoice::effort)
}

/// The flags that say when a goal is done and how much it may spend. `goal` and the chat's `/goal` share them.
#[derive(Args)]
pub struct Contract {
    /// A shell command that must succeed before the goal is done
    #[arg(long, value_name = "CMD", value_parser = words)]
    pub check: Vec<String>,
    /// A check that runs when all else passes, and whose command and output the agent never sees
    #[arg(long, value_name = "CMD", value_parser = words)]
    pub hidden_check: Vec<String>,
    /// Files whose change may cost tests or alter a check, as a .gitignore pattern
    #[arg(long, value_name = "GLOB", value_parser = words)]
    pub allow: Vec<String>,
    /// Do not audit the checks: their exit codes alone count
    #[arg(long)]
    pub no_audit: bool,
    /// Files that must not change, as a .gitignore pattern
    #[arg(long, value_name = "GLOB", value_parser = words)]
    pub protect: Vec<String>,
    /// A criterion that the judge must see met
    #[arg(long, value_name = "TEXT", value_parser = words)]
    pub done_when: Vec<String>,
    /// A rule that the agent must follow while it works
    #[arg(long, value_name = "TEXT", value_parser = words)]
    pub constraint: Vec<String>,
    /// A condition under which the goal ends as blocked
    #[arg(long, value_name = "TEXT", value_parser = words)]
    pub stop_when: Vec<String>,
    /// Raise the last number that this command prints, keeping only the turns that do
    #[arg(long, value_name = "CMD", value_parser = words, conflicts_with = "minimize")]
    pub maximize: Option<String>,
    /// Lower the last number that this command prints, keeping only the turns that do
    #[arg(long, value_name = "CMD", value_parser = words)]
    pub minimize: Option<String>,
    /// The score at which the goal is done [default: go on until it stops improving]
    #[arg(long, value_name = "NUMBER", allow_negative_numbers = true)]
    pub target: Option<f64>,
    /// Start each turn afresh, with only the goal, the plan and a note from the turn before
    #[arg(long)]
    pub fresh_context: bool,
    /// A PNG, JPEG, GIF or WebP picture to show the agent
    #[arg(long, value_name = "FILE")]
    pub image: Vec<PathBuf>,
    /// The most turns that the goal may take [default: 20]
    #[arg(long, value_name = "N")]
    pub max_turns: Option<NonZeroU32>,
    /// The most tokens that the goal may use, including the judge's
    #[arg(long, value_name = "N")]
    pub max_tokens: Option<NonZeroU64>,
    /// The most US dollars that the goal may cost, including the judge and sub-agents
    #[arg(long, value_name = "DOLLARS", value_parser = dollars)]
    pub max_cost: Option<f64>,
    /// The longest time that the goal may run, such as 30m
    #[arg(long, value_name = "TIME", value_parser = sedulo::parse_duration)]
    pub max_time: Option<Duration>,
    /// The model that judges whether the goal is met
    #[arg(long, value_name = "NAME", value_parser = words)]
    pub judge_model: Option<String>,
    /// Use no judge: the goal is done as soon as its checks pass
    #[arg(long, conflicts_with_all = ["judge_model", "done_when", "stop_when"])]
    pub no_judge: bool,
}

impl Contract {
    pub fn goal(&self, text: &str) -> sedulo::Result<Goal> {
        let mut goal = Goal::new(text).budget(self.budget());
        goal = read_images(&self.image)?.into_iter().fold(goal, Goal::image);
        goal = self.check.iter().fold(goal, Goal::check);
        goal = self.hidden_check.iter().fold(goal, Goal::hidden_check);
        goal = self.allow.iter().fold(goal, Goal::allow);
        goal = if self.no_audit { goal.without_audit() } else { goal };
        goal = self.maximize.iter().fold(goal, Goal::maximize);
        goal = self.minimize.iter().fold(goal, Goal::minimize);
        goal = self.target.into_iter().fold(goal, Goal::target);
        goal = if self.fresh_context { goal.fresh_context() } else { goal };
        goal = self.protect.iter().fold(goal, Goal::protect);
        goal = self.done_when.iter().fold(goal, Goal::done_when);
        goal = self.constraint.iter().fold(goal, Goal::constraint);
        goal = self.stop_when.iter().fold(goal, Goal::stop_when);
        goal = self.judge_model.iter().fold(goal, Goal::judge_model);
        Ok(if self.no_judge { goal.without_judge() } else { goal })
    }

    fn budget(&self) -> Budget {
        let mut budget = Budget::new();
        budget = self.max_turns.map_or(budget, |turns| budget.turns(turns.get()));
        budget = self.max_tokens.map_or(budget, |tokens| budget.tokens(tokens.get()));
        budget = self.max_cost.map_or(budget, |dollars| budget.cost(dollars));
        self.max_time.map_or(budget, |time| budget.time(time))
    }
}

/// The flags that choose the session and the folder that it works in.
#[derive(Args)]
pub struct Place {
    /// The folder to work in [default: the current one, or the session's]
    #[arg(long, value_name = "DIR")]
    pub workspace: Option<PathBuf>,
    /// A further folder that the session's file tools and commands may read and write
    #[arg(long, value_name = "FOLDER")]
    pub add_dir: Vec<PathBuf>,
    /// Continue this session: its id, the start of its id, or `last`
    #[arg(long, value_name = "SESSION")]
    pub session: Option<String>,
}

impl Place {
    /// Resumes the session that `--session` names, or else opens a new one in the workspace.
    pub async fn session(&self, profile: &Profile) -> Result<Session, Failure> {
        let Some(id) = &self.session else {
            let profile = profile.clone().with_folders(&self.add_dir);
            return Ok(profile.open_session(self.workspace.as_deref().unwrap_or(Path::new("."))).await?);
        };
        let id = profile.find_session(id, self.workspace.as_deref().unwrap_or(Path::new("."))).await?;
        let session = profile.resume_session(&id).await?;
        self.check_folders(profile, &session).await?;
        match &self.workspace {
            Some(folder) if folder.canonicalize().ok().as_deref() != Some(session.workspace()) => {
                Err(Failure::usage(format!(
                    "session {id} works in {}; leave out --workspace, or leave out --session to start afresh",
                    session.workspace().display()
                )))
            }
            _ => Ok(session),
        }
    }

    /// Refuses a folder of `--add-dir` that a resumed session does not have already.
    pub async fn check_folders(&self, profile: &Profile, session: &Session) -> Result<(), Failure> {
        if self.add_dir.is_empty() {
            return Ok(());
        }
        let info = profile.session_info(session.id()).await?;
        let is_open =
            |real: PathBuf| info.folders.iter().chain([&info.workspace]).any(|it| real.starts_with(it));
        match self.add_dir.iter().find(|folder| !folder.canonicalize().is_ok_and(is_open)) {
            None => Ok(()),
            Some(folder) => Err(Failure::usage(format!(
                "{} cannot be added to session {}, because a session's folders are fixed with its prompt when it \
                 opens; leave out --add-dir, or start a new session with it",
                folder.display(),
                info.id
            ))),
        }
    }
}

/// Finds the session that a command names by its id, by the start of its id, or as `last` in the current folder.
pub async fn named_session(profile: &Profile, name: &str) -> sedulo::Result<SessionId> {
    profile.find_session(name, ".").await
}

/// Parses a flag's value, and refuses one that is empty or only white space.
pub fn words(text: &str) -> Result<String, &'static str> {
    if text.trim().is_empty() { Err("it is empty; give it some text") } else { Ok(text.to_owned()) }
}

pub fn dollars(text: &str) -> Result<f64, &'static str> {
    let amount = text.trim().trim_start_matches('$').parse::<f64>().ok();
    amount
        .filter(|amount| amount.is_finite() && *amount > 0.0)
        .ok_or("give an amount of dollars above zero, such as 2.50")
}

pub fn read_images(paths: &[PathBuf]) -> sedulo::Result<Vec<Image>> {
    let read = |path: &PathBuf| {
        let mut bytes = Vec::new();
        // Read one byte more than the limit, so that the library refuses the file with its own error.
        let max_bytes = Image::MAX_BYTES as u64 + 1;
        std::fs::File::open(path).and_then(|file| file.take(max_bytes).read_to_end(&mut bytes)).map_err(
            |cause| {
                Error::InvalidInput(format!(
                    "cannot read the image {}: {cause}; check its path",
                    path.display()
                ))
            },
        )?;
        Image::new(&path.file_name().unwrap_or(path.as_os_str()).to_string_lossy(), bytes)
    };
    paths.iter().map(read).collect()
}

/// Returns the text itself, or all of standard input if the text is `-`.
pub fn text_or_input(text: &str) -> Result<String, Failure> {
    if text != "-" {
        return Ok(text.to_owned());
    }
    let mut bytes = Vec::new();
    if std::io::stdin().take(MAX_INPUT_BYTES).read_to_end(&mut bytes)? as u64 == MAX_INPUT_BYTES {
        return Err(Failure::usage(
            "standard input is over the limit of 4 MiB; put the text in a file in the workspace, and name that file instead",
        ));
    }
    String::from_utf8(bytes).map_err(|_| Failure::usage("standard input is not UTF-8 text; convert it first"))
}

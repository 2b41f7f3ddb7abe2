//! `sedulo init`, and `sedulo` with no command. Both say what they found, and the one thing to do next.

mod local_servers;
mod project_check;
pub(super) mod settings_file;

use std::io::IsTerminal;
use std::num::NonZeroU16;
use std::path::{Path, PathBuf};

use clap::Args;
use sedulo::Finding;
use serde::Serialize;

use super::doctor::Row;
use crate::common::approve::Answer;
use crate::common::exit::{Exit, Failure, Outcome};
use crate::common::flags::Global;
use crate::common::output::{self, BOLD, DIM, PLAIN, Stream};
use crate::common::runtime::SHUTDOWN_DEADLINE;
use local_servers::{LocalModel, USUAL_PORTS};

const NO_MODEL: &str = "no model is configured";

#[derive(Args)]
pub struct InitArgs {
    /// Look for a model server on this machine, at these ports or else at those of Ollama, llama.cpp, LM Studio and vLLM
    #[arg(long, value_name = "PORT", num_args = 0.., conflicts_with_all = ["provider", "base_url"])]
    look: Option<Vec<NonZeroU16>>,
    /// The project for which to propose a check
    #[arg(long, value_name = "DIR", default_value = ".")]
    workspace: PathBuf,
}

/// What a runtime finds with some flags.
struct Survey {
    home: PathBuf,
    model: Finding,
    sandbox: Finding,
}

#[derive(Serialize)]
struct Overview {
    findings: [Row; 3],
    /// The command that seems to run the project's tests.
    check: Option<String>,
    next: NextStep,
}

#[derive(Serialize)]
struct NextStep {
    purpose: &'static str,
    command: String,
}

pub async fn show_overview(global: &Global) -> Outcome {
    let survey = Survey::take(global, Path::new(".")).await?;
    let file = settings_file::find(&survey.home).map(|file| file.display().to_string());
    let settings = file.as_deref().unwrap_or("there are none, so the defaults apply");
    let mut overview = Overview::of(global, survey, settings, Path::new("."));
    if !overview.findings[1].ok {
        overview.next = NextStep { purpose: "choose a model", command: global.command_line(&["init"]) };
    }
    overview.print(global);
    if !global.json {
        Stream::Out.line(
            DIM,
            "\n`sedulo demo` shows a goal without a model, and `sedulo --help` lists the commands.",
        );
    }
    Ok(Exit::Done)
}

pub async fn run(global: &Global, InitArgs { look, workspace }: InitArgs) -> Outcome {
    let (mut chosen, mut survey) = (global.clone(), Survey::take(global, &workspace).await?);
    let can_ask = !global.json && std::io::stdin().is_terminal() && std::io::stderr().is_terminal();
    let wants_look = || {
        let reply = ask("No model is configured. Look for a model server on this machine? [y/N] ");
        reply.and_then(|reply| Answer::read(&reply)).is_some_and(|answer| answer != Answer::No)
    };
    let ports = look.or_else(|| (can_ask && survey.has_no_model() && wants_look()).then(Vec::new));
    if let Some(ports) = ports {
        let ports = if ports.is_empty() {
            USUAL_PORTS.into()
        } else {
            Vec::from_iter(ports.into_iter().map(u16::from))
        };
        chosen = with_model(global, choose(global, &ports, can_ask).await?);
        survey = Survey::take(&chosen, &workspace).await?;
    }
    let keys = chosen.model_settings();
    if !keys.is_empty() && survey.has_no_model() {
        return Err(Failure::usage("say who serves the model, with --provider, --base-url or --look"));
    } else if !keys.is_empty() && !survey.model.ok {
        return Err(Failure::usage(format!("{}. The settings were not changed", survey.model.detail)));
    }
    let settings = settings_file::write(&survey.home, &global.profile, &keys).map_err(Failure::usage)?;
    // The flags are left out, so that this shows what later commands will find.
    let global = global.without_stored_flags();
    Overview::of(&global, Survey::take(&global, &workspace).await?, &settings, &workspace).print(&global);
    Ok(Exit::Done)
}

/// Finds the local servers' models, and returns the only one, or the one that the user picks.
async fn choose(global: &Global, ports: &[u16], can_ask: bool) -> Result<LocalModel, Failure> {
    let mut models = local_servers::models(ports).await;
    models.retain(|model| global.model.as_ref().is_none_or(|wanted| *wanted == model.name));
    if models.is_empty() {
        let ports = Vec::from_iter(ports.iter().map(u16::to_string)).join(", ");
        let model = global.model.as_ref().map_or("a model".to_owned(), |name| format!("the model {name}"));
        return Err(Failure::usage(format!(
            "no server on 127.0.0.1 lists {model} at port {ports}; start the server and load a model, or give its \
             port after --look, or its address with --base-url"
        )));
    } else if !can_ask && models.len() > 1 {
        let commands = models.into_iter().map(|model| with_model(global, model).command_line(&["init"]));
        return Err(Failure::usage(format!(
            "there are several models; choose one with its command:\n  {}",
            Vec::from_iter(commands).join("\n  ")
        )));
    } else if !can_ask {
        return Ok(models.remove(0));
    }
    for (number, model) in (1..).zip(&models) {
        Stream::Err.line(PLAIN, &format!("{number:3}  {} at {}", model.name, model.base_url));
    }
    while let Some(reply) = ask("Which one should sedulo use? It must be able to call tools. [1] ") {
        let number = if reply.trim().is_empty() { Ok(1) } else { reply.trim().parse() };
        if let Some(number) = number.ok().filter(|number| (1..=models.len()).contains(number)) {
            return Ok(models.remove(number - 1));
        }
        Stream::Err.line(PLAIN, &format!("Type a number from 1 to {}.", models.len()));
    }
    Err(Failure::usage("no model was chosen, so the settings were not changed"))
}

fn with_model(global: &Global, LocalModel { provider, base_url, name }: LocalModel) -> Global {
    Global {
        provider: provider.map(str::to_owned),
        base_url: Some(base_url),
        model: Some(name),
        ..global.clone()
    }
}

/// Returns the line that the user types, or `None` if the input has ended.
fn ask(question: &str) -> Option<String> {
    Stream::Err.write(BOLD, question);
    let line = std::io::stdin().lines().next().and_then(Result::ok);
    if line.is_none() {
        Stream::Err.line(PLAIN, "");
    }
    line
}

impl Survey {
    async fn take(global: &Global, workspace: &Path) -> Result<Self, Failure> {
        let runtime = global.builder().build().await?;
        let [model, sandbox] = runtime.profile(&global.profile)?.survey(workspace);
        runtime.shutdown(SHUTDOWN_DEADLINE).await?;
        Ok(Self { home: runtime.home().to_owned(), model, sandbox })
    }

    fn has_no_model(&self) -> bool {
        !self.model.ok && self.model.detail.starts_with(NO_MODEL)
    }
}

impl Overview {
    fn of(global: &Global, survey: Survey, settings: &str, workspace: &Path) -> Self {
        let check = project_check::propose(workspace);
        let next = if survey.has_no_model() {
            NextStep {
                purpose: "set your provider's key, or find a model server on this machine with `sedulo init --look`",
                command: "export ANTHROPIC_API_KEY=...    # or OPENAI_API_KEY, or OPENROUTER_API_KEY"
                    .to_owned(),
            }
        } else if !survey.model.ok {
            NextStep {
                purpose: "correct the model's settings, and check them",
                command: global.command_line(&["doctor"]),
            }
        } else {
            let (purpose, goal, check) = match &check {
                Some(check) => ("run a goal", "make the tests pass", check.as_str()),
                None => {
                    ("run a goal, with a command that succeeds only when the goal is met", "GOAL", "COMMAND")
                }
            };
            let elsewhere =
                workspace.to_str().filter(|folder| *folder != ".").map(|folder| ["--workspace", folder]);
            let words = Vec::from_iter(
                ["goal", goal, "--check", check].into_iter().chain(elsewhere.into_iter().flatten()),
            );
            NextStep { purpose, command: global.command_line(&words) }
        };
        let no_model = "no key is set, and the settings name no server";
        let findings = [
            Row::new("settings", true, settings),
            Row::new(
                "model",
                survey.model.ok,
                if survey.has_no_model() { no_model } else { &survey.model.detail },
            ),
            Row::new("sandbox", survey.sandbox.ok, &survey.sandbox.detail),
        ];
        Self { findings, check, next }
    }

    fn print(&self, global: &Global) {
        if global.json {
            return output::json(self);
        }
        self.findings.iter().for_each(Row::print);
        self.check.iter().for_each(|check| {
            Row::new("check", true, &format!("`{check}` seems to run this project's tests")).print()
        });
        Stream::Out.line(PLAIN, &format!("\nNext, {}:", self.next.purpose));
        Stream::Out.line(BOLD, &format!("  {}", self.next.command));
    }
}

//! `Profile::diagnose`, which tries out each thing that a session needs.

use std::path::Path;
use std::time::Duration;

use serde::Serialize;

use super::Profile;
use crate::base::error::{Error, Result};
use crate::base::id::SessionId;
use crate::model::text_calls::{self, WrittenCalls};
use crate::model::{Call, Conversation};
use crate::transcript::{Message, Prefix, Purpose, ToolSpec};
use crate::workspace::{self, Commands, Confinement, Shell, Workspace};

const MODEL_TIMEOUT: Duration = Duration::from_secs(120);

/// The outcome of one of [`Profile::diagnose`]'s checks.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// What was checked.
    pub check: String,
    /// Whether it works.
    pub ok: bool,
    /// What was found. For a failure it also says how to fix it.
    pub detail: String,
}

impl Profile {
    /// Checks the model, the storage and its sessions, the sandbox, memory, skills and the MCP servers, and returns a finding for each.
    /// It makes one small model call, which asks for a tool call.
    pub async fn diagnose(&self, workspace: impl AsRef<Path>) -> Vec<Finding> {
        let worker = &self.state.worker;
        let folder = workspace.as_ref().to_owned();
        let (for_model, for_sandbox) = (self.clone(), self.clone());
        let skills = self.skills().in_workspace(&folder);
        let skills = async {
            match skills.check().await?.iter().find(|problem| problem.fatal) {
                Some(problem) => {
                    Err(Error::InvalidInput(format!("{problem}. `sedulo skills check` lists all")))
                }
                None => Ok(format!("{} can be loaded", skills.list().await?.len())),
            }
        };
        let mut checks = vec![
            ("model".to_owned(), worker.run(async move || for_model.try_model().await).await),
            ("storage".to_owned(), self.try_storage().await),
            ("sandbox".to_owned(), worker.run(async move || for_sandbox.try_sandbox(&folder).await).await),
            (
                "memory".to_owned(),
                self.memory().list().await.map(|entries| format!("{} entries", entries.len())),
            ),
            ("skills".to_owned(), skills.await),
        ];
        let mcp = self.mcp_servers(workspace).await;
        for server in mcp.servers {
            let source =
                server.file.map_or(format!("`mcp_servers.{}`", server.name), |it| it.display().to_string());
            let outcome = match server.error {
                Some(why) => Err(Error::Settings(format!("{why}; check {source}"))),
                None => Ok(format!("{} tools", server.tools.len())),
            };
            checks.push((format!("mcp {}", server.name), outcome));
        }
        checks.extend(mcp.warnings.into_iter().map(|it| ("mcp".to_owned(), Err(Error::Settings(it)))));
        let findings = checks.into_iter().map(|(check, outcome)| self.finding(&check, outcome));
        findings.chain(self.diagnose_sessions().await).collect()
    }

    /// Returns a finding for the model and one for the sandbox, without calling a model or running a command there.
    #[doc(hidden)]
    pub fn survey(&self, workspace: &Path) -> [Finding; 2] {
        let (services, settings) = (&self.core.services, &self.state.settings);
        let workspace = Workspace::open(workspace, services.home.clone()).map_err(Error::InvalidInput);
        let sandbox =
            workspace.and_then(|it| described(Confinement::of(&settings.sandbox, it.root(), &services.home)));
        [self.finding("model", services.models.describe(settings)), self.finding("sandbox", sandbox)]
    }

    fn finding(&self, check: &str, outcome: Result<String>) -> Finding {
        let ok = outcome.is_ok();
        let detail = self.core.services.secrets.redact(outcome.unwrap_or_else(|error| error.to_string()));
        Finding { check: check.to_owned(), ok, detail }
    }

    /// Checks that every purpose has a model, and that the main model can call a tool.
    async fn try_model(&self) -> Result<String> {
        let (models, settings) = (&self.core.services.models, &self.state.settings);
        let endpoint = models.endpoint(settings, Purpose::Main, None)?;
        for purpose in [Purpose::Judge, Purpose::Review, Purpose::Curator, Purpose::Compression] {
            models.endpoint(settings, purpose, None)?;
        }
        let parameters = r#"{"properties":{"word":{"type":"string"}},"type":"object"}"#.to_owned();
        let tool = ToolSpec {
            name: "ping".to_owned(),
            description: "Shows that tools work.".to_owned(),
            parameters,
        };
        let prefix = Prefix { system: "Use the tool.".to_owned(), tools: [tool].into() };
        let name = endpoint.name_in_messages();
        let mut conversation = Conversation::new(endpoint.clone(), &prefix);
        conversation.push(&Message::from_runtime("Call ping with the word hello.".to_owned()));
        let session = SessionId::from("doctor");
        let reply = conversation
            .ask(Call {
                timeout: Some(MODEL_TIMEOUT),
                ..Call::quiet(Purpose::Main, &self.state.name, &session)
            })
            .await?;
        let is_runnable = endpoint.call_support().may_pass_calls_as_text()
            && matches!(text_calls::find(&reply.text, &prefix.tools), WrittenCalls::Whole(_));
        if reply.calls.is_empty() && !is_runnable {
            let remedy = "choose a model that supports tools, or switch them on in the server";
            return Err(Error::Settings(format!("{name} answered, but called no tool; {remedy}")));
        }
        let how =
            if is_runnable { "writes its tool calls as text, which sedulo runs" } else { "calls tools" };
        let is_priced = endpoint.has_prices() || reply.usage.cost_micro_usd.is_some();
        let price = if is_priced { "its price is known" } else { "its price is unknown (`model.price`)" };
        Ok(format!("{name} {how}; its window is taken to be {} tokens; {price}", endpoint.window()))
    }

    /// Tries what a sandboxed command can do, and says what this machine enforces.
    async fn try_sandbox(&self, folder: &Path) -> Result<String> {
        let services = &self.core.services;
        let workspace = Workspace::open(folder, services.home.clone()).map_err(Error::InvalidInput)?;
        let commands = Commands::new(
            self.state.name.clone(),
            self.state.skill_folders.clone(),
            self.state.settings.clone(),
            workspace.clone(),
        );
        if commands.confinement() != Confinement::Sandbox {
            return described(commands.confinement());
        }
        let probe = tempfile::NamedTempFile::new_in(&services.home).map_err(|cause| {
            Error::System(format!("cannot write to {}: {cause}", services.home.display()))
        })?;
        let path = probe.path().to_string_lossy();
        let path = shlex::try_quote(&path).unwrap_or_default();
        let shell = Shell {
            folder: workspace.root(),
            purpose: workspace::Purpose::Work,
            timeout: Duration::from_secs(30),
            max_output_bytes: 1024,
            secrets: &services.secrets,
            commands: &commands,
        };
        let finished =
            shell.run(&format!("echo > \"$TMPDIR/probe\" && ! cat {path} && ! echo > {path}")).await;
        match commands.enforcement().await.filter(|_| finished.succeeded) {
            Some(enforcement) => Ok(format!(
                "commands run, and cannot read or write sedulo's home. {}",
                enforcement.describe()
            )),
            None => Err(Error::System(format!(
                "a test command went wrong ({}); check TMPDIR and `sandbox.*`",
                finished.report()
            ))),
        }
    }
}

fn described(confinement: Confinement) -> Result<String> {
    match confinement {
        Confinement::Sandbox => {
            Ok("commands can write only to the workspace, and cannot read your credentials".to_owned())
        }
        Confinement::Off => Ok("off, so commands can do whatever you can".to_owned()),
        Confinement::Unavailable(reason) => Err(Error::Settings(format!(
            "{reason}; each command needs approval, unless `sandbox.enabled` is false"
        ))),
    }
}

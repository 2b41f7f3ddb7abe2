//! `sedulo mcp`: lists the MCP servers and their tools, and takes the user's answer for a project's `.mcp.json`.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};
use sedulo::{McpConsent, McpProject, McpServer, Profile};

use crate::common::approve;
use crate::common::exit::{Exit, Failure, Outcome};
use crate::common::flags::{Global, Place};
use crate::common::output::{self, BAD, BOLD, DIM, PLAIN, Stream};

#[derive(Args)]
pub struct McpArgs {
    #[command(subcommand)]
    command: McpCommand,
    /// The folder that you will work in
    #[arg(long, global = true, value_name = "DIR", default_value = ".")]
    workspace: PathBuf,
}

#[derive(Subcommand)]
enum McpCommand {
    /// List the servers and their tools, and show which tools a new session gets
    List {
        /// Show only this server
        server: Option<String>,
    },
    /// Agree to the servers in the project's .mcp.json, as it is now
    Allow,
    /// Refuse the servers in the project's .mcp.json
    Deny,
}

pub async fn run(global: &Global, profile: &Profile, McpArgs { command, workspace }: McpArgs) -> Outcome {
    match command {
        McpCommand::List { server } => list(global, profile, &workspace, server).await,
        McpCommand::Allow => answer(global, profile, &workspace, true).await,
        McpCommand::Deny => answer(global, profile, &workspace, false).await,
    }
}

async fn list(global: &Global, profile: &Profile, workspace: &Path, only: Option<String>) -> Outcome {
    let mut listing = profile.mcp_servers(workspace).await;
    listing.warnings.iter().for_each(|warning| output::warn(warning));
    if let Some(name) = only {
        listing.servers.retain(|server| server.name == name);
        if listing.servers.is_empty() {
            return Err(Failure::usage(format!(
                "no MCP server is called `{name}`; `sedulo mcp list` shows them"
            )));
        }
    }
    if global.json {
        output::json(&listing.servers);
    } else if listing.servers.is_empty() {
        let advice = "The settings name servers under `mcp_servers`, and a warning says why any is left out.";
        Stream::Out.line(PLAIN, &format!("No MCP server is in use. {advice}"));
    } else {
        listing.servers.iter().for_each(show);
    }
    Ok(if listing.servers.iter().all(|server| server.error.is_none()) { Exit::Done } else { Exit::Failed })
}

fn show(server: &McpServer) {
    let from = server.file.as_ref().map(|file| format!(" ({})", file.display())).unwrap_or_default();
    if let Some(error) = &server.error {
        return Stream::Out.line(BAD, &format!("{}{from}: {error}", server.name));
    }
    let offered = server.tools.iter().filter(|tool| tool.left_out.is_none());
    let (count, bytes) = (offered.clone().count(), offered.map(|tool| tool.bytes).sum::<usize>());
    let (all, protocol) = (server.tools.len(), server.protocol.as_deref().unwrap_or_default());
    Stream::Out.line(
        BOLD,
        &format!("{}{from}: {count} of {all} tools offered, {bytes} bytes, protocol {protocol}", server.name),
    );
    let width = server.tools.iter().map(|tool| tool.name.chars().count()).max().unwrap_or(0).min(40);
    for tool in &server.tools {
        let (style, state) =
            tool.left_out.map_or((PLAIN, "offered".to_owned()), |why| (DIM, output::word(&why)));
        let about = output::brief(&tool.description, 60);
        Stream::Out.line(style, &format!("  {:width$}  {state:11} {:>6}  {about}", tool.name, tool.bytes));
    }
}

async fn answer(global: &Global, profile: &Profile, workspace: &Path, is_allowed: bool) -> Outcome {
    let Some(mut project) = profile.mcp_project(workspace).await? else {
        return Err(Failure::usage(
            "this project has no .mcp.json that adds a server; run this in the project's folder, or pass --workspace",
        ));
    };
    store(profile, &project, is_allowed).await?;
    project.consent = if is_allowed { McpConsent::Allowed } else { McpConsent::Denied };
    if global.json {
        output::json(&project);
    } else {
        let verb = if is_allowed { "Allowed" } else { "Denied" };
        describe(Stream::Out, &format!("{verb} the MCP servers in {}:", project.file.display()), &project);
    }
    Ok(Exit::Done)
}

/// Asks about the project's servers before a new session opens, if there is a terminal and no answer yet. Otherwise the
/// session itself warns about them.
pub async fn ask_for_consent(profile: &Profile, place: &Place) -> Result<(), Failure> {
    if place.session.is_some() || !std::io::stdin().is_terminal() || !std::io::stderr().is_terminal() {
        return Ok(());
    }
    let workspace = place.workspace.as_deref().unwrap_or(Path::new("."));
    let Ok(Some(project)) = profile.mcp_project(workspace).await else { return Ok(()) };
    let news = match project.consent {
        McpConsent::Unanswered => "names these MCP servers",
        McpConsent::Changed => "or a program that it names has changed. Its MCP servers are",
        _ => return Ok(()),
    };
    describe(Stream::Err, &format!("{} {news}:", project.file.display()), &project);
    loop {
        Stream::Err.write(BOLD, "They run outside the sandbox. Use them? [y/N] ");
        let mut line = String::new();
        if std::io::stdin().read_line(&mut line)? == 0 {
            return Ok(());
        } else if let Some(is_allowed) =
            approve::Answer::read(&line).map(|answer| answer != approve::Answer::No)
        {
            if !is_allowed {
                Stream::Err.line(DIM, "To use them later: sedulo mcp allow");
            }
            return Ok(store(profile, &project, is_allowed).await?);
        }
    }
}

async fn store(profile: &Profile, project: &McpProject, is_allowed: bool) -> sedulo::Result<()> {
    if is_allowed {
        profile.allow_mcp_project(project).await
    } else {
        profile.deny_mcp_project(project).await
    }
}

fn describe(stream: Stream, heading: &str, project: &McpProject) {
    stream.line(BOLD, heading);
    project.servers.iter().for_each(|server| stream.line(PLAIN, &format!("  {server}")));
}

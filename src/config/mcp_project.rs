//! Reads the servers in a project's `.mcp.json`, the file that several coding agents share.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use super::mcp::{McpSettings, mcp_name};
use super::tool_names::mcp_prefix;
use super::variables::expand_argument;
use super::{Environment, Settings, variable};

const MAX_SERVERS: usize = 50;
/// Claude Code sets this variable to the project's folder, and files that were written for it rely on that.
const FOLDER_VARIABLE: &str = "CLAUDE_PROJECT_DIR";

/// The variables that a project's file may use.
#[derive(Clone)]
pub(crate) struct ProjectVariables(pub(crate) Arc<Environment>);

/// Prints no variable, because they hold secrets.
impl fmt::Debug for ProjectVariables {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("ProjectVariables").finish_non_exhaustive()
    }
}

/// One server in a project's file.
#[derive(Debug, PartialEq)]
pub(crate) struct ProjectServer {
    pub(crate) name: String,
    /// What the user is asked to agree to.
    pub(crate) summary: String,
    /// The error is a clause that follows "it".
    pub(crate) settings: Result<McpSettings, String>,
}

#[derive(Deserialize)]
struct File {
    #[serde(rename = "mcpServers")]
    servers: BTreeMap<String, Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    #[serde(rename = "type")]
    transport: Option<String>,
    command: Option<String>,
    args: Vec<String>,
    env: BTreeMap<String, Value>,
    url: Option<String>,
    headers: BTreeMap<String, String>,
}

/// Returns the servers in the text of a file in `folder`, without those that the user's settings replace or switch off.
pub(crate) fn project_servers(
    text: &str,
    folder: &Path,
    settings: &Settings,
) -> Result<Vec<ProjectServer>, String> {
    // The parser's own message is not shown, because it may quote a secret.
    let File { servers } = serde_json::from_str(text).map_err(|cause| match cause.is_data() {
        true => "it must hold an object `mcpServers`, with an entry for each server".to_owned(),
        false => {
            let remedy = text
                .lines()
                .nth(cause.line().saturating_sub(1))
                .and_then(crate::base::text::remedy_for_pasted);
            let remedy =
                remedy.as_deref().unwrap_or("JSON allows no comment, and no comma after the last item");
            format!("line {} is not valid JSON; {remedy}", cause.line())
        }
    })?;
    if servers.len() > MAX_SERVERS {
        return Err(format!("it names {} servers, and the limit is {MAX_SERVERS}", servers.len()));
    }
    let mut environment =
        settings.project_variables.as_ref().map(|it| Environment::clone(&it.0)).unwrap_or_default();
    environment.insert(FOLDER_VARIABLE.to_owned(), folder.to_string_lossy().into_owned());
    let mut found = Vec::<ProjectServer>::new();
    for (written_name, entry) in servers {
        let name = mcp_name(&written_name);
        let own = settings.mcp_servers.get(&name);
        if own.is_some_and(|own| !own.only_adjusts())
            || entry["disabled"] == true
            || entry["enabled"] == false
        {
            continue;
        }
        let written = serde_path_to_error::deserialize(&entry)
            .map_err(|cause| {
                format!("has an invalid `{}`; correct the entry", visible(&cause.path().to_string()))
            })
            .and_then(Entry::into_settings);
        let summary = written
            .as_ref()
            .map_or_else(|why| format!("{name}: is left out, because it {why}"), |it| summary(&name, it));
        let server = written.and_then(|mut server| {
            if found.iter().any(|earlier| earlier.name == name) {
                return Err("has the name of another server; rename it".to_owned());
            }
            server.fill_with(|text| expand_with_defaults(text, &environment))?;
            server.need_approval = settings.approvals.ask.clone();
            server.need_approval.retain(|tool| tool.starts_with(&mcp_prefix(&name)));
            Ok(own.iter().fold(server, |server, own| server.adjusted_by(own)))
        });
        found.push(ProjectServer { name, summary, settings: server });
    }
    Ok(found)
}

impl Entry {
    fn into_settings(self) -> Result<McpSettings, String> {
        let Self { transport, command, args, env, url, headers } = self;
        if matches!(transport.as_deref(), Some("sse" | "ws")) {
            return Err(
                "uses a transport that sedulo does not have; use its address for streamable HTTP".to_owned()
            );
        } else if command.is_some() == url.is_some() {
            return Err("needs either `command` or `url`".to_owned());
        }
        let text = |value: Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let env = env.into_iter().map(|(name, value)| (name, text(value))).collect();
        Ok(McpSettings { command, args, env, url, headers, ..McpSettings::default() })
    }
}

/// Shows everything that decides what a server does, since a variable such as `NODE_OPTIONS` can run code too.
fn summary(name: &str, server: &McpSettings) -> String {
    let word = |text: &String| match text.is_empty() || text.contains(' ') {
        true => format!("\"{}\"", visible(text)),
        false => visible(text),
    };
    let words = server.command.iter().chain(&server.url).chain(&server.args).map(word);
    let given = server
        .env
        .iter()
        .chain(&server.headers)
        .map(|(name, value)| format!("{}={}", word(name), word(value)));
    let (verb, given) = (if server.url.is_some() { "connects to" } else { "runs" }, Vec::from_iter(given));
    let with = if given.is_empty() { "" } else { ", with " };
    format!("{name}: {verb} {}{with}{}", Vec::from_iter(words).join(" "), given.join(" "))
}

/// Writes each character that a terminal could hide as an escape.
fn visible(text: &str) -> String {
    text.escape_debug().to_string().replace("\\'", "'")
}

/// Fills in `${NAME}`, and `${NAME:-default}`, which gives the default if the variable is unset or empty. Returns the
/// text and the variables that it uses.
fn expand_with_defaults(text: &str, environment: &Environment) -> Result<(String, Vec<String>), String> {
    let (mut pieces, mut used) = (text.split("${"), Vec::new());
    let mut filled = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let Some((inside, rest)) = piece.split_once('}') else {
            return Err("has a `${` that is not closed before the next one; correct it".to_owned());
        };
        let (name, default) = inside.split_once(":-").map_or((inside, None), |(name, it)| (name, Some(it)));
        match default.filter(|_| matches!(variable(environment, name), Ok(None))) {
            Some(default) => filled += default,
            None => filled += &expand_argument(&format!("${{{name}}}"), environment)?,
        }
        used.push(name.to_owned());
        filled += rest;
    }
    Ok((filled, used))
}

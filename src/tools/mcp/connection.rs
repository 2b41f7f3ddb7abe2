//! A connection to one MCP server, over its standard streams or streamable HTTP.

use std::collections::BTreeMap;
use std::error::Error;
use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rmcp::model::{CallToolRequestParams, Tool};
use rmcp::service::{RoleClient, RunningService, ServiceError, serve_client};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};
use tokio::io::AsyncReadExt;
use tokio::process::Child;
use tokio_util::sync::CancellationToken;

use crate::base::text::{clip, one_line};
use crate::base::timeout::within;
use crate::config::McpSettings;
use crate::learning::hygiene;
use crate::transcript::ToolSpec;
use crate::workspace::Group;

const MAX_TOOLS: usize = 100;
const MAX_SCHEMA_BYTES: usize = 32 << 10;
const LOG_BYTES: usize = 600;

type Failure = Box<dyn Error + Send + Sync>;

pub(super) struct Connection {
    service: RunningService<RoleClient, ()>,
    /// The tools by the name that the model calls, each with the name that the server has for it.
    tools: BTreeMap<String, (ToolSpec, String)>,
    log: Log,
    _process: Option<(Child, Group)>,
}

/// The end of what a server has written to its standard error.
#[derive(Clone, Default)]
struct Log {
    tail: Arc<Mutex<Vec<u8>>>,
    ended: CancellationToken,
}

impl Log {
    /// Adds the server's last output to `cause`, after a short wait for that output to arrive.
    async fn explain(&self, cause: &(dyn std::fmt::Display + Sync)) -> String {
        let _ = tokio::time::timeout(Duration::from_millis(200), self.ended.cancelled()).await;
        let (cause, said) = (
            one_line(&cause.to_string(), 300),
            one_line(&String::from_utf8_lossy(&self.tail.lock()), LOG_BYTES),
        );
        if said.is_empty() { cause } else { format!("{cause}. It said: {said}") }
    }
}

impl Connection {
    /// A server that is a program starts in `folder`.
    pub(super) async fn open(
        name: &str,
        settings: &McpSettings,
        folder: &Path,
        limit: Duration,
    ) -> Result<Self, String> {
        let log = Log::default();
        let opening = async {
            let (service, process) = match (&settings.command, &settings.url) {
                (Some(command), _) => start(command, settings, folder, &log).await?,
                (None, url) => (connect_over_http(url.as_deref().unwrap_or_default(), settings).await?, None),
            };
            let offered = service.list_all_tools().await?;
            if offered.len() > MAX_TOOLS {
                return Err(format!("it offers {} tools, and the limit is {MAX_TOOLS}", offered.len()).into());
            }
            let tools = offered
                .iter()
                .map(|tool| spec(name, tool).map(|spec| (spec.name.clone(), (spec, tool.name.to_string()))));
            let tools = tools.collect::<Result<_, _>>()?;
            let connection = Self { tools, service, log: log.clone(), _process: process };
            settings.check_offered(connection.tools.keys().map(String::as_str))?;
            Ok::<_, Failure>(connection)
        };
        match within(limit, opening).await {
            Some(Ok(connection)) => Ok(connection),
            Some(Err(cause)) => Err(log.explain(&cause).await),
            None => Err(log
                .explain(&format!(
                    "it did not answer within {limit:?} (`mcp_servers.{name}.connect_timeout`)"
                ))
                .await),
        }
    }

    pub(super) fn specs(&self) -> impl Iterator<Item = &ToolSpec> {
        self.tools.values().map(|(spec, _)| spec)
    }

    pub(super) fn is_open(&self) -> bool {
        !self.service.is_transport_closed() && !self.log.ended.is_cancelled()
    }

    pub(super) async fn call(&self, tool: &str, arguments: Map<String, Value>) -> Result<String, String> {
        let (_, own_name) = self.tools.get(tool).ok_or("its server no longer offers this tool")?;
        let result = match self
            .service
            .call_tool(CallToolRequestParams::new(own_name.clone()).with_arguments(arguments))
            .await
        {
            Ok(result) => result,
            Err(ServiceError::McpError(refusal)) => return Err(refusal.message.into_owned()),
            Err(cause) => {
                let why = self.log.explain(&cause).await;
                self.log.ended.cancel();
                return Err(format!("its MCP server failed, so the outcome is unknown: {why}"));
            }
        };
        let blocks = result.content.iter().map(|block| serde_json::to_value(block).unwrap_or_default());
        let texts = blocks.map(|block| {
            match ["/text", "/resource/text", "/uri"].iter().find_map(|at| block.pointer(at)?.as_str()) {
                Some(text) => text.to_owned(),
                None => format!("(content of type {}, which cannot be shown)", block["type"]),
            }
        });
        let text = Vec::from_iter(texts).join("\n");
        let text =
            result.structured_content.filter(|_| text.is_empty()).map_or(text, |value| value.to_string());
        if result.is_error == Some(true) { Err(text) } else { Ok(text) }
    }
}

async fn start(
    program: &str,
    settings: &McpSettings,
    folder: &Path,
    log: &Log,
) -> Result<(RunningService<RoleClient, ()>, Option<(Child, Group)>), Failure> {
    let (group, mut command) = (Group::start()?, super::command::command(program, settings, folder)?);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = group
        .admit(&mut command)
        .spawn()
        .map_err(|cause| format!("`{program}` cannot be started: {cause}"))?;
    let streams = child.stdout.take().zip(child.stdin.take()).zip(child.stderr.take());
    let ((streams, mut errors), log) = (streams.ok_or("it has no streams")?, log.clone());
    tokio::spawn(async move {
        let mut buffer = vec![0; 4096];
        while let Ok(count @ 1..) = errors.read(&mut buffer).await {
            let mut tail = log.tail.lock();
            tail.extend(&buffer[..count]);
            let excess = tail.len().saturating_sub(LOG_BYTES);
            tail.drain(..excess);
        }
    });
    Ok((serve_client((), streams).await?, Some((child, group))))
}

async fn connect_over_http(
    url: &str,
    settings: &McpSettings,
) -> Result<RunningService<RoleClient, ()>, Failure> {
    let header = |(name, value): (&String, &String)| Ok::<_, Failure>((name.parse()?, value.parse()?));
    let headers = settings.headers.iter().map(header).collect::<Result<_, _>>()?;
    // A redirect would carry the headers to a server that the user never named.
    let mut client = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
    if matches!(reqwest::Url::parse(url)?.host_str(), Some("127.0.0.1" | "localhost" | "[::1]")) {
        client = client.no_proxy();
    }
    let config = StreamableHttpClientTransportConfig::with_uri(url).custom_headers(headers);
    Ok(serve_client((), StreamableHttpClientTransport::with_client(client.build()?, config)).await?)
}

/// Describes a server's tool to the model. A name that providers would refuse is simplified, and gets a hash to keep it
/// unique.
fn spec(server: &str, tool: &Tool) -> Result<ToolSpec, String> {
    let mut name = format!("mcp__{server}__{}", tool.name);
    if !ToolSpec::is_valid_name(&name) {
        let plain: String = name
            .chars()
            .map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' })
            .take(57)
            .collect();
        name = format!("{plain}_{}", hex::encode(&Sha256::digest(&name)[..3]));
    }
    let mut schema = Map::clone(&tool.input_schema);
    schema.remove("$schema");
    schema.insert("type".to_owned(), "object".into());
    schema.entry("properties").or_insert(Map::new().into());
    let mut schema = Value::Object(schema);
    schema.sort_all_objects();
    let (description, parameters) =
        (hygiene::strip(&clip(tool.description.as_deref().unwrap_or_default(), 4096)), schema.to_string());
    match parameters.len() {
        ..=MAX_SCHEMA_BYTES => Ok(ToolSpec { name, description, parameters }),
        _ => Err(format!("the schema of `{name}` is over {} KiB", MAX_SCHEMA_BYTES >> 10)),
    }
}

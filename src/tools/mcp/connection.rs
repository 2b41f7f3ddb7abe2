//! A connection to one MCP server, over its standard streams or streamable HTTP.

use std::error::Error;
use std::process::Stdio;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rmcp::model::{
    CallToolRequestParams, ClientConfig, ClientRequest, ErrorCode, Implementation, ListToolsRequest,
    PaginatedRequestParams, ProtocolVersion,
};
use rmcp::service::{
    ClientInitializeError, ClientLifecycleMode, RoleClient, RunningService, ServiceError,
    serve_client_with_lifecycle,
};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use serde_json::{Map, Value};
use tokio::io::AsyncReadExt;
use tokio::process::Child;
use tokio_util::sync::CancellationToken;

use super::catalog::Catalog;
use super::result;
use super::server::Server;
use crate::base::text::one_line;
use crate::base::timeout::within;
use crate::config::McpSettings;
use crate::tools::output::ToolOutput;
use crate::workspace::{Group, blocking};

const MAX_TOOLS: usize = 10_000;
const MAX_PAGES: usize = 1000;
const MAX_LIST_BYTES: usize = 32 << 20;
const LOG_BYTES: usize = 600;
/// How long a new session waits for a connected server's list. A server that is busy with a call may take longer, and
/// its last list is used then.
const RELIST_TIMEOUT: Duration = Duration::from_secs(3);
/// `rmcp` waits ten seconds for an old server that ignores `server/discover`, and the handshake follows.
const SILENT_SERVER_WAIT: Duration = Duration::from_secs(15);

type Failure = Box<dyn Error + Send + Sync>;
type Service = RunningService<RoleClient, ClientConfig>;

pub(super) struct Connection {
    name: String,
    service: Service,
    catalog: Mutex<Arc<Catalog>>,
    /// When the list was last asked for. The lock is held while asking.
    listed: tokio::sync::Mutex<Instant>,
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
    /// Speaks the current version of the protocol if the server does, and otherwise the newest that both know.
    pub(super) async fn open(server: &Server) -> Result<Self, String> {
        let (limit, mut log) = (server.connect_timeout(), Log::default());
        let any_version = ClientLifecycleMode::Auto {
            preferred_versions: vec![ProtocolVersion::V_2026_07_28],
            legacy_version: None,
        };
        let mut outcome = within(limit, Self::attempt(server, any_version, &log)).await;
        // Some old servers exit, hang or answer out of form when the first request is not `initialize`.
        let may_be_old = match &outcome {
            Some(Ok(_)) => false,
            Some(Err(cause)) => cause.is::<ClientInitializeError>(),
            None => limit < SILENT_SERVER_WAIT,
        };
        if may_be_old {
            log = Log::default();
            outcome = within(limit, Self::attempt(server, ClientLifecycleMode::Initialize, &log)).await;
        }
        let cause = match outcome {
            Some(Ok(connection)) => return Ok(connection),
            Some(Err(cause)) => describe(&*cause),
            None => {
                format!("it did not answer within {limit:?} (`mcp_servers.{}.connect_timeout`)", server.name)
            }
        };
        Err(log.explain(&cause).await)
    }

    async fn attempt(server: &Server, mode: ClientLifecycleMode, log: &Log) -> Result<Self, Failure> {
        let settings = &server.settings;
        let (service, process) = match (&settings.command, settings.url.as_deref()) {
            (Some(command), _) => start(command, server, mode, log).await?,
            (None, url) => (connect_over_http(url.unwrap_or_default(), settings, mode).await?, None),
        };
        let connection = Self {
            name: server.name.clone(),
            service,
            catalog: Mutex::default(),
            listed: Instant::now().into(),
            log: log.clone(),
            _process: process,
        };
        connection.read_catalog().await?;
        Ok(connection)
    }

    /// What the server offered when it was last asked.
    pub(super) fn catalog(&self) -> Arc<Catalog> {
        self.catalog.lock().clone()
    }

    /// What the server offers at `time` or later. Sessions that open together share one request.
    ///
    /// Asking is surer than waiting for `notifications/tools/list_changed`, which many servers never send.
    pub(super) async fn catalog_since(&self, time: Instant) -> Arc<Catalog> {
        let mut listed = self.listed.lock().await;
        if *listed < time {
            *listed = Instant::now();
            if let Some(Err(cause)) = within(RELIST_TIMEOUT, self.read_catalog()).await {
                tracing::debug!(server = self.name, %cause, "the last list of tools is used");
            }
        }
        self.catalog()
    }

    async fn read_catalog(&self) -> Result<(), Failure> {
        let (tools, about) = (self.list().await?, self.service.peer_info().ok_or("it did not start")?);
        let (name, known) = (self.name.clone(), self.catalog());
        let describing = blocking(move || {
            if known.is_made_from(&tools) {
                return known;
            }
            let protocol = about.protocol_version.to_string();
            Arc::new(Catalog::new(&name, protocol, about.instructions.as_deref(), &tools))
        });
        let catalog = describing.await;
        *self.catalog.lock() = catalog;
        Ok(())
    }

    /// Reads every page of the list. `rmcp`'s own method would refuse them all over one malformed tool.
    async fn list(&self) -> Result<Vec<Value>, Failure> {
        let (mut tools, mut cursor, mut bytes) = (Vec::new(), None, 0);
        for _ in 0..MAX_PAGES {
            let request = ListToolsRequest::with_param(PaginatedRequestParams::default().with_cursor(cursor));
            let mut page = match self.service.send_request(ClientRequest::ListToolsRequest(request)).await {
                // A server may have only resources or prompts.
                Err(ServiceError::McpError(fault)) if fault.code == ErrorCode::METHOD_NOT_FOUND => {
                    return Ok(tools);
                }
                answer => serde_json::to_value(answer?)?,
            };
            bytes += page.to_string().len();
            cursor = page["nextCursor"].as_str().filter(|next| !next.is_empty()).map(str::to_owned);
            let listed = page.get_mut("tools").and_then(Value::as_array_mut);
            tools.append(listed.ok_or("its answer to `tools/list` holds no list of tools")?);
            if tools.len() > MAX_TOOLS || bytes > MAX_LIST_BYTES {
                break;
            } else if cursor.is_none() {
                return Ok(tools);
            }
        }
        let size = MAX_LIST_BYTES >> 20;
        Err(format!("its list is over the limit of {MAX_TOOLS} tools, {MAX_PAGES} pages or {size} MiB")
            .into())
    }

    pub(super) fn is_open(&self) -> bool {
        !self.service.is_transport_closed() && !self.log.ended.is_cancelled()
    }

    /// Calls the tool that the server knows as `tool`.
    pub(super) async fn call(&self, tool: &str, arguments: Map<String, Value>) -> Result<ToolOutput, String> {
        let request = CallToolRequestParams::new(tool.to_owned()).with_arguments(arguments);
        match self.service.call_tool(request).await {
            Ok(answer) => result::output(answer),
            Err(ServiceError::McpError(refusal)) => Err(refusal.message.into_owned()),
            Err(cause) => {
                let why = self.log.explain(&cause).await;
                self.log.ended.cancel();
                Err(format!("its MCP server failed, so the outcome is unknown: {why}"))
            }
        }
    }
}

/// What sedulo tells a server about itself. The version is the one for `initialize`.
fn identity() -> ClientConfig {
    let mut identity = ClientConfig::default();
    identity.client_info = Implementation::new("sedulo", env!("CARGO_PKG_VERSION"));
    identity.protocol_version = ProtocolVersion::LATEST_WITH_INITIALIZE;
    identity
}

/// Says why connecting failed, without the names of `rmcp`'s types.
fn describe(cause: &(dyn Error + 'static)) -> String {
    match cause.downcast_ref::<ClientInitializeError>() {
        Some(cause) if cause.is_authorization_required() => {
            "it asks for a login; give it a token in `headers`, since sedulo cannot log in with OAuth"
                .to_owned()
        }
        Some(ClientInitializeError::TransportError { error, .. }) => {
            let first: &(dyn Error + 'static) = &*error.error;
            let causes = std::iter::successors(Some(first), |cause| (*cause).source());
            Vec::from_iter(causes.map(ToString::to_string)).join(": ")
        }
        Some(ClientInitializeError::ConnectionClosed(_)) => "it ended before it answered".to_owned(),
        _ => cause.to_string(),
    }
}

async fn start(
    program: &str,
    server: &Server,
    mode: ClientLifecycleMode,
    log: &Log,
) -> Result<(Service, Option<(Child, Group)>), Failure> {
    let (group, mut command) = (Group::start()?, super::command::command(program, server)?);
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
    Ok((serve_client_with_lifecycle(identity(), streams, mode).await?, Some((child, group))))
}

async fn connect_over_http(
    url: &str,
    settings: &McpSettings,
    mode: ClientLifecycleMode,
) -> Result<Service, Failure> {
    let header = |(name, value): (&String, &String)| Ok::<_, Failure>((name.parse()?, value.parse()?));
    let headers = settings.headers.iter().map(header).collect::<Result<_, _>>()?;
    // A redirect would carry the headers to a server that the user never named.
    let mut client = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
    if reqwest::Url::parse(url)?.host_str().is_some_and(crate::base::loopback::is_loopback) {
        client = client.no_proxy();
    }
    let config = StreamableHttpClientTransportConfig::with_uri(url).custom_headers(headers);
    let transport = StreamableHttpClientTransport::with_client(client.build()?, config);
    Ok(serve_client_with_lifecycle(identity(), transport, mode).await?)
}

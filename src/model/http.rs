//! One request to a model server, with its timeouts.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use reqwest::header::HeaderValue;
use reqwest::{Client, Method, Response};
use thread_local::ThreadLocal;
use tokio::time::{Instant, sleep, timeout};

use super::provider::Server;
use super::wire::{Body, Decoder, Dialect, Encoder, Fault, Format, Parameters, Stage, Workaround};
use super::{Call, Progress};
use crate::config::{MaxTokensField, ModelSettings, Provider, Seconds};
use crate::transcript::{ModelError, ModelErrorKind, Prefix, Reply, ToolSpec};

/// How long usage may take to follow the finish reason.
const USAGE_GRACE: Duration = Duration::from_secs(2);
/// How long to wait for the end of a finished response, so that its connection can be used again.
const CLOSE_GRACE: Duration = Duration::from_millis(50);
const MAX_ERROR_BYTES: usize = 64 << 10;

pub(super) struct HttpModel {
    server: Server,
    dialect: Dialect,
    parameters: Parameters,
    connect_timeout: Duration,
    first_output_timeout: Duration,
    idle_timeout: Duration,
    /// A connection belongs to the thread that opened it, so each thread has its own pool.
    clients: ThreadLocal<Client>,
    last_head: Mutex<Option<(Arc<[ToolSpec]>, Bytes)>>,
    window: AtomicU32,
    /// The [`Workaround`]s that this server has asked for, as bits.
    workarounds: AtomicU8,
}

impl HttpModel {
    pub(super) fn new(server: Server, settings: &ModelSettings) -> Self {
        // A local server reads a long prompt slowly, and may send a tool call only when it is whole.
        let local = server.is_loopback() || server.provider == Provider::Ollama;
        let seconds = |set: Option<Seconds>, default| set.unwrap_or(Seconds::new(default)).0;
        let usual_field = match server.provider {
            Provider::OpenAi => MaxTokensField::MaxCompletionTokens,
            _ => MaxTokensField::MaxTokens,
        };
        Self {
            dialect: Dialect {
                format: server.format,
                source: Arc::from(format!("{:?}/{}", server.provider, server.model).to_lowercase()),
                reasoning_replay: settings.reasoning_replay.unwrap_or_default(),
                think_tags: settings.think_tags.unwrap_or(true),
                accept_eof: settings.accept_eof.unwrap_or(false),
            },
            parameters: Parameters {
                max_tokens: settings.max_output_tokens.map(NonZeroU32::get),
                max_tokens_field: settings.max_tokens_field.unwrap_or(usual_field),
                temperature: settings.temperature,
                workarounds: 0,
            },
            connect_timeout: seconds(settings.connect_timeout, 10),
            first_output_timeout: seconds(settings.first_output_timeout, if local { 900 } else { 300 }),
            idle_timeout: seconds(settings.idle_timeout, if local { 600 } else { 180 }),
            clients: ThreadLocal::new(),
            last_head: Mutex::default(),
            window: AtomicU32::new(server.window),
            workarounds: AtomicU8::new(0),
            server,
        }
    }

    pub(super) fn name(&self) -> &str {
        &self.server.model
    }

    pub(super) fn window(&self) -> u32 {
        self.window.load(Relaxed)
    }

    pub(super) fn encoder(&self, prefix: &Prefix) -> Encoder {
        let encode = || Encoder::head(&self.dialect, &self.server.model, &prefix.tools);
        let head = match &mut *self.last_head.lock() {
            _ if prefix.tools.is_empty() => encode(),
            Some((tools, head)) if *tools == prefix.tools => head.clone(),
            last => last.insert((prefix.tools.clone(), encode())).1.clone(),
        };
        Encoder::new(&self.dialect, head, &prefix.system)
    }

    /// Sends the request, again at once for each parameter that the server refuses by name.
    pub(super) async fn send(&self, body: &Body, call: &Call<'_>) -> Result<Reply, ModelError> {
        loop {
            let parameters = self.parameters_for(call);
            let fault = match self.exchange(body.closed_with(self.dialect.format, &parameters), call).await {
                Ok(reply) => return Ok(reply),
                Err(fault) => fault,
            };
            let Some(workaround) = parameters.workaround_for(self.dialect.format, &fault) else {
                return Err(self.explain(fault));
            };
            self.workarounds.fetch_or(workaround as u8, Relaxed);
            if workaround == Workaround::NoReasoning {
                let warning =
                    format!("{} takes tools only with its reasoning off, so that is now off", self.name());
                (call.observer)(Progress::Warning(warning));
            }
        }
    }

    fn parameters_for(&self, call: &Call<'_>) -> Parameters {
        let mut max_tokens = call.max_output_tokens.or(self.parameters.max_tokens);
        if self.dialect.format == Format::Anthropic {
            max_tokens = max_tokens.or(Some((self.window() / 4).clamp(1, 32_000)));
        }
        Parameters { max_tokens, workarounds: self.workarounds.load(Relaxed), ..self.parameters }
    }

    async fn exchange(&self, body: Body, call: &Call<'_>) -> Result<Reply, Fault> {
        let mut request = reqwest::Request::new(Method::POST, self.server.url.clone());
        *request.headers_mut() = self.server.headers.clone();
        request.headers_mut().insert("x-sedulo-purpose", HeaderValue::from_static(call.purpose.as_str()));
        *request.body_mut() = Some(reqwest::Body::wrap(body));

        let silence = sleep(self.first_output_timeout);
        tokio::pin!(silence);
        let client = self.clients.get_or_try(|| self.client()).map_err(transport_fault)?;
        let mut response = tokio::select! {
            biased;
            response = client.execute(request) => response.map_err(transport_fault)?,
            () = &mut silence => return Err(self.silent(Stage::Waiting)),
        };
        if !response.status().is_success() {
            return Err(refusal(response).await);
        }

        let mut decoder = Decoder::new(&self.dialect);
        let mut on_text = |text: &str| (call.observer)(Progress::Text(text));
        let broke_off = loop {
            let chunk = tokio::select! {
                biased;
                () = &mut silence => break Some(self.silent(decoder.stage())),
                chunk = response.chunk() => chunk,
            };
            match chunk {
                Ok(None) => break None,
                Err(cause) => break Some(transport_fault(cause)),
                // Only real data earns more time: a heartbeat proves nothing about the answer.
                Ok(Some(bytes)) if decoder.feed(&bytes, &mut on_text)? => {
                    let patience = match decoder.stage() {
                        Stage::Waiting | Stage::Answering => self.idle_timeout,
                        Stage::Finishing => USAGE_GRACE.min(self.idle_timeout),
                        Stage::Done => CLOSE_GRACE,
                    };
                    silence.as_mut().reset(Instant::now() + patience);
                }
                Ok(Some(_)) => {}
            }
        };
        match broke_off {
            Some(fault) if decoder.stage() < Stage::Finishing => Err(fault),
            _ => decoder.finish(&mut on_text),
        }
    }

    fn client(&self) -> reqwest::Result<Client> {
        // A redirect would carry the key and the conversation to a server that the user never named.
        let mut builder = Client::builder()
            .redirect(reqwest::redirect::Policy::none())
            .user_agent(concat!("sedulo/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(self.connect_timeout);
        if self.server.is_loopback() {
            builder = builder.no_proxy();
            if self.server.url.scheme() == "http" {
                // Loading the system's certificates costs more than the rest of start-up.
                builder = builder.tls_certs_only([]);
            }
        }
        builder.build()
    }

    fn silent(&self, stage: Stage) -> Fault {
        let detail = if stage == Stage::Waiting {
            format!("no output came within {:?} (`model.first_output_timeout`)", self.first_output_timeout)
        } else {
            format!("the answer stopped for {:?} (`model.idle_timeout`)", self.idle_timeout)
        };
        Fault::new(ModelErrorKind::TimedOut, detail)
    }

    /// Adds where it happened and what to do about it.
    fn explain(&self, fault: Fault) -> ModelError {
        if let Some(window) = fault.window {
            self.window.store(window, Relaxed);
        }
        let remedy = match (fault.kind, &self.server.key_variable) {
            (ModelErrorKind::Unauthorized, Some(variable)) => &format!("check the key in {variable}"),
            (ModelErrorKind::Unauthorized, None) => {
                "no key was sent; name its variable in `model.api_key_env`"
            }
            (ModelErrorKind::QuotaExceeded, _) => "add credit or wait for the quota to renew",
            (ModelErrorKind::ContextOverflow, _) => {
                "start a new session, or use a model with a larger window"
            }
            (ModelErrorKind::RateLimited, _) => "try again later, or lower `model.max_concurrency`",
            (ModelErrorKind::Unreachable, _) => {
                "check that the server is running and that `model.base_url` is right"
            }
            (ModelErrorKind::TimedOut, _) => "raise that timeout if the model is slow",
            (ModelErrorKind::TooLarge, _) => "ask for less at once, or set `model.max_output_tokens`",
            (ModelErrorKind::Rejected, _) if fault.detail.contains("reasoning") => {
                "if it objects to reasoning being sent back, or to its absence, set `model.reasoning_replay`"
            }
            (ModelErrorKind::Rejected | ModelErrorKind::Malformed, _) => {
                "unless it objects to what was said, check `model.provider`, `model.base_url` and `model.name`"
            }
            _ => "try again later",
        };
        let message = format!("{} at {}: {}; {remedy}", self.name(), self.server.address(), fault.detail);
        ModelError { kind: fault.kind, message, retry_after: fault.retry_after }
    }
}

async fn refusal(mut response: Response) -> Fault {
    let mut body = Vec::new();
    let read = async {
        while let (true, Ok(Some(chunk))) = (body.len() < MAX_ERROR_BYTES, response.chunk().await) {
            body.extend_from_slice(&chunk);
        }
    };
    // The status says enough if the body never ends.
    let _ = timeout(USAGE_GRACE, read).await;
    Fault::from_response(response.status().as_u16(), response.headers(), &body)
}

fn transport_fault(error: reqwest::Error) -> Fault {
    let (kind, what) = if error.is_connect() || error.is_builder() {
        (ModelErrorKind::Unreachable, "cannot connect")
    } else {
        (ModelErrorKind::Truncated, "the connection broke")
    };
    let error = error.without_url();
    let root = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source()).last();
    Fault::new(kind, format!("{what}: {}", root.unwrap_or(&error)))
}

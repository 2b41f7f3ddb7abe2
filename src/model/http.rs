//! A model that is reached over HTTP, and all that has been learned about it since the runtime started.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

use bytes::Bytes;
use parking_lot::Mutex;
use reqwest::Url;
use tokio::sync::OnceCell;

use super::catalog::{self, Entry, Prices};
use super::provider::{PLACEHOLDER_NAME, Server};
use super::transport::Transport;
use super::wire::{
    Adjustments, Body, Decoder, Dialect, EffortField, Encoder, Encoding, ExtraBody, Fault, Parameters,
    Refusal, Written, answer_in,
};
use super::{Call, CallSupport, Progress, UNKNOWN_WINDOW, advice, discovery};
use crate::base::model_error::{ModelError, Repair};
use crate::config::{Format, MaxTokensField, ModelSettings, Provider};
use crate::transcript::{Message, Prefix, Reasoning, ReasoningField, Reply, ToolSpec};

/// The output limit in tokens for a model whose own limit is unknown. The `messages` format requires a limit.
const UNKNOWN_OUTPUT_LIMIT: u32 = 32_000;
/// A safeguard against endless retries. Refusals cannot lead to this many changes to a request.
const MAX_ADJUSTMENTS: usize = 24;

/// How many lists of tools stay encoded. The agent, its judge, its sub-agents and its reviews each have their own.
const KEPT_HEADS: usize = 6;

/// A format and a list of tools, with the start of a request that they encode to, and the system prompt that last followed.
type EncodedHead = (Format, Arc<[ToolSpec]>, Bytes, Bytes);

pub(super) struct HttpModel {
    server: Server,
    settings: ModelSettings,
    transport: Transport,
    dialect: Dialect,
    extra_body: ExtraBody,
    /// The URL for the format that the model starts in, which is kept so that it is not built for every call.
    first_route: Url,
    prices: Prices,
    adjustments: Mutex<Adjustments>,
    /// The latest few encoded lists of tools, newest first. Sessions with the same tools or prompt share those bytes.
    heads: Mutex<Vec<EncodedHead>>,
    window: AtomicU32,
    /// Set once the server has been asked for its context window. The value says whether the window is now known.
    asked: OnceCell<bool>,
    has_asked_again: AtomicBool,
    /// Whether any call has had a temporary failure, as happens while a server loads its model.
    was_unavailable: AtomicBool,
    is_self_hosted: AtomicBool,
    is_small: AtomicBool,
}

/// A conversation's encoded messages at one moment.
pub(super) struct Encoded {
    pub(super) body: Body,
    pub(super) written: Written,
}

impl HttpModel {
    pub(super) fn new(server: Server, settings: &ModelSettings) -> Self {
        let listed = catalog::find(server.provider, server.host(), &server.model);
        let is_openrouter = server.provider == Provider::OpenRouter || server.host() == "openrouter.ai";
        let usual_field = match server.provider {
            Provider::OpenAi | Provider::Azure => MaxTokensField::MaxCompletionTokens,
            _ => MaxTokensField::MaxTokens,
        };
        let effort_field = match server.provider {
            _ if is_openrouter => EffortField::OpenRouter,
            Provider::Custom if server.model.starts_with("deepseek-") && !server.model.contains('/') => {
                EffortField::DeepSeek
            }
            _ => EffortField::Usual,
        };
        let encoding = Encoding {
            format: server.format,
            // An unknown model is sent images, and its server will refuse them if it cannot take them.
            sees_images: listed.sees_images.unwrap_or(true),
            reasoning_replay: settings.reasoning_replay.unwrap_or_default(),
            always_reasoning_content: false,
        };
        let max_tokens_field = settings.max_tokens_field.unwrap_or(usual_field);
        let mut adjustments =
            Adjustments::new(encoding, settings.api.is_some(), max_tokens_field, effort_field);
        adjustments.max_output_tokens =
            listed.max_output_tokens.filter(|_| settings.max_output_tokens.is_none());
        let window = settings.context_length.map(NonZeroU32::get).or(listed.window).unwrap_or(UNKNOWN_WINDOW);
        Self {
            dialect: Dialect {
                source: Arc::from(format!("{:?}/{}", server.provider, server.model).to_lowercase()),
                think_tags: settings.think_tags.unwrap_or(true),
                accept_eof: settings.accept_eof.unwrap_or(false),
                marks_cache: is_openrouter && server.model.trim_start_matches('~').starts_with("anthropic/"),
            },
            transport: Transport::new(&server, settings),
            extra_body: ExtraBody::new(&settings.extra_body),
            first_route: server.route(server.format),
            prices: Prices::new(settings.price, listed),
            adjustments: Mutex::new(adjustments),
            heads: Mutex::default(),
            window: AtomicU32::new(window),
            asked: OnceCell::new_with(
                (settings.context_length.is_some() || !discovery::can_ask(&server)).then_some(true),
            ),
            has_asked_again: AtomicBool::new(false),
            was_unavailable: AtomicBool::new(false),
            is_self_hosted: AtomicBool::new(false),
            is_small: AtomicBool::new(false),
            settings: settings.clone(),
            server,
        }
    }

    pub(super) fn name(&self) -> &str {
        &self.server.model
    }

    pub(super) fn host(&self) -> &str {
        self.server.host()
    }

    /// The provider's name in OpenTelemetry's conventions.
    pub(super) fn provider_name(&self) -> &'static str {
        match self.server.provider {
            Provider::OpenAi => "openai",
            Provider::Anthropic => "anthropic",
            Provider::Azure => "azure.ai.openai",
            Provider::OpenRouter => "openrouter",
            Provider::Ollama => "ollama",
            Provider::Custom => "custom",
        }
    }

    /// The model's name, or "the model" if it has only the placeholder for a name.
    pub(super) fn name_in_messages(&self) -> &str {
        if self.name() == PLACEHOLDER_NAME { "the model" } else { self.name() }
    }

    pub(super) fn window(&self) -> u32 {
        self.window.load(Relaxed)
    }

    pub(super) fn prices(&self) -> Prices {
        // A local server accepts any name, even that of a hosted model, so the catalogue's prices do not apply.
        if self.is_self_hosted.load(Relaxed) {
            Prices::new(self.settings.price, Entry::default())
        } else {
            self.prices
        }
    }

    /// Whether the server is self-hosted, or has yet to be asked about that.
    pub(super) fn may_be_local(&self) -> bool {
        self.is_local() || !self.asked.initialized()
    }

    fn is_local(&self) -> bool {
        self.is_self_hosted.load(Relaxed) || self.server.provider == Provider::Ollama
    }

    pub(super) fn call_support(&self) -> CallSupport {
        if !matches!(self.server.provider, Provider::Custom | Provider::Ollama) {
            CallSupport::Reliable
        } else if !self.is_local() || self.encoding().format != Format::Chat {
            CallSupport::Unknown
        } else if self.is_small.load(Relaxed) {
            CallSupport::LocalAndSmall
        } else {
            CallSupport::Local
        }
    }

    pub(super) fn encoding(&self) -> Encoding {
        self.adjustments.lock().encoding
    }

    pub(super) fn encoder(&self, prefix: &Prefix) -> Encoder {
        let encoding = self.encoding();
        let mut heads = self.heads.lock();
        let known = heads.iter().position(|(format, tools, ..)| {
            *format == encoding.format && (Arc::ptr_eq(tools, &prefix.tools) || *tools == prefix.tools)
        });
        let (format, tools, head, mut system) = known.map(|at| heads.remove(at)).unwrap_or_else(|| {
            let head = Encoder::head(encoding.format, &self.server.model, &prefix.tools);
            (encoding.format, prefix.tools.clone(), head, Bytes::new())
        });
        let mut encoder = Encoder::new(&self.dialect, encoding, head.clone(), &prefix.system);
        encoder.share_system(&mut system);
        heads.truncate(KEPT_HEADS - 1);
        heads.insert(0, (format, tools, head, system));
        encoder
    }

    /// Learns what a stored message shows of this model, which a new runtime would otherwise have to find out again.
    pub(super) fn learn_from_stored(&self, message: &Message) {
        if let Message::Assistant(reply) = message {
            self.learn_from(reply);
        }
    }

    fn learn_from(&self, reply: &Reply) {
        let is_content = |part: &Reasoning| {
            matches!(part, Reasoning::Text { field: ReasoningField::ReasoningContent, .. })
        };
        if reply.reasoning.iter().any(is_content) && reply.source == self.dialect.source {
            self.adjustments.lock().require_reasoning_content();
        }
    }

    /// Asks the server for its context window, unless that has been done. Returns whether the window is known.
    pub(super) async fn ask_for_window(&self) -> bool {
        match self.asked.get() {
            Some(knows_window) => *knows_window,
            None => *Box::pin(self.asked.get_or_init(|| self.discover(false))).await,
        }
    }

    async fn discover(&self, ollama_only: bool) -> bool {
        let Ok(client) = self.transport.client(&self.server) else { return false };
        let reported = discovery::ask(client, &self.server, ollama_only).await;
        reported.window.inspect(|window| self.window.store(*window, Relaxed));
        self.is_small.store(reported.is_small, Relaxed);
        self.is_self_hosted.store(reported.is_self_hosted, Relaxed);
        let mut adjustments = self.adjustments.lock();
        adjustments.encoding.sees_images = reported.sees_images.unwrap_or(adjustments.encoding.sees_images);
        if self.settings.max_output_tokens.is_none() {
            adjustments.max_output_tokens = reported.max_output_tokens.or(adjustments.max_output_tokens);
        }
        reported.window.is_some()
    }

    pub(super) async fn send(&self, encoded: &Encoded, call: &Call<'_>) -> Result<Reply, ModelError> {
        if call.json_tools.is_empty() {
            return self.send_and_adjust(encoded, call).await;
        }
        // The user should not see the JSON. They see only the answer in it, once that is complete.
        let observer = &|progress: Progress<'_>| call.report_unless_text(progress);
        let mut reply = Box::pin(self.send_and_adjust(encoded, &Call { observer, ..*call })).await?;
        if let Some(answer) = answer_in(&reply.text) {
            reply.text = answer;
            (call.observer)(Progress::Text(&reply.text));
        }
        Ok(reply)
    }

    /// Sends the request. If the server's refusal shows what to change, it changes the request and sends it again at
    /// once.
    async fn send_and_adjust(&self, encoded: &Encoded, call: &Call<'_>) -> Result<Reply, ModelError> {
        let knows_window = self.ask_for_window().await;
        let mut refusals = 0;
        loop {
            let adjustments = *self.adjustments.lock();
            let format = adjustments.encoding.format;
            if !encoded.written.is_same_in(adjustments.encoding) {
                return Err(ModelError::outdated());
            }
            let parameters = self.parameters_for(call, &adjustments);
            let url = if format == self.server.format {
                self.first_route.clone()
            } else {
                self.server.route(format)
            };
            let (body, decoder) = (
                encoded.body.closed_with(parameters.closing(&adjustments)),
                Decoder::new(&self.dialect, format),
            );
            let fault = match self.transport.exchange(&self.server, url, body, decoder, call).await {
                Ok(reply) => {
                    self.learn_from(&reply);
                    // The server may still have been loading its model when it was first asked, as Ollama always is.
                    if !knows_window && !self.has_asked_again.swap(true, Relaxed) {
                        Box::pin(self.discover(!self.was_unavailable.load(Relaxed))).await;
                    }
                    return Ok(reply);
                }
                Err(fault) => fault,
            };
            refusals += 1;
            self.was_unavailable.fetch_or(fault.kind.is_transient(), Relaxed);
            match self.adjust(&fault, &parameters, adjustments, encoded) {
                Refusal::Adjusted(warning) if refusals < MAX_ADJUSTMENTS => {
                    warning.into_iter().for_each(|warning| {
                        (call.observer)(Progress::Warning(format!("{} {warning}", self.name_in_messages())))
                    });
                }
                Refusal::LeaveOut(omission) => {
                    return Err(ModelError {
                        repair: Some(Repair::LeaveOut(omission)),
                        ..self.explain(fault, format)
                    });
                }
                _ => return Err(self.explain(fault, format)),
            }
        }
    }

    /// Learns from a refusal, and says what to do next.
    fn adjust(
        &self,
        fault: &Fault,
        parameters: &Parameters<'_>,
        sent: Adjustments,
        encoded: &Encoded,
    ) -> Refusal {
        let mut learned = sent;
        let refusal = learned.learn(fault, parameters, encoded.written.has_images);
        let mut current = self.adjustments.lock();
        match refusal {
            // Another call was refused in the meantime and has made a change, which may fix this call too.
            Refusal::Adjusted(_) if *current != sent => Refusal::Adjusted(None),
            Refusal::Adjusted(_) => {
                *current = learned;
                refusal
            }
            Refusal::LeaveOut(_) | Refusal::Stands => refusal,
        }
    }

    fn parameters_for<'a>(&'a self, call: &Call<'a>, adjustments: &Adjustments) -> Parameters<'a> {
        let needed =
            || adjustments.max_output_tokens.unwrap_or(UNKNOWN_OUTPUT_LIMIT).min(self.window() / 4).max(1);
        let chosen = call.max_output_tokens.or(self.settings.max_output_tokens.map(NonZeroU32::get));
        Parameters {
            max_tokens: chosen.or_else(|| (adjustments.encoding.format == Format::Messages).then(needed)),
            temperature: self.settings.temperature,
            effort: call.effort.or(self.settings.effort),
            must_call_tool: call.must_call_tool,
            json_tools: call.json_tools,
            cache_key: call.session.as_str(),
            extra: &self.extra_body,
        }
    }

    /// Turns a fault into an error that names the model and its address, and says what to do.
    fn explain(&self, fault: Fault, format: Format) -> ModelError {
        if let Some(window) = fault.window {
            self.window.store(window, Relaxed);
        }
        let (name, address) = (self.name_in_messages(), self.server.address(format));
        let mut message = format!("{name} at {address}: {}", fault.detail);
        if let Some(advice) = advice::for_fault(&fault, format, &self.server, &self.settings) {
            message.extend(["; ", advice.as_str()]);
        }
        ModelError { retry_after: fault.retry_after, ..ModelError::new(fault.kind, message) }
    }
}

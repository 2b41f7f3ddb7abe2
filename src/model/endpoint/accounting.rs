//! Counts what a model call has used, even if it gave no reply, and describes the call in a span.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use tracing::Span;
use tracing::field::Empty;

use super::timing::Stopwatch;
use super::{Backend, Endpoint};
use crate::base::model_error::{ModelError, ModelErrorKind};
use crate::model::{Call, Progress};
use crate::transcript::{BYTES_PER_TOKEN, Usage};

/// One request that is under way. Dropping this counts what it has sent and received, unless it has ended at no cost.
pub(super) struct Attempt<'a> {
    endpoint: &'a Endpoint,
    call: &'a Call<'a>,
    sent_bytes: usize,
    /// The bytes of text so far.
    text_bytes: AtomicUsize,
    /// The bytes of text, reasoning and arguments so far. Only a model that is reached over HTTP reports these.
    output_bytes: AtomicUsize,
    stopwatch: Option<&'a Stopwatch>,
    is_owed: bool,
}

impl<'a> Attempt<'a> {
    pub(super) fn begin(
        endpoint: &'a Endpoint,
        call: &'a Call<'a>,
        sent_bytes: usize,
        stopwatch: Option<&'a Stopwatch>,
    ) -> Self {
        let (text_bytes, output_bytes) = Default::default();
        stopwatch.into_iter().for_each(Stopwatch::discard_output);
        Self { endpoint, call, sent_bytes, text_bytes, output_bytes, stopwatch, is_owed: true }
    }

    pub(super) fn note_text(&self, added_bytes: usize) {
        self.text_bytes.fetch_add(added_bytes, Relaxed);
        if added_bytes > 0 && matches!(self.endpoint.backend, Backend::Host(_)) {
            self.stopwatch.into_iter().for_each(Stopwatch::note_output);
        }
    }

    pub(super) fn note_output(&self, bytes_so_far: usize) {
        if self.output_bytes.swap(bytes_so_far, Relaxed) < bytes_so_far {
            self.stopwatch.into_iter().for_each(Stopwatch::note_output);
        }
    }

    fn received_bytes(&self) -> usize {
        self.text_bytes.load(Relaxed).max(self.output_bytes.load(Relaxed))
    }

    /// A reply has its own count, and a request that the server turned away costs nothing.
    pub(super) fn end(mut self, error: Option<&ModelError>) {
        self.is_owed =
            error.is_some_and(|error| error.kind == ModelErrorKind::TimedOut || self.received_bytes() > 0);
    }
}

impl Drop for Attempt<'_> {
    fn drop(&mut self) {
        if !self.is_owed || std::thread::panicking() {
            return;
        }
        let [input_tokens, output_tokens] =
            [self.sent_bytes, self.received_bytes()].map(|bytes| bytes.div_ceil(BYTES_PER_TOKEN) as u64);
        let mut usage = Usage { input_tokens, output_tokens, estimated: true, ..Usage::default() };
        // Where only replies state a price, an unknown cost here would make the whole day's cost unknown.
        let at_latest_rate = || {
            let latest = *self.endpoint.latest_usage.lock();
            Some((latest.cost_micro_usd? as f64 * usage.total() as f64 / latest.total().max(1) as f64) as u64)
        };
        usage.cost_micro_usd = self.endpoint.prices().cost(&usage).or_else(at_latest_rate);
        self.endpoint.count_lost(self.call, usage);
    }
}

/// A reply that the hook has yet to pass. Dropping this tells the caller what the reply has used.
pub(super) struct Unreturned<'a> {
    pub(super) call: &'a Call<'a>,
    pub(super) usage: Usage,
}

impl Drop for Unreturned<'_> {
    fn drop(&mut self) {
        (self.call.observer)(Progress::Lost(self.usage));
    }
}

impl Endpoint {
    pub(super) fn count(&self, call: &Call<'_>, usage: Usage) {
        self.common.meter.count(call.profile, call.session, call.purpose, usage, self.common.clock.now());
    }

    /// Counts usage for which the caller gets no reply.
    pub(super) fn count_lost(&self, call: &Call<'_>, usage: Usage) {
        self.count(call, usage);
        (call.observer)(Progress::Lost(usage));
    }

    /// Opens a span with the attributes of OpenTelemetry's GenAI conventions. It holds no text of the conversation.
    pub(super) fn span(&self, call: &Call<'_>) -> Span {
        let model = || self.common.secrets.redact(self.name().to_owned());
        let (provider, host) = match &self.backend {
            Backend::Http(model) => (model.provider_name(), Some(model.host())),
            Backend::Host(_) => ("custom", None),
        };
        tracing::info_span!(
            "model_call",
            purpose = call.purpose.as_str(),
            otel.name = format!("chat {}", model()),
            otel.kind = "client",
            otel.status_code = Empty,
            gen_ai.operation.name = "chat",
            gen_ai.provider.name = provider,
            gen_ai.conversation.id = call.session.as_str(),
            gen_ai.request.model = model(),
            gen_ai.request.max_tokens = call.max_output_tokens.map(i64::from),
            gen_ai.usage.input_tokens = Empty,
            gen_ai.usage.output_tokens = Empty,
            gen_ai.usage.cache_read.input_tokens = Empty,
            gen_ai.usage.cache_creation.input_tokens = Empty,
            server.address = host.map(|host| self.common.secrets.redact(host.to_owned())),
            "error.type" = Empty,
        )
    }
}

pub(super) fn record_usage(span: &Span, usage: Usage) {
    // OpenTelemetry has no unsigned numbers, and would export one as text.
    let signed = |tokens: u64| i64::try_from(tokens).unwrap_or(i64::MAX);
    span.record("gen_ai.usage.input_tokens", signed(usage.input_tokens))
        .record("gen_ai.usage.output_tokens", signed(usage.output_tokens))
        .record("gen_ai.usage.cache_read.input_tokens", signed(usage.cached_tokens))
        .record("gen_ai.usage.cache_creation.input_tokens", signed(usage.cache_write_tokens));
}

pub(super) fn record_error(span: &Span, error: &ModelError) {
    let kind = serde_json::to_value(error.kind).unwrap_or_default();
    span.record("error.type", kind.as_str()).record("otel.status_code", "error");
}

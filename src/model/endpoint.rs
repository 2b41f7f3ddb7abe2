//! A model with what every call needs around it: the limit, retries, usage and redaction.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use parking_lot::Mutex;
use tokio::time::Instant;
use tracing::Instrument;

use super::conversation::Question;
use super::gate::{Gate, LONGEST_WAIT, Pass};
use super::http::HttpModel;
use super::provider::UNKNOWN_WINDOW;
use super::{Call, ErasedModel, Progress, Purpose};
use crate::clock::{Clock, later};
use crate::config::ModelSettings;
use crate::secrets::Secrets;
use crate::stats::Meter;
use crate::transcript::{ModelError, ModelErrorKind, Reply, Usage};

pub(crate) const BYTES_PER_TOKEN: usize = 4;

/// For failures that more patience seldom mends, for the judge, which fails open, and for work that is run again.
const FEW_RETRIES: u32 = 2;

pub(super) enum Backend {
    Http(Arc<HttpModel>),
    Host(Arc<dyn ErasedModel>),
}

pub(crate) struct Endpoint {
    backend: Backend,
    gate: Arc<Gate>,
    host_window: u32,
    max_retries: u32,
    backoff: ExponentialBuilder,
    has_answered: AtomicBool,
    has_warned_of_cut: AtomicBool,
    common: Common,
}

/// What all endpoints of a runtime share.
#[derive(Clone)]
pub(crate) struct Common {
    pub(crate) secrets: Arc<Secrets>,
    pub(crate) clock: Clock,
    pub(crate) meter: Arc<Meter>,
}

impl Endpoint {
    pub(super) fn new(backend: Backend, settings: &ModelSettings, gate: Arc<Gate>, common: Common) -> Self {
        let first_delay = settings.retry_delay.map_or(Duration::from_millis(500), |delay| delay.0);
        let backoff =
            ExponentialBuilder::new().with_min_delay(first_delay).with_max_delay(Duration::from_secs(30));
        Self {
            backend,
            gate,
            host_window: settings.context_length.map_or(UNKNOWN_WINDOW, NonZeroU32::get),
            max_retries: settings.max_retries.unwrap_or(5),
            backoff: backoff.with_jitter().without_max_times(),
            has_answered: AtomicBool::new(false),
            has_warned_of_cut: AtomicBool::new(false),
            common,
        }
    }

    pub(super) fn backend(&self) -> &Backend {
        &self.backend
    }

    pub(crate) fn name(&self) -> &str {
        match &self.backend {
            Backend::Http(model) => model.name(),
            Backend::Host(model) => model.name(),
        }
    }

    /// The context window in tokens, as far as it is known.
    pub(crate) fn window(&self) -> u32 {
        match &self.backend {
            Backend::Http(model) => model.window(),
            Backend::Host(_) => self.host_window,
        }
    }

    /// How many bytes one tool result, check output or digest may take: about a sixth of the window.
    pub(crate) fn room_for_output(&self) -> usize {
        (self.window() as usize * BYTES_PER_TOKEN / 6).clamp(2 << 10, 50 << 10)
    }

    pub(super) async fn ask(&self, question: &Question, call: Call<'_>) -> Result<Reply, ModelError> {
        let span = tracing::info_span!(
            "model_call",
            model = self.name(),
            purpose = call.purpose.as_str(),
            input_tokens = tracing::field::Empty,
            output_tokens = tracing::field::Empty,
        );
        let mut reply = self.ask_until_answered(question, &call).instrument(span.clone()).await?;
        reply.usage = self.settle_usage(&reply, question.bytes(), &call);
        self.common.meter.count_call(call.profile, call.purpose, reply.usage);
        span.record("input_tokens", reply.usage.input_tokens)
            .record("output_tokens", reply.usage.output_tokens);
        Ok(reply)
    }

    async fn ask_until_answered(&self, question: &Question, call: &Call<'_>) -> Result<Reply, ModelError> {
        let (mut delays, mut deadline, mut attempt) = (self.backoff.build(), None, 0);
        loop {
            let mut pass = self.enter(call).await?;
            deadline = deadline.or_else(|| call.timeout.map(|timeout| Instant::now() + timeout));
            let mut error = tokio::select! {
                biased;
                outcome = self.attempt(question, call, deadline) => match outcome {
                    Ok(reply) => return Ok(reply),
                    Err(error) => error,
                },
                () = pass.recalled() => continue,
            };
            error.message = self.common.secrets.redact(error.message);
            attempt += 1;

            let hint = error.retry_after.take().filter(|_| error.kind.is_transient());
            let delay = hint.or_else(|| delays.next()).unwrap_or_default();
            let retry_at = later(self.common.clock.now(), delay);
            if hint.is_some() || error.kind == ModelErrorKind::RateLimited {
                self.gate.close_until(retry_at);
            }
            drop(pass);
            if hint.is_some_and(|wait| wait > LONGEST_WAIT) {
                return Err(error.retry_after(delay));
            }
            if attempt > self.retries_for(error.kind, call)
                || deadline.is_some_and(|end| Instant::now() + delay >= end)
            {
                return Err(error);
            }
            self.common.meter.model_retries.add_one();
            tracing::warn!(attempt, ?delay, %error, "retrying");
            (call.observer)(Progress::Retrying { attempt, delay, error: &error });
            self.common.clock.sleep_until(retry_at).await;
        }
    }

    async fn enter(&self, call: &Call<'_>) -> Result<Pass<'_>, ModelError> {
        if !call.purpose.is_background() {
            return self.gate.enter(false, &self.common.clock).await;
        }
        (call.observer)(Progress::Queued);
        let pass = self.gate.enter(true, &self.common.clock).await;
        (call.observer)(Progress::Admitted);
        pass
    }

    async fn attempt(
        &self,
        question: &Question,
        call: &Call<'_>,
        deadline: Option<Instant>,
    ) -> Result<Reply, ModelError> {
        let sending = self.send_redacted(question, call);
        tokio::pin!(sending);
        let reply = match deadline {
            None => sending.await?,
            Some(deadline) => tokio::time::timeout_at(deadline, sending).await.map_err(|_| {
                let message = format!("no whole answer came within {:?}", call.timeout.unwrap_or_default());
                ModelError::new(ModelErrorKind::TimedOut, message)
            })??,
        };
        self.has_answered.store(true, Relaxed);
        if reply.text.trim().is_empty() && reply.calls.is_empty() && !reply.cut_off {
            let near_limit = question.bytes() / BYTES_PER_TOKEN > self.window() as usize * 3 / 4;
            let advice = if near_limit {
                "the conversation probably overflows its window, so start a new session or use a larger window"
            } else {
                "if this goes on, check the model's chat template and context size on the server"
            };
            return Err(ModelError::new(
                ModelErrorKind::EmptyAnswer,
                format!("the model's answer was empty; {advice}"),
            ));
        }
        Ok(reply)
    }

    async fn send_redacted(&self, question: &Question, call: &Call<'_>) -> Result<Reply, ModelError> {
        let held = Mutex::new(String::new());
        let show = |text: &str| {
            if !text.is_empty() {
                (call.observer)(Progress::Text(text));
            }
        };
        let observer = |progress: Progress<'_>| match progress {
            Progress::Text(text) if !self.common.secrets.is_empty() => {
                show(&self.common.secrets.redact_piece(&mut held.lock(), text))
            }
            other => (call.observer)(other),
        };
        let mut reply = question.send(&Call { observer: &observer, ..*call }).await?;
        show(&held.lock());
        for text in reply.texts_mut() {
            *text = self.common.secrets.redact(std::mem::take(text));
        }
        Ok(reply)
    }

    fn retries_for(&self, kind: ModelErrorKind, call: &Call<'_>) -> u32 {
        // A server that has never answered is more likely a wrong address than an outage.
        let wrong_address = kind == ModelErrorKind::Unreachable && !self.has_answered.load(Relaxed);
        if !kind.is_transient() {
            0
        } else if wrong_address
            || kind == ModelErrorKind::EmptyAnswer
            || !matches!(call.purpose, Purpose::Main | Purpose::Trial)
        {
            self.max_retries.min(FEW_RETRIES)
        } else {
            self.max_retries
        }
    }

    /// Estimates what the server did not report, so that budgets always advance.
    fn settle_usage(&self, reply: &Reply, request_bytes: usize, call: &Call<'_>) -> Usage {
        let mut usage = reply.usage;
        let sent = request_bytes.div_ceil(BYTES_PER_TOKEN) as u64;
        if usage.input_tokens == 0 {
            (usage.input_tokens, usage.estimated) = (sent, true);
        } else if sent > 4000 && usage.input_tokens < sent / 2 && !self.has_warned_of_cut.swap(true, Relaxed)
        {
            (call.observer)(Progress::Warning(format!(
                "the server counted {} prompt tokens where about {sent} were sent, so it may be cutting the prompt; \
                 raise its context size (for Ollama, OLLAMA_CONTEXT_LENGTH)",
                usage.input_tokens
            )));
        }
        if usage.output_tokens == 0 {
            (usage.output_tokens, usage.estimated) =
                (reply.output_bytes().div_ceil(BYTES_PER_TOKEN) as u64, true);
        }
        usage
    }
}

//! Wraps a model in what every call needs: the concurrency limit, retries, usage counts and the redaction of secrets.

mod accounting;
mod timing;

use std::num::NonZeroU32;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use parking_lot::Mutex;
use tokio::time::Instant;
use tracing::Instrument;

use super::catalog::{Entry, Prices};
use super::conversation::PreparedRequest;
use super::cooldown::{Cooldown, LONGEST_WAIT};
use super::http::HttpModel;
use super::rate_limiter::{Permit, RateLimiter};
use super::{Call, CallSupport, DailyBudgets, ErasedModel, ModelCall, ModelHook, Progress, UNKNOWN_WINDOW};
use crate::base::clock::Clock;
use crate::base::model_error::{ModelError, ModelErrorKind};
use crate::base::secrets::{Scope, Secrets};
use crate::base::timeout::within;
use crate::base::wait_total::Waiting;
use crate::config::ModelSettings;
use crate::events::{Meter, Wait};
use crate::transcript::{BYTES_PER_TOKEN, Message, Purpose, Reply, Usage};
use accounting::Attempt;
use timing::Stopwatch;

/// The longest replies, of 128,000 tokens, take a slow model about an hour.
const DEFAULT_CALL_TIMEOUT: Duration = Duration::from_secs(2 * 3600);

/// The limit on retries for failures that waiting seldom cures, and for calls other than the agent's own. A goal
/// survives a failed call to the judge, and background work is run again later.
const FEW_RETRIES: u32 = 2;

/// A model that is reached over HTTP, or one that the host program provides.
pub(super) enum Backend {
    Http(Arc<HttpModel>),
    Host(Arc<dyn ErasedModel>),
}

/// One model, shared by everything in the runtime that calls it with the same settings.
pub(crate) struct Endpoint {
    backend: Backend,
    limiter: Arc<RateLimiter>,
    cooldown: Arc<Cooldown>,
    /// The context window of a host's model, in tokens. An HTTP model knows its own window and prices.
    host_window: u32,
    host_prices: Prices,
    call_timeout: Duration,
    max_retries: u32,
    /// Whether the settings say how many calls the server can take at once.
    has_stated_limit: bool,
    backoff: ExponentialBuilder,
    has_answered: AtomicBool,
    has_warned_of_cut: AtomicBool,
    /// What the latest reply used.
    latest_usage: Mutex<Usage>,
    common: Common,
}

/// What all endpoints of a runtime share.
#[derive(Clone)]
pub(crate) struct Common {
    pub(crate) secrets: Arc<Secrets>,
    pub(crate) clock: Clock,
    pub(crate) meter: Arc<Meter>,
    pub(crate) budgets: Arc<DailyBudgets>,
    pub(crate) hook: Option<Arc<dyn ModelHook>>,
}

impl Endpoint {
    pub(super) fn new(
        backend: Backend,
        settings: &ModelSettings,
        limiter: Arc<RateLimiter>,
        cooldown: Arc<Cooldown>,
        common: Common,
    ) -> Self {
        let first_delay = settings.retry_delay.map_or(Duration::from_millis(500), |delay| delay.0);
        let backoff =
            ExponentialBuilder::new().with_min_delay(first_delay).with_max_delay(Duration::from_secs(30));
        Self {
            backend,
            limiter,
            cooldown,
            host_prices: Prices::new(settings.price, Entry::default()),
            call_timeout: settings.call_timeout.map_or(DEFAULT_CALL_TIMEOUT, |timeout| timeout.0),
            host_window: settings.context_length.map_or(UNKNOWN_WINDOW, NonZeroU32::get),
            max_retries: settings.max_retries.unwrap_or(5),
            has_stated_limit: settings.max_concurrency.is_some(),
            backoff: backoff.with_jitter().without_max_times(),
            has_answered: AtomicBool::new(false),
            has_warned_of_cut: AtomicBool::new(false),
            latest_usage: Mutex::default(),
            common,
        }
    }

    pub(super) fn backend(&self) -> &Backend {
        &self.backend
    }

    pub(super) fn has_hook(&self) -> bool {
        self.common.hook.is_some()
    }

    pub(crate) fn name(&self) -> &str {
        match &self.backend {
            Backend::Http(model) => model.name(),
            Backend::Host(model) => model.name(),
        }
    }

    /// What errors and warnings call the model. Use this, and not [`Self::name`], as the subject of a sentence.
    pub(crate) fn name_in_messages(&self) -> &str {
        match &self.backend {
            Backend::Http(model) => model.name_in_messages(),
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

    /// Asks the server for the size of its context window, unless that has been done. Call it before sizing anything by
    /// the window.
    pub(crate) async fn learn_window(&self) {
        if let Backend::Http(model) = &self.backend {
            model.ask_for_window().await;
        }
    }

    pub(super) fn sees_images(&self) -> bool {
        match &self.backend {
            Backend::Http(model) => model.encoding().sees_images,
            Backend::Host(model) => model.sees_images(),
        }
    }

    pub(crate) fn call_support(&self) -> CallSupport {
        match &self.backend {
            Backend::Http(model) => model.call_support(),
            Backend::Host(_) => CallSupport::Reliable,
        }
    }

    /// How many background calls the server has room for now. It is `None` for a self-hosted server whose limit is not
    /// stated. Such a server queues what it cannot serve, so its answers prove nothing, and a user's call could not pass
    /// the background calls in that queue.
    pub(crate) fn headroom(&self) -> Option<usize> {
        let is_self_hosted = matches!(&self.backend, Backend::Http(model) if model.may_be_local());
        (self.has_stated_limit || !is_self_hosted).then(|| self.limiter.headroom(self.common.clock.elapsed()))
    }

    /// A number that is the same for all the endpoints of one server.
    pub(crate) fn server_key(&self) -> usize {
        Arc::as_ptr(&self.limiter).addr()
    }

    pub(super) fn prices(&self) -> Prices {
        match &self.backend {
            Backend::Http(model) => model.prices(),
            Backend::Host(_) => self.host_prices,
        }
    }

    /// Whether the cost of a call can be computed from known prices, without a charge that the server states.
    pub(crate) fn has_prices(&self) -> bool {
        self.prices().cost(&Usage::default()).is_some()
    }

    /// How many bytes one tool result, check output or digest may take: about a sixth of the window.
    pub(crate) fn max_output_bytes(&self) -> usize {
        (self.window() as usize * BYTES_PER_TOKEN / 6).clamp(2 << 10, 50 << 10)
    }

    /// Makes one call with its retries, if the daily budget and the host's hook allow it. `weight` is how much of the
    /// context window the request takes, in bytes of text.
    pub(super) async fn ask(
        &self,
        prepared: &PreparedRequest,
        weight: usize,
        new_messages: &[Arc<Message>],
        call: Call<'_>,
    ) -> Result<Reply, ModelError> {
        let Common { budgets, meter, clock, hook, .. } = &self.common;
        budgets.admit(call.profile, meter, clock.now()).await?;
        let shown = ModelCall {
            profile: call.profile,
            session: call.session,
            purpose: call.purpose,
            model: self.name(),
            input_tokens: weight.div_ceil(BYTES_PER_TOKEN) as u64,
            new_messages,
        };
        let refused = |what: &str, reason: String| {
            ModelError::new(ModelErrorKind::Refused, format!("the host refused {what}: {reason}"))
        };
        if let Some(hook) = hook {
            hook.before_model(&shown).await.map_err(|reason| refused("the model call", reason))?;
        }
        let span = self.span(&call);
        let stopwatch = meter.monitor.as_ref().map(|_| Stopwatch::start());
        let answered = self
            .ask_until_answered(prepared, weight, &call, stopwatch.as_ref())
            .instrument(span.clone())
            .await;
        let mut reply = answered.inspect_err(|error| accounting::record_error(&span, error))?;
        reply.usage = self.usage_of(&reply, weight, &call);
        *self.latest_usage.lock() = reply.usage;
        meter.model_calls.add_one();
        self.count(&call, reply.usage);
        if let (Some(monitor), Some(stopwatch)) = (&meter.monitor, &stopwatch) {
            monitor.model_call(&stopwatch.stop(&call, reply.usage));
        }
        accounting::record_usage(&span, reply.usage);
        drop(span);
        if let Some(hook) = hook {
            let unreturned = accounting::Unreturned { call: &call, usage: reply.usage };
            hook.after_model(&shown, &mut reply)
                .await
                .map_err(|reason| refused("the model's reply", reason))?;
            std::mem::forget(unreturned);
            if hook.holds_text() && !reply.text.is_empty() {
                (call.observer)(Progress::Text(&reply.text));
            }
        }
        Ok(reply)
    }

    async fn ask_until_answered(
        &self,
        prepared: &PreparedRequest,
        weight: usize,
        call: &Call<'_>,
        stopwatch: Option<&Stopwatch>,
    ) -> Result<Reply, ModelError> {
        let clock = &self.common.clock;
        let (mut delays, mut time_left, mut attempt) = (self.backoff.build(), call.timeout, 0);
        loop {
            let mut permit = self.enter(call).await?;
            let (began, _waiting) = (Instant::now(), self.waiting(call, Wait::Model));
            let mut error = tokio::select! {
                biased;
                outcome = self.attempt(prepared, weight, call, time_left, stopwatch) => match outcome {
                    Ok(reply) => {
                        if !call.purpose.is_background() {
                            self.limiter.note_success(clock.elapsed());
                        }
                        return Ok(reply);
                    }
                    Err(error) => error,
                },
                () = permit.preempted() => continue,
            };
            error.message = self.common.secrets.redact(error.message);
            error.retry_after.take_if(|_| !error.kind.is_transient());
            attempt += 1;
            if error.kind.is_transient() && error.kind != ModelErrorKind::EmptyAnswer {
                self.limiter.note_strain(clock.elapsed());
            }
            if let Some(monitor) = self.common.meter.monitor.as_ref().filter(|_| error.repair.is_none()) {
                monitor.model_error(call.purpose, error.kind);
            }

            let delay = error.retry_after.or_else(|| delays.next()).unwrap_or_default();
            let retry_at = clock.elapsed().plus(delay);
            if error.retry_after.is_some() || error.kind == ModelErrorKind::RateLimited {
                self.cooldown.extend_to(retry_at);
            }
            drop(permit);
            time_left = time_left.map(|left| left.saturating_sub(began.elapsed() + delay));
            if error.repair.is_some()
                || delay > LONGEST_WAIT
                || attempt > self.retries_for(error.kind, call)
                || time_left == Some(Duration::ZERO)
            {
                return Err(error);
            }
            self.common.meter.model_retries.add_one();
            tracing::warn!(attempt, ?delay, %error, "retrying");
            (call.observer)(Progress::Retrying { attempt, delay, error: &error });
            clock.sleep_until_elapsed(retry_at).await;
        }
    }

    /// Waits until the key's cooldown has ended and the concurrency limit has room.
    async fn enter(&self, call: &Call<'_>) -> Result<Permit, ModelError> {
        let (is_background, clock) = (call.purpose.is_background(), &self.common.clock);
        let entering = async {
            loop {
                // A call holds no permit during its key's cooldown, because calls with other keys need the permits.
                if self.cooldown.end(clock).is_some() {
                    let _waiting = self.waiting(call, Wait::Model);
                    self.cooldown.wait(clock).await?;
                }
                let _waiting = self.waiting(call, Wait::ModelLimit);
                let permit = self.limiter.enter(call.profile, is_background).await;
                if self.cooldown.end(clock).is_none() {
                    return Ok(permit);
                }
            }
        };
        if !is_background {
            return entering.await;
        }
        (call.observer)(Progress::Queued);
        let permit = entering.await;
        (call.observer)(Progress::Admitted);
        permit
    }

    /// Counts a wait in the runtime's totals, unless no session waits for the call.
    fn waiting(&self, call: &Call<'_>, wait: Wait) -> Option<Waiting<'_>> {
        (!call.purpose.is_background()).then(|| self.common.meter.waits_for(wait).begin())
    }

    /// Sends the request once. `time_left` is what remains of the caller's own timeout.
    async fn attempt(
        &self,
        prepared: &PreparedRequest,
        weight: usize,
        call: &Call<'_>,
        time_left: Option<Duration>,
        stopwatch: Option<&Stopwatch>,
    ) -> Result<Reply, ModelError> {
        let own_limit = time_left.filter(|left| *left < self.call_timeout);
        let attempt = Attempt::begin(self, call, weight, stopwatch);
        let outcome = {
            let sending = std::pin::pin!(self.send_redacted(prepared, call, &attempt));
            within(own_limit.unwrap_or(self.call_timeout), sending).await
        };
        let outcome = outcome.unwrap_or_else(|| {
            let message = match own_limit.and(call.timeout) {
                Some(timeout) => format!("no complete answer came within {timeout:?}"),
                None => format!(
                    "{} gave no complete answer within {:?} (`model.call_timeout`); raise that timeout if the model is slow",
                    self.name_in_messages(),
                    self.call_timeout
                ),
            };
            Err(ModelError::new(ModelErrorKind::TimedOut, message))
        });
        attempt.end(outcome.as_ref().err());
        let reply = outcome?;
        self.has_answered.store(true, Relaxed);
        if reply.text.trim().is_empty() && reply.calls.is_empty() && !reply.cut_off {
            self.count_lost(call, self.usage_of(&reply, weight, call));
            let near_limit = weight / BYTES_PER_TOKEN > self.window() as usize * 3 / 4;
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

    /// Sends the request, and hides any secrets in the streamed text and in the reply.
    async fn send_redacted(
        &self,
        prepared: &PreparedRequest,
        call: &Call<'_>,
        attempt: &Attempt<'_>,
    ) -> Result<Reply, ModelError> {
        let (secrets, held) = (&self.common.secrets, Mutex::new(String::new()));
        let is_held = self.common.hook.as_ref().is_some_and(|hook| hook.holds_text());
        let show = |text: &str| {
            if !text.is_empty() && !is_held {
                (call.observer)(Progress::Text(text));
            }
        };
        let observer = |progress: Progress<'_>| match progress {
            Progress::Text(text) => {
                attempt.note_text(text.len());
                show(&secrets.redact_piece(&mut held.lock(), text))
            }
            Progress::Received(bytes) => attempt.note_output(bytes),
            other => (call.observer)(other),
        };
        let mut reply = prepared.send(&Call { observer: &observer, ..*call }).await?;
        show(&secrets.redact_within(Scope::Formats, std::mem::take(&mut *held.lock())));
        if reply.any_text(|text| secrets.appear_within(Scope::Known, text)) {
            reply.rewrite(|text| secrets.redact_within(Scope::Known, text));
        }
        if secrets.appear_within(Scope::Formats, &reply.text) {
            // The calls stay as they are, so that the model can write a made-up token into a test.
            let calls = std::mem::take(&mut reply.calls);
            reply.rewrite(|text| secrets.redact_within(Scope::Formats, text));
            reply.calls = calls;
        }
        Ok(reply)
    }

    fn retries_for(&self, kind: ModelErrorKind, call: &Call<'_>) -> u32 {
        // If a server has never answered, a wrong address is more likely than an outage.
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

    /// Returns what a reply has used and cost.
    fn usage_of(&self, reply: &Reply, request_bytes: usize, call: &Call<'_>) -> Usage {
        let usage = self.estimate_missing_usage(reply, request_bytes, call);
        Usage { cost_micro_usd: self.prices().cost(&usage), ..usage }
    }

    /// Estimates the token counts that the server did not report, so that every call counts against a budget. It also
    /// warns once if the server seems to truncate the prompt.
    fn estimate_missing_usage(&self, reply: &Reply, request_bytes: usize, call: &Call<'_>) -> Usage {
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

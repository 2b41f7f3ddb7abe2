//! The server's Prometheus metrics. `routes/metrics.rs` serves them.

use std::fmt;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, text};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use sedulo::Runtime;

use crate::common::output::word;
use crate::common::{cpu, platform};

pub struct Metrics {
    registry: Registry,
    requests: Family<[(&'static str, String); 2], Histogram>,
    connections: Gauge,
    streams: Gauge,
}

/// Counts as one in a gauge until it is dropped.
pub struct Counted(Gauge);

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.dec();
    }
}

impl Metrics {
    pub fn new(runtime: &Runtime) -> Self {
        let requests =
            Family::<_, _>::new_with_constructor(|| Histogram::new(exponential_buckets(0.001, 4.0, 9)));
        let (mut registry, connections, streams) =
            (Registry::with_prefix("sedulo"), Gauge::default(), Gauge::default());
        registry.register(
            "http_request_seconds",
            "The time until a response's headers were ready",
            requests.clone(),
        );
        registry.register("http_connections", "Open connections", connections.clone());
        registry.register("event_streams", "Open event streams", streams.clone());
        let threads = runtime.setting::<Option<usize>>("runtime.threads").ok().flatten();
        for (name, help, value) in [
            ("cores", "The cores that this node may use", cpu::cores() as i64),
            ("threads", "The threads that run sessions", threads.unwrap_or_else(cpu::cores) as i64),
            ("start_time_milliseconds", "When this node started", jiff::Timestamp::now().as_millisecond()),
        ] {
            registry.register(name, help, ConstGauge::new(value));
        }
        registry.register_collector(Box::new(Totals(runtime.clone())));
        Self { registry, requests, connections, streams }
    }

    /// Counts one answered request. `route` must be a pattern and not a path, so that the number of labels is bounded.
    pub fn record_request(&self, route: String, status: u16, seconds: f64) {
        self.requests.get_or_create(&[("route", route), ("status", status.to_string())]).observe(seconds);
    }

    /// Returns all metrics in the OpenMetrics text format.
    pub fn encode(&self) -> String {
        let mut page = String::new();
        let _ = text::encode(&mut page, &self.registry);
        page
    }

    pub fn connection(&self) -> Counted {
        self.connections.inc();
        Counted(self.connections.clone())
    }

    pub fn stream(&self) -> Counted {
        self.streams.inc();
        Counted(self.streams.clone())
    }
}

/// Reads the runtime's running totals each time the metrics are requested.
#[derive(Debug)]
struct Totals(Runtime);

impl Collector for Totals {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let stats = self.0.stats();
        encoder
            .encode_descriptor("live_sessions", "Loaded sessions.", None, MetricType::Gauge)?
            .encode_gauge(&(stats.live_sessions as i64))?;
        for (name, help, count) in [
            ("model_calls", "Model calls that were answered.", stats.model_calls),
            ("model_retries", "Model calls that were made again.", stats.model_retries),
            ("reviews_finished", "Reviews that ran to their end.", stats.reviews_finished),
            ("reviews_failed", "Reviews that failed and stayed due.", stats.reviews_failed),
        ] {
            encoder
                .encode_descriptor(name, help, None, MetricType::Counter)?
                .encode_counter::<[(&str, &str); 0], _, u64>(&count, None)?;
        }
        let help = "The time that sessions have waited, added up over all sessions.";
        let mut waits = encoder.encode_descriptor("wait_seconds", help, None, MetricType::Counter)?;
        for (wait, time) in &stats.waits {
            waits
                .encode_family(&[("for", word(wait).replace(' ', "_"))])?
                .encode_counter::<[(&str, &str); 0], _, f64>(&time.as_secs_f64(), None)?;
        }
        let help = "The CPU time of this process, and the busy and idle time of all its machine's cores.";
        let mut times = encoder.encode_descriptor("cpu_seconds", help, None, MetricType::Counter)?;
        let machine =
            platform::machine_cpu_time().map(|(busy, idle)| [("machine_busy", busy), ("machine_idle", idle)]);
        for (of, time) in [("sedulo", cpu::own())].into_iter().chain(machine.into_iter().flatten()) {
            times
                .encode_family(&[("of", of)])?
                .encode_counter::<[(&str, &str); 0], _, f64>(&time.as_secs_f64(), None)?;
        }
        let mut tokens = encoder.encode_descriptor(
            "tokens",
            "Tokens used. Those read from or written to the cache are part of the input.",
            None,
            MetricType::Counter,
        )?;
        for (purpose, usage) in &stats.tokens {
            for (kind, count) in [
                ("input", usage.input_tokens),
                ("cached", usage.cached_tokens),
                ("cache_write", usage.cache_write_tokens),
                ("output", usage.output_tokens),
            ] {
                let labels = [("purpose", word(&purpose)), ("kind", kind.to_owned())];
                tokens.encode_family(&labels)?.encode_counter::<[(&str, &str); 0], _, u64>(&count, None)?;
            }
        }
        let help =
            "The cost in US dollars. A purpose is absent once it has had a call whose price is not known.";
        let mut costs = encoder.encode_descriptor("cost_usd", help, None, MetricType::Counter)?;
        for (purpose, usage) in &stats.tokens {
            if let Some(cost) = usage.cost_usd() {
                costs
                    .encode_family(&[("purpose", word(purpose))])?
                    .encode_counter::<[(&str, &str); 0], _, f64>(&cost, None)?;
            }
        }
        Ok(())
    }
}

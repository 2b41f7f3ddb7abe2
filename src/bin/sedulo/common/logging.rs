//! Sets up logging to standard error, and the export of spans over OTLP.

use std::fmt::Write as _;
use std::io::{self, Write};
use std::path::Path;
use std::sync::LazyLock;

use parking_lot::RwLock;
use sedulo::{Redactor, Runtime};
use tracing_subscriber::fmt::format::FmtSpan;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{EnvFilter, Layer, Registry};

use super::output;

type Boxed = Box<dyn Layer<Registry> + Send + Sync>;

/// Keeps the span exporter alive. Dropping it sends the spans that have not been exported yet.
pub struct Logs(#[expect(dead_code, reason = "held only to be dropped")] Option<Box<dyn Send>>);

/// Logging starts before the runtime does, and until then it knows only the well-known formats of secrets.
static REDACTOR: LazyLock<RwLock<Redactor>> = LazyLock::new(RwLock::default);

/// Masks a runtime's keys and secret variables in all later log lines.
pub fn mask_secrets_of(runtime: &Runtime) {
    *REDACTOR.write() = runtime.redactor();
}

/// Masks the secrets in the text of a file that the command has read for itself.
pub fn mask_file(path: &Path, text: String) -> String {
    REDACTOR.read().redact_file(path, text)
}

/// Writes log lines to standard error, without secrets or control characters. Each write is one whole event.
struct LogWriter;

impl Write for LogWriter {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        let text = REDACTOR.read().redact(String::from_utf8_lossy(event));
        io::stderr().write_all(escaped_line(text.trim_end_matches('\n')).as_bytes())?;
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stderr().flush()
    }
}

/// Makes one line of a text, so that no field can drive a terminal or forge another event. The escapes are those of
/// JSON, so a line of JSON stays valid.
fn escaped_line(text: &str) -> String {
    let mut line = String::with_capacity(text.len() + 1);
    for character in text.chars() {
        if character == '\n' {
            line.push_str(r"\n");
        } else if character.is_control()
            || matches!(character, '\u{2028}'..='\u{202E}' | '\u{2066}'..='\u{2069}')
        {
            let _ = write!(line, r"\u{:04x}", u32::from(character));
        } else {
            line.push(character);
        }
    }
    line + "\n"
}

/// Starts logging. The server logs its requests by default, and any other command logs only what `SEDULO_LOG`
/// selects.
pub fn start(is_server: bool, json: bool) -> Logs {
    let user_filter = std::env::var("SEDULO_LOG").ok();
    let spans = if user_filter.is_some() { FmtSpan::CLOSE } else { FmtSpan::NONE };
    let lines = user_filter.or(is_server.then(|| "warn,sedulo=info".to_owned())).map(|filter| {
        let lines = tracing_subscriber::fmt::layer()
            .with_ansi(false)
            .with_span_events(spans)
            .with_writer(|| LogWriter);
        let lines = lines.log_internal_errors(false);
        if json { lines.json().flatten_event(true).boxed() } else { lines.boxed() }
            .with_filter(EnvFilter::new(filter))
            .boxed()
    });
    let endpoints = ["OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"];
    let is_wanted = (is_server || cfg!(feature = "otlp"))
        && endpoints.iter().any(|name| std::env::var_os(name).is_some());
    let warn = |cause: String| output::warn(&format!("no spans are exported: {cause}"));
    let (export, exporter) = is_wanted.then(export).and_then(|made| made.map_err(warn).ok()).unzip();
    let layers = Vec::from_iter(lines.into_iter().chain(export));
    if !layers.is_empty() {
        tracing_subscriber::registry().with(layers).init();
    }
    Logs(exporter)
}

#[cfg(feature = "otlp")]
fn export() -> Result<(Boxed, Box<dyn Send>), String> {
    use opentelemetry::trace::TracerProvider;
    use opentelemetry_sdk::Resource;
    use opentelemetry_sdk::trace::SdkTracerProvider;

    struct Flush(SdkTracerProvider);

    impl Drop for Flush {
        fn drop(&mut self) {
            let _ = self.0.shutdown();
        }
    }

    let exporter =
        opentelemetry_otlp::SpanExporter::builder().with_http().build().map_err(|cause| cause.to_string())?;
    let name = std::env::var("OTEL_SERVICE_NAME").unwrap_or_else(|_| "sedulo".to_owned());
    let resource = Resource::builder().with_service_name(name).build();
    let provider = SdkTracerProvider::builder().with_resource(resource).with_batch_exporter(exporter).build();
    let layer = tracing_opentelemetry::layer().with_tracer(provider.tracer("sedulo"));
    Ok((layer.with_filter(EnvFilter::new("sedulo=info")).boxed(), Box::new(Flush(provider))))
}

#[cfg(not(feature = "otlp"))]
fn export() -> Result<(Boxed, Box<dyn Send>), String> {
    Err("this sedulo was built without the feature `otlp`".to_owned())
}

//! Sends one request to a model's server and reads the streamed response, with timeouts for a server that falls silent.

use std::time::Duration;

use bytes::Bytes;
use reqwest::header::HeaderValue;
use reqwest::{Client, Method, Response, Url};
use thread_local::ThreadLocal;
use tokio::sync::mpsc;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::provider::Server;
use super::wire::{Activity, Body, Decoder, Fault, Stage};
use super::{Call, Progress};
use crate::base::model_error::ModelErrorKind;
use crate::base::timeout::{Timer, within};
use crate::config::{ModelSettings, Provider, Seconds};
use crate::transcript::Reply;

/// How long to wait for the usage after the finish reason has come.
const USAGE_GRACE: Duration = Duration::from_secs(2);
/// How long to wait for the end of a finished response, so that its connection can be used again.
const CLOSE_GRACE: Duration = Duration::from_millis(50);
/// A server's heartbeats hold off the idle timeout for this long after the last real output.
const LONGEST_HELD_BACK: Duration = Duration::from_secs(30 * 60);
const MAX_ERROR_BYTES: usize = 64 << 10;
/// How many pieces of a response may be read ahead of the decoder.
const MAX_WAITING_PIECES: usize = 64;

pub(super) struct Transport {
    connect_timeout: Duration,
    first_output_timeout: Duration,
    idle_timeout: Duration,
    /// A connection belongs to the thread that opened it, so each thread has its own pool.
    clients: ThreadLocal<Client>,
}

impl Transport {
    pub(super) fn new(server: &Server, settings: &ModelSettings) -> Self {
        // A local server reads a long prompt slowly, and may send a tool call only when it is whole.
        let local = server.is_loopback() || server.provider == Provider::Ollama;
        let seconds = |set: Option<Seconds>, default| set.unwrap_or(Seconds::new(default)).0;
        Self {
            connect_timeout: seconds(settings.connect_timeout, 10),
            first_output_timeout: seconds(settings.first_output_timeout, if local { 900 } else { 300 }),
            idle_timeout: seconds(settings.idle_timeout, if local { 600 } else { 180 }),
            clients: ThreadLocal::new(),
        }
    }

    pub(super) fn client(&self, server: &Server) -> Result<&Client, Fault> {
        let build = || {
            // A redirect would carry the key and the conversation to a server that the user never named.
            let mut builder = Client::builder()
                .redirect(reqwest::redirect::Policy::none())
                .user_agent(concat!("sedulo/", env!("CARGO_PKG_VERSION")))
                .connect_timeout(self.connect_timeout);
            if server.is_loopback() {
                builder = builder.no_proxy();
                if !server.is_encrypted() {
                    // Loading the system's certificates costs more than the rest of start-up.
                    builder = builder.tls_certs_only([]);
                }
            }
            builder.build()
        };
        self.clients.get_or_try(build).map_err(transport_fault)
    }

    pub(super) async fn exchange(
        &self,
        server: &Server,
        url: Url,
        body: Body,
        mut decoder: Decoder,
        call: &Call<'_>,
    ) -> Result<Reply, Fault> {
        let mut request = reqwest::Request::new(Method::POST, url);
        *request.headers_mut() = server.headers.clone();
        request.headers_mut().insert("x-sedulo-purpose", HeaderValue::from_static(call.purpose.as_str()));
        *request.body_mut() = Some(reqwest::Body::wrap(body));

        let mut silence = Timer::after(self.first_output_timeout);
        let response = tokio::select! {
            biased;
            response = self.client(server)?.execute(request) => response.map_err(transport_fault)?,
            () = &mut silence => return Err(self.silent(Stage::Waiting)),
        };
        if !response.status().is_success() {
            let (status, headers) = (response.status().as_u16(), response.headers().clone());
            return Err(Fault::from_response(
                status,
                &headers,
                &read_body(response, MAX_ERROR_BYTES, USAGE_GRACE).await,
            ));
        }

        let mut on_text = |text: &str| (call.observer)(Progress::Text(text));
        let (mut pieces, _reader) = read_ahead(response);
        let (mut held_back_since, mut restarts_timer) = (None, false);
        let broke_off = loop {
            let piece = match pieces.try_recv() {
                Ok(piece) => Some(piece),
                Err(mpsc::error::TryRecvError::Disconnected) => None,
                // The timer is touched only when there is something to wait for.
                Err(mpsc::error::TryRecvError::Empty) => {
                    if std::mem::take(&mut restarts_timer) {
                        silence.restart(self.longest_silence(decoder.stage()));
                    }
                    tokio::select! {
                        biased;
                        () = &mut silence => break Some(self.silent(decoder.stage())),
                        piece = pieces.recv() => piece,
                    }
                }
            };
            let bytes = match piece {
                Some(Ok(bytes)) => bytes,
                Some(Err(cause)) => break Some(transport_fault(cause)),
                None => break None,
            };
            restarts_timer |= match decoder.feed(&bytes, &mut on_text)? {
                Activity::None => false,
                Activity::Heartbeat => {
                    decoder.stage() < Stage::Finishing
                        && held_back_since.get_or_insert_with(Instant::now).elapsed() < LONGEST_HELD_BACK
                }
                Activity::Progress => {
                    held_back_since = None;
                    (call.observer)(Progress::Received(decoder.output_bytes()));
                    true
                }
            };
        };
        match broke_off {
            Some(fault) if decoder.stage() < Stage::Finishing => Err(fault),
            _ => decoder.finish(&mut on_text),
        }
    }

    fn longest_silence(&self, stage: Stage) -> Duration {
        match stage {
            Stage::Waiting | Stage::Answering => self.idle_timeout,
            Stage::Finishing => USAGE_GRACE.min(self.idle_timeout),
            Stage::Done => CLOSE_GRACE,
        }
    }

    fn silent(&self, stage: Stage) -> Fault {
        let detail = if stage == Stage::Waiting {
            format!("no output came within {:?} (`model.first_output_timeout`)", self.first_output_timeout)
        } else {
            format!("the answer stopped for {:?} (`model.idle_timeout`)", self.idle_timeout)
        };
        Fault::new(ModelErrorKind::TimedOut, detail)
    }
}

/// Reads a response's body on a task of its own, which ends when the handle is dropped.
///
/// The HTTP client hands over one piece at a time, and each event of a stream is a piece. Waking this small task for each
/// costs far less than waking a session.
fn read_ahead(mut response: Response) -> (mpsc::Receiver<reqwest::Result<Bytes>>, AbortOnDropHandle<()>) {
    let (sender, pieces) = mpsc::channel(MAX_WAITING_PIECES);
    let reader = tokio::spawn(async move {
        while let Some(piece) = response.chunk().await.transpose() {
            let has_failed = piece.is_err();
            if sender.send(piece).await.is_err() || has_failed {
                return;
            }
        }
    });
    (pieces, AbortOnDropHandle::new(reader))
}

/// Reads as much of a response's body as arrives within `timeout`, up to about `max_bytes`.
pub(super) async fn read_body(mut response: Response, max_bytes: usize, timeout: Duration) -> Vec<u8> {
    let mut body = Vec::new();
    let read = async {
        while let (true, Ok(Some(chunk))) = (body.len() < max_bytes, response.chunk().await) {
            body.extend_from_slice(&chunk);
        }
    };
    within(timeout, read).await;
    body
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

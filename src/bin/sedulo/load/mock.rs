//! The load test's built-in model server. It runs as a child process, so that its CPU time and memory are not
//! measured, and it exits when its parent does.

use std::io;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream::{self, BoxStream, StreamExt};
use http_body::Frame;
use http_body_util::{BodyExt, Limited, StreamBody};
use hyper::body::Incoming;
use hyper::{Request, Response, StatusCode};
use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::TcpSocket;
use tokio::sync::Semaphore;
use tokio::time::sleep;

use super::args::{Fault, LoadArgs, MockArgs, Script};
use super::script::{self, Answer};
use crate::common::exit::{Failure, Outcome};
use crate::common::output::{PLAIN, Stream};

const BACKLOG: u32 = 65_535;
const MAX_REQUEST_BYTES: usize = 256 << 20;
const START_TIMEOUT: Duration = Duration::from_secs(60);

type Body = StreamBody<BoxStream<'static, io::Result<Frame<Bytes>>>>;

/// The parent's handle on the model server. Dropping it closes the server's standard input, which ends the server.
pub struct Child {
    pub url: String,
    process: tokio::process::Child,
}

impl Child {
    pub async fn start(args: &LoadArgs) -> Result<Self, Failure> {
        let mut command = tokio::process::Command::new(std::env::current_exe()?);
        let script = serde_json::to_string(&args.script).map_err(io::Error::from)?;
        command.args(["load-server", &args.turns.to_string(), &args.seed.to_string(), &script]);
        // The child gets its own process group, so Ctrl-C reaches only the parent, and the server still answers
        // while the parent shuts down.
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).process_group(0).spawn()?;
        let mut lines = BufReader::new(process.stdout.take().ok_or(io::Error::other("no pipe"))?).lines();
        let url = tokio::time::timeout(START_TIMEOUT, lines.next_line()).await.map_err(io::Error::from)??;
        Ok(Self { url: url.ok_or(io::Error::other("the model server did not start"))?, process })
    }

    pub fn id(&self) -> Option<u32> {
        self.process.id()
    }
}

struct Server {
    turns: u32,
    script: Script,
    rng: Mutex<fastrand::Rng>,
    slots: Arc<Semaphore>,
}

/// Runs the model server in the child process. It prints its URL, and serves until standard input is closed.
pub async fn serve(args: MockArgs) -> Outcome {
    let script: Script =
        serde_json::from_str(&args.script).map_err(|cause| Failure::usage(cause.to_string()))?;
    std::thread::Builder::new().spawn(|| {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        std::process::exit(0);
    })?;
    listen(args.turns, args.random_seed, script).await
}

/// Prints the model server's URL, and serves until the process is ended.
pub async fn listen(turns: u32, seed: u64, script: Script) -> Outcome {
    let slots = Arc::new(Semaphore::new(script.slots.map_or(Semaphore::MAX_PERMITS, |slots| slots as usize)));
    let server = Arc::new(Server { turns, rng: fastrand::Rng::with_seed(seed).into(), script, slots });
    let socket = TcpSocket::new_v4()?;
    socket.bind(([127, 0, 0, 1], 0).into())?;
    let listener = socket.listen(BACKLOG)?;
    Stream::Out.line(PLAIN, &format!("http://{}/v1", listener.local_addr()?));
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            sleep(Duration::from_millis(10)).await;
            continue;
        };
        let _ = stream.set_nodelay(true);
        let server = server.clone();
        let service = hyper::service::service_fn(move |request| server.clone().respond(request));
        let connection = hyper_util::rt::TokioIo::new(stream);
        tokio::spawn(hyper::server::conn::http1::Builder::new().serve_connection(connection, service));
    }
}

impl Server {
    async fn respond(self: Arc<Self>, request: Request<Incoming>) -> io::Result<Response<Body>> {
        if request.method() != hyper::Method::POST {
            // The runtime asks for the size of the model's context window, which this server does not report.
            let mut response = Response::new(StreamBody::new(stream::empty().boxed()));
            *response.status_mut() = StatusCode::NOT_FOUND;
            return Ok(response);
        }
        let (fault, mut events) = self.plan(request).await?;
        let slot = self.slots.clone().acquire_owned().await.map_err(io::Error::other)?;
        sleep(Duration::from_millis(self.script.latency_ms.into())).await;
        let mut status = StatusCode::OK;
        match fault {
            Some(Fault::Hang) => std::future::pending().await,
            Some(Fault::RateLimit) => status = StatusCode::TOO_MANY_REQUESTS,
            Some(Fault::ServerError) => status = StatusCode::INTERNAL_SERVER_ERROR,
            Some(Fault::Cut) => events.truncate(2),
            Some(Fault::Garbage) | None => {}
        }
        let pace = Duration::from_millis(self.script.pace_ms.into());
        if status != StatusCode::OK {
            events = vec![r#"{"error":{"message":"a scripted fault"}}"#.to_owned()];
        } else if pace.is_zero() {
            events = vec![events.concat()];
        }
        let frames = stream::iter(events).enumerate().then(move |(index, event)| {
            // The slot is taken until the last piece has been sent.
            let _slot = &slot;
            async move {
                if index > 0 {
                    sleep(pace).await;
                }
                Ok(Frame::data(event.into()))
            }
        });
        let mut response = Response::new(StreamBody::new(frames.boxed()));
        *response.status_mut() = status;
        Ok(response)
    }

    /// Reads a request, and chooses its fault and the events of its answer. The request is dropped before the
    /// answer's delay begins, so thousands of waiting requests do not stay in memory.
    async fn plan(&self, request: Request<Incoming>) -> io::Result<(Option<Fault>, Vec<String>)> {
        let (head, body) = request.into_parts();
        let bytes =
            Limited::new(body, MAX_REQUEST_BYTES).collect().await.map_err(io::Error::other)?.to_bytes();
        let request: script::Request<'_> = serde_json::from_slice(&bytes)?;
        let purpose = head.headers.get("x-sedulo-purpose").map_or(&b"main"[..], |value| value.as_bytes());
        let mut rng = self.rng.lock().fork();
        let kinds = self.script.faults.iter().filter(|&&kind| kind != Fault::Garbage || purpose == b"judge");
        let fault = rng.choice(Vec::from_iter(kinds.copied())).filter(|_| rng.f64() < self.script.fault_rate);
        let answer = match purpose {
            _ if fault == Some(Fault::Garbage) => Answer::Text("Hard to say, really.".to_owned()),
            b"judge" => request.judge(self.turns),
            b"review" => request.review(&mut rng),
            _ => request.work(self.script.tool_calls),
        };
        Ok((fault, answer.events(bytes.len(), &mut rng)))
    }
}

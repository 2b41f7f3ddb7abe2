//! A model server on loopback. The test takes each request and decides when and how it is answered.

use std::collections::HashMap;
use std::ops::Deref;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;

use super::{Answer, soon};

/// A request that the server has received.
#[derive(Clone, Debug)]
pub struct Seen {
    pub path: String,
    pub headers: HashMap<String, String>,
    pub body: String,
    pub json: Value,
}

impl Seen {
    pub fn purpose(&self) -> &str {
        self.headers.get("x-sedulo-purpose").map_or("", String::as_str)
    }

    pub fn messages(&self) -> &[Value] {
        self.json["messages"].as_array().unwrap()
    }

    pub fn last_text(&self) -> &str {
        self.messages().last().unwrap()["content"].as_str().unwrap()
    }

    pub fn follows_tool(&self) -> bool {
        self.messages().last().unwrap()["role"] == "tool"
    }

    /// Asserts that every tool call has an id of its own, and is followed by its result.
    pub fn assert_calls_are_paired(&self) {
        let (mut open, mut ids) = (std::collections::VecDeque::new(), Vec::new());
        for message in self.messages() {
            if message["role"] == "tool" {
                assert_eq!(open.pop_front(), Some(&message["tool_call_id"]), "{}", self.body);
                continue;
            }
            assert!(open.is_empty(), "a call has no result: {}", self.body);
            for call in message["tool_calls"].as_array().into_iter().flatten() {
                assert!(!ids.contains(&&call["id"]), "an id repeats: {}", self.body);
                ids.push(&call["id"]);
                open.push_back(&call["id"]);
            }
        }
        assert!(open.is_empty(), "a call has no result: {}", self.body);
    }
}

/// A request that waits for its answer.
pub struct Exchange {
    seen: Seen,
    stream: TcpStream,
}

impl Deref for Exchange {
    type Target = Seen;

    fn deref(&self) -> &Seen {
        &self.seen
    }
}

impl Exchange {
    /// Sends the answer and leaves the response open.
    pub async fn begin(&mut self, answer: Answer) {
        let head = format!("HTTP/1.1 {} X\r\nconnection: close\r\n{}\r\n", answer.status, answer.headers);
        self.send(&[head.as_bytes(), &answer.body].concat()).await;
    }

    /// Returns whether the client is still there.
    pub async fn send(&mut self, bytes: &[u8]) -> bool {
        self.stream.write_all(bytes).await.is_ok()
    }

    pub async fn answer(mut self, answer: Answer) -> Seen {
        self.begin(answer).await;
        self.seen
    }

    /// Waits until the client has dropped the request.
    pub async fn abandoned(mut self) {
        assert_eq!(soon(self.stream.read(&mut [0])).await.unwrap_or(0), 0);
    }
}

type Script = Mutex<Option<Box<dyn FnMut(&Seen) -> Option<Answer> + Send>>>;

pub struct Server {
    pub url: String,
    waiting: tokio::sync::Mutex<mpsc::UnboundedReceiver<Exchange>>,
    script: Arc<Script>,
    log: Arc<Mutex<Vec<Seen>>>,
    pages: Arc<Mutex<HashMap<String, Value>>>,
}

impl Server {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (sender, waiting) = mpsc::unbounded_channel();
        let url = format!("http://{}/v1", listener.local_addr().unwrap());
        let server = Self {
            url,
            waiting: waiting.into(),
            script: Arc::default(),
            log: Arc::default(),
            pages: Arc::default(),
        };
        let (script, log, pages) = (server.script.clone(), server.log.clone(), server.pages.clone());
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let (script, log, pages, sender) =
                    (script.clone(), log.clone(), pages.clone(), sender.clone());
                tokio::spawn(async move {
                    let Some(exchange) = read_request(stream).await else { return };
                    log.lock().push(exchange.seen.clone());
                    let answer = if exchange.json.is_null() {
                        let page = pages.lock().get(&exchange.path).map(Value::to_string);
                        Some(page.map_or(Answer::error(404, "no such route"), |page| Answer::raw(200, page)))
                    } else {
                        script.lock().as_mut().and_then(|script| script(&exchange))
                    };
                    match answer {
                        Some(answer) => drop(exchange.answer(answer).await),
                        None => drop(sender.send(exchange)),
                    }
                });
            }
        });
        server
    }

    /// Answers `GET path` with this JSON. Any other `GET` gets 404, and none reaches a script.
    pub fn page(&self, path: &str, json: Value) {
        self.pages.lock().insert(path.to_owned(), json);
    }

    /// Answers every request from now on.
    pub fn always(&self, mut script: impl FnMut(&Seen) -> Answer + Send + 'static) {
        self.sometimes(move |seen| Some(script(seen)));
    }

    /// Requests that the script leaves unanswered wait for [`Server::next`].
    pub fn sometimes(&self, script: impl FnMut(&Seen) -> Option<Answer> + Send + 'static) {
        *self.script.lock() = Some(Box::new(script));
    }

    /// Gives these answers in order, whatever is asked.
    pub fn queue(&self, answers: impl IntoIterator<Item = Answer>) {
        let mut answers = Vec::from_iter(answers).into_iter();
        self.sometimes(move |_| answers.next());
    }

    /// Waits for the next unanswered request, and asserts that it has this purpose.
    pub async fn next(&self, purpose: &str) -> Exchange {
        let exchange = soon(self.waiting.lock().await.recv()).await.unwrap();
        assert_eq!(exchange.purpose(), purpose, "{}", exchange.body);
        exchange
    }

    pub async fn answer(&self, purpose: &str, answer: Answer) -> Seen {
        self.next(purpose).await.answer(answer).await
    }

    pub fn seen(&self, purpose: &str) -> Vec<Seen> {
        self.log.lock().iter().filter(|seen| seen.purpose() == purpose).cloned().collect()
    }
}

async fn read_request(mut stream: TcpStream) -> Option<Exchange> {
    let mut bytes = Vec::new();
    loop {
        if stream.read_buf(&mut bytes).await.ok()? == 0 {
            return None;
        }
        let mut slots = [httparse::EMPTY_HEADER; 32];
        let mut request = httparse::Request::new(&mut slots);
        let httparse::Status::Complete(start) = request.parse(&bytes).unwrap() else { continue };
        let headers = request
            .headers
            .iter()
            .map(|header| (header.name.to_lowercase(), String::from_utf8_lossy(header.value).into()));
        let headers: HashMap<String, String> = headers.collect();
        if request.method? == "GET" {
            let seen =
                Seen { path: request.path?.to_owned(), headers, body: String::new(), json: Value::Null };
            return Some(Exchange { seen, stream });
        } else if bytes.len() - start >= headers["content-length"].parse().unwrap() {
            let body = String::from_utf8(bytes[start..].to_vec()).unwrap();
            let json = serde_json::from_str(&body).unwrap_or_else(|cause| panic!("{cause}: {body}"));
            return Some(Exchange {
                seen: Seen { path: request.path?.to_owned(), headers, body, json },
                stream,
            });
        }
    }
}

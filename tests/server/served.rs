//! Starts `sedulo serve` for a test, and provides an HTTP client for it.

use std::ops::Deref;

use reqwest::Method;
use reqwest::header::HeaderMap;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::process::Command;

use crate::support::{Process, World, soon};

pub const OWNER: &str = "the-owners-own-token";
/// The path of the default profile, with which most routes begin.
pub const P: &str = "/v1/profiles/default";

/// A running server. It dereferences to a client that holds the owner's token.
pub struct Served {
    pub process: Process,
    owner: Client,
}

impl Deref for Served {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.owner
    }
}

impl World {
    /// Makes the command that starts a server. Each setting is written as `section.key=value`.
    pub fn serve_command(&self, settings: &[&str]) -> Command {
        let mut command = self.command(&["serve", "--listen", "127.0.0.1:0", "--json"]);
        command
            .env("SEDULO_LOG", "error")
            .env("SEDULO_SERVER__TOKEN", OWNER)
            .env("SEDULO_LEARNING__SCHEDULE", "on_request")
            .env_remove("SEDULO_LEARNING__REVIEW");
        for (key, value) in settings.iter().map(|setting| setting.split_once('=').unwrap()) {
            command.env(format!("SEDULO_{}", key.replace('.', "__").to_uppercase()), value);
        }
        command
    }

    pub async fn serve(&self, settings: &[&str]) -> Served {
        Served::start(&mut self.serve_command(settings)).await
    }

    /// Gives a path among the server's workspaces. `path` starts with a profile's name and then a workspace's name.
    pub fn served_folder(&self, path: &str) -> std::path::PathBuf {
        self.root.join("home-workspaces").join(path)
    }
}

impl Served {
    pub async fn start(command: &mut Command) -> Self {
        let mut process = Process::spawn(command);
        let url = process.until("listening").await["url"].as_str().unwrap().to_owned();
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        Self {
            process,
            owner: Client { url, http, headers: vec![("authorization", format!("Bearer {OWNER}"))] },
        }
    }
}

#[derive(Clone)]
pub struct Client {
    pub url: String,
    http: reqwest::Client,
    headers: Vec<(&'static str, String)>,
}

/// A response that has been read to its end.
#[derive(Debug)]
pub struct Got {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
}

impl Got {
    #[track_caller]
    pub fn is(self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.text);
        assert!(status < 400 || self.headers["content-type"] == "application/problem+json", "{self:?}");
        serde_json::from_str(&self.text).unwrap_or_default()
    }

    /// Parses the response as server-sent events, and gives the JSON of each.
    pub fn frames(&self) -> Vec<Value> {
        self.text.lines().filter_map(|line| serde_json::from_str(line.strip_prefix("data: ")?).ok()).collect()
    }
}

impl Client {
    pub fn with(&self, name: &'static str, value: &str) -> Self {
        let mut client = self.clone();
        client.headers.retain(|(known, _)| *known != name);
        client.headers.extend((!value.is_empty()).then(|| (name, value.to_owned())));
        client
    }

    pub fn with_token(&self, token: &str) -> Self {
        self.with("authorization", &format!("Bearer {token}"))
    }

    /// Gives a client whose token reaches only this profile.
    pub async fn member(&self, profile: &str) -> Self {
        self.with_token(
            self.post("/v1/tokens", json!({"profile": profile})).await.is(201)["token"].as_str().unwrap(),
        )
    }

    pub async fn try_begin(
        &self,
        method: Method,
        path: &str,
        body: String,
    ) -> reqwest::Result<reqwest::Response> {
        let request = self.http.request(method, format!("{}{path}", self.url)).body(body);
        soon(self.headers.iter().fold(request, |request, (name, value)| request.header(*name, value)).send())
            .await
    }

    pub async fn send(&self, method: Method, path: &str, body: impl ToString) -> Got {
        let response = self.try_begin(method, path, body.to_string()).await.unwrap();
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        Got { status, headers, text: soon(response.text()).await.unwrap() }
    }

    pub async fn get(&self, path: &str) -> Got {
        self.send(Method::GET, path, "").await
    }

    pub async fn post(&self, path: &str, body: Value) -> Got {
        self.send(Method::POST, path, body).await
    }

    pub async fn delete(&self, path: &str) -> Got {
        self.send(Method::DELETE, path, "").await
    }

    pub async fn items(&self, path: &str) -> Vec<Value> {
        self.get(path).await.is(200)["items"].as_array().unwrap().clone()
    }

    /// Opens a session, and gives its path.
    pub async fn open_in(&self, profile: &str) -> String {
        let sessions = format!("/v1/profiles/{profile}/sessions");
        format!("{sessions}/{}", self.post(&sessions, json!({})).await.is(201)["id"].as_str().unwrap())
    }

    pub async fn open(&self) -> String {
        self.open_in("default").await
    }

    pub async fn ask(&self, session: &str, text: &str) -> Value {
        self.post(&format!("{session}/messages"), json!({"text": text, "wait": true})).await.is(200)
    }

    pub async fn follow(&self, session: &str) -> Follower {
        let response =
            self.try_begin(Method::GET, &format!("{session}/events"), String::new()).await.unwrap();
        assert_eq!(response.status(), 200);
        Follower { response, unread: Vec::new(), seen: Vec::new() }
    }

    /// Opens a plain TCP connection to the server, and sends `text` on it.
    pub async fn connect(&self, text: &str) -> TcpStream {
        let mut stream = TcpStream::connect(self.url.trim_start_matches("http://")).await.unwrap();
        stream.write_all(text.as_bytes()).await.unwrap();
        stream
    }

    pub async fn metric(&self, name: &str) -> u64 {
        let page = self.get("/metrics").await.text;
        page.lines()
            .find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.parse().ok())
            .unwrap_or_else(|| panic!("{name}: {page}"))
    }
}

/// Reads everything that arrives until the server closes the connection.
pub async fn rest_of(mut stream: TcpStream) -> String {
    let mut bytes = Vec::new();
    let _ = soon(stream.read_to_end(&mut bytes)).await;
    String::from_utf8_lossy(&bytes).into_owned()
}

/// Polls until the condition holds. Use it only for a state that no event announces.
pub async fn until_true(mut holds: impl AsyncFnMut() -> bool) {
    soon(async {
        while !holds().await {
            tokio::time::sleep(std::time::Duration::from_millis(20)).await;
        }
    })
    .await;
}

/// Reads a session's stream of events.
pub struct Follower {
    response: reqwest::Response,
    unread: Vec<u8>,
    pub seen: Vec<Value>,
}

impl Follower {
    /// Gives the next event, or `None` once the stream has ended.
    pub async fn next(&mut self) -> Option<Value> {
        loop {
            let Some(end) = memchr::memmem::find(&self.unread, b"\n\n") else {
                self.unread.extend(self.response.chunk().await.ok()??);
                continue;
            };
            let frame = String::from_utf8(self.unread.drain(..end + 2).collect()).unwrap();
            let field = |name| frame.lines().find_map(|line| line.strip_prefix(name));
            if let Some(data) = field("data: ") {
                let event: Value = serde_json::from_str(data).unwrap();
                assert_eq!(event["cursor"].as_str(), field("id: "));
                self.seen.push(event.clone());
                return Some(event);
            }
        }
    }

    pub async fn until(&mut self, kind: &str) -> Value {
        soon(async {
            loop {
                match self.next().await {
                    Some(event) if event["type"] == kind => return event,
                    Some(_) => {}
                    None => panic!("no {kind} in {:#?}", self.seen),
                }
            }
        })
        .await
    }

    /// Gives the cursor and the type of each stored event that has been read so far.
    pub fn stored(&self) -> Vec<(String, String)> {
        self.seen
            .iter()
            .filter_map(|event| {
                Some((event["cursor"].as_str()?.to_owned(), event["type"].as_str()?.to_owned()))
            })
            .collect()
    }
}

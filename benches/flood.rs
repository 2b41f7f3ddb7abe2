//! Measures one profile's turn time, first alone and then while another profile floods the server. It fails if the 99th
//! percentile grows by more than half.
//!
//! The optional arguments are the path of the `sedulo` binary, and the number of turns for each session.

use std::collections::BTreeMap;
use std::error::Error;
use std::process::Stdio;
use std::time::{Duration, Instant};

use futures_util::future::{join_all, try_join_all};
use reqwest::Method;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::TcpStream;
use tokio::process::{Child, Command};
use tokio_util::sync::CancellationToken;

type Outcome<T> = Result<T, Box<dyn Error + Send + Sync>>;

const TARGET: f64 = 1.5;
const SESSIONS: usize = 20;
const TURNS: usize = 10;
/// This is more than the connections that one profile may have.
const FLOODING_CLIENTS: usize = 600;
const IDLE_CONNECTIONS: usize = 300;
/// The flood runs this long before the measuring starts, so that it has reached every limit.
const LEAD_TIME: Duration = Duration::from_secs(3);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(120);
const OWNER: &str = "a-token-for-the-benchmark";
const SCRIPT: &str = r#"{"latency_ms":200,"pace_ms":0,"tool_calls":10,"fault_rate":0,"faults":[],"seed":1}"#;

/// Sends requests to the routes under one address.
struct Client {
    http: reqwest::Client,
    base: String,
    token: String,
}

impl Client {
    fn new(base: String, token: &str) -> Outcome<Self> {
        let http =
            reqwest::Client::builder().no_proxy().tls_certs_only([]).timeout(REQUEST_TIMEOUT).build()?;
        Ok(Self { http, base, token: token.to_owned() })
    }

    async fn send(&self, method: Method, path: &str, body: Value) -> Outcome<(u16, Value)> {
        let request = self.http.request(method, format!("{}/{path}", self.base)).bearer_auth(&self.token);
        let response = request.body(body.to_string()).send().await?;
        Ok((response.status().as_u16(), serde_json::from_slice(&response.bytes().await?)?))
    }

    /// Sends a `POST` that must succeed, and gives one field of its answer.
    async fn post(&self, path: &str, body: Value, field: &str) -> Outcome<String> {
        let (status, answer) = self.send(Method::POST, path, body).await?;
        Ok(answer[field].as_str().ok_or_else(|| format!("{path} answered {status}: {answer}"))?.to_owned())
    }
}

/// Starts a process, and gives it together with the first line that it prints.
async fn start(command: &mut Command) -> Outcome<(Child, String)> {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true).spawn()?;
    let line = BufReader::new(child.stdout.as_mut().ok_or("no pipe")?).lines().next_line().await?;
    Ok((child, line.ok_or("it printed nothing")?))
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Outcome<()> {
    // Cargo adds the flag `--bench`.
    let mut arguments = std::env::args().skip(1).filter(|argument| !argument.starts_with("--"));
    let sedulo = arguments.next().unwrap_or_else(|| env!("CARGO_BIN_EXE_sedulo").to_owned());
    let turns = arguments.next().map_or(Ok(TURNS), |turns| turns.parse())?.max(1);

    let (_model, model_url) = start(Command::new(&sedulo).args(["load-server", "1", SCRIPT])).await?;
    let root = tempfile::tempdir()?;
    for profile in ["ann", "bob"] {
        let workspace = root.path().join(format!("home-workspaces/{profile}/default"));
        std::fs::create_dir_all(&workspace)?;
        std::fs::write(workspace.join("notes.txt"), "Build the small parts first. \n".repeat(68))?;
    }
    let mut serve = Command::new(&sedulo);
    serve.env_clear().args(["serve", "--json", "--listen", "127.0.0.1:0", "--base-url", &model_url]);
    serve.arg("--home").arg(root.path().join("home")).envs([
        ("SEDULO_LOG", "error"),
        ("SEDULO_SERVER__TOKEN", OWNER),
        ("SEDULO_LEARNING__ENABLED", "false"),
        ("SEDULO_COMPRESSION__ENABLED", "false"),
    ]);
    let (_server, listening) = start(&mut serve).await?;
    let url = serde_json::from_str::<Value>(&listening)?["url"].as_str().ok_or("no URL")?.to_owned();
    let owner = Client::new(format!("{url}/v1"), OWNER)?;
    let member = async |profile: &str| {
        let token = owner.post("tokens", json!({"profile": profile}), "token").await?;
        Client::new(format!("{url}/v1/profiles/{profile}"), &token)
    };
    let (ann, bob) = (member("ann").await?, member("bob").await?);

    println!("bob's turns  | count | p50 s | p99 s");
    let alone = measure("alone", &bob, turns).await?;
    let idle =
        try_join_all((0..IDLE_CONNECTIONS).map(|_| TcpStream::connect(url.trim_start_matches("http://"))));
    let _idle = idle.await?;
    let stop = CancellationToken::new();
    let stopped = stop.clone();
    // The flood has a thread of its own, so that it does not delay the client that measures.
    let flooding = std::thread::spawn(move || {
        let executor = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let clients = (0..FLOODING_CLIENTS).map(|client| flood(&ann, client, &stopped));
        Ok::<_, std::io::Error>(executor.block_on(join_all(clients)))
    });
    tokio::time::sleep(LEAD_TIME).await;
    let flooded = measure("in the flood", &bob, turns).await;
    stop.cancel();
    let mut answers = BTreeMap::<u16, usize>::new();
    for status in flooding.join().map_err(|_| "the flood panicked")??.into_iter().flatten() {
        *answers.entry(status).or_default() += 1;
    }
    println!("ann's requests by status, with 0 for no answer: {answers:?}");
    let ratio = flooded? / alone;
    println!("p99 in the flood is {ratio:.2} times p99 alone; the target is at most {TARGET}");
    if ratio <= TARGET { Ok(()) } else { Err("the target was missed".into()) }
}

/// Runs turns in several sessions at once, prints their times, and gives the 99th percentile in seconds.
async fn measure(label: &str, client: &Client, turns: usize) -> Outcome<f64> {
    let converse = async || -> Outcome<Vec<f64>> {
        let messages = format!("sessions/{}/messages", client.post("sessions", json!({}), "id").await?);
        let mut times = Vec::new();
        for _ in 0..turns {
            let began = Instant::now();
            let ending = client.post(&messages, json!({"text": "Go on.", "wait": true}), "ending").await?;
            (ending == "answered").then_some(()).ok_or("a turn failed")?;
            times.push(began.elapsed().as_secs_f64());
        }
        Ok(times)
    };
    let mut times = try_join_all((0..SESSIONS).map(|_| converse())).await?.concat();
    times.sort_by(f64::total_cmp);
    let [p50, p99] = [50, 99].map(|percent| times[(times.len() * percent).div_ceil(100) - 1]);
    println!("{label:12} | {:5} | {p50:5.2} | {p99:5.2}", times.len());
    Ok(p99)
}

/// Opens sessions, sends messages, writes memory and searches, with no pause and whatever the server answers. Gives the
/// status of each answer.
async fn flood(client: &Client, number: usize, stop: &CancellationToken) -> Vec<u16> {
    let (mut statuses, mut session) = (Vec::new(), None::<String>);
    for step in number.. {
        let (method, path, body) = match (&session, step % 8) {
            (None, _) | (_, 0) => (Method::POST, "sessions".to_owned(), json!({})),
            (_, 1) => {
                (Method::POST, "memory".to_owned(), json!({"target": "user", "text": format!("{step}")}))
            }
            (_, 2) => (Method::GET, "search?q=notes".to_owned(), json!({})),
            (Some(id), 3) => (Method::GET, format!("sessions/{id}/messages"), json!({})),
            (Some(id), _) => (Method::POST, format!("sessions/{id}/messages"), json!({"text": "Go on."})),
        };
        let Some(answered) = stop.run_until_cancelled(client.send(method, &path, body)).await else { break };
        let (status, answer) = answered.unwrap_or_default();
        if status == 201 {
            session = answer["id"].as_str().map(str::to_owned);
        }
        statuses.push(status);
    }
    statuses
}

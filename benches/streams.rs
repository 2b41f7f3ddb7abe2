//! Measures how 1,000 event streams affect a server's turn time and memory, when half of the streams are never read. It
//! runs only on Linux.

use std::error::Error;
use std::process::Stdio;
use std::time::Instant;

use futures_util::future::try_join_all;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpSocket;
use tokio::process::{Child, Command};

type Outcome<T> = Result<T, Box<dyn Error>>;

const SESSIONS: usize = 100;
const TOKEN: &str = "a-token-for-the-benchmark";
const SCRIPT: &str = r#"{"latency_ms":200,"pace_ms":0,"tool_calls":10,"fault_rate":0,"faults":[],"seed":1}"#;

/// Starts a process, and gives it together with the first line that it prints.
async fn start(command: &mut Command) -> Outcome<(Child, String)> {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true).spawn()?;
    let line = BufReader::new(child.stdout.as_mut().ok_or("no pipe")?).lines().next_line().await?;
    Ok((child, line.ok_or("it printed nothing")?))
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Outcome<()> {
    let sedulo = env!("CARGO_BIN_EXE_sedulo");
    let (_model, model_url) = start(Command::new(sedulo).args(["load-server", "1", SCRIPT])).await?;
    println!("streams | turns | mean turn s | server's peak MiB");
    for (streams, turns) in [(0, 10), (1000, 10), (0, 30), (1000, 30)] {
        let root = tempfile::tempdir()?;
        let workspace = root.path().join("home-workspaces/default/default");
        std::fs::create_dir_all(&workspace)?;
        std::fs::write(workspace.join("notes.txt"), "Build the small parts first. \n".repeat(68))?;
        let mut serve = Command::new(sedulo);
        serve.env_clear().args(["serve", "--json", "--listen", "127.0.0.1:0", "--base-url", &model_url]);
        serve.arg("--home").arg(root.path().join("home")).envs([
            ("SEDULO_LOG", "error"),
            ("SEDULO_SERVER__TOKEN", TOKEN),
            ("SEDULO_LEARNING__ENABLED", "false"),
            ("SEDULO_COMPRESSION__ENABLED", "false"),
            // A long timeout keeps the server from closing the streams that are never read.
            ("SEDULO_SERVER__CLIENT_TIMEOUT", "1h"),
        ]);
        let (server, listening) = start(&mut serve).await?;
        let seconds = drive(
            serde_json::from_str::<Value>(&listening)?["url"].as_str().ok_or("no URL")?,
            streams,
            turns,
        )
        .await?;
        let status = std::fs::read_to_string(format!("/proc/{}/status", server.id().ok_or("it has ended")?))?;
        let peak = status
            .lines()
            .find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next()?.parse::<u64>().ok());
        println!("{streams:7} | {turns:5} | {seconds:11.2} | {}", peak.ok_or("no VmHWM")? >> 10);
    }
    Ok(())
}

/// Opens the sessions and the streams, runs the turns, and gives the mean time of a turn in seconds.
async fn drive(url: &str, streams: usize, turns: u32) -> Outcome<f64> {
    let http = reqwest::Client::builder().no_proxy().build()?;
    let post = async |path: &str, body: Value| -> Outcome<Value> {
        let response =
            http.post(format!("{url}{path}")).bearer_auth(TOKEN).body(body.to_string()).send().await?;
        Ok(serde_json::from_slice(&response.error_for_status()?.bytes().await?)?)
    };
    let opened =
        try_join_all((0..SESSIONS).map(|_| post("/v1/profiles/default/sessions", json!({})))).await?;
    let sessions = Vec::from_iter(
        opened
            .iter()
            .map(|it| format!("/v1/profiles/default/sessions/{}", it["id"].as_str().unwrap_or_default())),
    );

    let mut unread = Vec::new();
    for (number, session) in sessions.iter().cycle().take(streams).enumerate() {
        let socket = TcpSocket::new_v4()?;
        let is_read = number < streams / 2;
        if !is_read {
            socket.set_recv_buffer_size(4096)?;
        }
        let mut stream = socket.connect(url.trim_start_matches("http://").parse()?).await?;
        let request = format!(
            "GET {session}/events HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer {TOKEN}\r\n\r\n"
        );
        stream.write_all(request.as_bytes()).await?;
        let mut stream = BufReader::new(stream);
        stream.fill_buf().await?.starts_with(b"HTTP/1.1 200").then_some(()).ok_or("a stream was refused")?;
        match is_read {
            true => {
                drop(tokio::spawn(async move { tokio::io::copy(&mut stream, &mut tokio::io::sink()).await }))
            }
            false => unread.push(stream),
        }
    }

    let began = Instant::now();
    let converse = async |session: &String| -> Outcome<f64> {
        for _ in 0..turns {
            let turn = post(&format!("{session}/messages"), json!({"text": "Go on.", "wait": true})).await?;
            turn.to_string().contains(r#""ending":"answered""#).then_some(()).ok_or("a turn failed")?;
        }
        Ok(began.elapsed().as_secs_f64() / f64::from(turns))
    };
    Ok(try_join_all(sessions.iter().map(converse)).await?.iter().sum::<f64>() / SESSIONS as f64)
}

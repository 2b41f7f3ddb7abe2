//! Carries the protocol's messages, one on each line. The crate's own transport would read a line of any length, and
//! would end the connection at one that is not UTF-8.

use std::io::{self, BufRead, Read};

use agent_client_protocol::{Agent, ConnectTo, ErrorCode, Lines};
use futures_util::{sink, stream};
use serde_json::json;
use tokio::sync::mpsc;

use crate::common::{output, stdout};

/// This leaves room for several pictures of the largest size, in base64.
const MAX_LINE_BYTES: usize = 64 << 20;

pub fn transport() -> io::Result<impl ConnectTo<Agent> + 'static> {
    let (sender, mut lines) = mpsc::channel(1);
    // A read from standard input cannot be cancelled, so this runs on a thread that nothing waits for.
    std::thread::Builder::new().spawn(move || read_lines(&sender))?;
    // The write blocks this thread while the editor does not read, so no further updates pile up.
    let outgoing = sink::unfold((), |(), line: String| async move {
        stdout::write(&(line + "\n"));
        Ok::<_, io::Error>(())
    });
    let incoming = stream::poll_fn(move |context| lines.poll_recv(context).map(|line| line.map(Ok)));
    Ok(Lines::new(outgoing, incoming))
}

fn read_lines(lines: &mpsc::Sender<String>) -> io::Result<()> {
    let mut input = io::stdin().lock();
    loop {
        let mut line = Vec::new();
        if input.by_ref().take(MAX_LINE_BYTES as u64).read_until(b'\n', &mut line)? == 0 {
            return Ok(());
        } else if line.len() == MAX_LINE_BYTES && !line.ends_with(b"\n") {
            input.skip_until(b'\n')?;
            refuse(&format!("the message is larger than {} MiB; attach less", MAX_LINE_BYTES >> 20));
            continue;
        }
        match String::from_utf8(line) {
            Ok(line) if line.trim().is_empty() => {}
            Ok(line) => lines.blocking_send(line).map_err(|_| io::ErrorKind::BrokenPipe)?,
            Err(_) => refuse("the message is not UTF-8; send JSON in UTF-8"),
        }
    }
}

/// Answers a line that cannot be read, and whose id is therefore unknown.
fn refuse(message: &str) {
    let error = json!({"code": ErrorCode::PARSE_ERROR.value(), "message": message});
    output::json(&json!({"jsonrpc": "2.0", "id": null, "error": error}));
}

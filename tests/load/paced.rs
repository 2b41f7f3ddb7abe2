//! A model server with known delays and token counts, which shares no code with the load tester's own.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::body::Body;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

pub const INPUT_TOKENS: u64 = 4000;
pub const CACHED_TOKENS: u64 = 1000;
/// The agent's reply has one token for each of these words.
pub const WORDS: [&str; 5] = ["One ", "two ", "three ", "four ", "five."];

/// The delays are in milliseconds.
#[derive(Clone, Copy, Default)]
pub struct Delays {
    pub first_token: u64,
    pub between_tokens: u64,
    pub judge: u64,
    /// The first this many of the agent's calls take a second longer.
    pub cold_calls: usize,
    pub refuses_reviews: bool,
}

pub struct Paced {
    pub url: String,
    /// When each of the agent's calls came, and its last message.
    pub calls: Arc<Mutex<Vec<(Instant, String)>>>,
}

impl Delays {
    pub async fn serve(self) -> Paced {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let paced =
            Paced { url: format!("http://{}/v1", listener.local_addr().unwrap()), calls: Arc::default() };
        let calls = paced.calls.clone();
        let answer =
            async move |headers: HeaderMap, Json(request): Json<Value>| match headers["x-sedulo-purpose"]
                .as_bytes()
            {
                b"main" => {
                    let text = request["messages"].as_array().unwrap().last().unwrap()["content"].to_string();
                    calls.lock().push((Instant::now(), text));
                    let cold = if calls.lock().len() <= self.cold_calls { 1000 } else { 0 };
                    reply(&WORDS, self.first_token + cold, self.between_tokens)
                }
                b"judge" => reply(&[r#"{"verdict": "done", "reason": "Met."}"#], self.judge, 0),
                _ if self.refuses_reviews => (StatusCode::UNAUTHORIZED, "no reviews here").into_response(),
                _ => reply(&["Nothing to save."], 0, 0),
            };
        let routes = axum::Router::new().route("/v1/chat/completions", axum::routing::post(answer));
        let listener = axum::serve::ListenerExt::tap_io(listener, |stream| stream.set_nodelay(true).unwrap());
        tokio::spawn(async move { axum::serve(listener, routes).await });
        paced
    }
}

/// The headers and an event with no token come at once, as they do from a real server.
fn reply(tokens: &[&str], first: u64, between: u64) -> Response {
    let delta = |delta: Value| json!({"choices": [{"delta": delta}]}).to_string();
    let usage = json!({"prompt_tokens": INPUT_TOKENS, "completion_tokens": tokens.len(),
        "prompt_tokens_details": {"cached_tokens": CACHED_TOKENS}});
    let mut events = vec![(0, delta(json!({"role": "assistant", "content": ""})))];
    let delays = [first].into_iter().chain(std::iter::repeat(between));
    events.extend(delays.zip(tokens.iter().map(|token| delta(json!({"content": token})))));
    events
        .push((0, json!({"choices": [{"delta": {}, "finish_reason": "stop"}], "usage": usage}).to_string()));
    events.push((0, "[DONE]".to_owned()));
    let frames = stream::iter(events).then(async |(delay, data)| {
        sleep(Duration::from_millis(delay)).await;
        Ok::<_, Infallible>(format!("data: {data}\n\n"))
    });
    Body::from_stream(frames).into_response()
}

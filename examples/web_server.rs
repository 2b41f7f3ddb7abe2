//! Serves many users from one web server. Each user has a profile, and so has separate memory and skills.
//!
//! Try it with `curl -d 'I prefer tabs.' http://127.0.0.1:3000/ann`.

use std::time::Duration;

use axum::Router;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::post;
use sedulo::{Error, Runtime};

/// Sends the text to the user's latest session, or to a new one if the user has none, and returns the answer.
async fn answer(runtime: &Runtime, user: &str, text: String) -> sedulo::Result<String> {
    // `profile` refuses any name that would not be safe in a path.
    let profile = runtime.profile(user)?;
    let session = match profile.sessions(None, 1).await?.pop() {
        Some(latest) => profile.resume_session(latest.id).await?,
        None => {
            let workspace = std::path::Path::new("workspaces").join(profile.name());
            std::fs::create_dir_all(&workspace).map_err(|cause| Error::System(cause.to_string()))?;
            profile.open_session(workspace).await?
        }
    };
    Ok(session.ask(text).await?.text)
}

/// Handles one request. A real server would take the user's name from its sign-in, and not from the path.
async fn chat(
    State(runtime): State<Runtime>,
    Path(user): Path<String>,
    text: String,
) -> (StatusCode, String) {
    match answer(&runtime, &user, text).await {
        Ok(text) => (StatusCode::OK, text),
        Err(error @ Error::InvalidInput(_)) => (StatusCode::BAD_REQUEST, error.to_string()),
        Err(error) => (StatusCode::SERVICE_UNAVAILABLE, error.to_string()),
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    // `serving` confines each user's commands to that user's workspace, and resumes unfinished work after a restart.
    let runtime = Runtime::builder().serving().build().await?;
    let app = Router::new().route("/{user}", post(chat)).with_state(runtime.clone());
    let listener = tokio::net::TcpListener::bind("127.0.0.1:3000").await?;
    axum::serve(listener, app).with_graceful_shutdown(async { drop(tokio::signal::ctrl_c().await) }).await?;
    Ok(runtime.shutdown(Duration::from_secs(20)).await?)
}

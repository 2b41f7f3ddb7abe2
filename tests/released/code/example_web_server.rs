//! Many users inside one web server, each with a profile and so with their own memory and skills.
//!
//! `curl -d 'I prefer tabs.' http://127.0.0.1:3000/ann`

use std::time::Duration;

use axum::Router;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::post;
use sedulo::{Error, Runtime};

/// Goes on with the user's latest conversation, or opens their first.
async fn answer(runtime: &Runtime, user: &str, text: String) -> sedulo::Result<String> {
    // This refuses any name that would not be safe in a path.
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

/// A real host takes the user from its own sign-in, not from the path.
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
    // Serving keeps each user's commands to their own workspace, and takes unfinished work up after a restart.
    let runtime = Runtime::builder().serving().build().await?;
    let app = Router::new().route("/{user}", post(chat)).with_state(runtime.clone());
    let listener = tokio::net::TcpListener::bind("127.0.0.1:3000").await?;
    axum::serve(listener, app).with_graceful_shutdown(async { drop(tokio::signal::ctrl_c().await) }).await?;
    Ok(runtime.shutdown(Duration::from_secs(20)).await?)
}

//! `sedulo acp`: an agent for editors, over the Agent Client Protocol on standard input and output.
//!
//! Everything here runs on one thread. `agent` takes the editor's requests, and each open session has a loop in
//! `session`, which runs its prompts and passes its events to `updates`.

mod agent;
mod calls;
mod content;
mod editor;
mod opening;
mod permission;
mod prompt;
mod session;
mod stdio;
mod updates;

use agent_client_protocol::v1::schema::{CancelNotification, ClientRequest};
use agent_client_protocol::{Agent, Error, ErrorCode, on_receive_notification, on_receive_request};
use sedulo::Profile;
use tokio::sync::mpsc;

use crate::common::exit::{Exit, Outcome};
use crate::common::flags::Global;
use crate::common::interrupt::Interrupts;
use crate::common::output;
use crate::common::runtime::with_profile;
use agent::Incoming;
use editor::Responder;

pub async fn run(global: &Global) -> Outcome {
    let serve_profile = async |_: &Global, profile: &Profile, ()| Ok(serve(Ok(profile.clone())).await);
    let failure = match with_profile(global, global.builder(), (), serve_profile).await {
        Ok(exit) => return Ok(exit),
        Err(failure) => failure,
    };
    // An editor shows the errors of its requests, but seldom what an agent wrote to standard error before it exited.
    let error = Error::new(ErrorCode::INTERNAL_ERROR, format!("sedulo cannot start: {}", failure.message()));
    let exit = failure.report();
    serve(Err(error)).await;
    Ok(exit)
}

/// Answers the editor until it closes standard input. With no profile, each request that needs one gets that error.
async fn serve(profile: Result<Profile, Error>) -> Exit {
    let (requests, incoming) = mpsc::channel(16);
    let cancels = requests.clone();
    let serving = async {
        let signals = Interrupts::catch().map_err(Error::into_internal_error)?;
        let transport = stdio::transport().map_err(Error::into_internal_error)?;
        Agent
            .v1()
            .on_receive_request(
                async move |request: ClientRequest, responder: Responder, _| {
                    let _ = requests.send(Incoming::Request(Box::new(request), responder)).await;
                    Ok(())
                },
                on_receive_request!(),
            )
            .on_receive_notification(
                async move |cancel: CancelNotification, _| {
                    let _ = cancels.send(Incoming::Cancel(cancel.session_id)).await;
                    Ok(())
                },
                on_receive_notification!(),
            )
            .connect_with(transport, async move |connection| {
                Ok(agent::run(profile, connection, incoming, signals).await)
            })
            .await
    };
    serving.await.unwrap_or_else(|error: Error| {
        output::error(&format!("the connection to the editor failed: {error}"));
        Exit::Failed
    })
}

//! `sedulo ask`: sends one message and prints the answer.

use std::path::PathBuf;

use clap::Args;
use sedulo::{Error, Profile};

use crate::common::exit::{Exit, Outcome};
use crate::common::flags::{Global, Place, read_images, text_or_input, words};
use crate::common::follow::{finish_reviews, follow};
use crate::common::screen::Screen;

#[derive(Args)]
pub struct AskArgs {
    /// The message to send, or `/SKILL ARGUMENTS`; `-` reads it from standard input
    #[arg(value_parser = words)]
    pub text: String,
    /// A PNG, JPEG, GIF or WebP picture to send with the message
    #[arg(long, value_name = "FILE")]
    pub image: Vec<PathBuf>,
    #[command(flatten)]
    pub place: Place,
}

pub async fn run(global: &Global, profile: &Profile, args: AskArgs) -> Outcome {
    let (text, images) = (text_or_input(&args.text)?, read_images(&args.image)?);
    super::mcp::ask_for_consent(profile, &args.place).await?;
    let session = args.place.session(profile).await?;
    let text = profile.skills().in_workspace(session.workspace()).invocation(&text).await?.unwrap_or(text);
    let (mut screen, mut events) = (Screen::for_answer(global.json), session.events());
    let turn =
        follow(&session, &mut events, &mut screen, async || session.send_with_images(text, images).await)
            .await?;
    if let Some(error) = turn.error {
        return Err(Error::from(error).into());
    }
    let exit = Exit::from(turn.ending);
    finish_reviews(exit, profile, &session, &mut events, &mut screen).await;
    Ok(exit)
}

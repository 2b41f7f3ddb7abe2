//! `sedulo ask`: sends one message and prints the answer.

use std::io::Read;
use std::path::{Path, PathBuf};

use clap::Args;
use sedulo::{AnswerSchema, Error, Profile};

use crate::common::exit::{Exit, Outcome};
use crate::common::flags::{Global, Place, read_images, text_or_input, words};
use crate::common::follow::{finish_reviews, follow};
use crate::common::screen::Screen;
use crate::common::workspace_file;

#[derive(Args)]
pub struct AskArgs {
    /// The message to send, or `/SKILL ARGUMENTS`; `-` reads it from standard input
    #[arg(value_parser = words)]
    pub text: String,
    /// A PNG, JPEG, GIF or WebP picture to send with the message
    #[arg(long, value_name = "FILE")]
    pub image: Vec<PathBuf>,
    /// A JSON Schema that the answer must match; only that JSON is printed
    #[arg(long, value_name = "FILE")]
    pub schema: Option<PathBuf>,
    #[command(flatten)]
    pub place: Place,
}

pub async fn run(global: &Global, profile: &Profile, args: AskArgs) -> Outcome {
    let (text, images) = (text_or_input(&args.text)?, read_images(&args.image)?);
    let schema = args.schema.as_deref().map(read_schema).transpose()?;
    super::mcp::ask_for_consent(profile, &args.place).await?;
    let session = args.place.session(profile).await?;
    let text = profile.skills().in_workspace(session.workspace()).invocation(&text).await?.unwrap_or(text);
    let is_structured = schema.is_some();
    let mut screen =
        if is_structured { Screen::for_output(global.json) } else { Screen::for_answer(global.json) };
    let send = async || match schema {
        Some(schema) => session.send_with_schema(text, images, schema).await,
        None => session.send_with_images(text, images).await,
    };
    let mut events = session.events();
    let turn = follow(&session, &mut events, &mut screen, send).await?;
    if let Some(error) = turn.error {
        return Err(Error::from(error).into());
    }
    let exit = match Exit::from(turn.ending) {
        // An answer that was cut off is still of use to a person, but not to a program.
        Exit::Done if is_structured && turn.output.is_none() => Exit::Failed,
        exit => exit,
    };
    finish_reviews(exit, profile, &session, &mut events, &mut screen).await;
    Ok(exit)
}

fn read_schema(path: &Path) -> sedulo::Result<AnswerSchema> {
    // White space does not count towards the library's limit, so a file may be larger than that.
    const MAX_FILE_BYTES: u64 = 1 << 20;
    let invalid = |cause: String| Error::InvalidInput(format!("{}: {cause}", path.display()));
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|cause| invalid(format!("the schema cannot be read: {cause}; check its path")))?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(invalid("the schema has over 1 MiB; make it smaller".to_owned()));
    }
    let text = workspace_file::text(&bytes).map_err(|cause| invalid(format!("{cause}; save it as UTF-8")))?;
    let json = serde_json::from_str(&text).map_err(|cause| {
        let line = text.lines().nth(cause.line().saturating_sub(1)).unwrap_or_default();
        let remedy = if line.is_ascii() {
            "correct it"
        } else {
            "look for curly quotes and pasted spaces in that line"
        };
        invalid(format!("the schema is not JSON: {cause}; {remedy}"))
    })?;
    AnswerSchema::new(json).map_err(|cause| invalid(cause.to_string()))
}

//! `sedulo tokens`: creates, lists and revokes the server tokens that reach only one profile.

use clap::Subcommand;
use sedulo::Runtime;

use crate::common::exit::{Exit, Outcome};
use crate::common::flags::Global;
use crate::common::output::{self, PLAIN, Stream};
use crate::server::tokens::Tokens;

#[derive(Subcommand)]
pub enum TokensCommand {
    /// Create a token that reaches only the profile named by --profile, and print it once
    Create {
        /// A note that says what the token is for
        #[arg(long, value_name = "TEXT", default_value = "")]
        label: String,
    },
    /// List the tokens of all profiles
    List,
    /// Revoke a token at once
    Revoke {
        /// The token's id, as `tokens list` shows it
        id: String,
    },
}

pub async fn run(global: &Global, runtime: &Runtime, command: TokensCommand) -> Outcome {
    let tokens = Tokens::of(runtime);
    match command {
        TokensCommand::Create { label } => {
            match tokens.issue(&runtime.profile(&global.profile)?, label).await? {
                issued if global.json => output::json(&issued),
                issued => Stream::Out.line(PLAIN, &issued.token),
            }
        }
        TokensCommand::List if global.json => output::json(&tokens.list().await?),
        TokensCommand::List => {
            for token in tokens.list().await? {
                let (day, label) = (token.created.strftime("%F"), output::brief(&token.label, 60));
                Stream::Out.line(PLAIN, &format!("{}  {day}  {}  {label}", token.id, token.profile));
            }
        }
        TokensCommand::Revoke { id } => {
            tokens.revoke(&id).await?;
            match global.json {
                true => output::json(&serde_json::json!({"revoked": id})),
                false => Stream::Out.line(PLAIN, &format!("Revoked {id}")),
            }
        }
    }
    Ok(Exit::Done)
}

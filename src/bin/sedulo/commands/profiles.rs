//! `sedulo profiles`: lists the profiles, and erases one.

use clap::Subcommand;
use sedulo::Runtime;

use crate::common::exit::{Exit, Failure, Outcome};
use crate::common::flags::Global;
use crate::common::output::{self, PLAIN, Stream};

#[derive(Subcommand)]
pub enum ProfilesCommand {
    /// List the profiles that have sessions, files or settings
    List,
    /// Erase a profile's sessions, memory, own skills and all else that is stored about it
    Erase {
        /// The profile's name
        name: String,
        /// Confirm the erasure, which cannot be undone
        #[arg(long)]
        yes: bool,
    },
}

pub async fn run(global: &Global, runtime: &Runtime, command: ProfilesCommand) -> Outcome {
    let names = runtime.profiles().await?;
    match command {
        ProfilesCommand::List if global.json => output::json(&names),
        ProfilesCommand::List => names.iter().for_each(|name| Stream::Out.line(PLAIN, name)),
        ProfilesCommand::Erase { name, yes } => {
            let profile = runtime.profile(&name)?;
            if !yes {
                return Err(Failure::usage(format!(
                    "this erases all sessions, memory and own skills of `{name}`, and cannot be undone; add --yes to do it"
                )));
            }
            // An unknown name is erased too, so that an erasure which failed near its end can be finished.
            profile.erase().await?;
            if !names.contains(&name) {
                output::warn(&format!(
                    "`{name}` had no sessions or files; `sedulo profiles list` shows the names"
                ));
            }
            if global.json {
                output::json(&serde_json::json!({"erased": name}));
            } else {
                Stream::Out.line(
                    PLAIN,
                    &format!("Erased `{name}`. Its workspaces and settings were left as they are."),
                );
            }
        }
    }
    Ok(Exit::Done)
}

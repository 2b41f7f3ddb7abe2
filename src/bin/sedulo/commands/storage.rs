//! `sedulo storage copy`: copies the stored data to another database or home.

use clap::Subcommand;
use sedulo::Runtime;

use crate::common::exit::{Exit, Outcome};
use crate::common::flags::{Global, words};
use crate::common::output::{self, PLAIN, Stream};

#[derive(Subcommand)]
pub enum StorageCommand {
    /// Copy all stored data, to move it or to back it up, and check the copy
    Copy {
        /// Where to copy to: an empty database, as postgres://…, or a folder for a new home
        #[arg(long, value_name = "URL|DIR", value_parser = words)]
        to: String,
    },
}

pub async fn run(global: &Global, runtime: &Runtime, StorageCommand::Copy { to }: StorageCommand) -> Outcome {
    let counts = runtime.copy_storage(&to).await?;
    if global.json {
        output::json(&serde_json::json!({"verified": true, "counts": counts}));
    } else {
        counts.iter().for_each(|(name, count)| {
            Stream::Out.line(PLAIN, &format!("{count:>9}  {}", name.replace('_', " ")))
        });
        Stream::Out.line(
            PLAIN,
            "The copy's counts and hashes match. Settings, workspaces and checkpoints were not copied.",
        );
    }
    Ok(Exit::Done)
}

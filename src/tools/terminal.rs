//! The tool `terminal`, which runs a shell command in the workspace.

use std::path::PathBuf;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Tool, ToolContext, ToolError, given};
use crate::workspace::{Purpose, Shell};

pub(super) struct Terminal;

#[derive(Deserialize, JsonSchema)]
pub(super) struct Args {
    command: String,
    /// Seconds
    timeout: Option<f64>,
    workdir: Option<String>,
    /// Leave it running, for a server or a long job; see process
    background: Option<bool>,
}

impl Tool for Terminal {
    const NAME: &str = "terminal";
    const DESCRIPTION: &str = "Run a command in a new shell in the workspace, with no input. \
        Whatever it starts ends with it. Keep temporary files in $TMPDIR.";
    const TOOLSET: &str = "terminal";
    type Args = Args;
    type Output = String;

    async fn call(&self, args: Args, context: &ToolContext) -> Result<String, ToolError> {
        let folder = match given(args.workdir) {
            Some(folder) => context.on_disk(move |context| Ok(existing_folder(&folder, context)?)).await?,
            None => context.workspace().to_owned(),
        };
        let asked = args.timeout.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        let timeout = asked.filter(|asked| !asked.is_zero()).unwrap_or(context.settings.terminal.timeout.0);
        let shell = Shell {
            folder: &folder,
            purpose: Purpose::Work,
            timeout,
            max_output_bytes: context.max_output_bytes,
            secrets: &context.secrets,
            commands: &context.commands,
        };
        if args.background == Some(true) {
            return Ok(format!(
                "Started {}",
                context.commands.processes.start(&shell, &args.command).await?.line()
            ));
        }
        let finished = shell.run(&args.command).await;
        if finished.succeeded { Ok(finished.report()) } else { Err(finished.report().into()) }
    }
}

fn existing_folder(workdir: &str, context: &ToolContext) -> Result<PathBuf, String> {
    Some(context.workspace.resolve(workdir)?).filter(|folder| folder.is_dir()).ok_or_else(|| {
        format!(
            "`workdir` must be a folder, and `{workdir}` is not one. Leave it out to run in the workspace"
        )
    })
}

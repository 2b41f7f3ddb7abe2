//! The file tools as a review has them. They take the usual arguments, but what they write is committed as a step of
//! the review's change.

use std::sync::Arc;

use serde::Deserialize;

use super::output::ToolOutput;
use super::patch::Patch;
use super::read_file::ReadFile;
use super::toolbox::{ErasedTool, Running, Toolbox};
use super::write_file::WriteFile;
use super::{Tool, ToolContext, ToolError};
use crate::base::error::Result;
use crate::base::text::Decoded;
use crate::learning::trials::is_secret;
use crate::library::Saved;
use crate::library::changes::FileEdits;
use crate::transcript::ToolSpec;
use crate::workspace::{HeldWrites, MAX_HELD_BYTES};

/// Returns the toolbox with a review's file tools in place of the usual ones.
pub(crate) fn with_recorded_writes(tools: &Toolbox) -> Result<Toolbox> {
    let all = [ReviewFileTool::Read, ReviewFileTool::Write, ReviewFileTool::Patch];
    let is_replaced = |spec: &&ToolSpec| all.iter().any(|tool| tool.usual().0 == spec.name);
    let kept = Vec::from_iter(tools.specs().iter().filter(|spec| !is_replaced(spec)).cloned());
    let offered = all.into_iter().filter(|tool| tools.specs().iter().any(|spec| spec.name == tool.usual().0));
    tools.offered_in(&kept).with(offered.map(|tool| Arc::new(tool) as Arc<dyn ErasedTool>).collect())
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum ReviewFileTool {
    Read,
    Write,
    Patch,
}

impl ReviewFileTool {
    /// The tool that does the work, with its name.
    fn usual(self) -> (&'static str, &'static dyn ErasedTool) {
        match self {
            Self::Read => (ReadFile::NAME, &ReadFile),
            Self::Write => (WriteFile::NAME, &WriteFile),
            Self::Patch => (Patch::NAME, &Patch),
        }
    }

    /// Runs the usual tool with its writes held back, and then saves them together.
    async fn write(self, arguments: &str, context: &ToolContext) -> Result<ToolOutput, ToolError> {
        let held = HeldWrites::default();
        let holding = ToolContext { workspace: context.workspace.holding_writes(&held), ..context.clone() };
        let output = self.usual().1.start(arguments, &holding)?.await?;
        let edits = std::mem::take(&mut *held.lock());
        for edit in &edits {
            let mut versions = edit.before.iter().chain(&edit.after).map(|file| &*file.bytes);
            let name = context.workspace.relative(edit.path.as_ref()).to_string_lossy();
            if versions.any(|bytes| {
                is_secret(&name, bytes) || context.secrets.appear_in(&String::from_utf8_lossy(bytes))
            }) {
                return Err(format!(
                    "nothing was changed: {name} may hold a secret, which a review's change would store"
                )
                .into());
            }
        }
        let edits = FileEdits { edits, are_whole: self == Self::Write };
        Ok(match context.stores.edit_files(context.writer.clone(), edits).await? {
            Saved::Proposal => Saved::WAITS.to_owned().into(),
            Saved::Change(_) | Saved::Nothing => output,
        })
    }
}

impl ErasedTool for ReviewFileTool {
    fn spec(&self) -> Result<ToolSpec> {
        self.usual().1.spec()
    }

    fn toolset(&self) -> &str {
        self.usual().1.toolset()
    }

    fn read_only(&self) -> bool {
        self.usual().1.read_only()
    }

    fn accepts(&self, arguments: &str) -> bool {
        self.usual().1.accepts(arguments)
    }

    fn start<'a>(&'a self, arguments: &str, context: &'a ToolContext) -> serde_json::Result<Running<'a>> {
        let usual = self.usual().1.start(arguments, context)?;
        if *self == Self::Read {
            return Ok(Box::pin(read(serde_json::from_str(arguments)?, usual, context)));
        }
        // That call was started only to check the arguments, and is dropped before it runs.
        let arguments = arguments.to_owned();
        Ok(Box::pin(async move { self.write(&arguments, context).await }))
    }
}

#[derive(Deserialize)]
struct Named {
    path: String,
}

/// Runs `read_file`, and notes which lines it showed. A file may be replaced only once all of them have been shown.
async fn read(
    Named { path }: Named,
    usual: Running<'_>,
    context: &ToolContext,
) -> Result<ToolOutput, ToolError> {
    // The file is read before it is shown, so an edit in between makes it count as changed.
    let earlier = context.on_disk(move |context| {
        let real = context.workspace.resolve(&path)?;
        Ok((context.workspace.read_at_most(&real, MAX_HELD_BYTES)?, real))
    });
    let (earlier, output) = (earlier.await, usual.await?);
    let Ok((file, real)) = earlier else { return Ok(output) };
    let (text, seen) = (Decoded::new(&file.bytes).text, &context.writer.seen);
    let numbers = output.text.lines().filter_map(|line| line.split_once('|')?.0.parse::<usize>().ok());
    let numbers = Vec::from_iter(numbers);
    let has_clipped_line = text.lines().any(|line| line.len() > context.max_output_bytes);
    if text.is_empty() {
        seen.note_whole(&real, &file.bytes);
    } else if let Some((first, last)) = numbers.first().zip(numbers.last()).filter(|_| !has_clipped_line) {
        let end = Some(*last).filter(|last| *last < text.lines().count());
        seen.note(&real, &file.bytes, first.saturating_sub(1), end);
    }
    Ok(output)
}

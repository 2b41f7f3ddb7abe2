//! The `read_file` tool, which shows a page of a text file, a picture, or the entries of a folder.

use std::borrow::Cow;
use std::fmt::Write;

use schemars::JsonSchema;
use serde::Deserialize;

use super::toolbox::ToolOutput;
use super::{Tool, ToolContext, ToolError};
use crate::base::text::{Decoded, clip};
use crate::transcript::Image;
use crate::workspace::Listing;

const DEFAULT_LINES: usize = 500;
const MAX_LINES: usize = 2000;
const DEFAULT_ENTRIES: usize = 200;
const MAX_ENTRIES: usize = 20_000;

pub(super) struct ReadFile;

#[derive(Deserialize, JsonSchema)]
pub(super) struct Args {
    path: String,
    /// First line, from 1
    offset: Option<usize>,
    /// Lines to show (500)
    limit: Option<usize>,
}

impl Tool for ReadFile {
    const NAME: &str = "read_file";
    const DESCRIPTION: &str = "Read a text file or a picture in the workspace, or list a folder. Each line is shown as NUMBER|text.";
    const TOOLSET: &str = "file";
    const READ_ONLY: bool = true;
    type Args = Args;
    type Output = ToolOutput;

    async fn call(&self, args: Args, context: &ToolContext) -> Result<ToolOutput, ToolError> {
        match context.workspace.read_cached(&args.path) {
            Some(bytes) => page(&args, &bytes, context),
            None => context.on_disk(move |context| read(&args, context)).await,
        }
    }
}

/// Reads the file from disk, or lists the path if it is a folder. This blocks.
fn read(args: &Args, context: &ToolContext) -> Result<ToolOutput, ToolError> {
    let workspace = &context.workspace;
    match workspace.read(&args.path) {
        Ok(bytes) => page(args, &bytes, context),
        Err(cause) => match workspace.resolve(&args.path) {
            Ok(real) if real.is_dir() => {
                let listing = workspace.list(&real, MAX_ENTRIES);
                Ok(folder_page(
                    args,
                    &listing.map_err(|cause| format!("cannot list `{}`: {cause}", args.path))?,
                    context.max_output_bytes,
                )
                .into())
            }
            _ => Err(workspace.with_likely_files(&args.path, cause).into()),
        },
    }
}

fn folder_page(args: &Args, Listing { names, is_partial }: &Listing, max_bytes: usize) -> String {
    let count = format!("{}{}", if *is_partial { "over " } else { "" }, names.len());
    let mut page = format!("`{}` is not a file: it is a folder. Entries: {count}\n", args.path);
    let limit = args.limit.filter(|limit| *limit > 0).unwrap_or(DEFAULT_ENTRIES);
    for (shown, (number, name)) in
        (1..).zip(names).skip(args.offset.unwrap_or(1).saturating_sub(1)).enumerate()
    {
        if shown == limit || (shown > 0 && page.len() + name.len() > max_bytes) {
            return format!("{page}[Continue with offset {number}.]");
        }
        page.extend([&name.replace(char::is_control, "?"), "\n"]);
    }
    page
}

/// Returns a picture whole, or the lines of a text file that `args` asks for, with their numbers.
fn page(args: &Args, bytes: &[u8], context: &ToolContext) -> Result<ToolOutput, ToolError> {
    if Image::media_type_of(bytes).is_some() {
        let image = Image::new(&args.path, bytes)?;
        return Ok(ToolOutput { text: format!("The image {image}."), images: vec![image] });
    }
    let text = Decoded::new(bytes).text;
    if text.contains('\0') {
        return Err(format!(
            "`{}` is a binary file of {} bytes; use terminal for it",
            args.path,
            bytes.len()
        )
        .into());
    } else if text.is_empty() {
        return Ok("(empty file)".to_owned().into());
    }
    context.secrets.learn(args.path.as_ref(), &text);
    let first = args.offset.unwrap_or(1).max(1);
    let limit = args.limit.filter(|limit| *limit > 0).unwrap_or(DEFAULT_LINES).min(MAX_LINES);
    let mut page = String::with_capacity(text.len().min(context.max_output_bytes) * 9 / 8);
    for (index, line) in text.lines().enumerate().skip(first - 1) {
        let line = if line.len() > context.max_output_bytes {
            Cow::Owned(clip(&context.secrets.redact(line.to_owned()), context.max_output_bytes).into_owned())
        } else {
            Cow::Borrowed(line)
        };
        let (number, shown) = (index + 1, index + 1 - first);
        if shown == limit || (shown > 0 && page.len() + line.len() > context.max_output_bytes) {
            write!(page, "[The file has {} lines. Continue with offset {number}.]", text.lines().count())?;
            break;
        }
        writeln!(page, "{number}|{line}")?;
    }
    if page.is_empty() {
        return Err(
            format!("offset {first} is past the end: the file has {} lines", text.lines().count()).into()
        );
    }
    Ok(page.into())
}

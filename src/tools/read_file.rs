//! The `read_file` tool, which shows a page of a text file, a picture, or the entries of a folder.

use std::fmt::Write;
use std::io::{self, Read};

use schemars::JsonSchema;
use serde::Deserialize;

use super::output::ToolOutput;
use super::text_page::{PIECE_BYTES, TextPage};
use super::{Tool, ToolContext, ToolError};
use crate::base::edit::{EMPTY_FILE, MALFORMED_NOTE};
use crate::transcript::Image;
use crate::workspace::{FileRead, Listing};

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
            Some(file) => page(&args, file, io::empty(), context),
            None => context.on_disk(move |context| read(&args, context)).await,
        }
    }
}

/// Reads the file from disk, or lists the path if it is a folder. This blocks.
fn read(args: &Args, context: &ToolContext) -> Result<ToolOutput, ToolError> {
    let workspace = &context.workspace;
    match workspace.read_start(&args.path, PIECE_BYTES as u64) {
        Ok((file, rest)) => page(args, file, rest, context),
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
fn page(
    args: &Args,
    mut file: FileRead,
    rest: impl Read,
    context: &ToolContext,
) -> Result<ToolOutput, ToolError> {
    let path = &args.path;
    let failed = |cause: io::Error| format!("cannot read `{path}`: {cause}");
    if Image::media_type_of(&file.bytes).is_some() {
        // That much is enough to refuse a picture that is too large.
        rest.take(Image::MAX_BYTES as u64).read_to_end(&mut file.bytes).map_err(failed)?;
        let image = Image::new(path, file.bytes)?;
        return Ok(ToolOutput { text: format!("The image {image}."), images: vec![image] });
    }
    let first = args.offset.unwrap_or(1).max(1);
    let limit = args.limit.filter(|limit| *limit > 0).unwrap_or(DEFAULT_LINES).min(MAX_LINES);
    let wanted = first - 1..(first - 1).saturating_add(limit);
    let mut page = TextPage::new(path.as_ref(), &context.secrets, wanted, context.max_output_bytes);
    page.read(&file.bytes, rest).map_err(failed)?;
    let TextPage { mut text, mut lines, count, is_binary, is_malformed, .. } = page;
    if is_binary {
        return Err(format!(
            "`{path}` is a binary file of {} bytes; use terminal for it",
            file.metadata.len()
        )
        .into());
    } else if count == 0 {
        (text, lines) = (EMPTY_FILE.to_owned(), 0..0);
    } else if first > count {
        return Err(format!("offset {first} is past the end: the file has {count} lines").into());
    }
    if is_malformed {
        writeln!(text, "{MALFORMED_NOTE}")?;
    }
    if lines.end < count {
        write!(text, "[The file has {count} lines. Continue with offset {}.]", lines.end + 1)?;
    } else {
        lines.end = usize::MAX;
    }
    context.known_files.note_read(&context.workspace, &file, lines, is_malformed);
    Ok(text.into())
}

//! Prints what a session changed in its workspace, and what a rewind did.

use clap::Parser;
use sedulo::{Diff, Error, FileChange, Result, Rewind, RewindTo};

use super::output::{self, PLAIN, Stream, count, word};
use super::typed::parse_flags;

/// How many files are listed for a person. The JSON has them all.
const MAX_LISTED: usize = 50;

/// The flags that choose the moment to which a rewind goes.
#[derive(clap::Args)]
#[group(multiple = false)]
pub struct Moment {
    /// Go back to the end of this turn [default: 0, which is before the first]
    #[arg(long, value_name = "N")]
    pub to: Option<u32>,
    /// Take back the latest rewind
    #[arg(long)]
    undo: bool,
    /// Go back to the files that an earlier rewind saved under this number
    #[arg(long, value_name = "N")]
    saved: Option<u32>,
}

impl Moment {
    pub fn target(&self) -> RewindTo {
        match self.saved {
            _ if self.undo => RewindTo::Undo,
            Some(number) => RewindTo::Saved(number),
            None => RewindTo::Turn(self.to.unwrap_or(0)),
        }
    }
}

#[derive(Parser)]
#[command(name = "/diff", no_binary_name = true, disable_help_flag = true)]
struct DiffFlags {
    number: Option<u32>,
    #[arg(long, conflicts_with = "number")]
    turn: Option<u32>,
}

#[derive(Parser)]
#[command(name = "/rewind", no_binary_name = true, disable_help_flag = true)]
struct RewindFlags {
    #[arg(conflicts_with_all = ["to", "undo", "saved"])]
    number: Option<u32>,
    #[command(flatten)]
    moment: Moment,
}

/// Parses what follows `/diff`.
pub fn turn_to_diff(text: &str) -> Result<Option<u32>> {
    let DiffFlags { number, turn } = parse_flags(text).map_err(Error::InvalidInput)?;
    Ok(number.or(turn))
}

/// Parses what follows `/rewind`.
pub fn rewind_target(text: &str) -> Result<RewindTo> {
    let RewindFlags { number, moment } = parse_flags(text).map_err(Error::InvalidInput)?;
    Ok(number.map_or(moment.target(), RewindTo::Turn))
}

/// Prints only the unified diff on standard output, so that it can be piped to `git apply`.
pub fn print_diff(diff: &Diff) {
    output::verbatim(&diff.diff);
    diff.warnings.iter().for_each(|warning| output::warn(warning));
    if diff.files.is_empty() {
        Stream::Err.line(PLAIN, "No files were changed.");
    }
}

pub fn print_files(files: &[FileChange]) {
    file_lines(files).for_each(|line| Stream::Out.line(PLAIN, &line));
}

pub fn file_lines(files: &[FileChange]) -> impl Iterator<Item = String> {
    let line = |file: &FileChange| format!("{:8}  {}", word(&file.change), file.path.replace('\n', "\\n"));
    let more = (files.len() > MAX_LISTED).then(|| format!("and {} more", files.len() - MAX_LISTED));
    files.iter().take(MAX_LISTED).map(line).chain(more)
}

/// `command` is how the user asks for a rewind of this session, such as `sedulo sessions rewind ID`.
pub fn print_rewind(rewind: &Rewind, command: &str) {
    print_files(&rewind.files);
    rewind.warnings.iter().for_each(|warning| output::warn(warning));
    Stream::Out.line(PLAIN, &rewind_summary(rewind, command));
}

pub fn rewind_summary(rewind: &Rewind, command: &str) -> String {
    match rewind.saved {
        None => "There was nothing to rewind.".to_owned(),
        Some(number) => format!(
            "Rewound {}. What was there is saved, with any changes of your own.\n\
             To take this back: {command} --undo (or, after further rewinds, --saved {number})",
            count(rewind.files.len() as u64, "file")
        ),
    }
}

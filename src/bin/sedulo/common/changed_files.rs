//! Prints what a session changed in its workspace, and what a rewind did.

use sedulo::{Diff, FileChange, Rewind, RewindTo};

use super::output::{self, PLAIN, Stream, count, word};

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

/// Prints only the unified diff on standard output, so that it can be piped to `git apply`.
pub fn print_diff(diff: &Diff) {
    output::verbatim(&diff.diff);
    diff.warnings.iter().for_each(|warning| output::warn(warning));
    if diff.files.is_empty() {
        Stream::Err.line(PLAIN, "No files were changed.");
    }
}

pub fn print_files(files: &[FileChange]) {
    for FileChange { path, change, .. } in files.iter().take(MAX_LISTED) {
        Stream::Out.line(PLAIN, &format!("{:8}  {}", word(change), path.replace('\n', "\\n")));
    }
    if files.len() > MAX_LISTED {
        Stream::Out.line(PLAIN, &format!("and {} more", files.len() - MAX_LISTED));
    }
}

/// `command` is how the user asks for a rewind of this session, such as `sedulo sessions rewind ID`.
pub fn print_rewind(rewind: &Rewind, command: &str) {
    print_files(&rewind.files);
    rewind.warnings.iter().for_each(|warning| output::warn(warning));
    let summary = match rewind.saved {
        None => "There was nothing to rewind.".to_owned(),
        Some(number) => format!(
            "Rewound {}. What was there is saved, with any changes of your own.\n\
             To take this back: {command} --undo (or, after further rewinds, --saved {number})",
            count(rewind.files.len() as u64, "file")
        ),
    };
    Stream::Out.line(PLAIN, &summary);
}

//! The chat's `/diff` and `/rewind` commands.

use clap::Parser;
use sedulo::{Error, Result, RewindTo};

use super::commands::{Call, Then, parse_flags};
use crate::common::changed_files::{Moment, print_diff, print_rewind};
use crate::common::output::{self, BAD, BOLD, DIM, GOOD, PLAIN, Stream};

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

pub async fn diff(Call { session, text, .. }: Call) -> Result<Then> {
    let DiffFlags { number, turn } = parse_flags(&text).map_err(Error::InvalidInput)?;
    let diff = session.diff(number.or(turn)).await?;
    if diff.files.is_empty() || !Stream::Out.is_terminal() {
        print_diff(&diff);
        return Ok(Then::Nothing);
    }
    for line in diff.diff.lines() {
        let styles = [("diff ", BOLD), ("+++", BOLD), ("---", BOLD), ("@@", DIM), ("+", GOOD), ("-", BAD)];
        Stream::Out
            .line(styles.iter().find(|(start, _)| line.starts_with(start)).map_or(PLAIN, |it| it.1), line);
    }
    diff.warnings.iter().for_each(|warning| output::warn(warning));
    Ok(Then::Nothing)
}

pub async fn rewind(Call { session, text, .. }: Call) -> Result<Then> {
    let RewindFlags { number, moment } = parse_flags(&text).map_err(Error::InvalidInput)?;
    print_rewind(&session.rewind(number.map_or(moment.target(), RewindTo::Turn)).await?, "/rewind");
    Ok(Then::Nothing)
}

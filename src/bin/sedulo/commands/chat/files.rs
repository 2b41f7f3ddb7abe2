//! The chat's `/diff` and `/rewind` commands.

use sedulo::Result;

use super::commands::{Call, Then};
use crate::common::changed_files::{print_diff, print_rewind, rewind_target, turn_to_diff};
use crate::common::output::{self, BAD, BOLD, DIM, GOOD, PLAIN, Stream};

pub async fn diff(Call { session, text, .. }: Call) -> Result<Then> {
    let diff = session.diff(turn_to_diff(&text)?).await?;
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
    print_rewind(&session.rewind(rewind_target(&text)?).await?, "/rewind");
    Ok(Then::Nothing)
}

//! Keeps a turn going until its answer matches the schema that came with its message.

use std::rc::Rc;

use super::live_session::LiveSession;
use crate::actors::shared::history::History;
use crate::actors::shared::tool_loop::ToolLoop;
use crate::base::error::Result;
use crate::base::text::one_line;
use crate::events::EventKind;
use crate::journal::TurnEnd;
use crate::prompts;
use crate::transcript::{Message, TurnEnding};
use crate::workspace::blocking;

/// How often the model is shown what is wrong with its answer before the turn ends without one.
const MAX_CORRECTIONS: u32 = 2;

/// Runs the open turn. If it has no schema, this only runs the tool loop.
pub(super) async fn run_turn(tool_loop: &ToolLoop<'_>, session: &Rc<LiveSession>) -> Result<TurnEnd> {
    let mut corrections = 0..MAX_CORRECTIONS;
    loop {
        let end = tool_loop.run(session).await?;
        let schema = session.machine().state().answer_schema.clone();
        let (Some(schema), TurnEnd::Ended(TurnEnding::Answered)) = (schema, &end) else { return Ok(end) };
        let answer = session.machine().state().answer.clone();
        let Err(fault) = blocking(move || schema.read(&answer)).await else { return Ok(end) };
        let message = format!("the answer cannot be used, because {}", one_line(&fault, 400));
        session.entry.publish(|| EventKind::Warning { message });
        if corrections.next().is_none() {
            return Ok(TurnEnd::Ended(TurnEnding::InvalidAnswer));
        }
        session.add(Message::from_runtime(prompts::answer::correction(&fault)));
    }
}

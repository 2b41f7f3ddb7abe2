//! Shows the agent's plan to a model.

use crate::base::text::{clip, one_line};
use crate::goal::{Todo, TodoStatus};

/// A longer plan is shown without its finished steps.
const MAX_WHOLE_BYTES: usize = 2 << 10;
const MAX_BYTES: usize = 8 << 10;

/// Gives a paragraph with the plan, or nothing if there is none.
pub(crate) fn plan(todos: &[Todo]) -> String {
    let line = |step: &Todo| {
        let status = match step.status {
            TodoStatus::Pending => "pending",
            TodoStatus::InProgress => "in_progress",
            TodoStatus::Completed => "completed",
            TodoStatus::Cancelled => "cancelled",
        };
        let colon = if step.id.is_empty() { "" } else { ": " };
        format!("\n- [{status}] {}{colon}{}", one_line(&step.id, 40), one_line(&step.content, 1000))
    };
    let whole = String::from_iter(todos.iter().map(line));
    if whole.is_empty() {
        return whole;
    } else if whole.len() <= MAX_WHOLE_BYTES {
        return format!("\n\nThe agent's plan:{whole}");
    }
    let (open, finished): (Vec<_>, Vec<_>) = todos.iter().partition(|step| step.is_open());
    let open = String::from_iter(open.into_iter().map(line));
    format!("\n\nThe agent's plan, without its {} finished steps:{}", finished.len(), clip(&open, MAX_BYTES))
}

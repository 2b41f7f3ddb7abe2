//! The messages that ask for a structured answer.

use super::fill;
use crate::transcript::AnswerSchema;

/// Goes before the user's message, in the same turn. The system prompt and the tools stay as they are.
pub(super) fn request(schema: &AnswerSchema) -> String {
    fill(include_str!("answer_request.md"), &[("schema", &schema.to_string())])
}

/// The paragraph of a goal's contract that gives its schema.
pub(super) fn in_contract(schema: &AnswerSchema) -> String {
    fill(include_str!("goal_answer.md"), &[("schema", &schema.to_string())])
}

/// Says why an answer cannot be used, and asks for another.
pub(crate) fn correction(fault: &str) -> String {
    fill(include_str!("answer_correction.md"), &[("fault", fault)])
}

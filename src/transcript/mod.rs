//! The parts of a conversation: messages, turns, token usage and the compacted view. Nothing here does I/O or reads
//! the clock.

mod answer_schema;
mod effort;
mod image;
mod message;
mod model_choice;
mod purpose;
mod reasoning;
mod turn;
mod usage;
mod view;

pub use answer_schema::AnswerSchema;
pub(crate) use answer_schema::json_in;
pub use effort::Effort;
pub use image::Image;
pub(crate) use image::Unseen;
pub use message::{Author, Message, Reply, ToolCall, ToolResult, ToolSpec};
pub(crate) use message::{BYTES_PER_TOKEN, Prefix};
pub use model_choice::ModelChoice;
pub use purpose::Purpose;
pub(crate) use reasoning::{OutputItem, Reasoning, ReasoningField};
pub(crate) use turn::seconds;
pub use turn::{SessionUsage, Turn, TurnEnding};
pub use usage::Usage;
pub(crate) use view::View;

/// The largest message that a user or host may send, in bytes.
pub(crate) const MAX_MESSAGE_BYTES: usize = 4 << 20;

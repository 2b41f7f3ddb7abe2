//! What a conversation is made of. Plain data: no I/O, no clock, no actors.

mod failure;
mod message;
mod turn;
mod view;

pub use failure::{ModelError, ModelErrorKind};
pub use message::{Author, Message, Reply, ToolCall, ToolResult, ToolSpec, Usage};
pub(crate) use message::{Prefix, Reasoning, ReasoningField};
pub(crate) use turn::seconds;
pub use turn::{SessionUsage, Turn, TurnEnding};
pub(crate) use view::View;

/// The largest message that a user or host may send.
pub(crate) const MAX_MESSAGE_BYTES: usize = 4 << 20;

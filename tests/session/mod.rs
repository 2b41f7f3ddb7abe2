//! Tests a session's turns, its storage and its recovery.

mod compaction;
mod crashes;
mod dates;
mod delegation;
mod fairness;
mod runtime;
mod search;
mod standing_texts;
mod steering;
mod system_prompt;
mod tool_loop;

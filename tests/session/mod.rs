//! A session's turns, storage and recovery.

mod compaction;
mod crashes;
mod dates;
mod delegation;
mod runtime;
mod search;
mod system_prompt;
mod tool_loop;

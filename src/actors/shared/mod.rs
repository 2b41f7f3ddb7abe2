//! What the actors share: their messages, the state of profiles and sessions, the tool loop and trials.
//!
//! Nothing here names an actor. Shared state reaches one through a `Recipient` of a message.

pub(crate) mod background;
mod correction;
pub(crate) mod deadline;
pub(crate) mod delivery;
pub(crate) mod disk_work;
pub(crate) mod feed;
pub(crate) mod forwarding;
pub(crate) mod history;
pub(crate) mod inbox;
pub(crate) mod known_texts;
pub(crate) mod messages;
pub(crate) mod opening;
pub(crate) mod profile_state;
pub(crate) mod recipients;
pub(crate) mod repeats;
mod rounds;
pub(crate) mod services;
pub(crate) mod session_entry;
pub(crate) mod session_limiter;
mod session_model;
pub(crate) mod session_tree;
pub(crate) mod standing_sources;
pub(crate) mod stored_conversation;
mod surroundings;
pub(crate) mod tool_loop;
pub(crate) mod trials;
pub(crate) mod worker;
pub(crate) mod written_calls;

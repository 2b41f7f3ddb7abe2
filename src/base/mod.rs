//! Errors, ids, the clock, secrets and text helpers. This folder imports nothing else of ours.

pub(crate) mod clock;
pub(crate) mod edit;
pub(crate) mod error;
#[macro_use]
pub(crate) mod id;
pub(crate) mod model_error;
pub(crate) mod secrets;
pub(crate) mod text;
pub(crate) mod timeout;

//! Errors, ids, the clock, secrets and text helpers. This folder imports nothing else of ours.

pub(crate) mod clock;
pub(crate) mod disk_threads;
pub(crate) mod edit;
pub(crate) mod error;
pub(crate) mod fair_semaphore;
pub(crate) mod id;
#[macro_use]
mod id_text;
pub(crate) mod loopback;
pub(crate) mod metadata;
pub(crate) mod misnamed;
pub(crate) mod model_error;
pub(crate) mod programs;
pub(crate) mod secrets;
pub(crate) mod text;
pub(crate) mod timeout;
pub(crate) mod wait_total;

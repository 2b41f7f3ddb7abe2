//! Tests how the runtime talks to model servers, over real HTTP.

mod cost;
mod effort;
mod errors;
mod gateways;
mod histories;
pub mod images;
mod key_owners;
mod keys;
mod overrides;
mod rate_limits;
mod reasoning;
mod repeats;
mod responses;
mod servers;
mod timeouts;
mod windows;
mod written_calls;

//! Models and their servers, over real HTTP.

mod cost;
mod effort;
mod errors;
mod gateways;
mod histories;
mod images;
mod rate_limits;
mod reasoning;
mod repeats;
mod responses;
mod timeouts;
mod windows;
mod written_calls;

//! Tests `sedulo serve` as its clients see it.

mod access;
mod api;
mod chat;
mod clients;
mod events;
mod limits;
mod page;
mod provider_data;
mod requests;
mod restarts;
mod retries;
pub mod served;

//! Tests `sedulo serve` as its clients see it.

mod access;
mod api;
mod chat;
mod clients;
mod events;
mod limits;
mod requests;
mod restarts;
pub mod served;

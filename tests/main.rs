//! Every integration test, in one binary. Only the model is scripted: files, processes, HTTP and SQLite are real.

#[cfg(feature = "acp")]
mod acp;
mod approvals;
mod chat;
mod checkpoints;
mod cli;
mod curator;
mod eval;
#[cfg(feature = "server")]
mod formats;
mod goal;
mod host;
#[cfg(feature = "server")]
mod interface;
mod layers;
mod learning;
mod load;
mod manual;
mod model;
#[cfg(all(feature = "postgres", feature = "server"))]
mod postgres;
#[cfg(target_os = "linux")]
mod power_cuts;
mod project;
mod released;
#[cfg(target_os = "linux")]
mod sandbox;
mod secrets;
#[cfg(feature = "server")]
mod server;
mod session;
#[cfg(feature = "server")]
mod sqlite_only;
#[cfg(all(target_os = "linux", feature = "server"))]
mod storage;
mod support;
mod tools;
mod trials;

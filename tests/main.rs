//! Every integration test, in one binary. Only the model is scripted: files, processes, HTTP and SQLite are real.

mod changes;
mod chat;
mod cli;
mod compaction;
mod consolidation;
mod crashes;
mod curator;
mod curator_properties;
mod curator_schedule;
mod dates;
mod delegation;
mod doctor;
mod file_tools;
mod forks;
#[cfg(feature = "server")]
mod formats;
mod goal_liveness;
mod goal_proof;
mod goal_stopping;
mod hermes_import;
#[cfg(feature = "server")]
mod interface;
mod keys;
mod layers;
mod load;
#[cfg(feature = "mcp")]
mod mcp;
mod memory;
mod model;
mod models;
mod outages;
mod patching;
#[cfg(all(feature = "postgres", feature = "server"))]
mod postgres;
mod processes;
mod proposals;
mod recall;
mod review_supervision;
mod reviews;
mod runtime;
mod sandbox;
#[cfg(feature = "server")]
mod server;
mod settings;
mod skill_files;
mod skill_tools;
mod sloppy_calls;
mod support;
mod system_prompt;
mod terminal;
mod time;
mod tool_loop;
mod trials;

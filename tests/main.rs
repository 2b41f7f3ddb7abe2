//! Every integration test, in one binary. Only the model is scripted: files, processes, HTTP and SQLite are real.

mod cli;
mod crashes;
mod file_tools;
mod goal_liveness;
mod goal_proof;
mod goal_stopping;
mod keys;
mod models;
mod runtime;
mod settings;
mod support;
mod terminal;
mod tool_loop;

//! Every integration test, in one binary. Only the model is scripted: files, processes, HTTP and SQLite are real.

mod changes;
mod cli;
mod crashes;
mod file_tools;
mod goal_liveness;
mod goal_proof;
mod goal_stopping;
mod hermes_import;
mod keys;
mod load;
mod memory;
mod models;
mod review_supervision;
mod reviews;
mod runtime;
mod settings;
mod skill_files;
mod skill_tools;
mod support;
mod terminal;
mod tool_loop;

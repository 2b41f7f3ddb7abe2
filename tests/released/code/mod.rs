//! The Rust code that release e7be855 showed to its users: its examples, its README and its API reference. Its pages
//! under `docs/` had no Rust code. Compiling these modules is the test.
//!
//! Never edit these files to make them compile, because a user's copy would still be broken.
#![allow(unused, deprecated, clippy::all, reason = "the code is frozen, and most of it is never run")]

mod doc_crate;
mod doc_goal;
mod doc_scripted_model;
mod doc_tool;
mod example_custom_tool;
mod example_embed;
mod example_goal_events;
mod example_test_a_host;
mod example_web_server;
mod readme;

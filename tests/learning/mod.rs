//! Tests memory, skills, reviews, and the record of changes.

mod changes;
mod forks;
mod hand_written_memory;
mod hermes_import;
mod memory;
mod odd_files;
mod proposals;
mod review_files;
mod review_supervision;
mod reviews;
mod skill_files;
mod skill_tools;

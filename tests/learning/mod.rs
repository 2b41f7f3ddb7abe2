//! Tests memory, skills, reviews, and the record of changes.

mod changes;
mod forks;
mod hermes_import;
mod memory;
mod proposals;
mod review_supervision;
mod reviews;
mod skill_files;
mod skill_tools;

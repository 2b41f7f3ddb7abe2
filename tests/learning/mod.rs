//! Tests memory, skills, reviews, and the record of changes.

mod changes;
mod corrections;
mod forks;
mod hand_written_memory;
mod hermes_import;
mod hints;
mod large_library;
mod memory;
mod notes_folder;
mod odd_files;
mod outcomes;
mod project_memory;
mod proposals;
mod review_files;
mod review_reach;
mod review_room;
mod review_supervision;
mod reviews;
mod skill_files;
mod skill_tools;

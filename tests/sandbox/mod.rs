//! Tests what commands and the file tools can reach with no setting.

mod basics;
mod caches;
mod git;
mod machine;
mod reach;
mod unattended;
mod workspace_files;

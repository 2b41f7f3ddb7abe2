//! Reads what a project says about itself: its instructions for agents, and how it is built and tested.

mod build_files;
mod imports;
mod instructions;

pub(crate) use build_files::read_build_files;
pub(crate) use instructions::{has_instructions, read_folder_instructions, read_project_instructions};

use crate::base::text::clip;

/// Cuts the longest texts until all of them together have about `max_bytes`. Returns whether it cut any.
fn fit(mut texts: Vec<&mut String>, mut max_bytes: usize) -> bool {
    texts.sort_by_key(|text| text.len());
    let (count, mut has_cut) = (texts.len(), false);
    for (index, text) in texts.into_iter().enumerate() {
        let share = max_bytes / (count - index);
        max_bytes -= text.len().min(share);
        if text.len() > share {
            (*text, has_cut) = (clip(text, share).into_owned(), true);
        }
    }
    has_cut
}

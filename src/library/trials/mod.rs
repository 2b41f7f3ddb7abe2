//! Reads the cases of a trial and the two sides that it compares, and retires a skill that it shows to be harmful.

mod case_file;
mod cases;
mod comparison;
mod copies;
mod retire;

pub(crate) use case_file::read_suite;
pub(crate) use comparison::{Comparison, OWN_FOLDER, Side};
pub(crate) use retire::{Retirement, Revision};

//! The files of trials: their cases, the two sides that they compare, and retiring a skill that harms.

mod cases;
mod comparison;
mod retire;

pub(crate) use comparison::{Comparison, OWN_FOLDER, Side};
pub(crate) use retire::{Retirement, Revision};

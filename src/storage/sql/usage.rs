//! The rows that add to a profile's daily usage. Appends to journals carry them, so that a reply and its count are
//! committed together.

use std::collections::BTreeMap;

use super::upkeep::{capped, day_of};
use super::{Cell, Json, cells};
use crate::events::Spent;
use crate::transcript::Usage;

/// Takes one of [`usage_rows`]. An unknown cost is null, which makes the sum null too.
pub(in crate::storage) const ADD_USAGE: &str =
    "INSERT INTO token_usage AS old VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9)
    ON CONFLICT (profile, day, purpose) DO UPDATE SET input = old.input + ?4, cached = old.cached + ?5,
        output = old.output + ?6, cache_write = old.cache_write + ?7,
        estimated = greatest(old.estimated, ?8), cost = old.cost + ?9";

/// Sums the usage up by profile, day and purpose. The rows are sorted as the database sorts them, so that two nodes
/// cannot deadlock.
pub(in crate::storage) fn usage_rows<'a>(spent: impl IntoIterator<Item = &'a Spent>) -> Vec<Vec<Cell>> {
    let mut sums = BTreeMap::new();
    for Spent { profile, at, purpose, usage } in spent {
        let key = (&**profile, day_of(*at), purpose.as_str());
        sums.entry(key).or_insert((*purpose, Usage::default())).1 += *usage;
    }
    let row = |((profile, day, _), (purpose, usage)): ((&str, i64, _), (_, Usage))| {
        let counts = [usage.input_tokens, usage.cached_tokens, usage.output_tokens, usage.cache_write_tokens];
        let ([input, cached, output, written], cost) = (counts.map(capped), usage.cost_micro_usd.map(capped));
        cells![profile, day, Json(purpose), input, cached, output, written, usage.estimated, cost]
    };
    sums.into_iter().map(row).collect()
}

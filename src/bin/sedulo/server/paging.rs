//! Lists come a page at a time.

use axum::Json;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::problem::{Answer, Problem};

const USUAL_LIMIT: usize = 50;
const MAX_LIMIT: usize = 500;

#[derive(Deserialize, JsonSchema)]
pub struct Paging {
    /// The most items: 50 unless set, and never more than 500.
    pub limit: Option<std::num::NonZeroUsize>,
    /// The `next` of the page before.
    pub after: Option<String>,
}

/// A part of a list.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "{T}Page")]
pub struct Page<T> {
    items: Vec<T>,
    /// Pass this as `after` for the next page. It is null on the last.
    next: Option<String>,
}

pub type Paged<T> = Answer<Json<Page<T>>>;

impl Paging {
    fn limit(&self) -> usize {
        self.limit.map_or(USUAL_LIMIT, |limit| limit.get().min(MAX_LIMIT))
    }

    /// One more than a page, which shows whether there is another.
    pub fn fetched(&self) -> usize {
        self.limit() + 1
    }

    /// For a list that was fetched from `after` on. `key` names an item.
    pub fn by_key<T>(&self, mut items: Vec<T>, key: impl Fn(&T) -> String) -> Paged<T> {
        let has_more = items.len() > self.limit();
        items.truncate(self.limit());
        Ok(Json(Page { next: items.last().filter(|_| has_more).map(key), items }))
    }

    pub fn offset(&self) -> Answer<usize> {
        let offset = self.after.as_deref().map_or(Ok(0_u32), str::parse);
        Ok(offset
            .map_err(|_| Problem::invalid("`after` is not from this list; use the `next` of its last page"))?
            as usize)
    }

    /// For a list that was fetched from its start.
    pub fn by_offset<T>(&self, all: Vec<T>) -> Paged<T> {
        let offset = self.offset()?;
        self.by_key(all.into_iter().skip(offset).collect(), |_| (offset + self.limit()).to_string())
    }
}

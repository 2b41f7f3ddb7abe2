//! Splits the API's lists into pages.

use axum::Json;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::problem::{Answer, Problem};

const DEFAULT_LIMIT: usize = 50;
const MAX_LIMIT: usize = 500;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Paging {
    /// The most items to return. The default is 50, and no page has more than 500.
    pub limit: Option<std::num::NonZeroUsize>,
    /// The `next` value of the previous page.
    pub after: Option<String>,
}

/// One page of a list.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "{T}Page")]
pub struct Page<T> {
    items: Vec<T>,
    /// Pass this as `after` to get the next page. It is null on the last page.
    next: Option<String>,
}

pub type Paged<T> = Answer<Json<Page<T>>>;

impl Paging {
    fn limit(&self) -> usize {
        self.limit.map_or(DEFAULT_LIMIT, |limit| limit.get().min(MAX_LIMIT))
    }

    /// How many items to fetch. This is one more than a page, and the extra item shows that another page follows.
    pub fn fetched(&self) -> usize {
        self.limit() + 1
    }

    /// Makes a page of items that were fetched from `after` onwards. `key` gives the value of `after` that
    /// continues from an item.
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

    /// Makes a page from a list that was fetched from its start. `after` is then the number of items to skip.
    pub fn by_offset<T>(&self, all: Vec<T>) -> Paged<T> {
        let offset = self.offset()?;
        self.by_key(all.into_iter().skip(offset).collect(), |_| (offset + self.limit()).to_string())
    }
}

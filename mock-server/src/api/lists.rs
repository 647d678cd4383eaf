//! The forms of lists.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::domain::{Refusal, Result};

const MAX_LIMIT: usize = 200;

#[derive(Serialize, ToSchema)]
pub(crate) struct Items<T> {
    items: Vec<T>,
    count: usize,
    #[serde(flatten)]
    rest: Rest,
}

#[derive(Serialize, ToSchema)]
pub(super) struct Rest {
    /// Only in lists that are paged, while they go on. It is `null` on a last page of 200 items.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    next_cursor: Option<Option<String>>,
}

impl Rest {
    /// A client cannot tell a full page with no cursor from one whose cursor it does not know.
    pub fn after(count: usize, next_cursor: Option<String>) -> Self {
        Self { next_cursor: (next_cursor.is_some() || count >= MAX_LIMIT).then_some(next_cursor) }
    }
}

impl<T> FromIterator<T> for Items<T> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Self::page(Vec::from_iter(items), None)
    }
}

impl<T> Items<T> {
    pub fn page(items: Vec<T>, next_cursor: Option<String>) -> Self {
        Self { count: items.len(), rest: Rest::after(items.len(), next_cursor), items }
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Paging {
    /// 50 unless set.
    #[param(minimum = 1, maximum = 200)]
    pub limit: Option<usize>,
    /// The `next_cursor` of the page before.
    #[param(pattern = "^c[0-9]{1,18}$")]
    pub cursor: Option<String>,
}

impl Paging {
    /// One page of `rows`, which is given the position to start from.
    pub fn cut<T, I: Iterator<Item = (u64, T)>>(
        &self,
        rows: impl FnOnce(u64) -> Result<I>,
    ) -> Result<(Vec<T>, Option<String>)> {
        let rows = rows(position(self.cursor.as_deref())?.unwrap_or(0))?;
        Ok(cut(rows, limit(self.limit)?))
    }
}

pub(super) fn cut<T>(
    mut rows: impl Iterator<Item = (u64, T)>,
    limit: usize,
) -> (Vec<T>, Option<String>) {
    let page = rows.by_ref().take(limit).map(|(_, row)| row).collect();
    (page, rows.next().map(|(position, _)| format!("c{position}")))
}

pub(super) fn position(cursor: Option<&str>) -> Result<Option<u64>> {
    let parse = |cursor: &str| cursor.strip_prefix('c')?.parse().ok();
    cursor
        .map(|cursor| parse(cursor).ok_or_else(|| Refusal::bad_request("The cursor is not valid")))
        .transpose()
}

pub(super) fn limit(asked: Option<usize>) -> Result<usize> {
    limit_within(asked.unwrap_or(50), 1..=MAX_LIMIT)
}

pub(super) fn limit_within(limit: usize, range: RangeInclusive<usize>) -> Result<usize> {
    let problem =
        || Refusal::bad_request(format!("limit must be {} to {}", range.start(), range.end()));
    if range.contains(&limit) { Ok(limit) } else { Err(problem()) }
}

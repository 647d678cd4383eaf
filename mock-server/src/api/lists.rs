//! The JSON form of lists, and their paging.
//!
//! A cursor is the letter `c` followed by the table position of the next page's first row.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::domain::{Refusal, Result};

const DEFAULT_LIMIT: usize = 50;
const MAX_LIMIT: usize = 200;

#[derive(Serialize, ToSchema)]
pub(crate) struct Items<T> {
    items: Vec<T>,
    count: usize,
    #[serde(flatten)]
    cursor_field: NextCursor,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Rest)]
pub(super) struct NextCursor {
    /// Only in lists that are paged, while they go on. It is `null` on a last page of 200 items.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    next_cursor: Option<Option<String>>,
}

impl NextCursor {
    /// Returns the `next_cursor` field for a page of `count` items.
    ///
    /// A last page omits the field, unless the page has the maximum size. Then the field is `null`,
    /// which tells a client that the list has ended. If a full page had no such field, the client
    /// would have to suspect that the list goes on, with a cursor in a field that it does not know.
    pub fn new(count: usize, next_cursor: Option<String>) -> Self {
        let has_field = next_cursor.is_some() || count >= MAX_LIMIT;
        Self { next_cursor: has_field.then_some(next_cursor) }
    }
}

impl<T> FromIterator<T> for Items<T> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Self::page(Vec::from_iter(items), None)
    }
}

impl<T> Items<T> {
    pub fn page(items: Vec<T>, next_cursor: Option<String>) -> Self {
        Self { count: items.len(), cursor_field: NextCursor::new(items.len(), next_cursor), items }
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
    /// Returns the requested page and the cursor of the next one. `rows_from` returns the rows from
    /// a position onwards, each with its position.
    pub fn page<T, I: Iterator<Item = (u64, T)>>(
        &self,
        rows_from: impl FnOnce(u64) -> Result<I>,
    ) -> Result<(Vec<T>, Option<String>)> {
        let start = parse_cursor(self.cursor.as_deref())?.unwrap_or(0);
        let rows = rows_from(start)?;
        Ok(take_page(rows, limit(self.limit)?))
    }
}

/// Returns the first `limit` rows, and a cursor for the next row if there is one.
pub(super) fn take_page<T>(
    mut rows: impl Iterator<Item = (u64, T)>,
    limit: usize,
) -> (Vec<T>, Option<String>) {
    let page = rows.by_ref().take(limit).map(|(_, row)| row).collect();
    (page, rows.next().map(|(position, _)| format!("c{position}")))
}

/// Returns the position that a cursor stands for.
pub(super) fn parse_cursor(cursor: Option<&str>) -> Result<Option<u64>> {
    let Some(cursor) = cursor else { return Ok(None) };
    match cursor.strip_prefix('c').map(str::parse) {
        Some(Ok(position)) => Ok(Some(position)),
        _ => Err(Refusal::bad_request("The cursor is not valid")),
    }
}

/// Returns the requested page size or the default. Fails if the size is out of range.
pub(super) fn limit(requested: Option<usize>) -> Result<usize> {
    limit_within(requested.unwrap_or(DEFAULT_LIMIT), 1..=MAX_LIMIT)
}

pub(super) fn limit_within(limit: usize, range: RangeInclusive<usize>) -> Result<usize> {
    let problem =
        || Refusal::bad_request(format!("limit must be {} to {}", range.start(), range.end()));
    if range.contains(&limit) { Ok(limit) } else { Err(problem()) }
}

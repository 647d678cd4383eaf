use serde::{Deserialize, Deserializer, Serialize};

/// One page of a list. It may be empty and still have a next one.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Page<T> {
    /// This page's items.
    pub items: Vec<T>,
    /// Where the list goes on. It has ended only when this is `None`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_cursor: Option<String>,
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Page<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Wire<T> {
            #[serde(alias = "events")]
            items: Vec<T>,
            next_cursor: Option<String>,
            pagination: Option<Pagination>,
        }
        #[derive(Deserialize)]
        struct Pagination {
            next_cursor: Option<String>,
        }
        let Wire { items, next_cursor, pagination } = Wire::deserialize(deserializer)?;
        let next_cursor = next_cursor.or(pagination.and_then(|nested| nested.next_cursor));
        Ok(Self { items, next_cursor: next_cursor.filter(|cursor| !cursor.is_empty()) })
    }
}

/// A list that has a limit and no cursor.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Limited<T> {
    /// The items, up to the limit.
    pub items: Vec<T>,
    /// The limit was reached, so there may be more that the API does not show.
    pub may_be_cut: bool,
}

//! The API's lists. Their format is not fully published, so a [`Page`] is parsed from a bare array
//! or from an object that has the items under one of several names.

use std::fmt;
use std::marker::PhantomData;

use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

/// One page of a list. A page may be empty and still be followed by another.
#[derive(Clone, Debug, PartialEq)]
pub struct Page<T> {
    /// This page's items.
    pub items: Vec<T>,
    /// The cursor of the next page, if there is one.
    pub next_cursor: Option<String>,
    /// Whether the page has a cursor field, even one that is null or empty. Without that field, a
    /// full page does not show whether the list continues.
    pub has_cursor_field: bool,
}

/// A page that is a JSON object. The cursor is either at the top level or under `pagination`.
#[derive(Deserialize)]
struct PageObject<T> {
    #[serde(alias = "agents", alias = "connectors", alias = "consents", alias = "events")]
    #[serde(alias = "executions", alias = "mandates", alias = "policies", alias = "requests")]
    #[serde(alias = "consent_policies", alias = "tools")]
    items: Vec<T>,
    #[serde(default, deserialize_with = "deserialize_present")]
    next_cursor: Option<Option<String>>,
    pagination: Option<Pagination>,
}

#[derive(Deserialize)]
struct Pagination {
    #[serde(default, deserialize_with = "deserialize_present")]
    next_cursor: Option<Option<String>>,
}

/// Parses a `null` as `Some(None)`, so that it differs from an absent field, which is `None`.
fn deserialize_present<'de, D: Deserializer<'de>>(
    field: D,
) -> Result<Option<Option<String>>, D::Error> {
    Option::deserialize(field).map(Some)
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Page<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(PageVisitor(PhantomData))
    }
}

struct PageVisitor<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for PageVisitor<T> {
    type Value = Page<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list, or an object that holds one")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Page<T>, A::Error> {
        let items = Vec::deserialize(SeqAccessDeserializer::new(items))?;
        Ok(Page { items, next_cursor: None, has_cursor_field: false })
    }

    fn visit_map<A: MapAccess<'de>>(self, fields: A) -> Result<Page<T>, A::Error> {
        let page = PageObject::deserialize(MapAccessDeserializer::new(fields))?;
        let nested_cursor = page.pagination.and_then(|pagination| pagination.next_cursor);
        let has_cursor_field = page.next_cursor.is_some() || nested_cursor.is_some();
        let next_cursor = page.next_cursor.flatten().or(nested_cursor.flatten());
        Ok(Page {
            items: page.items,
            next_cursor: next_cursor.filter(|cursor| !cursor.is_empty()),
            has_cursor_field,
        })
    }
}

/// A list that the API returns in one response, up to a limit. There is no way to fetch the rest.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Limited<T> {
    /// The items, up to the limit.
    pub items: Vec<T>,
    /// Whether the list may be incomplete, because it reached the limit or the API indicated more.
    pub may_be_cut: bool,
}

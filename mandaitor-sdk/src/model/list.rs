use std::fmt;
use std::marker::PhantomData;

use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

/// One page of a list. It may be empty and still have a next one.
#[derive(Clone, Debug, PartialEq)]
pub struct Page<T> {
    /// This page's items.
    pub items: Vec<T>,
    /// Where the list goes on.
    pub next_cursor: Option<String>,
    /// Whether the page has a cursor field at all, even an empty one.
    pub names_cursor: bool,
}

#[derive(Deserialize)]
struct Envelope<T> {
    #[serde(alias = "agents", alias = "connectors", alias = "consents", alias = "events")]
    #[serde(alias = "executions", alias = "mandates", alias = "policies", alias = "requests")]
    #[serde(alias = "consent_policies", alias = "tools")]
    items: Vec<T>,
    #[serde(default, deserialize_with = "present")]
    next_cursor: Option<Option<String>>,
    pagination: Option<Pagination>,
}

#[derive(Deserialize)]
struct Pagination {
    #[serde(default, deserialize_with = "present")]
    next_cursor: Option<Option<String>>,
}

/// Tells a `null` from a field that is absent.
fn present<'de, D: Deserializer<'de>>(field: D) -> Result<Option<Option<String>>, D::Error> {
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
        Ok(Page { items, next_cursor: None, names_cursor: false })
    }

    fn visit_map<A: MapAccess<'de>>(self, fields: A) -> Result<Page<T>, A::Error> {
        let envelope = Envelope::deserialize(MapAccessDeserializer::new(fields))?;
        let nested = envelope.pagination.and_then(|pagination| pagination.next_cursor);
        let names_cursor = envelope.next_cursor.is_some() || nested.is_some();
        let next_cursor = envelope.next_cursor.flatten().or(nested.flatten());
        Ok(Page {
            items: envelope.items,
            next_cursor: next_cursor.filter(|cursor| !cursor.is_empty()),
            names_cursor,
        })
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

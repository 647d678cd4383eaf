use std::collections::BTreeMap;

use crate::domain::{Refusal, Result};

/// A form or query. A field left empty counts as not sent.
#[derive(Default, serde::Deserialize)]
#[serde(transparent)]
pub(super) struct Fields(pub BTreeMap<String, String>);

impl Fields {
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(|text| text.trim()).filter(|text| !text.is_empty())
    }

    pub fn text(&self, name: &str) -> &str {
        self.get(name).unwrap_or_default()
    }

    pub fn owned(&self, name: &str) -> Option<String> {
        self.get(name).map(str::to_owned)
    }

    pub fn parsed<T: std::str::FromStr>(&self, name: &str) -> Result<Option<T>> {
        let parse = |text: &str| {
            text.parse()
                .map_err(|_| Refusal::bad_request(format!("{text:?} is not valid for {name}")))
        };
        self.get(name).map(parse).transpose()
    }

    /// Whether the field differs from what its form showed, so that only that is changed.
    pub fn is_edited(&self, name: &str) -> bool {
        self.get(name) != self.get(&format!("was.{name}"))
    }

    /// One of an enum's variants, by its name in JSON.
    pub fn choice<T: serde::de::DeserializeOwned>(&self, name: &str) -> Result<T> {
        T::deserialize(serde_json::Value::from(self.text(name)))
            .map_err(|error| Refusal::bad_request(error.to_string()))
    }
}

//! The fields of a submitted form or of a query string.

use std::collections::BTreeMap;

use crate::domain::{Refusal, Result};

/// The fields by name. The accessors trim each value, and treat an empty field as missing.
#[derive(Default, serde::Deserialize)]
#[serde(transparent)]
pub(super) struct FormData(pub BTreeMap<String, String>);

impl FormData {
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(|text| text.trim()).filter(|text| !text.is_empty())
    }

    /// Returns the field, or an empty string if it is missing.
    pub fn text(&self, name: &str) -> &str {
        self.get(name).unwrap_or_default()
    }

    pub fn owned(&self, name: &str) -> Option<String> {
        self.get(name).map(str::to_owned)
    }

    /// Parses the field if it is present. A value that does not parse is a bad request.
    pub fn parsed<T: std::str::FromStr>(&self, name: &str) -> Result<Option<T>> {
        let parse = |text: &str| {
            text.parse()
                .map_err(|_| Refusal::bad_request(format!("{text:?} is not valid for {name}")))
        };
        self.get(name).map(parse).transpose()
    }

    /// Returns whether the user changed the field. An input that can start with a value comes with
    /// a hidden field, `was.{name}`, which holds the value that the form showed.
    pub fn is_edited(&self, name: &str) -> bool {
        self.get(name) != self.get(&format!("was.{name}"))
    }

    /// Parses the field as a variant of the enum `T`, by the variant's name in JSON.
    pub fn choice<T: serde::de::DeserializeOwned>(&self, name: &str) -> Result<T> {
        T::deserialize(serde_json::Value::from(self.text(name)))
            .map_err(|error| Refusal::bad_request(error.to_string()))
    }
}

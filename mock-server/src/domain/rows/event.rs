//! The stored form of an audit event.

use mandaitor_sdk::model::Event;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use crate::store::Row;

/// An audit event. Events never change, so each is kept as the JSON that the API serves.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct EventRow(Box<RawValue>);

impl Row for EventRow {}

/// The few fields of an event that are needed without parsing all of it into an `Event`.
#[derive(Default, Deserialize)]
struct EventHeader {
    event_type: Option<String>,
    event_hash: Option<String>,
    mandate_id: Option<String>,
}

impl EventRow {
    pub fn new(event: &Value) -> Self {
        Self(to_raw_value(event).expect("a JSON value can be written"))
    }

    pub fn to_event(&self) -> Event {
        serde_json::from_str(self.0.get()).unwrap_or_default()
    }

    /// Returns whether `text` occurs anywhere in the event's JSON.
    pub fn mentions(&self, text: &str) -> bool {
        self.0.get().contains(text)
    }

    pub fn event_type(&self) -> Option<String> {
        self.header().event_type
    }

    pub fn event_hash(&self) -> Option<String> {
        self.header().event_hash
    }

    /// Returns the event's mandate id, which is empty if the event concerns no mandate.
    pub fn mandate_id(&self) -> Option<String> {
        self.header().mandate_id
    }

    fn header(&self) -> EventHeader {
        serde_json::from_str(self.0.get()).unwrap_or_default()
    }
}

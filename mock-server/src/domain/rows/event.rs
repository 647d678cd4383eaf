use mandaitor_sdk::model::Event;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use crate::store::Row;

/// An event never changes, so it is kept as the JSON that it is served as.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct EventRow(Box<RawValue>);

impl Row for EventRow {}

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

    pub fn parsed(&self) -> Event {
        serde_json::from_str(self.0.get()).unwrap_or_default()
    }

    pub fn mentions(&self, text: &str) -> bool {
        self.0.get().contains(text)
    }

    pub fn event_type(&self) -> Option<String> {
        self.header().event_type
    }

    pub fn event_hash(&self) -> Option<String> {
        self.header().event_hash
    }

    pub fn mandate_id(&self) -> Option<String> {
        self.header().mandate_id
    }

    fn header(&self) -> EventHeader {
        serde_json::from_str(self.0.get()).unwrap_or_default()
    }
}

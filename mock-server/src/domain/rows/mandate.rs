//! Lets a mandate be stored as the SDK's own type.

use mandaitor_sdk::model::Mandate;

use crate::store::Row;

impl Row for Mandate {
    fn id(&self) -> Option<&str> {
        Some(&self.mandate_id)
    }
}

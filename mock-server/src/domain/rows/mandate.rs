use mandaitor_sdk::model::Mandate;

use crate::store::Row;

impl Row for Mandate {
    fn id(&self) -> Option<&str> {
        Some(&self.mandate_id)
    }
}

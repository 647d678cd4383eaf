//! Reads which tenant the objects in a request or response body say that they belong to. The gate
//! compares that with the tenant that the client names.

use serde::Deserialize;

use crate::model::Page;

/// The `tenant_id` of any object of the API, and the ids by which a later call could change that
/// object.
#[derive(Deserialize)]
pub(super) struct StatedTenant {
    pub tenant_id: Option<String>,
    consent_id: Option<String>,
    execution: Option<ExecutionOfConsent>,
    policy_id: Option<String>,
    mandate_id: Option<String>,
    agent_id: Option<String>,
}

#[derive(Deserialize)]
struct ExecutionOfConsent {
    execution_id: Option<String>,
}

impl StatedTenant {
    /// Parses each item if `json` is a list, and otherwise the object itself. Returns nothing if it
    /// is neither.
    pub fn parse_all(json: &[u8]) -> Vec<Self> {
        match serde_json::from_slice::<Page<Self>>(json) {
            Ok(page) => page.items,
            Err(_) => match serde_json::from_slice(json) {
                Ok(object) => vec![object],
                Err(_) => Vec::new(),
            },
        }
    }

    /// Returns the object's own id and, for an approval, its execution's id.
    ///
    /// An object may also name others, as a consent request names its mandate and its agent. The
    /// first id in the order below is its own.
    pub fn into_ids(self) -> Vec<String> {
        let own_id = self.consent_id.or(self.policy_id).or(self.mandate_id).or(self.agent_id);
        let execution_id = self.execution.and_then(|execution| execution.execution_id);
        own_id.into_iter().chain(execution_id).collect()
    }
}

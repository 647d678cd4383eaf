//! Which tenant the objects in a request or a response say that they belong to.

use serde::Deserialize;

use crate::model::Page;

/// An object's tenant, and the ids under which it can be changed.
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
    /// One for each item if `json` is a list, and otherwise one for the object itself.
    pub fn of_each_in(json: &[u8]) -> Vec<Self> {
        match serde_json::from_slice::<Page<Self>>(json) {
            Ok(page) => page.items,
            Err(_) => Vec::from_iter(serde_json::from_slice(json)),
        }
    }

    /// A consent request also names its mandate and its agent, which are objects of their own.
    pub fn into_ids(self) -> Vec<String> {
        let own_id = self.consent_id.or(self.policy_id).or(self.mandate_id).or(self.agent_id);
        let execution_id = self.execution.and_then(|execution| execution.execution_id);
        own_id.into_iter().chain(execution_id).collect()
    }
}

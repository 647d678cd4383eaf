use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::fault::Fault;
use super::settings::TenantSettings;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct TenantConfig {
    pub clock_ahead: Duration,
    pub settings: TenantSettings,
    pub faults: Vec<Fault>,
    pub tool_policy: ToolPolicy,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct ToolPolicy {
    pub version: u64,
    /// Where the release tool is enabled.
    pub connector_id: Option<String>,
}

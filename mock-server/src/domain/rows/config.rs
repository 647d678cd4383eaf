//! The values of which a tenant has only one, and which are stored together as a single row.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::fault::Fault;
use super::settings::TenantSettings;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct TenantConfig {
    /// How far the tenant's clock is ahead of real time.
    pub clock_ahead: Duration,
    pub settings: TenantSettings,
    /// The armed faults, with at most one of each kind.
    pub faults: Vec<Fault>,
    pub tool_policy: ToolPolicy,
}

/// The stored form of the execution policy, which says whether the release tool is enabled.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct ToolPolicy {
    /// Increases with every change. An approval's digest covers it.
    pub version: u64,
    /// The connector on which the release tool is enabled, or `None` if the tool is disabled.
    pub connector_id: Option<String>,
}

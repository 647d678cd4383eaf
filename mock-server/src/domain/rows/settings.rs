//! The settings with which a tester changes how a tenant behaves.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// How one tenant behaves. The defaults follow the guides.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct TenantSettings {
    /// How many executions an agent may request in a minute. The default is 30, and `None` is no
    /// limit.
    pub rate_limit_per_minute: Option<u32>,
    /// Reads of an execution count against that limit too.
    pub rate_limit_reads: bool,
    /// How many approvals an agent may raise in a UTC day. The default is 20.
    pub approvals_per_day: u32,
    /// How long a new session lasts, in real time. The default is 900.
    #[schema(minimum = 1)]
    pub session_ttl_seconds: u32,
    /// DPoP proofs must carry a nonce from the server.
    pub require_dpop_nonce: bool,
    /// How long a write stays `EXECUTING`.
    pub write_delay_ms: u32,
    /// Allowed executions wait in `AUTHORIZED_NOT_EXECUTED` until this is turned off. One that has
    /// waited for 15 minutes is denied.
    pub hold_writes: bool,
    /// How long after a consent request its email goes out.
    pub mail_delay_ms: u32,
    /// When false, the tool is unavailable, as it is on the hosted service today.
    pub taxonomy_loaded: bool,
    /// The taxonomy marks the release as needing a person's approval.
    pub action_requires_approval: bool,
}

impl Default for TenantSettings {
    fn default() -> Self {
        Self {
            rate_limit_per_minute: Some(30),
            rate_limit_reads: false,
            approvals_per_day: 20,
            session_ttl_seconds: 900,
            require_dpop_nonce: false,
            write_delay_ms: 0,
            hold_writes: false,
            mail_delay_ms: 0,
            taxonomy_loaded: true,
            action_requires_approval: false,
        }
    }
}

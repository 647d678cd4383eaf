use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Instant;

use crate::ConfigError;

/// Whether a [`TenantClient`](crate::TenantClient)'s credential is known to belong to the tenant that the client names.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum TenantStatus {
    /// The credential names that tenant, or the API let it read under `/tenants/{id}`.
    Confirmed,
    /// The credential names no tenant, and the API did not say whether it belongs to this one.
    Unconfirmed {
        /// What became of the read that should have confirmed it.
        reason: String,
    },
    /// Neither the client nor its credential names a tenant. Calls act on the credential's own.
    NotNamed,
}

/// What a client and its clones have learned about their tenant.
#[derive(Default)]
pub(super) struct GateState {
    /// Locked while the API is asked, so that calls which run at once ask it once.
    pub last_check: tokio::sync::Mutex<Option<TenantCheck>>,
    /// The objects that were seen to state another tenant, by their ids, each with that tenant.
    pub foreign_objects: Mutex<HashMap<String, String>>,
}

pub(super) struct TenantCheck {
    pub result: Result<TenantStatus, ConfigError>,
    pub made_at: Instant,
}

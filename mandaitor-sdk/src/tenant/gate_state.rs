//! What the tenant gate has learned about a client's credential. The checks themselves are in
//! `gate`.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Instant;

use crate::ConfigError;

/// Whether a client's credential is known to belong to the tenant that the client names.
///
/// [`TenantClient::confirm_tenant`](crate::TenantClient::confirm_tenant) returns this.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum TenantStatus {
    /// The credential names that tenant, or the API allowed it to read that tenant's data.
    Confirmed,
    /// The credential names no tenant, and the API did not say whether it belongs to this one.
    Unconfirmed {
        /// The error of the read that should have confirmed the tenant.
        reason: String,
    },
    /// Neither the client nor its credential names a tenant. Calls act on whichever tenant the
    /// credential belongs to.
    NotNamed,
}

/// What a client and its clones have learned about their tenant.
#[derive(Default)]
pub(super) struct GateState {
    /// The latest check. It stays locked while the API is asked, so that concurrent calls ask only
    /// once.
    pub last_check: tokio::sync::Mutex<Option<TenantCheck>>,
    /// The objects that were seen to belong to another tenant. The key is an object's id, and the
    /// value is its tenant's id.
    pub foreign_objects: Mutex<HashMap<String, String>>,
}

/// The result of checking that the credential belongs to the named tenant.
pub(super) struct TenantCheck {
    pub result: Result<TenantStatus, ConfigError>,
    pub made_at: Instant,
}

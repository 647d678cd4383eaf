//! A tenant's people, their roles and their sign-ins.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::store::Row;

/// A person's role in a tenant.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// An administrator, who has every right.
    TenantAdmin,
    /// Reads the tenant, and reads and writes mandates and agents.
    #[default]
    Member,
    /// Someone who may only read, and decide the consent requests that name them as the approver.
    Viewer,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Person {
    pub subject_id: String,
    pub role: Role,
    /// The address with which the person signs in.
    pub email: Option<String>,
    pub email_verified: bool,
    /// The address on the person's role assignment, which is used if `email` is missing or
    /// unverified.
    pub role_email: Option<String>,
}

impl Row for Person {
    fn id(&self) -> Option<&str> {
        Some(&self.subject_id)
    }
}

/// A signed-in person.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct SignedIn {
    /// The id that a mandate names them by.
    pub subject_id: String,
    /// Their bearer token.
    pub token: String,
}

impl std::fmt::Debug for SignedIn {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("SignedIn").field("subject_id", &self.subject_id).finish_non_exhaustive()
    }
}

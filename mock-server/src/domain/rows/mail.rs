//! The stored form of an email to an approver.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::store::Row;

/// An email in the outbox.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Mail {
    /// The sender.
    pub from: String,
    /// The recipient's address.
    pub to: String,
    /// The subject line.
    pub subject: String,
    /// The body.
    pub text: String,
    /// The console page that the body links to.
    pub link: String,
    /// The person that the address belongs to.
    pub approver: String,
    /// When it was sent, by the tenant's clock.
    #[schema(value_type = String, format = DateTime)]
    pub at: Timestamp,
}

impl Row for Mail {}

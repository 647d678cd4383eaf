//! The terms of a mandate that a tenant file can express. The file and the service are compared in
//! this form.

use std::collections::BTreeSet;

use jiff::Timestamp;
use mandaitor_sdk::internal::{is_person_subject_id, parse_release_resource, unknown_fields};
use mandaitor_sdk::model::{AgentDid, Mandate, Money, NewMandate, RELEASE_ACTION};
use serde::Serialize;

use crate::admin::mandates::terms;
use crate::ui;

/// The terms of one mandate. A limit or an expiry of `None` means that the mandate has none, and
/// never that it could not be read.
#[derive(Clone, PartialEq, Serialize)]
pub struct MandateTerms {
    pub plants: BTreeSet<String>,
    pub approval_above: Option<Money>,
    pub max_amount: Option<Money>,
    /// The approver's subject id.
    pub approver: String,
    pub mfa: bool,
    pub expires: Option<Timestamp>,
}

impl MandateTerms {
    /// Extracts the terms of an existing mandate. The error says why a tenant file cannot express
    /// that mandate.
    pub fn from_mandate(mandate: &Mandate) -> Result<Self, String> {
        let mut unread = mandate.not_known();
        unread.retain(|fact| *fact != unknown_fields::PERSON);
        if !unread.is_empty() {
            return Err(format!("{} cannot be read", ui::comma_separated(&unread)));
        }
        let limits = mandate.limits();
        let scope_fields = mandate.scope.iter().flat_map(|scope| scope.extra.keys());
        let mut unknown_fields = mandate.extra.keys().chain(scope_fields);
        if mandate.forbids() {
            Err("it forbids".to_owned())
        } else if mandate.actions() != [RELEASE_ACTION] {
            Err(format!("it is for the actions {}", ui::comma_separated(mandate.actions())))
        } else if let Some(key) = limits.unsupported.first() {
            Err(format!("it has the constraint {key}"))
        } else if limits.not_before.is_some() {
            Err("it has a time at which it starts".to_owned())
        } else if !is_person_subject_id(&limits.approver) {
            Err(format!("its approver, {}, is no subject id", limits.approver))
        } else if let Some(field) = unknown_fields.find(|field| *field != "proof") {
            Err(format!("the meaning of its field {field} is not known"))
        } else {
            let plants = mandate.resources().iter().map(|resource| whole_plant(resource));
            Ok(Self {
                plants: plants.collect::<Result<_, _>>()?,
                approval_above: limits.approval_above,
                max_amount: limits.max_amount,
                approver: limits.approver,
                mfa: limits.require_mfa,
                expires: limits.expires_at,
            })
        }
    }

    pub fn to_new_mandate(&self, agent_did: &AgentDid) -> NewMandate {
        let plants: Vec<_> = self.plants.iter().collect();
        let mut new = NewMandate::release(&self.approver, agent_did, &plants);
        new.constraints = Some(serde_json::json!({}));
        if let Some(threshold) = &self.approval_above {
            new = new.approval_above(threshold);
        }
        if let Some(cap) = &self.max_amount {
            new = new.max_amount(cap);
        }
        if let Some(expiry) = self.expires {
            new = new.valid_until(expiry);
        }
        if self.mfa { new.require_mfa() } else { new }
    }

    /// Returns how many plants both cover.
    pub fn shared_plants(&self, other: &Self) -> usize {
        self.plants.intersection(&other.plants).count()
    }

    pub fn has_expired(&self, now: Timestamp) -> bool {
        self.expires.is_some_and(|expiry| expiry <= now)
    }
}

/// Returns the plant of a resource pattern that covers all requisitions of exactly one plant.
fn whole_plant(resource: &str) -> Result<String, String> {
    match parse_release_resource(resource) {
        Some((plant, "*")) if terms::parse_plant(plant).is_ok_and(|plain| plain == plant) => {
            Ok(plant.to_owned())
        }
        _ => Err(format!("it covers {resource}, which is not one whole plant")),
    }
}

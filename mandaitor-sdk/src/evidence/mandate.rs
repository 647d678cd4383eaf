//! Tracks the changes to a mandate, and checks that the mandate covered a write at the time of its
//! dispatch.

use jiff::Timestamp;

use super::chain::MAX_CLOCK_SKEW;
use super::finding::Finding;
use super::write::SapWrite;
use crate::error::Check;
use crate::model::mandate::release_resource;
use crate::model::mandate_rules::{unknown_fields, why_action_is_not_granted, why_not_valid_at};
use crate::model::{
    Limits, Mandate, MandateFlaw, MandateStatus, Money, RELEASE_ACTION, StrictValue, Subject, Time,
};
use crate::receipt::proof::ProofClaims;
use crate::text::value::format_money;

/// A mandate as it was exported, with the changes that the trail records for it. Neither is signed.
///
/// A mandate's terms never change. To change them, a person replaces it with another mandate.
#[derive(Clone, Debug)]
pub struct MandateHistory {
    /// The mandate, without its metadata.
    pub mandate: Mandate,
    /// The mandate's changes, oldest first. An export of format 1 lacks the changes that precede
    /// its first event.
    pub changes: Vec<MandateChange>,
    limits: Limits,
    /// A reason why the mandate can never cover a write, whatever the time or its status.
    defect: Option<MandateFlaw>,
    /// The first of the mandate's terms that cannot be read.
    unreadable_term: Option<&'static str>,
}

/// An event that created, approved, suspended, reactivated or revoked a mandate.
#[derive(Clone, Debug)]
pub struct MandateChange {
    /// The event's type, such as `MANDATE_REVOKED`.
    pub event_type: String,
    /// When the change happened.
    pub at: Timestamp,
    /// The person or API key that made the change, if the event names one.
    pub by: Option<Subject>,
    /// The reason that was given, if any.
    pub reason: Option<String>,
    /// Whether the mandate was in force afterwards.
    pub is_active: bool,
    /// The event's position in the trail, counted from 1. It is 0 for a change that precedes an
    /// export's first event.
    pub(super) position: u64,
}

/// Evidence that a mandate covered a write, and that the named person approved the write if that
/// was needed. Only [`MandateHistory::cover`] constructs it.
pub(crate) struct MandateCoverage<'a> {
    mandate: &'a Mandate,
    approved_by: Option<&'a str>,
}

impl<'a> MandateCoverage<'a> {
    pub fn mandate_id(&self) -> &'a str {
        &self.mandate.mandate_id
    }

    pub fn approved_by(&self) -> Option<&'a str> {
        self.approved_by
    }
}

impl MandateHistory {
    pub(super) fn new(mut mandate: Mandate) -> Self {
        use MandateFlaw::{Forbids, NoPerson, UnsupportedConstraint};
        // Two facts may be unknown without harm. The current status may differ from the one at
        // a dispatch, and the published shape of a mandate does not say which person backs it.
        let is_term =
            |fact: &&str| ![unknown_fields::STATUS, unknown_fields::PERSON].contains(fact);
        let unreadable_term = mandate.not_known().into_iter().find(is_term);
        let is_permanent =
            |defect: &MandateFlaw| matches!(defect, Forbids | NoPerson | UnsupportedConstraint(_));
        // Any time will do here, because only the flaws that do not depend on the time are kept.
        let defect =
            mandate.flaws(RELEASE_ACTION, Timestamp::UNIX_EPOCH).into_iter().find(is_permanent);
        // The metadata can be large, and no check needs it.
        mandate.metadata = None;
        Self { limits: mandate.limits(), mandate, changes: Vec::new(), defect, unreadable_term }
    }

    /// Returns when the mandate was revoked or expires, whichever comes first, or `None` if neither
    /// is known.
    pub fn ends_at(&self) -> Option<Timestamp> {
        let revocation = self.changes.iter().find(|change| change.event_type == "MANDATE_REVOKED");
        let revoked_at = revocation.map(|change| change.at);
        revoked_at.into_iter().chain(self.limits.expires_at).min()
    }

    /// Fails if one of the mandate's terms cannot be read.
    pub(super) fn check_readable(&self) -> Result<(), Finding> {
        let Some(term) = self.unreadable_term else { return Ok(()) };
        let why = format!("of the mandate {}, {term} cannot be read", self.mandate.mandate_id);
        Err(Finding::unrecognized(Check::Mandates, why))
    }

    /// Checks that the mandate covered a write: its status, action, time, agent, resource, amount
    /// and approval.
    ///
    /// The action and the resource come from `proof`. Without a proof, the write is assumed to be a
    /// release of its record.
    pub(super) fn cover<'a>(
        &'a self,
        write: &SapWrite<'a>,
        proof: Option<&ProofClaims>,
    ) -> Result<MandateCoverage<'a>, Finding> {
        if !self.was_in_force_for(write) {
            return Err(self.not_covered("it was not in force at the dispatch"));
        }
        self.check_readable()?;
        let (action, resource) = match (proof, write.plant, write.record) {
            (Some(proof), ..) => (&*proof.requested_action, Some(proof.requested_resource.clone())),
            (None, Some(plant), Some(record)) => {
                (RELEASE_ACTION, Some(release_resource(plant, record)))
            }
            (None, ..) => (RELEASE_ACTION, None),
        };
        if let Some(defect) =
            self.defect.clone().or_else(|| why_action_is_not_granted(&self.mandate, action))
        {
            return Err(self.not_covered(defect));
        }
        if let Some(dispatched_at) = write.dispatched_at {
            self.check_time(dispatched_at)?;
        }
        if !self.mandate.is_delegated_to(write.agent) {
            return Err(self.not_covered("it is another agent's"));
        }
        if let Some(resource) = &resource
            && !self.mandate.covers_resource(resource)
        {
            return Err(self.not_covered(format!("it does not cover {resource}")));
        }
        if let Some((amount, limit)) = excess(write.amount, self.limits.max_amount.as_ref()) {
            return Err(Finding::AboveLimit { amount: amount.clone(), limit: limit.clone() });
        }
        self.check_approval(write)?;

        // The checks above skip a fact that is not known, so that the other facts are still
        // checked. A write with an unknown fact must not count as covered, though.
        if resource.is_none() || write.dispatched_at.is_none() || write.amount.is_none() {
            let why = "the resource, the time or the amount of a write is not known";
            return Err(Finding::unrecognized(Check::Events, why));
        }
        Ok(MandateCoverage { mandate: &self.mandate, approved_by: write.approved_by })
    }

    /// Whether the mandate was neither suspended, revoked nor waiting for approval at the dispatch.
    fn was_in_force_for(&self, write: &SapWrite<'_>) -> bool {
        if let Some(position) = write.position {
            if let Some(before) = self.changes.iter().rfind(|change| change.position < position) {
                return before.is_active;
            }
            // The evidence has no change before the dispatch, so the first later change decides. A
            // mandate that was created or activated only then was not in force before.
            if let Some(after) = self.changes.first() {
                return !after.is_active && after.event_type != "MANDATE_CREATED";
            }
        }
        // The trail does not help, so use the exported status, which has applied since
        // `updated_at`.
        let is_out_of_force = matches!(
            self.mandate.status,
            Some(
                MandateStatus::Revoked | MandateStatus::Suspended | MandateStatus::PendingApproval
            )
        );
        match (self.mandate.updated_at.as_ref().and_then(Time::timestamp), write.dispatched_at) {
            (Some(changed_at), Some(dispatched_at)) if is_out_of_force => {
                dispatched_at.duration_since(changed_at) <= MAX_CLOCK_SKEW
            }
            _ => true,
        }
    }

    /// Checks that the dispatch lies in the mandate's time window, and not before its creation.
    fn check_time(&self, dispatched_at: Timestamp) -> Result<(), Finding> {
        if let Some(defect) = why_not_valid_at(&self.limits, dispatched_at) {
            return Err(self.not_covered(defect));
        }
        if let Some(created_at) = self.mandate.created_at.as_ref().and_then(Time::timestamp)
            && created_at.duration_since(dispatched_at) > MAX_CLOCK_SKEW
        {
            return Err(self.not_covered("it was created after the dispatch"));
        }
        Ok(())
    }

    /// Checks that the mandate's approver approved the write, if its amount is not within the
    /// threshold or the mandate requires MFA.
    fn check_approval(&self, write: &SapWrite<'_>) -> Result<(), Finding> {
        let Limits { approval_above, require_mfa, approver, .. } = &self.limits;
        let why_needed = match excess(write.amount, approval_above.as_ref()) {
            Some((amount, threshold)) => format!(
                "{} is not within its mandate's {} approval threshold",
                format_money(amount),
                format_money(threshold)
            ),
            None if *require_mfa => "its mandate requires an approval with MFA".to_owned(),
            None => return Ok(()),
        };
        match write.approved_by {
            None => Err(Finding::NotApproved(why_needed)),
            Some(person) if person == approver => Ok(()),
            Some(person) => {
                Err(Finding::WrongApprover { found: person.to_owned(), required: approver.clone() })
            }
        }
    }

    fn not_covered(&self, why: impl ToString) -> Finding {
        let mandate_id = self.mandate.mandate_id.to_string();
        Finding::OutsideMandate { mandate_id, why: why.to_string() }
    }
}

/// Returns the amount and the limit if both are known and the amount is not within the limit. An
/// amount in another currency is never within it.
fn excess<'a>(
    amount: Option<&'a Money>,
    limit: Option<&'a Money>,
) -> Option<(&'a Money, &'a Money)> {
    let (amount, limit) = (amount?, limit?);
    if amount <= limit { None } else { Some((amount, limit)) }
}

/// Returns a mandate's JSON text unless it repeats a key. A [`Mandate`] would keep the last of two
/// equal keys, where another reader of the same text may keep the first.
pub(crate) fn without_repeated_keys(json: &str) -> Result<&str, Finding> {
    match serde_json::from_str::<StrictValue>(json) {
        Ok(_) => Ok(json),
        Err(error) => Err(Finding::Malformed(format!("not a mandate: {error}"))),
    }
}

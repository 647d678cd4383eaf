//! Gathers the facts of one write to SAP, and checks that its Proof-of-Mandate allowed it.

use jiff::Timestamp;

use super::chain::MAX_CLOCK_SKEW;
use super::compare::Comparison;
use super::execution::ExecutionEvidence;
use super::finding::{Finding, Party};
use super::signed::SignedReceipt;
use crate::error::Check;
use crate::model::mandate::parse_release_resource;
use crate::model::{Money, RELEASE_ACTION, normalize_requisition};
use crate::receipt::proof::ProofClaims;

/// The facts by which a write is judged. A fact comes from the receipt if the receipt signs it, and
/// otherwise from the trail or the list.
pub(super) struct SapWrite<'a> {
    /// The source of `agent`, `mandate_id` and `approved_by`, for messages.
    stated_by: Party,
    pub agent: &'a str,
    pub mandate_id: &'a str,
    pub approved_by: Option<&'a str>,
    pub is_release: bool,
    pub record: Option<&'a str>,
    pub plant: Option<&'a str>,
    pub amount: Option<&'a Money>,
    pub dispatched_at: Option<Timestamp>,
    /// The position of the dispatch event in the trail.
    pub position: Option<u64>,
}

impl<'a> SapWrite<'a> {
    /// Returns the write that a receipt covers, or `None` if the receipt names no mandate.
    pub fn signed_by(receipt: &'a SignedReceipt, execution: &'a ExecutionEvidence) -> Option<Self> {
        let mandate_id = receipt.mandate_id.as_deref()?;
        let unsigned = Self::with_unsigned_facts(&receipt.agent, mandate_id, execution);
        Some(Self {
            stated_by: Party::Receipt,
            approved_by: receipt.approved_by(),
            is_release: receipt.is_release,
            record: receipt.record.as_deref().or(unsigned.record),
            ..unsigned
        })
    }

    /// Returns the write of an execution that has no receipt, or `None` unless the trail has all
    /// its events from the first decision to the dispatch.
    pub fn on_trail(execution: &'a ExecutionEvidence) -> Option<Self> {
        let history = execution.history.as_ref()?;
        if !history.has_beginning || execution.may_have_unreadable_events {
            return None;
        }
        let agent = history.facts.decision.as_ref()?.agent.as_deref()?;
        let mandate_id = history.facts.dispatch.as_ref()?.mandate_id.as_deref()?;
        let unsigned = Self::with_unsigned_facts(agent, mandate_id, execution);
        Some(Self { approved_by: history.facts.approved_by(), ..unsigned })
    }

    fn with_unsigned_facts(
        agent: &'a str,
        mandate_id: &'a str,
        execution: &'a ExecutionEvidence,
    ) -> Self {
        let snapshot = execution.dispatch().map(|dispatch| &dispatch.snapshot);
        let dispatched = execution.history.as_ref().and_then(|history| history.dispatched);
        Self {
            stated_by: Party::Trail,
            agent,
            mandate_id,
            approved_by: None,
            is_release: true,
            record: execution.decision().and_then(|decision| decision.record.as_deref()),
            plant: snapshot.and_then(|snapshot| snapshot.plant.as_deref()),
            amount: snapshot.and_then(|snapshot| snapshot.amount.as_ref()),
            dispatched_at: execution.dispatched_at(),
            position: dispatched.map(|point| point.position),
        }
    }

    /// Checks that `proof` allowed this write: its agent, mandate, record, plant, action and time.
    ///
    /// [`Finding::Unrecognized`] means that the time or the record could not be checked, and that
    /// no other check failed.
    pub fn check_allowed_by(&self, proof: &ProofClaims) -> Result<(), Finding> {
        if proof.decision != "ALLOW" {
            return Err(Finding::ProofInvalid(format!("says {}, and not ALLOW", proof.decision)));
        }
        let with_proof = Comparison::between(self.stated_by, Party::Proof);
        with_proof.same("the agent", Some(self.agent), Some(&proof.delegate_subject_id))?;
        with_proof.same("the mandate", Some(self.mandate_id), proof.mandate_id.as_deref())?;
        let resource = parse_release_resource(&proof.requested_resource);
        if let Some((plant, record)) = resource {
            let record = normalize_requisition(record).unwrap_or(record);
            with_proof.same_if_stated("the record", self.record, Some(record))?;
            let with_trail = Comparison::between(Party::Trail, Party::Proof);
            with_trail.same_if_stated("the plant", self.plant, Some(plant))?;
        }
        if self.is_release && proof.requested_action != RELEASE_ACTION {
            let why = format!("is for the action {}", proof.requested_action);
            return Err(Finding::ProofInvalid(why));
        }

        let Some(dispatched_at) = self.dispatched_at else {
            let why =
                "the time of a dispatch is not known, so neither is whether its proof was in force";
            return Err(Finding::unrecognized(Check::Proofs, why));
        };
        let second = dispatched_at.as_second() as f64;
        if second < proof.iat - MAX_CLOCK_SKEW.as_secs_f64() || second > proof.exp {
            let why = format!("was not in force at the dispatch, at {dispatched_at:.0}");
            return Err(Finding::ProofInvalid(why));
        }
        if resource.is_none() {
            let why = "a Proof-of-Mandate names its record in an unknown way";
            return Err(Finding::unrecognized(Check::Proofs, why));
        }
        Ok(())
    }
}

//! Executions as a tenant's people see them, and the two things that a person can do to one: decide
//! its approval, and resolve it when it is `UNKNOWN`.

use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::{Map, Value};

use super::wire::{wire_enum, wire_object};
use super::{Execution, ExecutionState, StateReason, Time};

/// An execution as a tenant's people see it, with details that its agent is not shown.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct TenantExecution {
    /// The fields that the agent sees too.
    #[serde(flatten)]
    pub execution: Execution,
    /// The fields that only the tenant's people see.
    #[serde(flatten)]
    pub details: ExecutionDetails,
}

impl TenantExecution {
    /// Joins an execution and its details, for tests and mocks.
    pub fn new(execution: Execution, details: ExecutionDetails) -> Self {
        Self { execution, details }
    }

    /// Returns the execution with the details merged back into `extra`, as if the API's JSON had
    /// been parsed as a plain [`Execution`].
    pub(crate) fn to_execution_with_details(&self) -> Execution {
        let mut execution = self.execution.clone();
        let mut extra = Map::from(execution.extra);
        if let Ok(Value::Object(details)) = serde_json::to_value(&self.details) {
            extra.extend(details);
        }
        execution.extra = extra.into();
        execution
    }
}

impl<'de> Deserialize<'de> for TenantExecution {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut execution = Execution::deserialize(deserializer)?;
        let rest = Map::from(std::mem::take(&mut execution.extra));
        let details = ExecutionDetails::deserialize(rest).map_err(de::Error::custom)?;
        Ok(Self { execution, details })
    }
}

wire_object! {
    /// The details of an execution that only a tenant's people see.
    ExecutionDetails
    optional {
        /// The agent that asked for the execution.
        agent: AgentRef,
        /// The normalized arguments.
        arguments: Value,
        /// The purpose that the agent gave. Nobody has checked it.
        purpose: String,
        /// The record, at the version that Mandaitor read.
        record: RecordRef,
        /// The facts that Mandaitor read from the record, such as `plant` and `amount`.
        facts: Value,
        /// Who had to approve, and who did.
        approver: Approver,
        /// The details of sending the write, such as `dispatched_at`.
        dispatch: Value,
        /// The target system's response to the write.
        target: Value,
        /// The read-backs of an `UNKNOWN` execution.
        reconciliation: Reconciliation,
        /// What a person recorded to end an `UNKNOWN` execution.
        resolution: Resolution,
    }
}

wire_object! {
    /// The agent that requested an execution.
    AgentRef
    optional {
        /// The agent's DID.
        did: String,
        /// The name that the agent was registered with.
        name: String,
    }
}

wire_object! {
    /// A record of a target system, at one version.
    RecordRef
    optional {
        /// The type of the target system.
        system: String,
        /// The record's id in the target system.
        id: String,
        /// The version that Mandaitor read. Its JSON type depends on the target system.
        version: Value,
    }
}

wire_object! {
    /// Who had to approve an execution, and who decided.
    Approver
    optional {
        /// The subject id of the approver that the mandate names.
        subject_id: String,
        /// Whether the approver must have signed in with MFA.
        mfa_required: bool,
        /// The subject id of the person who decided.
        decided_by: String,
        /// When the person decided.
        decided_at: Time,
        /// The comment that came with the decision.
        comment: String,
    }
}

/// The progress of Mandaitor's read-backs for an execution that is or was `UNKNOWN`. A read-back
/// reads the record again to learn whether the write happened.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Reconciliation {
    /// How many read-backs have run, including the first.
    pub read_backs: u32,
    /// When the next read-back is due, if any remain.
    pub next_at: Option<Time>,
    /// The fields that this version does not know.
    #[serde(flatten)]
    #[cfg_attr(feature = "openapi", schema(ignore))]
    pub extra: Map<String, Value>,
}

wire_object! {
    /// A person's declaration of how an `UNKNOWN` execution ended.
    Resolution
    optional {
        /// What the person declared: `SUCCEEDED` or `FAILED`.
        outcome: ExecutionState,
        /// What the person checked and saw in the target system.
        evidence: String,
        /// The target system's own reference for the write.
        transaction_ref: String,
        /// The subject id of the person who resolved the execution.
        resolved_by: String,
        /// When the person resolved the execution.
        resolved_at: Time,
    }
}

/// The result that a person declares for an `UNKNOWN` execution.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum ResolvedAs {
    /// The target system applied the write.
    Succeeded,
    /// The target system did not apply the write. The agent may then ask again, so a mistake here
    /// can cause a second write.
    Failed,
}

/// A person's declaration of how an `UNKNOWN` execution ended, to pass to
/// [`TenantClient::resolve_execution`](crate::TenantClient::resolve_execution).
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct NewResolution {
    outcome: ResolvedAs,
    evidence: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    transaction_ref: Option<String>,
}

impl NewResolution {
    /// Creates a resolution. `evidence` says what the person checked and saw, in up to 2,000
    /// characters.
    pub fn new(outcome: ResolvedAs, evidence: impl Into<String>) -> Self {
        Self { outcome, evidence: evidence.into(), transaction_ref: None }
    }

    /// Adds the target system's own reference to the write.
    pub fn transaction_ref(mut self, reference: impl Into<String>) -> Self {
        self.transaction_ref = Some(reference.into());
        self
    }

    pub(crate) fn state(&self) -> ExecutionState {
        match self.outcome {
            ResolvedAs::Succeeded => ExecutionState::Succeeded,
            ResolvedAs::Failed => ExecutionState::Failed,
        }
    }
}

wire_enum! {
    /// A person's answer to an execution's approval.
    ApprovalChoice {
        Approve = "APPROVE",
        Reject = "REJECT",
    }
}

/// A person's approval or rejection of an execution, to pass to
/// [`TenantClient::decide`](crate::TenantClient::decide).
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ApprovalDecision {
    decision: ApprovalChoice,
    #[serde(skip_serializing_if = "Option::is_none")]
    approval_digest: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    consent_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    comment: Option<String>,
}

impl ApprovalDecision {
    /// Approves exactly the content that `shown_digest` covers.
    ///
    /// Pass the digest of the [`Card`](crate::text::Card) that the person saw. Never pass one that
    /// was fetched afterwards, because the record may have changed in between.
    pub fn approve(shown_digest: impl Into<String>) -> Self {
        let approval_digest = Some(shown_digest.into());
        Self { decision: ApprovalChoice::Approve, approval_digest, ..Self::reject() }
    }

    /// Rejects the execution. A rejection needs no digest.
    pub fn reject() -> Self {
        let decision = ApprovalChoice::Reject;
        Self { decision, approval_digest: None, consent_id: None, comment: None }
    }

    /// Names the consent request that the person saw, so that the API refuses the decision if a
    /// newer one has replaced it.
    pub fn consent_id(mut self, consent_id: impl Into<String>) -> Self {
        self.consent_id = Some(consent_id.into());
        self
    }

    /// Adds a comment for the audit trail.
    pub fn comment(mut self, comment: impl Into<String>) -> Self {
        self.comment = Some(comment.into());
        self
    }

    /// Returns whether `execution` shows that this decision took effect. A decision with a digest
    /// is an approval, and one without is a rejection.
    pub(crate) fn is_recorded_in(&self, execution: &Execution) -> bool {
        match (&self.approval_digest, &execution.approval) {
            (Some(digest), Some(approval)) => {
                approval.digest == *digest && approval.approved_at.is_some()
            }
            (Some(_), None) => false,
            (None, _) => execution.state_reason == StateReason::ApprovalRejected,
        }
    }
}

//! An execution as its agent sees it, in the format `mandaitor.execution/v1`, with its states and
//! the reasons for them.

use serde::{Deserialize, Serialize};

use super::wire::wire_enum;
use super::{RELEASE_TOOL, StrictObject, StrictValue, Time};

/// The `contract` of an execution.
pub(crate) const EXECUTION_CONTRACT: &str = "mandaitor.execution/v1";

/// Mandaitor's record of one request, from the decision to the write.
///
/// Only `receipt` is signed, so the other fields are not proof of anything by themselves.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Execution {
    /// Always `mandaitor.execution/v1`.
    pub contract: String,
    /// The execution's id, which is opaque.
    pub execution_id: String,
    /// The execution's current state.
    pub state: ExecutionState,
    /// Why the execution is in that state.
    pub state_reason: StateReason,
    /// The tool that was requested, with its version.
    pub tool: ToolRef,
    /// An opaque digest of the request.
    pub request_digest: String,
    /// The decision on the request.
    pub decision: Decision,
    /// The approval, if the decision required one.
    pub approval: Option<Approval>,
    /// After a success, the record's fields that the tool returns, as they are after the write.
    pub result: Option<StrictValue>,
    /// The signed receipt, a compact JWS, once a read-back has established the outcome.
    pub receipt: Option<String>,
    /// When the execution was requested.
    pub created_at: Time,
    /// When the execution last changed.
    pub updated_at: Time,
    /// The fields that this version does not know.
    #[serde(flatten)]
    #[cfg_attr(feature = "openapi", schema(ignore))]
    pub extra: StrictObject,
}

impl Execution {
    /// Creates an execution for tests and mocks.
    ///
    /// It is for the release tool, its decision is `ALLOW`, and it has no times, digests or
    /// receipt. Set any other fields that you need.
    pub fn new(
        execution_id: impl Into<String>,
        state: ExecutionState,
        state_reason: StateReason,
    ) -> Self {
        Self {
            contract: EXECUTION_CONTRACT.to_owned(),
            execution_id: execution_id.into(),
            state,
            state_reason,
            tool: ToolRef {
                id: RELEASE_TOOL.to_owned(),
                version: 1,
                extra: StrictObject::default(),
            },
            request_digest: String::new(),
            decision: Decision {
                event_id: String::new(),
                outcome: DecisionOutcome::Allow,
                mandate_id: None,
                reason: String::new(),
                extra: StrictObject::default(),
            },
            approval: None,
            result: None,
            receipt: None,
            created_at: Time::default(),
            updated_at: Time::default(),
            extra: StrictObject::default(),
        }
    }

    /// Returns whether the execution must carry a receipt.
    ///
    /// That is so once it has succeeded or failed, unless a person declared the result or the write
    /// was never sent. In those two cases Mandaitor has read nothing back that it could sign.
    pub fn promises_receipt(&self) -> bool {
        match (&self.state, &self.state_reason) {
            (_, StateReason::ResolvedByOperator) => false,
            (ExecutionState::Failed, StateReason::NotAttempted) => false,
            (state, _) => matches!(state, ExecutionState::Succeeded | ExecutionState::Failed),
        }
    }

    /// Returns whether the execution is final, awaits an approval, or is `UNKNOWN`.
    ///
    /// No change is expected within seconds in these states, so a call stops waiting at them by
    /// default.
    pub fn is_at_rest(&self) -> bool {
        self.state.is_final()
            || matches!(self.state, ExecutionState::AwaitingApproval | ExecutionState::Unknown)
    }
}

wire_enum! {
    /// The state of an execution. A state that this version does not know counts as neither final
    /// nor a success.
    ExecutionState {
        /// Final. This execution wrote nothing, and never will.
        Denied = "DENIED",
        /// A person must approve this exact request.
        AwaitingApproval = "AWAITING_APPROVAL",
        /// The request is allowed, and the write has not been sent yet.
        AuthorizedNotExecuted = "AUTHORIZED_NOT_EXECUTED",
        /// The write is in progress.
        Executing = "EXECUTING",
        /// Final. The target system applied the operation.
        Succeeded = "SUCCEEDED",
        /// Final. The target system did not apply the operation.
        Failed = "FAILED",
        /// The write was sent and may have happened. Do not ask again.
        Unknown = "UNKNOWN",
    }
}

impl ExecutionState {
    /// Returns whether the state can never change: `DENIED`, `SUCCEEDED` or `FAILED`.
    pub fn is_final(&self) -> bool {
        matches!(self, Self::Denied | Self::Succeeded | Self::Failed)
    }
}

wire_enum! {
    /// Why an execution is in its state.
    ///
    /// Mandaitor has not published every reason, so some of these are assumed. For a reason that
    /// you do not know, act on the state alone.
    StateReason {
        /// No mandate allows this action on this record.
        NoCoveringMandate = "NO_COVERING_MANDATE",
        /// The amount is above the mandate's cap.
        AmountAboveLimit = "AMOUNT_ABOVE_LIMIT",
        /// The amount is in another currency than the mandate's limits.
        CurrencyMismatch = "CURRENCY_MISMATCH",
        /// The mandate has a constraint that Mandaitor cannot evaluate.
        UnsupportedConstraint = "UNSUPPORTED_CONSTRAINT",
        /// The record's state does not allow the operation, as when a requisition is already
        /// released.
        PreconditionFailed = "PRECONDITION_FAILED",
        /// The target system has no such record.
        RecordNotFound = "RECORD_NOT_FOUND",
        /// The record changed after Mandaitor had read it for the decision.
        RecordChanged = "RECORD_CHANGED",
        /// A mandate with the effect `DENY` covers the request.
        ExplicitDeny = "EXPLICIT_DENY",
        /// The mandate has expired.
        MandateExpired = "MANDATE_EXPIRED",
        /// The mandate has not started yet.
        MandateNotYetValid = "MANDATE_NOT_YET_VALID",
        /// Before the write, the mandate was revoked or suspended, the agent was suspended, or the
        /// tool was disabled.
        AuthorityWithdrawn = "AUTHORITY_WITHDRAWN",
        /// The write was not sent within 15 minutes of the decision.
        DecisionExpired = "DECISION_EXPIRED",
        /// The execution waits for a person's approval.
        ApprovalRequired = "APPROVAL_REQUIRED",
        /// A person rejected the request.
        ApprovalRejected = "APPROVAL_REJECTED",
        /// Nobody decided before the approval expired.
        ApprovalExpired = "APPROVAL_EXPIRED",
        /// The daily limit on requests for approval has been reached.
        ApprovalLimitReached = "APPROVAL_LIMIT_REACHED",
        /// The request was allowed without an approval.
        Allowed = "ALLOWED",
        /// A person approved the request.
        Approved = "APPROVED",
        /// The write has been sent to the target system.
        Dispatched = "DISPATCHED",
        /// A read-back confirmed the write.
        Confirmed = "CONFIRMED",
        /// The target system refused the write.
        TargetRefused = "TARGET_REFUSED",
        /// The write was never sent.
        NotAttempted = "NOT_ATTEMPTED",
        /// The target system did not answer the write in time.
        TargetTimeout = "TARGET_TIMEOUT",
        /// The connection to the target system failed during the write.
        TransportError = "TRANSPORT_ERROR",
        /// Reading the record back did not show whether the write happened.
        ReadBackInconclusive = "READ_BACK_INCONCLUSIVE",
        /// A later read-back established the result of an `UNKNOWN` execution.
        ResolvedByReadBack = "RESOLVED_BY_READ_BACK",
        /// A person declared the result of an `UNKNOWN` execution.
        ResolvedByOperator = "RESOLVED_BY_OPERATOR",
    }
}

/// One version of a tool.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct ToolRef {
    /// The tool's id, such as `sap.purchase_requisition.release`.
    pub id: String,
    /// The version of the tool's definition.
    #[serde(deserialize_with = "super::json::whole_number")]
    pub version: u32,
    /// The fields that this version does not know.
    #[serde(flatten)]
    #[cfg_attr(feature = "openapi", schema(ignore))]
    pub extra: StrictObject,
}

/// The decision on a request.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Decision {
    /// The id of the decision's event on the audit trail.
    pub event_id: String,
    /// Whether the request was allowed, denied, or sent to a person.
    pub outcome: DecisionOutcome,
    /// The mandate that the decision is based on, if there is one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mandate_id: Option<String>,
    /// The reason for the decision, as text for people.
    #[serde(default)]
    pub reason: String,
    /// The fields that this version does not know.
    #[serde(flatten)]
    #[cfg_attr(feature = "openapi", schema(ignore))]
    pub extra: StrictObject,
}

wire_enum! {
    /// The result of a decision.
    DecisionOutcome {
        Allow = "ALLOW",
        Deny = "DENY",
        RequireApproval = "REQUIRE_APPROVAL",
    }
}

/// The approval that an execution waits for, or waited for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Approval {
    /// The id of the consent request that the approver decides.
    pub consent_id: String,
    /// The opaque digest that the approver sends back.
    pub digest: String,
    /// When the approval expires if nobody decides it.
    pub expires_at: Time,
    /// When the person approved.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approved_at: Option<Time>,
    /// The fields that this version does not know.
    #[serde(flatten)]
    #[cfg_attr(feature = "openapi", schema(ignore))]
    pub extra: StrictObject,
}

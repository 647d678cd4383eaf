//! The types that the API sends and receives, and the rules on their values. Nothing here does I/O.
//!
//! | Subject | Main types |
//! |---|---|
//! | Requesting an operation | [`ToolRequest`], [`Execution`], [`ExecutionState`], [`StateReason`] |
//! | Approving | [`Consent`], [`ApprovalDecision`], [`ConsentPolicy`] |
//! | Permissions | [`Agent`], [`Mandate`], [`NewMandate`], [`Limits`], [`Money`] |
//! | Tools | [`Tool`], [`Connector`], [`ExecutionPolicy`] |
//! | Oversight | [`TenantExecution`], [`Event`], [`EvidencePack`] |
//!
//! # Unknown fields and values
//!
//! Parsing is lenient, so that a newer server does not break a client. An enum keeps a value that
//! it does not know in its `Other` variant, and most structs keep unknown fields in `extra`.
//!
//! Mandaitor has not published the format of every object. In those types only the id is required,
//! and a field is `None` if it is absent or has an unexpected type. So read `None` as "not known".

mod agent;
mod audit;
mod consent;
mod consent_policy;
mod execution;
mod id;
pub(crate) mod json;
pub(crate) mod list;
pub(crate) mod mandate;
pub(crate) mod mandate_rules;
mod money;
pub(crate) mod pattern;
pub(crate) mod problem;
pub(crate) mod request;
pub(crate) mod tenant_execution;
mod time;
mod tool;
mod wire;

pub use agent::{Agent, AgentStatus, PublicJwk};
pub use audit::{Authorization, Event, EvidencePack, ProofOfMandate, Question};
pub use consent::{
    Amount, ApprovalCard, Consent, ConsentChoice, ConsentStatus, NewConsent, Notification,
    ToolCall, Urgency,
};
pub use consent_policy::{
    Condition, ConditionField, ConsentPolicy, Operator, PolicyAction, PolicyRules,
};
pub(crate) use execution::EXECUTION_CONTRACT;
pub use execution::{
    Approval, Decision, DecisionOutcome, Execution, ExecutionState, StateReason, ToolRef,
};
pub use id::{AgentDid, AgentId, ConnectorId, KeyId, MandateId};
pub use json::{StrictObject, StrictValue};
pub use list::Limited;
pub(crate) use list::Page;
pub use mandate::{Effect, KillSwitchReport, Mandate, MandateStatus, NewMandate, Scope, Subject};
pub use mandate_rules::{Limits, MandateFlaw};
pub use money::{Money, MoneyError};
pub(crate) use problem::ErrorBody;
pub use problem::{ErrorCode, Problem};
pub use request::{MAX_PURPOSE_CHARS, ToolRequest};
pub(crate) use request::{
    large_integer_digits, normalize_arguments, normalize_requisition, request_body,
};
pub use tenant_execution::{
    AgentRef, ApprovalDecision, Approver, ExecutionDetails, NewResolution, Reconciliation,
    RecordRef, Resolution, ResolvedAs, TenantExecution,
};
pub use time::Time;
pub use tool::{
    Connector, EnabledTool, ExecutionPolicy, RELEASE_ACTION, RELEASE_TOOL, REQUISITION_ARGUMENT,
    SAP_CONNECTOR, Tool,
};

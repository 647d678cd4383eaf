//! The faults that a tester can arm. `domain::faults` triggers them.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// Something that goes wrong on demand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum FaultKind {
    /// A request or approval cannot read its record: 503.
    TargetUnavailable,
    /// A request, approval or resolution cannot be recorded: 503.
    AuditUnavailable,
    /// A dispatch cannot be recorded, and is tried again a minute later.
    DispatchAuditUnavailable,
    /// A call that counts against the rate limit gets 429.
    RateLimited,
    /// A request is accepted, but answered as if an earlier copy were still being decided: 409.
    IdempotencyInProgress,
    /// A decision on an approval gets 409.
    ApprovalInProgress,
    /// A resolution gets 409.
    ResolutionInProgress,
    /// A call under a session finds that every session has ended: 401.
    EndSessions,
    /// A call with a credential gets an HTML 502, and nothing happens.
    BadGateway,
    /// The connection of a call with a credential closes before anything happens.
    DropRequest,
    /// The connection of a call with a credential closes after it has been carried out.
    DropResponse,
}

impl FaultKind {
    /// Every kind.
    pub const ALL: [Self; 11] = [
        Self::TargetUnavailable,
        Self::AuditUnavailable,
        Self::DispatchAuditUnavailable,
        Self::RateLimited,
        Self::IdempotencyInProgress,
        Self::ApprovalInProgress,
        Self::ResolutionInProgress,
        Self::EndSessions,
        Self::BadGateway,
        Self::DropRequest,
        Self::DropResponse,
    ];
}

/// An armed fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Fault {
    /// What goes wrong.
    pub kind: FaultKind,
    /// How many more calls the fault affects. The default is 1, and 0 clears the fault.
    #[serde(default = "default_times")]
    pub times: u32,
    /// If true, the fault affects only calls that change something, and never reads.
    #[serde(default)]
    pub changes_only: bool,
}

fn default_times() -> u32 {
    1
}

impl Fault {
    /// Creates a fault that affects the next `times` calls to which `kind` applies.
    ///
    /// Arm it with [`MockTenant::arm`](crate::MockTenant::arm). A `times` of 0 clears the armed
    /// fault of that kind.
    pub fn times(kind: FaultKind, times: u32) -> Self {
        Self { kind, times, changes_only: false }
    }

    /// Limits the fault to calls that change something, so that reads are not affected.
    pub fn changes_only(self) -> Self {
        Self { changes_only: true, ..self }
    }
}

impl From<FaultKind> for Fault {
    fn from(kind: FaultKind) -> Self {
        Self::times(kind, default_times())
    }
}

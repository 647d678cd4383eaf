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
    /// A dispatch cannot be recorded, and is taken up again a minute later.
    DispatchAuditUnavailable,
    /// A call that counts against the rate limit gets 429.
    RateLimited,
    /// A request is taken, and answered as if an earlier copy were still being decided: 409.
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
    /// How many more times; 1 unless set, and 0 clears it.
    #[serde(default = "default_times")]
    pub times: u32,
    /// Reads pass, where the kind would strike them too.
    #[serde(default)]
    pub changes_only: bool,
}

fn default_times() -> u32 {
    1
}

impl Fault {
    /// Strikes this many times.
    pub fn times(kind: FaultKind, times: u32) -> Self {
        Self { kind, times, changes_only: false }
    }

    /// Lets reads pass.
    pub fn changes_only(self) -> Self {
        Self { changes_only: true, ..self }
    }
}

impl From<FaultKind> for Fault {
    fn from(kind: FaultKind) -> Self {
        Self::times(kind, default_times())
    }
}

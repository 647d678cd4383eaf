//! What a tester can make go wrong.

use mandaitor_sdk::model::ErrorCode;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Refusal, Result, Tenant};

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
    #[serde(default = "once")]
    pub times: u32,
    /// Reads pass, where the kind would strike them too.
    #[serde(default)]
    pub changes_only: bool,
}

fn once() -> u32 {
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
        Self::times(kind, once())
    }
}

impl Tenant {
    pub fn arm(&mut self, fault: Fault) -> Vec<Fault> {
        let faults = &mut self.data.state.faults;
        faults.retain(|armed| armed.kind != fault.kind);
        if fault.times > 0 {
            faults.push(fault);
        }
        faults.clone()
    }

    /// Whether the fault strikes this change, which uses it up once.
    pub fn strikes(&mut self, kind: FaultKind) -> bool {
        self.strikes_call(kind, true)
    }

    pub fn strikes_call(&mut self, kind: FaultKind, is_change: bool) -> bool {
        let applies = |fault: &&Fault| fault.kind == kind && (is_change || !fault.changes_only);
        let Some(&fault) = self.data.state.faults.iter().find(applies) else { return false };
        self.arm(Fault { times: fault.times - 1, ..fault });
        true
    }

    pub fn reach_target(&mut self) -> Result<()> {
        let message = "The record could not be read, so nothing was decided";
        self.unless_struck(
            FaultKind::TargetUnavailable,
            Refusal::new(503, ErrorCode::TargetUnavailable, message),
        )
    }

    pub fn reach_audit_trail(&mut self) -> Result<()> {
        let message = "The audit trail is unavailable, so nothing changed";
        self.unless_struck(
            FaultKind::AuditUnavailable,
            Refusal::new(503, ErrorCode::AuditUnavailable, message),
        )
    }

    fn unless_struck(&mut self, kind: FaultKind, refusal: Refusal) -> Result<()> {
        if self.strikes(kind) { Err(refusal) } else { Ok(()) }
    }
}

//! The settings and faults that a tester controls.

use jiff::SignedDuration;
use mandaitor_sdk::model::ErrorCode;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use utoipa::ToSchema;

use super::refusal::Problems;
use super::{Refusal, Result, Tenant};

const RATE_WINDOW: SignedDuration = SignedDuration::from_secs(60);

/// How one tenant behaves. The defaults follow the guides.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct TenantSettings {
    /// Requests for an execution, per agent and minute; 30. `None` is no limit.
    pub rate_limit_per_minute: Option<u32>,
    /// Reads of an execution count against that limit too.
    pub rate_limit_reads: bool,
    /// Approvals that an agent may raise in a UTC day; 20.
    pub approvals_per_day: u32,
    /// How long a new session lasts, in real time; 900.
    #[schema(minimum = 1)]
    pub session_ttl_seconds: u32,
    /// DPoP proofs must carry a nonce from the server.
    pub require_dpop_nonce: bool,
    /// How long a write stays `EXECUTING`.
    pub write_delay_ms: u32,
    /// Allowed executions wait in `AUTHORIZED_NOT_EXECUTED` until this is turned off.
    pub hold_writes: bool,
    /// How long after a consent request its email goes out.
    pub mail_delay_ms: u32,
    /// When false, the tool is unavailable, as it is on the hosted service today.
    pub taxonomy_loaded: bool,
    /// The taxonomy marks the release as needing a person's approval.
    pub action_requires_approval: bool,
}

impl Default for TenantSettings {
    fn default() -> Self {
        Self {
            rate_limit_per_minute: Some(30),
            rate_limit_reads: false,
            approvals_per_day: 20,
            session_ttl_seconds: 900,
            require_dpop_nonce: false,
            write_delay_ms: 0,
            hold_writes: false,
            mail_delay_ms: 0,
            taxonomy_loaded: true,
            action_requires_approval: false,
        }
    }
}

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
    pub fn set_settings(&mut self, settings: TenantSettings) -> Result<TenantSettings> {
        let mut problems = Problems::default();
        problems.require(
            settings.session_ttl_seconds > 0,
            "/session_ttl_seconds",
            "must be 1 or more",
        );
        problems.refuse()?;
        let released = self.settings().hold_writes && !settings.hold_writes;
        self.data.state.settings = settings.clone();
        if released {
            self.release_held_writes();
        }
        Ok(settings)
    }

    pub fn patch_settings(&mut self, changes: Map<String, Value>) -> Result<TenantSettings> {
        let mut merged = json!(self.settings());
        changes.into_iter().for_each(|(name, value)| merged[name] = value);
        let settings = serde_path_to_error::deserialize(merged);
        self.set_settings(settings.map_err(|error| Refusal::bad_request(error.to_string()))?)
    }

    pub fn arm(&mut self, fault: Fault) -> Vec<Fault> {
        let faults = &mut self.data.state.faults;
        faults.retain(|armed| armed.kind != fault.kind);
        faults.extend((fault.times > 0).then_some(fault));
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

    /// A sliding window over the calls that were let through.
    pub fn count_against_rate_limit(&mut self, agent_id: &str, is_change: bool) -> Result<()> {
        if !is_change && !self.settings().rate_limit_reads {
            return Ok(());
        }
        let limited = |seconds| {
            Refusal::new(429, ErrorCode::RateLimited, "Too many requests from this agent")
                .retry_after(seconds)
        };
        if self.strikes_call(FaultKind::RateLimited, is_change) {
            return Err(limited(1));
        }
        let Some(limit) = self.settings().rate_limit_per_minute else { return Ok(()) };
        let recent = self.index.recent_requests.entry(agent_id.to_owned()).or_default();
        recent.drain(..recent.partition_point(|&at| self.now.duration_since(at) >= RATE_WINDOW));
        if let Some(excess) = recent.len().checked_sub(limit as usize) {
            let age = recent.get(excess).map(|&at| self.now.duration_since(at)).unwrap_or_default();
            return Err(limited((RATE_WINDOW - age).as_secs_f64().ceil() as i64));
        }
        recent.push_back(self.now);
        Ok(())
    }
}

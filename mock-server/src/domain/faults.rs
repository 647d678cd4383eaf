//! Arms the faults that a tester asks for, and triggers them when a call reaches the failing step.

use mandaitor_sdk::model::ErrorCode;

use super::{Refusal, Result, Tenant};

pub use super::rows::{Fault, FaultKind};

impl Tenant {
    /// Arms a fault in place of any other of its kind, and returns all armed faults.
    pub fn arm(&mut self, fault: Fault) -> Vec<Fault> {
        let faults = &mut self.data.config.faults;
        faults.retain(|armed| armed.kind != fault.kind);
        if fault.times > 0 {
            faults.push(fault);
        }
        faults.clone()
    }

    /// Like [`Self::consume_fault_for_call`], for an operation that changes something.
    pub fn consume_fault(&mut self, kind: FaultKind) -> bool {
        self.consume_fault_for_call(kind, true)
    }

    /// Returns whether an armed fault of this kind affects the call, and if so uses up one of its
    /// `times`. `is_change` is false for a read.
    pub fn consume_fault_for_call(&mut self, kind: FaultKind, is_change: bool) -> bool {
        let applies = |fault: &&Fault| fault.kind == kind && (is_change || !fault.changes_only);
        let Some(&fault) = self.data.config.faults.iter().find(applies) else { return false };
        self.arm(Fault { times: fault.times - 1, ..fault });
        true
    }

    pub fn check_target_available(&mut self) -> Result<()> {
        if self.consume_fault(FaultKind::TargetUnavailable) {
            let message = "The record could not be read, so nothing was decided";
            return Err(Refusal::new(503, ErrorCode::TargetUnavailable, message));
        }
        Ok(())
    }

    pub fn check_audit_trail_available(&mut self) -> Result<()> {
        if self.consume_fault(FaultKind::AuditUnavailable) {
            let message = "The audit trail is unavailable, so nothing changed";
            return Err(Refusal::new(503, ErrorCode::AuditUnavailable, message));
        }
        Ok(())
    }
}

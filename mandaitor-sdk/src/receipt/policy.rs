use jiff::Timestamp;

use super::{ReceiptError, VerifiedReceipt};
use crate::model::{ExecutionState, normalize_requisition};

/// What you require of a sound receipt. Only signed claims are looked at.
///
/// A rule that is `None` is not applied. A claim that a rule needs and the receipt lacks breaks it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ReceiptPolicy {
    /// The outcome; `SUCCEEDED` at first.
    pub state: Option<ExecutionState>,
    /// The tenant that the receipt must name.
    pub tenant_id: Option<String>,
    /// The DID of the agent that must have asked.
    pub agent: Option<String>,
    /// The id of the tool that must have run.
    pub tool: Option<String>,
    /// The mandate that the write relied on.
    pub mandate_id: Option<String>,
    /// The connector that it went through.
    pub connector_id: Option<String>,
    /// The id of the record that must have been written.
    pub record: Option<String>,
    /// The earliest time at which it may have been signed.
    pub since: Option<Timestamp>,
    /// A person must have approved.
    pub require_approval: bool,
    /// This person must have approved.
    pub approver: Option<String>,
}

impl ReceiptPolicy {
    /// Requires a success in this tenant.
    pub fn for_tenant(tenant_id: impl Into<String>) -> Self {
        Self { tenant_id: Some(tenant_id.into()), ..Self::danger_any_tenant() }
    }

    /// Requires a success in any tenant. One issuer signs for all of them, so anyone with an
    /// account can get a receipt that passes.
    pub fn danger_any_tenant() -> Self {
        Self {
            state: Some(ExecutionState::Succeeded),
            tenant_id: None,
            agent: None,
            tool: None,
            mandate_id: None,
            connector_id: None,
            record: None,
            since: None,
            require_approval: false,
            approver: None,
        }
    }

    /// The first rule that `receipt` breaks, if any.
    pub fn check(&self, receipt: &VerifiedReceipt) -> Result<(), ReceiptError> {
        let claims = receipt.claims();
        let broken = |code, rule, wanted: &str, found: Option<&str>| {
            let wanted = wanted.to_owned();
            let found = found.unwrap_or("none").to_owned();
            Err(ReceiptError::Policy { code, rule, wanted, found })
        };
        let record = self.record.as_ref().and_then(|_| claims.record());
        let state = self.state.as_ref().map(ExecutionState::as_str);
        let connector = claims.target["connector_id"].as_str();
        for (code, rule, wanted, found) in [
            ("WRONG_TENANT", "tenant", self.tenant_id.as_deref(), Some(&*claims.tenant_id)),
            ("WRONG_STATE", "state", state, Some(claims.state.as_str())),
            ("WRONG_AGENT", "agent", self.agent.as_deref(), Some(&claims.sub)),
            ("WRONG_TOOL", "tool", self.tool.as_deref(), Some(&claims.tool.id)),
            ("WRONG_MANDATE", "mandate", self.mandate_id.as_deref(), claims.mandate_id()),
            ("WRONG_CONNECTOR", "connector", self.connector_id.as_deref(), connector),
            ("WRONG_RECORD", "record", normal(&self.record), normal(&record)),
            ("WRONG_APPROVER", "approver", self.approver.as_deref(), claims.approved_by()),
        ] {
            if let Some(wanted) = wanted.filter(|&wanted| found != Some(wanted)) {
                return broken(code, rule, wanted, found);
            }
        }
        if self.require_approval && claims.approval.is_none() {
            return broken("NOT_APPROVED", "approval", "a person's", None);
        }
        // `iat` has whole seconds.
        let in_time = |since: &Timestamp| {
            claims.issued_at().is_some_and(|signed| signed.as_second() >= since.as_second())
        };
        if let Some(since) = self.since.filter(|since| !in_time(since)) {
            let signed = claims.issued_at().map(|time| time.to_string());
            return broken("TOO_OLD", "time", &format!("{since:.0} or later"), signed.as_deref());
        }
        Ok(())
    }
}

fn normal(record: &Option<String>) -> Option<&str> {
    record.as_deref().map(|record| normalize_requisition(record).unwrap_or(record))
}

//! Checks a verified receipt against the caller's own requirements, such as its tenant and its
//! record.

use jiff::Timestamp;

use super::{ReceiptError, VerifiedReceipt};
use crate::model::{ExecutionState, normalize_requisition};

/// Your requirements for a verified receipt. Only signed claims are examined.
///
/// Start with [`for_tenant`](Self::for_tenant), set further fields, and call
/// [`check`](Self::check). A rule that is `None` is not applied. A rule fails if the receipt lacks
/// the claim that it needs.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ReceiptPolicy {
    /// The required outcome. Both constructors set it to `SUCCEEDED`.
    pub state: Option<ExecutionState>,
    /// The tenant that the receipt must name.
    pub tenant_id: Option<String>,
    /// The DID of the agent that must have made the request.
    pub agent: Option<String>,
    /// The id of the tool that must have run.
    pub tool: Option<String>,
    /// The mandate that the write must have relied on.
    pub mandate_id: Option<String>,
    /// The connector that the write must have gone through.
    pub connector_id: Option<String>,
    /// The id of the record that must have been written.
    pub record: Option<String>,
    /// The earliest time at which the receipt may have been signed.
    pub since: Option<Timestamp>,
    /// Whether a person must have approved.
    pub require_approval: bool,
    /// The subject id of the person who must have approved.
    pub approver: Option<String>,
}

impl ReceiptPolicy {
    /// Requires a success in this tenant.
    pub fn for_tenant(tenant_id: impl Into<String>) -> Self {
        Self { tenant_id: Some(tenant_id.into()), ..Self::danger_any_tenant() }
    }

    /// Requires a success in any tenant. One issuer signs for all tenants, so anyone with an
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

    /// Checks `receipt`, and fails with a [`ReceiptError::Policy`] for the first rule that it
    /// breaks.
    pub fn check(&self, receipt: &VerifiedReceipt) -> Result<(), ReceiptError> {
        let claims = receipt.claims();
        let broken = |code, rule, wanted: &str, found: Option<&str>| {
            let wanted = wanted.to_owned();
            let found = found.unwrap_or("none").to_owned();
            Err(ReceiptError::Policy { code, rule, wanted, found })
        };
        // Reading the record allocates, so it is skipped unless a rule needs it.
        let record = if self.record.is_some() { claims.record() } else { None };
        let state = self.state.as_ref().map(ExecutionState::as_str);
        let connector = claims.target["connector_id"].as_str();
        for (code, rule, wanted, found) in [
            ("WRONG_TENANT", "tenant", self.tenant_id.as_deref(), Some(&*claims.tenant_id)),
            ("WRONG_STATE", "state", state, Some(claims.state.as_str())),
            ("WRONG_AGENT", "agent", self.agent.as_deref(), Some(&claims.sub)),
            ("WRONG_TOOL", "tool", self.tool.as_deref(), Some(&claims.tool.id)),
            ("WRONG_MANDATE", "mandate", self.mandate_id.as_deref(), claims.mandate_id()),
            ("WRONG_CONNECTOR", "connector", self.connector_id.as_deref(), connector),
            ("WRONG_RECORD", "record", normalized_record(&self.record), normalized_record(&record)),
            ("WRONG_APPROVER", "approver", self.approver.as_deref(), claims.approved_by()),
        ] {
            if let Some(wanted) = wanted
                && found != Some(wanted)
            {
                return broken(code, rule, wanted, found);
            }
        }
        if self.require_approval && claims.approval.is_none() {
            return broken("NOT_APPROVED", "approval", "a person's", None);
        }
        if let Some(since) = self.since {
            let issued_at = claims.issued_at();
            // `issued_at` has whole seconds, so the fraction of `since` is ignored.
            if issued_at.is_none_or(|time| time.as_second() < since.as_second()) {
                let found = issued_at.map(|time| time.to_string());
                return broken(
                    "TOO_OLD",
                    "time",
                    &format!("{since:.0} or later"),
                    found.as_deref(),
                );
            }
        }
        Ok(())
    }
}

fn normalized_record(record: &Option<String>) -> Option<&str> {
    record.as_deref().map(|record| normalize_requisition(record).unwrap_or(record))
}

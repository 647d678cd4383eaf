//! Creates mandates and changes their status, one at a time or all at once with the kill switch.

use mandaitor_sdk::internal::KILL_SWITCH_REASON_PREFIX;
use mandaitor_sdk::model::{
    Effect, KillSwitchReport, Mandate, MandateId, MandateStatus, NewMandate, Subject,
};
use serde_json::{Value, json};

use super::caller::{Allowed, ApproveMandate, Caller, MandatesWrite, TenantWrite};
use super::refusal::Problems;
use super::{Refusal, Result, Tenant, new_id};

const MAX_PATTERNS: usize = 100;
const MAX_PATTERN_BYTES: usize = 1000;

#[derive(Clone, Copy)]
pub(crate) enum MandateChange {
    Suspend,
    Reactivate,
    Revoke,
}

impl Tenant {
    pub fn mandate(&self, mandate_id: &str) -> Result<Mandate> {
        let stored =
            self.data.mandates.get(mandate_id).ok_or_else(|| Refusal::not_found("mandate"))?;
        Ok(self.mandate_view(stored))
    }

    /// Returns a stored mandate as the API shows it.
    ///
    /// The status `EXPIRED` is never stored. A mandate shows it after its expiry, unless it was
    /// revoked.
    pub fn mandate_view(&self, stored: &Mandate) -> Mandate {
        let mut view = stored.clone();
        let has_expired = stored.limits().expires_at.is_some_and(|end| end <= self.now);
        if has_expired && view.status != Some(MandateStatus::Revoked) {
            view.status = Some(MandateStatus::Expired);
        }
        view
    }

    pub fn create_mandate(
        &mut self,
        by: &Allowed<MandatesWrite>,
        new: NewMandate,
    ) -> Result<Mandate> {
        self.create_mandate_with_id(new_id("mdt"), by, new)
    }

    pub(super) fn create_mandate_with_id(
        &mut self,
        mandate_id: String,
        by: &Allowed<MandatesWrite>,
        mut new: NewMandate,
    ) -> Result<Mandate> {
        check_new_mandate(&new)?;
        new.scope.effect.get_or_insert(Effect::Allow);
        let needs_approval = new.require_approval.unwrap_or(false);
        let mut mandate = Mandate::default();
        mandate.mandate_id = MandateId::new(mandate_id);
        mandate.tenant_id = Some(self.id.clone());
        mandate.principal = Some(new.principal);
        mandate.delegate = Some(new.delegate);
        mandate.scope = Some(new.scope);
        mandate.constraints = new.constraints.filter(Value::is_object).or(Some(json!({})));
        mandate.expires_at = new.expires_at;
        mandate.require_approval = Some(needs_approval);
        mandate.created_by = Some(by.subject());
        mandate.metadata = new.metadata.filter(Value::is_object);
        mandate.created_at = Some(self.now.into());
        let status =
            if needs_approval { MandateStatus::PendingApproval } else { MandateStatus::Active };
        Ok(self.save_mandate(by, "MANDATE_CREATED", mandate, status, None))
    }

    pub fn approve_mandate(
        &mut self,
        by: &Allowed<ApproveMandate>,
        mandate_id: &str,
    ) -> Result<Mandate> {
        let mut mandate =
            self.mandate_with_status(mandate_id, &[MandateStatus::PendingApproval])?;
        mandate.approved_by = Some(by.subject());
        Ok(self.save_mandate(by, "MANDATE_APPROVED", mandate, MandateStatus::Active, None))
    }

    pub fn change_mandate(
        &mut self,
        by: &Allowed<MandatesWrite>,
        mandate_id: &str,
        change: MandateChange,
        reason: Option<&str>,
    ) -> Result<Mandate> {
        check_reason(reason)?;
        use MandateStatus::{Active, Expired, PendingApproval, Revoked, Suspended};
        let (from, to, event): (&[_], _, _) = match change {
            MandateChange::Suspend => (&[Active], Suspended, "MANDATE_SUSPENDED"),
            MandateChange::Reactivate => (&[Suspended], Active, "MANDATE_REACTIVATED"),
            MandateChange::Revoke => {
                (&[PendingApproval, Active, Suspended, Expired], Revoked, "MANDATE_REVOKED")
            }
        };
        let mandate = self.mandate_with_status(mandate_id, from)?;
        Ok(self.save_mandate(by, event, mandate, to, reason))
    }

    /// Revokes every active or suspended mandate, denies the executions that have not been
    /// dispatched, and closes the pending consent requests.
    pub fn kill_switch(
        &mut self,
        by: &Allowed<TenantWrite>,
        reason: &str,
    ) -> Result<KillSwitchReport> {
        check_reason(Some(reason))?;
        let views = self.data.mandates.iter().map(|stored| self.mandate_view(stored));
        let (revocable, skipped): (Vec<_>, Vec<_>) = views.partition(|mandate| {
            matches!(mandate.status, Some(MandateStatus::Active | MandateStatus::Suspended))
        });
        let mut report = KillSwitchReport::default();
        report.tenant_id = Some(self.id.clone());
        report.revoked_count = Some(revocable.len() as u64);
        report.skipped_count = Some(skipped.len() as u64);
        self.record_event(
            "KILL_SWITCH",
            None,
            by.subject(),
            json!({ "reason": reason, "revoked_count": revocable.len() }),
        );
        for mandate in revocable {
            self.save_mandate(
                by,
                "MANDATE_REVOKED",
                mandate,
                MandateStatus::Revoked,
                Some(&format!("{KILL_SWITCH_REASON_PREFIX}{reason}")),
            );
        }
        self.deny_undispatched(None, &by.subject(), "the kill switch was used");
        self.supersede_pending_consents();
        Ok(report)
    }

    /// Returns the mandate, or fails with 409 if its status is not one of `statuses`.
    fn mandate_with_status(&self, mandate_id: &str, statuses: &[MandateStatus]) -> Result<Mandate> {
        let mandate = self.mandate(mandate_id)?;
        match &mandate.status {
            Some(status) if !statuses.contains(status) => {
                Err(Refusal::conflict(format!("The mandate is {status}")))
            }
            _ => Ok(mandate),
        }
    }

    /// Records `event` in the audit trail, stores the mandate with `status`, and returns it as the
    /// API shows it.
    fn save_mandate(
        &mut self,
        by: &Caller,
        event: &str,
        mut mandate: Mandate,
        status: MandateStatus,
        reason: Option<&str>,
    ) -> Mandate {
        let mut payload = json!({ "status": status });
        if let Some(reason) = reason {
            payload["reason"] = reason.into();
        }
        self.record_event(event, Some(&mandate.mandate_id), by.subject(), payload);
        mandate.status = Some(status);
        mandate.updated_at = Some(self.now.into());
        let view = self.mandate_view(&mandate);
        self.data.mandates.put(mandate);
        view
    }
}

fn check_reason(reason: Option<&str>) -> Result<()> {
    let mut problems = Problems::default();
    problems.check_length("/reason", reason, 1..=2000);
    problems.into_result()
}

/// Checks only the form of a new mandate. One that could never allow an execution is accepted.
pub(super) fn check_new_mandate(new: &NewMandate) -> Result<()> {
    let mut problems = Problems::default();
    problems.forbid_unknown_keys("", &new.extra);
    problems.forbid_unknown_keys("/scope", &new.scope.extra);
    for (path, Subject { subject_id, extra, .. }) in
        [("/principal", &new.principal), ("/delegate", &new.delegate)]
    {
        problems.check_length(&format!("{path}/subject_id"), Some(subject_id), 1..=512);
        problems.forbid_unknown_keys(path, extra);
    }
    for (path, patterns) in
        [("/scope/actions", &new.scope.actions), ("/scope/resources", &new.scope.resources)]
    {
        let patterns = patterns.as_deref().unwrap_or_default();
        let patterns_fit = (1..=MAX_PATTERNS).contains(&patterns.len())
            && patterns.iter().all(|pattern| (1..=MAX_PATTERN_BYTES).contains(&pattern.len()));
        problems.require(patterns_fit, path, "must list 1 to 100 strings of 1 to 1,000 bytes");
    }
    let effect_is_known = new.scope.effect.as_ref().is_none_or(Effect::is_known);
    problems.require(effect_is_known, "/scope/effect", "must be ALLOW or DENY");
    for (path, value) in [("/constraints", &new.constraints), ("/metadata", &new.metadata)] {
        let is_object = value.as_ref().is_none_or(|value| value.is_object() || value.is_null());
        problems.require(is_object, path, "must be an object");
    }
    let expiry_is_time = new.expires_at.as_ref().is_none_or(|time| time.timestamp().is_some());
    problems.require(expiry_is_time, "/expires_at", "must be an RFC 3339 time");
    problems.into_result()
}

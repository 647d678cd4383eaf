//! Consent requests, which are questions to a person.
//!
//! An application can raise one directly. An execution's approval also appears as one in the
//! approver's inbox, but is decided in `execution::approval`.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use mandaitor_sdk::model::{
    Amount, Consent, ConsentChoice, ConsentStatus, ErrorCode, MandateStatus, NewConsent,
    PolicyAction, PolicyRules, Subject, Urgency,
};
use serde_json::json;

use super::audit::system_actor;
use super::caller::{Allowed, Caller, Decide, MandatesWrite};
use super::refusal::Problems;
use super::rows::ConsentRow;
use super::{Refusal, Result, Tenant, new_id};

pub(super) const MAX_COMMENT_CHARS: usize = 2000;
const DEFAULT_TTL_SECONDS: u32 = 3600;

impl Tenant {
    pub fn consent(&self, consent_id: &str) -> Result<&Consent> {
        let row = self
            .data
            .consents
            .get(consent_id)
            .ok_or_else(|| Refusal::not_found("consent request"))?;
        Ok(&row.view)
    }

    /// Returns the requests that wait for the caller, newest first. Only a person has any.
    pub fn pending_consents(&self, caller: &Caller) -> impl Iterator<Item = &Consent> {
        self.pending_consents_from(caller, u64::MAX).map(|(_, consent)| consent)
    }

    /// Like [`Self::pending_consents`], but starts at the position `from`, and also returns each
    /// request's position.
    pub fn pending_consents_from(
        &self,
        caller: &Caller,
        from: u64,
    ) -> impl Iterator<Item = (u64, &Consent)> {
        let inbox = match caller {
            Caller::Person { subject_id, .. } => self.indexes.pending_consents.get(subject_id),
            Caller::Agent(_) | Caller::ApiKey => None,
        };
        self.consents_at(inbox, from)
    }

    /// Returns all of a mandate's consent requests, newest first.
    pub fn consent_history(&self, mandate_id: &str) -> Result<impl Iterator<Item = &Consent>> {
        self.mandate(mandate_id)?;
        let positions = self.indexes.mandate_consents.get(mandate_id);
        Ok(self.consents_at(positions, u64::MAX).map(|(_, consent)| consent))
    }

    /// Opens an application's request to the mandate's principal. A matching policy may decide it
    /// at once.
    pub fn raise_consent(
        &mut self,
        by: &Allowed<MandatesWrite>,
        new: NewConsent,
    ) -> Result<Consent> {
        check_new_consent(&new)?;
        let mandate = self.mandate(&new.mandate_id)?;
        if mandate.status != Some(MandateStatus::Active) {
            return Err(Refusal::conflict("The mandate is not ACTIVE"));
        }
        let consent_id = new_id("cns");
        let mut consent = Consent::default();
        consent.consent_id = consent_id.clone();
        consent.mandate_id = Some(new.mandate_id);
        consent.agent_id = new.agent_id;
        consent.approver_subject_id = mandate.principal.map(|principal| principal.subject_id);
        consent.tool_call = Some(new.tool_call);
        consent.reason = new.reason;
        consent.amount = new.amount;
        consent.currency = new.currency;
        consent.urgency = new.urgency.or(Some(Urgency::Medium));
        consent.drift_score = new.drift_score;
        let settled = self.matching_policy(&consent).and_then(policy_decision);
        if settled.is_some() {
            consent.notification = Some(self.unsent_notification("DECIDED_BY_POLICY"));
        }
        let ttl = SignedDuration::from_secs(new.ttl_seconds.unwrap_or(DEFAULT_TTL_SECONDS).into());
        self.open_consent(consent, self.time_after(ttl), by.subject());
        if let Some((status, comment)) = settled {
            let engine = Subject::of_type("SYSTEM", "system:policy-engine");
            self.close_consent(&consent_id, status, Some(engine), Some(comment));
        }
        self.consent(&consent_id).cloned()
    }

    /// Applies the approver's decision to an application's request.
    ///
    /// An attempt to approve under a mandate that is not active fails, and also closes the request.
    pub fn resolve_consent(
        &mut self,
        by: &Allowed<Decide>,
        consent_id: &str,
        decision: &ConsentChoice,
        comment: Option<String>,
    ) -> Result<Consent> {
        let mut problems = Problems::default();
        problems.check_length("/comment", comment.as_deref(), 0..=MAX_COMMENT_CHARS);
        problems.into_result()?;
        let consent = self.consent(consent_id)?;
        if consent.approver_subject_id.as_deref() != Some(by.subject_id()) {
            let message = "Only the approver whom the request names can resolve it";
            return Err(Refusal::new(403, ErrorCode::Forbidden, message));
        }
        if consent.execution.is_some() {
            let message =
                "This is an execution's approval: decide it at POST /executions/{id}/approval";
            return Err(Refusal::new(409, ErrorCode::ExecutionApproval, message));
        }
        if let Some(status) = &consent.status
            && *status != ConsentStatus::Pending
        {
            return Err(Refusal::conflict(format!("The request is {status}")));
        }
        let mandate = consent.mandate_id.as_ref().and_then(|id| self.mandate(id).ok());
        if let Some(status) = mandate.and_then(|mandate| mandate.status)
            && status != MandateStatus::Active
            && matches!(decision, ConsentChoice::Approved)
        {
            self.close_consent(consent_id, ConsentStatus::Superseded, None, None);
            return Err(Refusal::conflict(format!(
                "Its mandate is {status}, so the request has ended"
            )));
        }
        let status = match decision {
            ConsentChoice::Approved => ConsentStatus::Approved,
            ConsentChoice::Rejected => ConsentStatus::Rejected,
        };
        self.close_consent(consent_id, status, Some(by.subject()), comment);
        self.consent(consent_id).cloned()
    }

    /// Stores a request as pending, records it in the audit trail, and schedules its email.
    pub(super) fn open_consent(
        &mut self,
        mut consent: Consent,
        expires_at: Timestamp,
        actor: Subject,
    ) {
        consent.tenant_id = Some(self.id.clone());
        consent.status = Some(ConsentStatus::Pending);
        consent.created_at = Some(self.now.into());
        consent.expires_at = Some(expires_at.into());
        self.record_consent_event("CONSENT_REQUESTED", &consent, actor);
        let mail_delay = SignedDuration::from_millis(self.settings().mail_delay_ms.into());
        let notify_at = Some(self.time_after(mail_delay));
        self.save_consent(ConsentRow { view: consent, expires_at, notify_at });
    }

    /// Sets a request's final status, and records it in the audit trail. `decided_by` is `None` if
    /// the request expired or was superseded.
    pub(super) fn close_consent(
        &mut self,
        consent_id: &str,
        status: ConsentStatus,
        decided_by: Option<Subject>,
        comment: Option<String>,
    ) {
        let Some(mut row) = self.data.consents.get(consent_id).cloned() else { return };
        let event_type = format!("CONSENT_{status}");
        row.view.status = Some(status);
        row.view.decided_at = decided_by.as_ref().map(|_| self.now.into());
        row.view.decided_by = decided_by.as_ref().map(|subject| subject.subject_id.clone());
        row.view.comment = comment;
        self.record_consent_event(&event_type, &row.view, decided_by.unwrap_or_else(system_actor));
        self.save_consent(row);
    }

    /// Closes every pending consent request as superseded. The caller must first deny the
    /// executions that await approval, or they would go on waiting with no request to decide.
    pub(super) fn supersede_pending_consents(&mut self) {
        let inboxes = self.indexes.pending_consents.values();
        let pending = inboxes.flat_map(|inbox| self.consents_at(Some(inbox), u64::MAX));
        let consent_ids: Vec<_> = pending.map(|(_, consent)| consent.consent_id.clone()).collect();
        for consent_id in consent_ids {
            self.close_consent(&consent_id, ConsentStatus::Superseded, None, None);
        }
    }

    /// Runs a request's timer, which either expires the request or emails its approver.
    pub(super) fn run_due_consent(&mut self, position: u64) {
        let Some(mut row) = self.data.consents.at(position).cloned() else { return };
        if row.expires_at <= self.now {
            self.close_consent(&row.view.consent_id, ConsentStatus::Expired, None, None);
            return;
        }
        row.view.notification = Some(self.email_approver(&row.view));
        self.save_consent(ConsentRow { notify_at: None, ..row });
    }

    /// Rebuilds the indexes and timers of consent requests, after the tables have been loaded.
    pub(super) fn index_consents(&mut self) {
        for (position, row) in self.data.consents.range(..) {
            self.indexes.update_consent(position, row, None);
        }
    }

    fn save_consent(&mut self, row: ConsentRow) {
        let (position, before) = self.data.consents.put(row);
        if let Some(row) = self.data.consents.at(position) {
            self.indexes.update_consent(position, row, before.and_then(|row| row.due()));
        }
    }

    fn record_consent_event(&mut self, event_type: &str, consent: &Consent, actor: Subject) {
        let card = consent.execution.as_ref();
        let payload = json!({
            "consent_id": consent.consent_id,
            "execution_id": card.map(|card| &card.execution_id),
            "approval_digest": card.map(|card| &card.approval_digest),
            "comment": consent.comment,
        });
        self.record_event(event_type, consent.mandate_id.as_deref(), actor, payload);
    }

    /// Returns the requests at those of `positions` that are at most `from`, newest first.
    fn consents_at<'a>(
        &'a self,
        positions: Option<&'a BTreeSet<u64>>,
        from: u64,
    ) -> impl Iterator<Item = (u64, &'a Consent)> {
        positions
            .into_iter()
            .flat_map(move |positions| positions.range(..=from).rev())
            .filter_map(|&position| Some((position, &self.data.consents.at(position)?.view)))
    }
}

/// Returns the status and the comment with which a policy closes a request, or `None` if the policy
/// leaves the decision to a person.
fn policy_decision(rules: &PolicyRules) -> Option<(ConsentStatus, String)> {
    let status = match rules.action.as_ref()? {
        PolicyAction::AutoApprove => ConsentStatus::AutoApproved,
        PolicyAction::AutoReject => ConsentStatus::Rejected,
        _ => return None,
    };
    Some((status, format!("Decided by the policy \"{}\"", rules.name.as_deref()?)))
}

fn check_new_consent(new: &NewConsent) -> Result<()> {
    let mut problems = Problems::default();
    problems.forbid_unknown_keys("", &new.extra);
    problems.forbid_unknown_keys("/tool_call", &new.tool_call.extra);
    problems.check_length(
        "/tool_call/tool_name",
        Some(new.tool_call.tool_name.as_deref().unwrap_or_default()),
        1..=256,
    );
    problems.check_length("/agent_id", new.agent_id.as_deref(), 1..=512);
    problems.check_length("/reason", new.reason.as_deref(), 0..=MAX_COMMENT_CHARS);
    problems.check_length("/currency", new.currency.as_deref(), 3..=3);
    let is_negative = new.amount.as_ref().is_some_and(Amount::is_negative);
    problems.require(!is_negative, "/amount", "must not be negative");
    problems.require(
        new.urgency.as_ref().is_none_or(Urgency::is_known),
        "/urgency",
        "must be LOW, MEDIUM, HIGH or CRITICAL",
    );
    problems.require(new.ttl_seconds != Some(0), "/ttl_seconds", "must be 1 or more");
    problems.into_result()
}

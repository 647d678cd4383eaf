//! Raises an execution's approval, applies the approver's decision, and expires it if none comes.

use mandaitor_sdk::internal::ApprovalChoice;
use mandaitor_sdk::model::{
    Amount, Consent, ConsentStatus, ErrorCode, Execution, RELEASE_TOOL, StateReason, Subject,
    ToolCall, Urgency,
};
use serde::Deserialize;
use utoipa::ToSchema;

use crate::domain::audit::system_actor;
use crate::domain::caller::{Allowed, Decide};
use crate::domain::consents::MAX_COMMENT_CHARS;
use crate::domain::decision::Ruling;
use crate::domain::refusal::Problems;
use crate::domain::rows::{ApprovalRow, ExecutionRow, FaultKind, Phase};
use crate::domain::{Refusal, Result, Tenant};

/// A person's decision on an execution.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = ApprovalDecision)]
pub(crate) struct ApprovalBody {
    pub decision: ApprovalChoice,
    /// Required to approve: the digest that the approver was shown.
    pub approval_digest: Option<String>,
    /// The approval that the approver was shown.
    pub consent_id: Option<String>,
    #[schema(max_length = 2000)]
    pub comment: Option<String>,
}

impl ApprovalBody {
    fn check(&self) -> Result<()> {
        let mut problems = Problems::default();
        problems.require(self.decision.is_known(), "/decision", "must be APPROVE or REJECT");
        let has_digest = self.decision != ApprovalChoice::Approve || self.approval_digest.is_some();
        problems.require(has_digest, "/approval_digest", "is required to approve");
        problems.check_length("/comment", self.comment.as_deref(), 0..=MAX_COMMENT_CHARS);
        problems.into_result_with_code(ErrorCode::InvalidRequest)
    }
}

impl Tenant {
    /// Approves or rejects a waiting execution.
    ///
    /// Approving reads the record and decides again. If that shows the card to be outdated, the
    /// call fails, and the execution gets a new card or is denied.
    pub fn decide_approval(
        &mut self,
        by: &Allowed<Decide>,
        execution_id: &str,
        body: ApprovalBody,
    ) -> Result<Execution> {
        body.check()?;
        let approval = self.decidable_approval(by, execution_id, body.consent_id.as_deref())?;
        let mut execution = self.execution(execution_id)?.clone();
        let approved = body.decision == ApprovalChoice::Approve;
        self.check_audit_trail_available()?;
        if approved {
            self.check_target_available()?;
            self.verify_or_supersede_approval(
                &execution,
                &approval,
                body.approval_digest.as_deref(),
            )?;
        }

        let status = if approved { ConsentStatus::Approved } else { ConsentStatus::Rejected };
        self.close_consent(&approval.consent_id, status, Some(by.subject()), body.comment.clone());
        let decided =
            ApprovalRow { decided_at: Some(self.now), approved, comment: body.comment, ..approval };
        execution.approval = Some(Box::new(decided));
        if approved {
            self.set_phase(execution, Phase::Authorized { since: self.now, due: self.now });
        } else {
            self.deny(
                execution,
                by.subject(),
                StateReason::ApprovalRejected,
                "the approver rejected it",
            );
        }
        Ok(self.execution(execution_id)?.view())
    }

    /// Returns the execution's approval, after checking that it is still waiting and that `by` may
    /// decide it.
    fn decidable_approval(
        &mut self,
        by: &Allowed<Decide>,
        execution_id: &str,
        shown_consent_id: Option<&str>,
    ) -> Result<ApprovalRow> {
        let execution = self.execution(execution_id)?;
        let conflict = |code, message| self.execution_conflict(execution_id, code, message);
        let none_waiting =
            || conflict(ErrorCode::NotAwaitingApproval, "The execution awaits no approval");
        let approval = execution.approval.as_deref().ok_or_else(none_waiting)?.clone();
        if approval.approver != by.subject_id() {
            let message = "Only the person whom the mandate names can decide this";
            return Err(Refusal::new(403, ErrorCode::NotTheApprover, message));
        }
        if approval.mfa_required && !by.has_mfa() {
            return Err(Refusal::new(
                403,
                ErrorCode::MfaRequired,
                "The mandate requires a sign-in with MFA",
            ));
        }
        match execution.phase {
            Phase::AwaitingApproval { .. } => {}
            Phase::Denied { reason: StateReason::ApprovalExpired, .. } => {
                return Err(conflict(ErrorCode::ApprovalExpired, "The approval has expired"));
            }
            _ => return Err(none_waiting()),
        }
        if shown_consent_id.is_some_and(|consent_id| consent_id != approval.consent_id) {
            return Err(conflict(
                ErrorCode::ApprovalSuperseded,
                "A newer approval has replaced that one",
            ));
        }
        if self.consume_fault(FaultKind::ApprovalInProgress) {
            let message = "Another decision on this approval is in progress";
            return Err(self.execution_conflict(
                execution_id,
                ErrorCode::ApprovalInProgress,
                message,
            ));
        }
        Ok(approval)
    }

    /// Checks that the digest that the approver sent, the stored digest and the digest of a new
    /// assessment are all equal. If the new assessment differs, it supersedes the approval.
    fn verify_or_supersede_approval(
        &mut self,
        execution: &ExecutionRow,
        approval: &ApprovalRow,
        sent_digest: Option<&str>,
    ) -> Result<()> {
        let mut fresh = self.assess(execution);
        // If no mandate covers the execution any more, its events still go to the audit trail of
        // the mandate that did.
        fresh.verdict.mandate_id =
            fresh.verdict.mandate_id.or(execution.verdict.mandate_id.clone());
        let (code, message) = match &fresh.verdict.ruling {
            Ruling::Ask(_) if self.approval_digest(&fresh) != approval.digest => {
                self.supersede(execution, approval, fresh);
                (
                    ErrorCode::DigestMismatch,
                    "What the approval covered has changed, and a new one replaces it",
                )
            }
            Ruling::Ask(_) if sent_digest == Some(&approval.digest) => return Ok(()),
            Ruling::Ask(_) => {
                (ErrorCode::DigestMismatch, "That is not the digest of the waiting approval")
            }
            Ruling::Deny(_) => {
                self.supersede(execution, approval, fresh);
                (ErrorCode::ExecutionDenied, "Decided again, the execution is denied")
            }
            Ruling::Allow => {
                fresh.verdict.ruling = Ruling::Deny(StateReason::RecordChanged);
                fresh.verdict.reason =
                    "what the approval covered has changed, and no approval is needed any more"
                        .to_owned();
                self.supersede(execution, approval, fresh);
                (
                    ErrorCode::ExecutionDenied,
                    "No approval is needed any more, so the agent must ask again",
                )
            }
        };
        Err(self.execution_conflict(&execution.execution_id, code, message))
    }

    /// Closes an outdated approval, and continues the execution with the new reading and verdict.
    fn supersede(&mut self, old: &ExecutionRow, approval: &ApprovalRow, mut fresh: ExecutionRow) {
        fresh.replaced.push(old.assessment(old.decided_at));
        self.close_consent(&approval.consent_id, ConsentStatus::Superseded, None, None);
        self.act_on_verdict(fresh);
    }

    /// Adds an approval to the execution and opens its consent request. Returns the phase in which
    /// the caller must store the execution.
    pub(super) fn raise_approval(&mut self, execution: &mut ExecutionRow) -> Phase {
        let approval = self.new_approval(execution);
        let amount = execution.reading.as_ref().map(|reading| &reading.amount);

        let mut consent = Consent::default();
        consent.consent_id = approval.consent_id.clone();
        consent.mandate_id = execution.verdict.mandate_id.clone();
        consent.agent_id = Some(execution.agent_id.clone());
        consent.approver_subject_id = Some(approval.approver.clone());
        consent.tool_call = Some(tool_call(execution));
        consent.reason = Some(execution.verdict.reason.clone());
        consent.amount =
            amount.and_then(|money| money.value().normalize().to_string().parse().ok()).map(Amount);
        consent.currency = amount.map(|money| money.currency().to_owned());
        consent.urgency = Some(Urgency::Medium);
        consent.execution = Some(self.approval_card(execution, &approval));
        let expires_at = approval.expires_at;
        self.open_consent(consent, expires_at, Subject::agent(&execution.agent_did));
        execution.approval = Some(Box::new(approval));
        Phase::AwaitingApproval { expires_at }
    }

    /// Denies an execution whose approval has expired. The consent request has its own timer, which
    /// expires it at the same time.
    pub(super) fn expire_approval(&mut self, execution: ExecutionRow) {
        self.deny(
            execution,
            system_actor(),
            StateReason::ApprovalExpired,
            "nobody decided in time",
        );
    }
}

fn tool_call(execution: &ExecutionRow) -> ToolCall {
    let mut call = ToolCall::default();
    call.tool_name = Some(RELEASE_TOOL.to_owned());
    call.arguments = Some(execution.arguments());
    call
}

//! Answers `/verify` and `/mcp/authorize`, which ask whether the mandates allow an action.
//!
//! Unlike an execution, these decide on the facts that the caller states. They read no record,
//! raise no approval and write nothing to the target.

use mandaitor_sdk::internal::first_matching_action;
use mandaitor_sdk::model::{
    Authorization, DecisionOutcome, Mandate, MandateStatus, Money, ProofOfMandate, Question,
    RELEASE_ACTION, StateReason,
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::audit::PROOF_TOKEN;
use super::caller::Caller;
use super::decision::{ApprovalTrigger, DecisionInput, Ruling, Verdict, decide};
use super::proofs::ProofOfMandateClaims;
use super::refusal::Problems;
use super::{Refusal, Result, Tenant};

impl Tenant {
    /// Returns the agent's mandates as they are stored, oldest first and whatever their status.
    pub fn mandates_delegated_to(&self, agent_did: &str) -> Vec<&Mandate> {
        self.data.mandates.iter().filter(|mandate| mandate.is_delegated_to(agent_did)).collect()
    }

    /// Decides a question, and records the answer in the audit trail. With `with_proof`, the answer
    /// includes a signed Proof-of-Mandate.
    pub fn authorize(
        &mut self,
        by: &Caller,
        question: &Question,
        with_proof: bool,
    ) -> Result<Authorization> {
        let (delegate, session_mandates) = match (by, &question.delegate_subject_id) {
            (Caller::Agent(session), None) => (&session.agent_did, session.mandate_ids.as_deref()),
            (Caller::Agent(_), Some(_)) => {
                return Err(Refusal::bad_request("The session names the delegate"));
            }
            (_, Some(delegate)) => (delegate, None),
            (_, None) => return Err(Refusal::bad_request("delegate_subject_id is required")),
        };
        check_question(question)?;

        let amount = stated_amount(question.context.as_ref().unwrap_or(&Value::Null))?;
        let input = DecisionInput {
            action: &question.action,
            resource: &question.resource,
            amount: amount.as_ref(),
            already_done: false,
            mandate_hint: None,
            session_mandates,
            action_requires_approval: self.settings().action_requires_approval
                && question.action == RELEASE_ACTION,
            is_execution: false,
            now: self.now,
        };
        let mandates = self.mandates_delegated_to(delegate);
        let verdict = decide(&mandates, &input);
        let code = denial_code(&verdict.ruling, &mandates, &input);
        let decision = if code.is_none() { DecisionOutcome::Allow } else { DecisionOutcome::Deny };
        let constraints_remaining = self.escalation_rules(&verdict);
        let mandate_id = verdict.mandate_id;
        let proof = with_proof.then(|| {
            let claims = ProofOfMandateClaims {
                decision: decision.clone(),
                delegate: delegate.clone(),
                action: question.action.clone(),
                resource: question.resource.clone(),
                mandate_id: mandate_id.clone(),
                issued_at: self.now.as_second(),
            };
            claims.sign(&self.site)
        });
        let payload = json!({
            "delegate_subject_id": delegate,
            "action": input.action,
            "resource": input.resource,
            "decision": decision,
            "reason": verdict.reason,
            PROOF_TOKEN: proof,
        });
        let event_id =
            self.record_event("VERIFICATION", mandate_id.as_deref(), by.subject(), payload);

        let mut authorization = Authorization::default();
        authorization.decision = Some(decision);
        authorization.event_id = Some(event_id);
        authorization.mandate_id = mandate_id;
        authorization.reason_codes = Some(code.into_iter().map(str::to_owned).collect());
        authorization.constraints_remaining = constraints_remaining;
        authorization.proof_of_mandate = proof.map(proof_view);
        Ok(authorization)
    }

    /// Returns the deciding mandate's threshold and approver, if the amount is above that
    /// threshold.
    fn escalation_rules(&self, verdict: &Verdict) -> Option<Value> {
        if verdict.ruling != Ruling::Ask(ApprovalTrigger::Threshold) {
            return None;
        }
        let limits = self.data.mandates.get(verdict.mandate_id.as_ref()?)?.limits();
        let rules =
            json!({ "amount_above": limits.approval_above, "escalate_to": limits.approver });
        Some(json!({ "escalation_rules": rules }))
    }
}

fn check_question(question: &Question) -> Result<()> {
    let mut problems = Problems::default();
    problems.forbid_unknown_keys("", &question.extra);
    problems.check_length("/action", Some(&question.action), 1..=1000);
    problems.check_length("/resource", Some(&question.resource), 1..=1000);
    let is_object = question.context.as_ref().is_none_or(|it| it.is_object() || it.is_null());
    problems.require(is_object, "/context", "must be an object");
    problems.into_result()
}

/// Returns the API's reason code for a ruling, or `None` if the ruling allows the action.
///
/// These routes answer only `ALLOW` or `DENY`, so a need for approval is a denial too.
fn denial_code(
    ruling: &Ruling,
    mandates: &[&Mandate],
    input: &DecisionInput<'_>,
) -> Option<&'static str> {
    let would_cover_once_approved = |mandate: &&Mandate| {
        mandate.status == Some(MandateStatus::PendingApproval)
            && first_matching_action(mandate, input.action).is_some()
            && mandate.covers_resource(input.resource)
    };
    match ruling {
        Ruling::Allow => None,
        Ruling::Ask(ApprovalTrigger::Threshold) => Some("ESCALATION_REQUIRED"),
        Ruling::Ask(ApprovalTrigger::Mfa) => Some("MFA_REQUIRED"),
        Ruling::Ask(ApprovalTrigger::Taxonomy) => Some("APPROVAL_REQUIRED"),
        Ruling::Deny(StateReason::NoCoveringMandate)
            if mandates.iter().any(would_cover_once_approved) =>
        {
            Some("APPROVAL_REQUIRED")
        }
        Ruling::Deny(_) => Some("NO_MATCHING_MANDATE"),
    }
}

/// Reads `context.amount`, which is either a money object or a number in `context.currency`.
fn stated_amount(context: &Value) -> Result<Option<Money>> {
    let money = match &context["amount"] {
        Value::Null => return Ok(None),
        Value::Number(number) => {
            Money::new(context["currency"].as_str().unwrap_or_default(), &number.to_string()).ok()
        }
        other => Money::deserialize(other).ok(),
    };
    let problem = "context.amount must be { currency, value }, or a number beside context.currency";
    money.map(Some).ok_or_else(|| Refusal::bad_request(problem))
}

fn proof_view(compact: String) -> ProofOfMandate {
    let mut proof = ProofOfMandate::default();
    proof.compact = Some(compact);
    proof
}

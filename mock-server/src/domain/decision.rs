//! The decision: one pure function of mandates, facts and time.

use jiff::Timestamp;
use mandaitor_sdk::internal::{action_flaw, outside_window};
use mandaitor_sdk::model::{
    DecisionOutcome, Limits, Mandate, MandateFlaw, MandateStatus, Money, StateReason,
};
use serde::{Deserialize, Serialize};

/// What is to be decided.
pub(crate) struct DecisionInput<'a> {
    pub action: &'a str,
    pub resource: &'a str,
    pub amount: Option<&'a Money>,
    /// The record is in the state that the operation would put it in.
    pub already_done: bool,
    /// The mandate that the agent believes covers the call.
    pub hint: Option<&'a str>,
    /// The mandates that the session was narrowed to.
    pub session_mandates: Option<&'a [String]>,
    pub action_requires_approval: bool,
    /// Mandaitor itself would write, so a mandate must have a person behind it and name the action.
    pub is_execution: bool,
    pub now: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Ruling {
    Allow,
    Ask(ApprovalTrigger),
    Deny(StateReason),
}

impl Ruling {
    pub fn outcome(&self) -> DecisionOutcome {
        match self {
            Self::Allow => DecisionOutcome::Allow,
            Self::Ask(_) => DecisionOutcome::RequireApproval,
            Self::Deny(_) => DecisionOutcome::Deny,
        }
    }
}

/// Why a person must approve.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum ApprovalTrigger {
    Threshold,
    Mfa,
    Taxonomy,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Verdict {
    pub ruling: Ruling,
    /// The mandate that decided.
    pub mandate_id: Option<String>,
    pub reason: String,
    /// What each of the agent's mandates said.
    pub findings: Vec<MandateRuling>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct MandateRuling {
    pub mandate_id: String,
    /// `None` if the mandate played no part.
    pub ruling: Option<Ruling>,
    /// The part of the mandate that settled it.
    pub rule: String,
    pub reason: String,
}

/// Where a mandate stands towards a case, before its limits are looked at.
enum Applicability {
    NotApplicable(&'static str, String),
    OutsideValidity(StateReason, String),
    InForce(Limits),
}

/// `mandates` are all those delegated to the agent, oldest first.
pub(crate) fn decide(mandates: &[&Mandate], input: &DecisionInput<'_>) -> Verdict {
    let mut findings = Vec::new();
    // Granting mandates that cover the case but for their time.
    let mut lapsed = Vec::new();
    for mandate in mandates {
        let (ruling, rule, reason) = match applicability(mandate, input) {
            Applicability::NotApplicable(rule, reason) => (None, rule, reason),
            Applicability::OutsideValidity(denial, reason) => {
                if !mandate.forbids() {
                    lapsed.push((findings.len(), denial));
                }
                (None, "time", reason)
            }
            Applicability::InForce(_) if mandate.forbids() => {
                let reason = format!("a DENY mandate covers {}", input.resource);
                (Some(Ruling::Deny(StateReason::ExplicitDeny)), "scope.effect", reason)
            }
            Applicability::InForce(limits) => {
                let (ruling, rule, reason) = apply_limits(&limits, input);
                (Some(ruling), rule, reason)
            }
        };
        findings.push(MandateRuling {
            mandate_id: mandate.mandate_id.to_string(),
            ruling,
            rule: rule.to_owned(),
            reason,
        });
    }
    let (ruling, decider, reason) = conclude(&findings, &lapsed, input);
    Verdict {
        ruling,
        mandate_id: decider.map(|finding| finding.mandate_id.clone()),
        reason,
        findings,
    }
}

fn conclude<'a>(
    findings: &'a [MandateRuling],
    lapsed: &[(usize, StateReason)],
    input: &DecisionInput<'_>,
) -> (Ruling, Option<&'a MandateRuling>, String) {
    let by = |finding: &'a MandateRuling, ruling: Ruling| {
        (ruling, Some(finding), finding.reason.clone())
    };
    let in_force =
        || findings.iter().filter_map(|finding| Some((finding, finding.ruling.clone()?)));
    let forbidden = Ruling::Deny(StateReason::ExplicitDeny);
    if let Some((finding, ruling)) = in_force().find(|(_, ruling)| *ruling == forbidden) {
        return by(finding, ruling);
    }

    let is_hinted = |id: &str| input.hint.is_none_or(|hint| hint == id);
    let in_session =
        |id: &str| input.session_mandates.is_none_or(|ids| ids.iter().any(|it| it == id));
    let any: &dyn Fn(&str) -> bool = &|_| true;
    let requirements = [
        (any, "no mandate covers"),
        (&is_hinted, "the mandate that the request names does not cover"),
        (&in_session, "none of the session's mandates covers"),
    ];
    for (counts, failure) in requirements {
        if in_force().any(|(finding, _)| counts(&finding.mandate_id)) {
            continue;
        }
        return match lapsed.iter().find(|(index, _)| counts(&findings[*index].mandate_id)) {
            Some((index, denial)) => by(&findings[*index], Ruling::Deny(denial.clone())),
            None => {
                let reason = format!("{failure} {} on {}", input.action, input.resource);
                (Ruling::Deny(StateReason::NoCoveringMandate), None, reason)
            }
        };
    }

    // `min_by_key` keeps the first of equals, which is the oldest.
    let strictest = in_force().min_by_key(|(_, ruling)| match ruling {
        Ruling::Deny(_) => 0,
        Ruling::Ask(_) => 1,
        Ruling::Allow => 2,
    });
    match strictest {
        Some((finding, Ruling::Allow | Ruling::Ask(_))) if input.already_done => {
            let reason = "the requisition is already released".to_owned();
            (Ruling::Deny(StateReason::PreconditionFailed), Some(finding), reason)
        }
        Some((finding, ruling)) => by(finding, ruling),
        None => (
            Ruling::Deny(StateReason::NoCoveringMandate),
            None,
            "no mandate is in force".to_owned(),
        ),
    }
}

fn applicability(mandate: &Mandate, input: &DecisionInput<'_>) -> Applicability {
    let aside = |rule, flaw: MandateFlaw| Applicability::NotApplicable(rule, flaw.to_string());
    if let Some(status) = mandate.status.clone().filter(|status| *status != MandateStatus::Active) {
        return aside("status", MandateFlaw::NotActive(status));
    }
    // Failing closed: a mandate needs less to forbid than to grant.
    let must_be_exact = input.is_execution && !mandate.forbids();
    if must_be_exact && !mandate.has_person_behind_it() {
        return aside("created_by", MandateFlaw::NoPerson);
    }
    match action_flaw(mandate, input.action) {
        Some(MandateFlaw::WildcardAction(_)) if !must_be_exact => {}
        Some(flaw) => return aside("scope.actions", flaw),
        None => {}
    }
    if !mandate.covers_resource(input.resource) {
        return Applicability::NotApplicable(
            "scope.resources",
            format!("it does not cover {}", input.resource),
        );
    }
    let limits = mandate.limits();
    match outside_window(&limits, input.now) {
        Some(MandateFlaw::Expired(end)) => Applicability::OutsideValidity(
            StateReason::MandateExpired,
            format!("the mandate expired at {end}"),
        ),
        Some(flaw) => Applicability::OutsideValidity(
            StateReason::MandateNotYetValid,
            format!("the mandate waits: {flaw}"),
        ),
        None => Applicability::InForce(limits),
    }
}

fn apply_limits(limits: &Limits, input: &DecisionInput<'_>) -> (Ruling, &'static str, String) {
    const CAP: &str = "transaction_limits.max_amount";
    const THRESHOLD: &str = "escalation_rules.amount_above";
    // Only an execution is denied for a key that is not known. A known limit that cannot be read
    // denies any question.
    let limit_keys = [
        CAP,
        THRESHOLD,
        "transaction_limits",
        "escalation_rules",
        "require_mfa",
        "time",
        "time.not_before",
        "time.expires_at",
        "expires_at",
    ];
    let denies = |key: &&String| input.is_execution || limit_keys.contains(&key.as_str());
    if let Some(key) = limits.unsupported.iter().find(denies) {
        let reason = format!("the constraint {key} cannot be evaluated");
        return (Ruling::Deny(StateReason::UnsupportedConstraint), "constraints", reason);
    }
    if let Some(amount) = input.amount {
        for (rule, limit) in [(CAP, &limits.max_amount), (THRESHOLD, &limits.approval_above)] {
            if let Some(limit) =
                limit.as_ref().filter(|limit| limit.currency() != amount.currency())
            {
                let reason = format!("amount {amount} is not in {}", limit.currency());
                return (Ruling::Deny(StateReason::CurrencyMismatch), rule, reason);
            }
        }
        if let Some(cap) = limits.max_amount.as_ref().filter(|&cap| amount > cap) {
            let reason = format!("amount {amount} is above the {cap} limit");
            return (Ruling::Deny(StateReason::AmountAboveLimit), CAP, reason);
        }
        if let Some(threshold) = limits.approval_above.as_ref().filter(|&limit| amount > limit) {
            let reason = format!("amount {amount} is above the {threshold} approval threshold");
            return (Ruling::Ask(ApprovalTrigger::Threshold), THRESHOLD, reason);
        }
    }
    if limits.require_mfa {
        (
            Ruling::Ask(ApprovalTrigger::Mfa),
            "require_mfa",
            "the mandate requires an approval given with MFA".to_owned(),
        )
    } else if input.action_requires_approval {
        (
            Ruling::Ask(ApprovalTrigger::Taxonomy),
            "taxonomy",
            "the business action requires a person's approval".to_owned(),
        )
    } else {
        (Ruling::Allow, "scope", "within the mandate".to_owned())
    }
}

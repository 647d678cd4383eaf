//! Decides whether an agent's mandates allow an action, deny it, or require a person's approval.
//!
//! [`decide`] is a pure function of the mandates, the facts and the time. It is used for a request,
//! at its approval, just before its write, and for `/verify`. Its results are stored with
//! executions.

use jiff::Timestamp;
use mandaitor_sdk::internal::{why_action_is_not_granted, why_not_valid_at};
use mandaitor_sdk::model::{
    DecisionOutcome, Limits, Mandate, MandateFlaw, MandateStatus, Money, StateReason,
};
use serde::{Deserialize, Serialize};

/// The action to decide on, and the facts about it.
pub(crate) struct DecisionInput<'a> {
    pub action: &'a str,
    pub resource: &'a str,
    pub amount: Option<&'a Money>,
    /// Whether the record is already in the state that the action would put it in.
    pub already_done: bool,
    /// The mandate that the request names, which must then cover it.
    pub mandate_hint: Option<&'a str>,
    /// The mandates that the agent's session is limited to, one of which must then cover the
    /// request.
    pub session_mandates: Option<&'a [String]>,
    /// Whether Mandaitor's catalogue of business actions, the taxonomy, requires a person's
    /// approval for this action, whatever the amount.
    pub action_requires_approval: bool,
    /// Whether Mandaitor itself would write. A granting mandate must then have been created or
    /// approved by a person, name the action exactly, and have no unknown constraint.
    pub is_execution: bool,
    pub now: Timestamp,
}

/// The answer of one mandate, or of all of them together.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Ruling {
    Allow,
    /// A person must approve.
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
    /// The amount is above the mandate's threshold.
    Threshold,
    /// The mandate requires an approval with MFA.
    Mfa,
    /// The taxonomy requires approval for the action.
    Taxonomy,
}

/// The result of [`decide`]: the overall ruling, and how each mandate contributed to it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Verdict {
    pub ruling: Ruling,
    /// The mandate that decided.
    pub mandate_id: Option<String>,
    pub reason: String,
    /// One entry for each of the agent's mandates, oldest first.
    pub findings: Vec<MandateRuling>,
}

impl Verdict {
    /// Creates a denial that does not come from any mandate.
    pub fn denial(reason: StateReason, detail: &str) -> Self {
        Self {
            ruling: Ruling::Deny(reason),
            mandate_id: None,
            reason: detail.to_owned(),
            findings: Vec::new(),
        }
    }
}

/// The result of checking the request against one mandate.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct MandateRuling {
    pub mandate_id: String,
    /// `None` if the mandate does not apply to the request.
    pub ruling: Option<Ruling>,
    /// The part of the mandate that led to the result, such as `scope.actions`.
    pub rule: String,
    pub reason: String,
}

/// Whether a mandate applies to a request, before its limits are checked.
enum Applicability {
    /// The mandate does not cover the request, because of the part that `rule` names.
    NotApplicable { rule: &'static str, reason: String },
    /// The mandate would cover the request, but has expired or is not valid yet.
    OutsideValidity { denial: StateReason, reason: String },
    /// The mandate covers the request, subject to these limits.
    InForce(Limits),
}

/// The result of combining the mandates' rulings, which becomes a [`Verdict`].
struct Conclusion {
    ruling: Ruling,
    mandate_id: Option<String>,
    reason: String,
}

impl Conclusion {
    fn from_finding(finding: &MandateRuling, ruling: Ruling) -> Self {
        Self {
            ruling,
            mandate_id: Some(finding.mandate_id.clone()),
            reason: finding.reason.clone(),
        }
    }

    fn no_covering_mandate(reason: String) -> Self {
        Self { ruling: Ruling::Deny(StateReason::NoCoveringMandate), mandate_id: None, reason }
    }
}

/// Decides a request. `mandates` must be all those delegated to the agent, oldest first.
pub(crate) fn decide(mandates: &[&Mandate], input: &DecisionInput<'_>) -> Verdict {
    let mut findings = Vec::new();
    // This lists the granting mandates that would cover the request, but have expired or are not
    // valid yet. Each has its index in `findings` and the reason for a denial.
    let mut lapsed = Vec::new();
    for mandate in mandates {
        let (ruling, rule, reason) = match applicability(mandate, input) {
            Applicability::NotApplicable { rule, reason } => (None, rule, reason),
            Applicability::OutsideValidity { denial, reason } => {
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
    let Conclusion { ruling, mandate_id, reason } = conclude(&findings, &lapsed, input);
    Verdict { ruling, mandate_id, reason, findings }
}

/// Combines the rulings. A `DENY` mandate that is in force overrides all others. Otherwise some
/// mandate must cover the request, and the strictest ruling decides. A request that no mandate
/// denies is still denied if its action is already done.
fn conclude(
    findings: &[MandateRuling],
    lapsed: &[(usize, StateReason)],
    input: &DecisionInput<'_>,
) -> Conclusion {
    let explicit_deny = Ruling::Deny(StateReason::ExplicitDeny);
    for finding in findings {
        if finding.ruling.as_ref() == Some(&explicit_deny) {
            return Conclusion::from_finding(finding, explicit_deny);
        }
    }
    if let Some(denial) = coverage_denial(findings, lapsed, input) {
        return denial;
    }

    let in_force = findings.iter().filter_map(|finding| Some((finding, finding.ruling.as_ref()?)));
    // `min_by_key` returns the first of equal elements, which is the oldest mandate.
    let strictest = in_force.min_by_key(|(_, ruling)| match ruling {
        Ruling::Deny(_) => 0,
        Ruling::Ask(_) => 1,
        Ruling::Allow => 2,
    });
    match strictest {
        Some((finding, Ruling::Allow | Ruling::Ask(_))) if input.already_done => Conclusion {
            ruling: Ruling::Deny(StateReason::PreconditionFailed),
            mandate_id: Some(finding.mandate_id.clone()),
            reason: "the requisition is already released".to_owned(),
        },
        Some((finding, ruling)) => Conclusion::from_finding(finding, ruling.clone()),
        None => Conclusion::no_covering_mandate("no mandate is in force".to_owned()),
    }
}

/// Returns a denial unless some mandate is in force for the request. If the request names a
/// mandate, that one must be in force, and if the session is limited to some mandates, one of those
/// must be.
fn coverage_denial(
    findings: &[MandateRuling],
    lapsed: &[(usize, StateReason)],
    input: &DecisionInput<'_>,
) -> Option<Conclusion> {
    let deny_unless_in_force = |is_candidate: &dyn Fn(&str) -> bool, failure: &str| {
        let mut in_force = findings.iter().filter(|finding| finding.ruling.is_some());
        if in_force.any(|finding| is_candidate(&finding.mandate_id)) {
            return None;
        }
        // A mandate that has expired or is not valid yet explains the denial best.
        for (index, denial) in lapsed {
            let finding = &findings[*index];
            if is_candidate(&finding.mandate_id) {
                return Some(Conclusion::from_finding(finding, Ruling::Deny(denial.clone())));
            }
        }
        let reason = format!("{failure} {} on {}", input.action, input.resource);
        Some(Conclusion::no_covering_mandate(reason))
    };
    let is_hinted = |id: &str| input.mandate_hint.is_none_or(|hint| hint == id);
    let is_in_session =
        |id: &str| input.session_mandates.is_none_or(|ids| ids.iter().any(|it| it == id));

    deny_unless_in_force(&|_| true, "no mandate covers")
        .or_else(|| {
            deny_unless_in_force(&is_hinted, "the mandate that the request names does not cover")
        })
        .or_else(|| deny_unless_in_force(&is_in_session, "none of the session's mandates covers"))
}

fn applicability(mandate: &Mandate, input: &DecisionInput<'_>) -> Applicability {
    let not_applicable =
        |rule, flaw: MandateFlaw| Applicability::NotApplicable { rule, reason: flaw.to_string() };
    if let Some(status) = &mandate.status
        && *status != MandateStatus::Active
    {
        return not_applicable("status", MandateFlaw::NotActive(status.clone()));
    }
    // To grant an execution, a mandate must come from a person and name the action exactly. A
    // `DENY` mandate needs neither, so that the decision fails closed.
    let is_strict = input.is_execution && !mandate.forbids();
    if is_strict && !mandate.has_person_behind_it() {
        return not_applicable("created_by", MandateFlaw::NoPerson);
    }
    match why_action_is_not_granted(mandate, input.action) {
        Some(MandateFlaw::WildcardAction(_)) if !is_strict => {}
        Some(flaw) => return not_applicable("scope.actions", flaw),
        None => {}
    }
    if !mandate.covers_resource(input.resource) {
        let reason = format!("it does not cover {}", input.resource);
        return Applicability::NotApplicable { rule: "scope.resources", reason };
    }
    let limits = mandate.limits();
    match why_not_valid_at(&limits, input.now) {
        Some(MandateFlaw::Expired(end)) => Applicability::OutsideValidity {
            denial: StateReason::MandateExpired,
            reason: format!("the mandate expired at {end}"),
        },
        Some(flaw) => Applicability::OutsideValidity {
            denial: StateReason::MandateNotYetValid,
            reason: format!("the mandate waits: {flaw}"),
        },
        None => Applicability::InForce(limits),
    }
}

/// Checks the request against the limits of a granting mandate that is in force. Returns the
/// ruling, the name of the rule that led to it, and the reason as text.
fn apply_limits(limits: &Limits, input: &DecisionInput<'_>) -> (Ruling, &'static str, String) {
    const CAP: &str = "transaction_limits.max_amount";
    const THRESHOLD: &str = "escalation_rules.amount_above";
    // An execution is denied for any constraint that cannot be evaluated. `/verify` and
    // `/mcp/authorize` ignore unknown constraints, and deny only if one of these is unreadable.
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
            if let Some(limit) = limit
                && limit.currency() != amount.currency()
            {
                let reason = format!("amount {amount} is not in {}", limit.currency());
                return (Ruling::Deny(StateReason::CurrencyMismatch), rule, reason);
            }
        }
        if let Some(cap) = &limits.max_amount
            && amount > cap
        {
            let reason = format!("amount {amount} is above the {cap} limit");
            return (Ruling::Deny(StateReason::AmountAboveLimit), CAP, reason);
        }
        if let Some(threshold) = &limits.approval_above
            && amount > threshold
        {
            let reason = format!("amount {amount} is above the {threshold} approval threshold");
            return (Ruling::Ask(ApprovalTrigger::Threshold), THRESHOLD, reason);
        }
    }
    if limits.require_mfa {
        let reason = "the mandate requires an approval given with MFA".to_owned();
        (Ruling::Ask(ApprovalTrigger::Mfa), "require_mfa", reason)
    } else if input.action_requires_approval {
        let reason = "the business action requires a person's approval".to_owned();
        (Ruling::Ask(ApprovalTrigger::Taxonomy), "taxonomy", reason)
    } else {
        (Ruling::Allow, "scope", "within the mandate".to_owned())
    }
}

//! Interprets a mandate: parses its limits, and finds what would keep it from allowing an
//! execution.
//!
//! The SDK, the mock and the command share these rules. A field that cannot be read counts as "not
//! known", which is kept apart from a field that is known to be wrong.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::pattern::pattern_covers;
use super::{Effect, Mandate, MandateStatus, Money, Subject, Time};

/// The entries of [`Mandate::not_known`] that callers look for by name.
pub mod unknown_fields {
    /// The constraints could not be read, or neither `escalate_to` nor the principal is there.
    pub const APPROVER: &str = "its approver";
    /// The mandate has an `expires_at` that is not a string.
    pub const EXPIRY: &str = "its expiry";
    /// The mandate has no status, or one that this version does not know.
    pub const STATUS: &str = "its status";
    /// The mandate does not show whether a person created or approved it.
    pub const PERSON: &str = "whether a person stands behind it";
}

/// The limits that a mandate sets on executions. [`Mandate::limits`] parses them.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Limits {
    /// When the mandate expires. If it has two expiries, this is the earlier one.
    pub expires_at: Option<Timestamp>,
    /// When the mandate starts. Earlier requests are denied.
    pub not_before: Option<Timestamp>,
    /// The cap. A request above this amount is denied.
    pub max_amount: Option<Money>,
    /// The threshold. A request above this amount needs a person's approval.
    pub approval_above: Option<Money>,
    /// The approver's subject id: `escalate_to`, or else the principal's. It is empty if neither is
    /// known.
    pub approver: String,
    /// Whether every execution needs an approval given with MFA.
    pub require_mfa: bool,
    /// The paths of the constraints that cannot be evaluated. If there are any, every request under
    /// the mandate is denied.
    pub unsupported: Vec<String>,
}

/// A reason why a mandate allows no execution, or fewer than it seems to. [`Mandate::flaws`] lists
/// them.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum MandateFlaw {
    /// The mandate's status is not `ACTIVE`.
    #[error("it is {0}, not ACTIVE")]
    NotActive(MandateStatus),
    /// An API key created the mandate, and no person approved it.
    #[error("no person stands behind it: an API key created it and nobody approved it")]
    NoPerson,
    /// The mandate matches the action only by this pattern, and an execution needs the exact name.
    #[error("its action {0:?} is a pattern, and patterns grant no execution")]
    WildcardAction(String),
    /// The mandate does not name this action.
    #[error("it does not name the action {0}")]
    ActionNotNamed(String),
    /// The mandate's effect is `DENY`.
    #[error("its effect is DENY, so it forbids what it covers")]
    Forbids,
    /// The mandate has a constraint that cannot be evaluated.
    #[error("its constraint {0} is not supported, so every request under it is denied")]
    UnsupportedConstraint(String),
    /// The approver's subject id is not one that a person can sign in with.
    #[error("its approver {0:?} is neither cognito:<id> nor oidc:<prefix>:<sub>, so cannot decide")]
    ApproverCannotSignIn(String),
    /// The mandate expired at this time.
    #[error("it expired at {0}")]
    Expired(Timestamp),
    /// The mandate does not start until this time.
    #[error("it is not valid before {0}")]
    NotYetValid(Timestamp),
}

impl Mandate {
    /// Parses the limits that the mandate sets.
    ///
    /// A limit that is `None` is known to be absent only if
    /// [`has_readable_limits`](Self::has_readable_limits) is true. A constraint that cannot be
    /// parsed is listed in [`Limits::unsupported`].
    pub fn limits(&self) -> Limits {
        let approver = self.principal.as_ref().map(|principal| principal.subject_id.clone());
        let mut limits = Limits { approver: approver.unwrap_or_default(), ..Limits::default() };
        if let Some(expiry) = &self.expires_at {
            limits.add_constraint("expires_at", &expiry.as_str().into());
        }
        if let Some(constraints @ Value::Object(_)) = &self.constraints {
            limits.add_constraint("", constraints);
        }
        let conditions = self.scope.as_ref().and_then(|scope| scope.conditions.as_ref());
        if conditions.is_some_and(|conditions| !is_null_or_empty(conditions)) {
            limits.unsupported.push("scope.conditions".to_owned());
        }
        limits
    }

    /// Returns whether the API sent the constraints as an object. If not, the limits are not known.
    pub fn has_readable_limits(&self) -> bool {
        self.constraints.as_ref().is_some_and(Value::is_object)
    }

    /// Returns whether a person is known to have created or approved the mandate, which executions
    /// require.
    ///
    /// If this is `false`, either [`flaws`](Self::flaws) or [`not_known`](Self::not_known) says
    /// why.
    pub fn has_person_behind_it(&self) -> bool {
        let is_person = |subject: &Subject| is_person_subject_id(&subject.subject_id);
        // Only a person can activate a mandate that required approval.
        let was_approved = self.require_approval == Some(true)
            && matches!(self.status, Some(MandateStatus::Active | MandateStatus::Suspended));
        was_approved || self.created_by.iter().chain(&self.approved_by).any(is_person)
    }

    fn has_known_approver(&self, limits: &Limits) -> bool {
        self.has_readable_limits() && !limits.approver.is_empty()
    }

    fn is_known_to_lack_a_person(&self) -> bool {
        let creator = self.created_by.as_ref().and_then(|creator| creator.r#type.as_deref());
        creator == Some("API_KEY")
            && self.require_approval == Some(false)
            && !self.has_person_behind_it()
    }

    /// Lists what matters to executions but could not be read from the mandate, as phrases such as
    /// `its status`.
    pub fn not_known(&self) -> Vec<&'static str> {
        let scope = self.scope.clone().unwrap_or_default();
        let is_person_known = self.has_person_behind_it()
            || self.is_known_to_lack_a_person()
            || self.status == Some(MandateStatus::PendingApproval);
        // An `expires_at` that could not be parsed is left in `extra`.
        let is_expiry_known = self.extra.get("expires_at").is_none_or(Value::is_null);
        let checks = [
            (unknown_fields::STATUS, self.status.as_ref().is_some_and(MandateStatus::is_known)),
            ("its agent", self.delegate.is_some()),
            ("its actions", scope.actions.is_some()),
            ("its resources", scope.resources.is_some()),
            ("its effect", scope.effect.as_ref().is_some_and(Effect::is_known)),
            ("its limits", self.has_readable_limits()),
            (unknown_fields::EXPIRY, is_expiry_known),
            (unknown_fields::APPROVER, self.has_known_approver(&self.limits())),
            (unknown_fields::PERSON, is_person_known),
        ];
        checks.into_iter().filter(|(_, is_known)| !is_known).map(|(fact, _)| fact).collect()
    }

    /// Returns whether the mandate is granted to the agent with this DID.
    pub fn is_delegated_to(&self, agent_did: &str) -> bool {
        self.delegate.as_ref().is_some_and(|delegate| delegate.subject_id == agent_did)
    }

    /// Returns whether the mandate's effect is `DENY`, so that it forbids what it covers.
    pub fn forbids(&self) -> bool {
        self.scope.as_ref().is_some_and(|scope| scope.effect == Some(Effect::Deny))
    }

    /// Returns the mandate's actions, including any patterns. The list is empty if they are not
    /// known.
    pub fn actions(&self) -> &[String] {
        self.scope.as_ref().and_then(|scope| scope.actions.as_deref()).unwrap_or_default()
    }

    /// Returns the patterns of the resources that the mandate covers. The list is empty if they are
    /// not known.
    pub fn resources(&self) -> &[String] {
        self.scope.as_ref().and_then(|scope| scope.resources.as_deref()).unwrap_or_default()
    }

    /// Returns whether one of the mandate's resource patterns matches `resource`.
    pub fn covers_resource(&self, resource: &str) -> bool {
        self.resources().iter().any(|pattern| pattern_covers(pattern, resource))
    }

    /// Lists everything that is known to keep the mandate from allowing executions of `action` at
    /// `now`.
    ///
    /// An empty list is not enough to show that the mandate is usable:
    /// [`not_known`](Self::not_known) must be empty too.
    pub fn flaws(&self, action: &str, now: Timestamp) -> Vec<MandateFlaw> {
        let limits = self.limits();
        let mut flaws = Vec::from_iter(why_not_valid_at(&limits, now));
        match &self.status {
            None | Some(MandateStatus::Active | MandateStatus::Other(_)) => {}
            // `why_not_valid_at` has already reported the mandate's dates.
            Some(MandateStatus::Expired) if !flaws.is_empty() => {}
            Some(status) => flaws.push(MandateFlaw::NotActive(status.clone())),
        }
        if self.is_known_to_lack_a_person() {
            flaws.push(MandateFlaw::NoPerson);
        }
        if self.scope.as_ref().is_some_and(|scope| scope.actions.is_some()) {
            flaws.extend(why_action_is_not_granted(self, action));
        }
        if self.forbids() {
            flaws.push(MandateFlaw::Forbids);
        }
        if self.has_known_approver(&limits) && !is_person_subject_id(&limits.approver) {
            flaws.push(MandateFlaw::ApproverCannotSignIn(limits.approver));
        }
        flaws.extend(limits.unsupported.into_iter().map(MandateFlaw::UnsupportedConstraint));
        flaws
    }
}

impl Limits {
    /// Parses the constraint at the dotted `path`, or lists it as unsupported. The empty path is
    /// the whole `constraints` object.
    fn add_constraint(&mut self, path: &str, value: &Value) {
        if self.try_add_constraint(path, value).is_none() {
            self.unsupported.push(path.to_owned());
        }
    }

    /// Returns `None` if the path is unknown, or its value cannot be parsed.
    fn try_add_constraint(&mut self, path: &str, value: &Value) -> Option<()> {
        let time = || Time::deserialize(value).ok()?.timestamp();
        match path {
            "" | "time" | "transaction_limits" | "escalation_rules" => {
                for (key, value) in value.as_object()? {
                    let child_path =
                        if path.is_empty() { key.clone() } else { format!("{path}.{key}") };
                    // A key such as "time.not_before" must not be mistaken for the nested path.
                    if key.is_empty() || key.contains('.') {
                        self.unsupported.push(format!("{child_path:?}"));
                    } else {
                        self.add_constraint(&child_path, value);
                    }
                }
            }
            "expires_at" | "time.expires_at" => {
                let expiry = time()?;
                if self.expires_at.is_none_or(|current| expiry < current) {
                    self.expires_at = Some(expiry);
                }
            }
            "time.not_before" => self.not_before = Some(time()?),
            "transaction_limits.max_amount" => {
                self.max_amount = Some(Money::deserialize(value).ok()?);
            }
            "escalation_rules.amount_above" => {
                self.approval_above = Some(Money::deserialize(value).ok()?);
            }
            "escalation_rules.escalate_to" => self.approver = value.as_str()?.to_owned(),
            "require_mfa" => self.require_mfa = value.as_bool()?,
            _ => return None,
        }
        Some(())
    }
}

/// Returns why the mandate allows no execution of `action`, or `None` if it has the action's exact
/// name.
pub fn why_action_is_not_granted(mandate: &Mandate, action: &str) -> Option<MandateFlaw> {
    if mandate.actions().iter().any(|named| named == action) {
        return None;
    }
    match first_matching_action(mandate, action) {
        Some(pattern) => Some(MandateFlaw::WildcardAction(pattern.clone())),
        None => Some(MandateFlaw::ActionNotNamed(action.to_owned())),
    }
}

/// Returns the first of the mandate's actions that matches `action`, exactly or as a pattern.
pub fn first_matching_action<'a>(mandate: &'a Mandate, action: &str) -> Option<&'a String> {
    mandate.actions().iter().find(|pattern| pattern_covers(pattern, action))
}

/// Returns `Expired` or `NotYetValid` if `now` is outside the mandate's period of validity.
pub fn why_not_valid_at(limits: &Limits, now: Timestamp) -> Option<MandateFlaw> {
    match (limits.not_before, limits.expires_at) {
        (_, Some(end)) if now >= end => Some(MandateFlaw::Expired(end)),
        (Some(start), _) if now < start => Some(MandateFlaw::NotYetValid(start)),
        _ => None,
    }
}

/// Returns whether a person can sign in with `subject_id`, which must be `cognito:<id>` or
/// `oidc:<prefix>:<sub>`.
pub fn is_person_subject_id(subject_id: &str) -> bool {
    match subject_id.split_once(':') {
        Some(("cognito", id)) => !id.is_empty(),
        Some(("oidc", rest)) => {
            rest.split_once(':').is_some_and(|(prefix, sub)| !prefix.is_empty() && !sub.is_empty())
        }
        _ => false,
    }
}

fn is_null_or_empty(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        other => other.is_null(),
    }
}

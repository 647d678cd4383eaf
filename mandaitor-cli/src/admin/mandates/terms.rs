//! The flags that set a mandate's terms, which `setup`, `mandates create` and `mandates replace`
//! share. They can build a new mandate, change a copy of an old one, or be compared with an
//! existing one.

use clap::Args;
use jiff::{SignedDuration, Timestamp};
use mandaitor_sdk::TenantClient;
use mandaitor_sdk::internal::{is_person_subject_id, release_resource, unknown_fields};
use mandaitor_sdk::model::{AgentDid, Limits, Mandate, Money, NewMandate, Subject, Time};
use serde_json::{Map, Value};

use crate::config::Context;
use crate::failure::{Failure, Result};
use crate::ui::prompt;
use crate::values::{self, TypedTime};

const DEFAULT_LIFETIME: TypedTime = TypedTime::FromNow(SignedDuration::from_hours(90 * 24));
const DEFAULT_CURRENCY: &str = "EUR";
/// How far a mandate's expiry may be from the one that `--expires` gives, and still match it.
const EXPIRY_TOLERANCE: SignedDuration = SignedDuration::from_mins(5);

#[derive(Args)]
pub struct TermFlags {
    /// A plant whose requisitions the agent may release; may be repeated
    #[arg(long, value_parser = parse_plant, value_delimiter = ',')]
    plant: Vec<String>,
    /// Above this amount, a person approves
    #[arg(long, value_name = "AMOUNT", value_parser = values::amount)]
    approval_above: Option<String>,
    /// Above this amount, nothing is released
    #[arg(long, value_name = "AMOUNT", value_parser = values::amount)]
    max_amount: Option<String>,
    /// The currency of --approval-above and --max-amount; EUR unless set
    #[arg(long, value_name = "CODE")]
    currency: Option<String>,
    /// Who grants the mandate and approves, as `whoami` shows them. Unless set: you, or in `setup` whoever approved for this agent last
    #[arg(long, value_name = "SUBJECT", value_parser = parse_person)]
    approver: Option<String>,
    /// Make every release need an approval given with MFA
    #[arg(long)]
    require_mfa: bool,
    /// When the mandate ends: a time, a UTC date or a length; 90d unless set
    #[arg(long, value_name = "TIME", value_parser = values::future)]
    expires: Option<TypedTime>,
    /// The time from which a length in `expires` is counted.
    #[arg(skip = Timestamp::now())]
    pub now: Timestamp,
}

impl TermFlags {
    /// Builds a mandate from the flags, and prompts for the terms that they leave open. The caller
    /// must set the delegate.
    ///
    /// `last` is the agent's previous mandate. Its approver is the default, so that whoever
    /// restores the agent does not become its approver by accident.
    pub fn new_mandate(
        &self,
        context: &Context,
        client: &TenantClient,
        last: Option<&Mandate>,
    ) -> Result<NewMandate> {
        let plants = if self.plant.is_empty() { None } else { Some(self.plant.clone()) };
        let plants = prompt::value(
            plants,
            "--plant",
            "Which plants? (such as 1000, or 1000,2000)",
            |text| text.split(',').map(parse_plant).collect(),
        )?;
        let currency = self.currency(&Limits::default());
        let amount = |given: &Option<String>, flag, question: &str| {
            let question = format!("{question}, in {currency}?");
            values::money(
                &currency,
                &prompt::value(given.clone(), flag, &question, values::amount)?,
            )
        };
        // With MFA, a person approves every amount, so there is no need to ask for a threshold.
        let mut threshold = None;
        if !self.require_mfa || self.approval_above.is_some() {
            let question = "Above what amount must a person approve";
            threshold = Some(amount(&self.approval_above, "--approval-above", question)?);
        }
        let cap =
            amount(&self.max_amount, "--max-amount", "Above what amount is nothing released")?;
        check_limits(threshold.as_ref(), Some(&cap))?;
        let approver = match last {
            Some(last) => self.approver.clone().or(parse_person(&last.limits().approver).ok()),
            None => self.approver.clone().or_else(|| context.subject_id(client)),
        };
        let approver = prompt::value(
            approver,
            "--approver",
            "Who approves? (the subject id from their `mandaitor whoami`)",
            parse_person,
        )?;
        let expiry = self.expires.unwrap_or(DEFAULT_LIFETIME).resolve(self.now);
        let mandate = NewMandate::release(&approver, &AgentDid::default(), &plants);
        Ok(self.with_limits_and_approval(mandate.valid_until(expiry), threshold, Some(cap), client))
    }

    /// Returns a copy of `old` in which each term that a flag sets is replaced. Fails if `old`
    /// cannot be read in full, because the copy could then lose a limit.
    pub fn applied_to(&self, old: &Mandate, client: &TenantClient) -> Result<NewMandate> {
        // The copy needs a person's backing of its own, so it does not matter who backed the
        // original.
        let mut unread = old.not_known();
        unread.retain(|fact| *fact != unknown_fields::PERSON);
        let unreadable = |what: &str| {
            Failure::unreadable_answer(format_args!("all of {} ({what})", old.mandate_id))
        };
        if !unread.is_empty() {
            return Err(unreadable(&unread.join(", ")));
        }
        // `not_known` covers the delegate and the scope, so only the principal can be missing here.
        let (Some(principal), Some(delegate), Some(scope)) =
            (&old.principal, &old.delegate, &old.scope)
        else {
            return Err(unreadable("its principal"));
        };
        let mut new = NewMandate::default();
        new.principal = copy_subject(principal);
        new.delegate = copy_subject(delegate);
        new.scope = scope.clone();
        new.constraints = old.constraints.clone();
        new.expires_at = old.expires_at.clone();
        if !self.plant.is_empty() {
            new.scope.resources = Some(self.resources());
        }
        let limits = old.limits();
        if let Some(approver) = &self.approver
            && *approver != limits.approver
        {
            // A mandate's approver is its `escalate_to` if it has one, and otherwise its principal.
            if has_constraint(old, "/escalation_rules/escalate_to") {
                new = new.escalate_to(approver);
            } else {
                new.principal = Subject::person(approver);
            }
        }
        if let Some(expiry) = self.expires.map(|when| when.resolve(self.now)) {
            // A mandate can state its expiry in several places, and the earliest counts. So the old
            // values must be removed.
            new.expires_at = None;
            if let Some(Value::Object(constraints)) = &mut new.constraints {
                constraints.remove("expires_at");
            }
            new = new.valid_until(expiry);
        }
        let (threshold, cap) = self.amounts(&limits)?;
        check_limits(
            threshold.as_ref().or(limits.approval_above.as_ref()),
            cap.as_ref().or(limits.max_amount.as_ref()),
        )?;
        Ok(self.with_limits_and_approval(new, threshold, cap, client))
    }

    /// Sets the amounts that are given, the MFA flag, and whether a person must approve the
    /// mandate.
    fn with_limits_and_approval(
        &self,
        mut mandate: NewMandate,
        threshold: Option<Money>,
        cap: Option<Money>,
        client: &TenantClient,
    ) -> NewMandate {
        if let Some(threshold) = threshold {
            mandate = mandate.approval_above(&threshold);
        }
        if let Some(cap) = cap {
            mandate = mandate.max_amount(&cap);
        }
        // A mandate must be backed by a person, so one that an API key creates has to wait for a
        // person's approval.
        mandate.require_approval = Some(client.credential().identity().is_none());
        if self.require_mfa { mandate.require_mfa() } else { mandate }
    }

    /// Returns whether the mandate agrees with every term that a flag sets. Missing resources or a
    /// missing approver count as agreeing. If the mandate's constraints cannot be read at all, only
    /// the plants are compared.
    pub fn may_match(&self, mandate: &Mandate) -> Result<bool> {
        let resources = mandate.scope.as_ref().and_then(|scope| scope.resources.as_ref());
        let plants_match = self.plant.is_empty()
            || resources.is_none_or(|resources| *resources == self.resources());
        if !mandate.has_readable_limits() {
            return Ok(plants_match);
        }
        let limits = mandate.limits();
        let (threshold, cap) = self.amounts(&limits)?;
        let approver_matches = match &self.approver {
            Some(approver) => *approver == limits.approver || limits.approver.is_empty(),
            None => true,
        };
        Ok(plants_match
            && approver_matches
            && (!self.require_mfa || limits.require_mfa)
            && (threshold.is_none() || threshold == limits.approval_above)
            && (cap.is_none() || cap == limits.max_amount)
            && self.expiry_matches(mandate))
    }

    pub fn has_expiry(&self) -> bool {
        self.expires.is_some()
    }

    /// Returns whether the mandate ends when `--expires` says, or true without that flag. A length
    /// such as 90d may count from now or from the mandate's creation.
    pub fn expiry_matches(&self, mandate: &Mandate) -> bool {
        let Some(asked) = self.expires else { return true };
        let Some(end) = mandate.limits().expires_at else { return false };
        let created_at = mandate.created_at.as_ref().and_then(Time::timestamp);
        let ends_as_asked =
            |start| end.duration_since(asked.resolve(start)).abs() < EXPIRY_TOLERANCE;
        ends_as_asked(self.now) || created_at.is_some_and(ends_as_asked)
    }

    fn resources(&self) -> Vec<String> {
        self.plant.iter().map(|plant| release_resource(plant, "*")).collect()
    }

    /// Returns the threshold and the cap that the flags set.
    fn amounts(&self, current: &Limits) -> Result<(Option<Money>, Option<Money>)> {
        let currency = self.currency(current);
        if self.approval_above.is_none()
            && self.max_amount.is_none()
            && let Some(limit) = current.max_amount.as_ref().or(current.approval_above.as_ref())
            && !limit.currency().eq_ignore_ascii_case(&currency)
        {
            return Err(Failure::usage(format!(
                "the limits are in {}, and --currency needs both amounts to change that",
                limit.currency()
            ))
            .hint("Give --approval-above and --max-amount too."));
        }
        let money = |typed: &Option<String>| {
            typed.as_ref().map(|amount| values::money(&currency, amount)).transpose()
        };
        Ok((money(&self.approval_above)?, money(&self.max_amount)?))
    }

    /// Returns `--currency`, or else the currency of the `current` limits, or else the default.
    fn currency(&self, current: &Limits) -> String {
        let own =
            current.max_amount.as_ref().or(current.approval_above.as_ref()).map(Money::currency);
        self.currency.as_deref().or(own).unwrap_or(DEFAULT_CURRENCY).to_owned()
    }
}

/// Copies a subject for a new mandate, without its token hash and its unknown fields.
fn copy_subject(subject: &Subject) -> Subject {
    let mut copy = subject.clone();
    copy.identity_token_hash = None;
    copy.extra = Map::new();
    copy
}

/// Returns whether the mandate's constraints have a value at this JSON pointer.
pub fn has_constraint(mandate: &Mandate, pointer: &str) -> bool {
    mandate.constraints.as_ref().is_some_and(|constraints| constraints.pointer(pointer).is_some())
}

/// Checks that the threshold is in the cap's currency and is not above the cap, if both are set.
pub fn check_limits(threshold: Option<&Money>, cap: Option<&Money>) -> Result<()> {
    let (Some(threshold), Some(cap)) = (threshold, cap) else { return Ok(()) };
    if threshold.currency() != cap.currency() {
        return Err(Failure::usage(format!(
            "the approval threshold, {threshold}, and the limit, {cap}, need the same currency: give both"
        )));
    }
    if threshold > cap {
        return Err(Failure::usage(format!(
            "the approval threshold, {threshold}, is above the limit, {cap}: are they swapped?"
        )));
    }
    Ok(())
}

/// Parses a plant. Only letters and digits are allowed, so that a wildcard cannot widen the
/// mandate's resource pattern.
pub fn parse_plant(text: &str) -> Result<String, String> {
    let text = text.trim();
    let is_plain = !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric());
    if !is_plain {
        return Err("a plant is letters and digits, such as 1000".to_owned());
    }
    Ok(text.to_owned())
}

/// Parses a person's subject id.
pub fn parse_person(text: &str) -> Result<String, String> {
    let why = "a subject id is cognito:ID or oidc:PREFIX:SUB, not an email address; `mandaitor \
               whoami` shows it";
    if is_person_subject_id(text) { Ok(text.to_owned()) } else { Err(why.to_owned()) }
}

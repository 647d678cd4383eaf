//! A mandate's terms, from flags or from asking.

use clap::Args;
use jiff::{SignedDuration, Timestamp};
use mandaitor_sdk::TenantClient;
use mandaitor_sdk::internal::{facts, is_person_id, release_resource};
use mandaitor_sdk::model::{AgentDid, Limits, Mandate, Money, NewMandate, Subject, Time};
use serde_json::{Map, Value};

use crate::config::Context;
use crate::failure::{Failure, Result};
use crate::ui::prompt;
use crate::values::{self, TypedTime};

const DEFAULT_LIFETIME: TypedTime = TypedTime::FromNow(SignedDuration::from_hours(90 * 24));
const DEFAULT_CURRENCY: &str = "EUR";
/// Two expiries that were given as the same length count as the same within this.
const EXPIRY_TOLERANCE: SignedDuration = SignedDuration::from_mins(5);

#[derive(Args)]
pub struct TermFlags {
    /// A plant whose requisitions the agent may release; may be repeated
    #[arg(long, value_parser = plant, value_delimiter = ',')]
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
    #[arg(long, value_name = "SUBJECT", value_parser = person)]
    approver: Option<String>,
    /// Make every release need an approval given with MFA
    #[arg(long)]
    require_mfa: bool,
    /// When the mandate ends: a time, a UTC date or a length; 90d unless set
    #[arg(long, value_name = "TIME", value_parser = values::future)]
    expires: Option<TypedTime>,
    /// What a length in `expires` counts from.
    #[arg(skip = Timestamp::now())]
    pub now: Timestamp,
}

impl TermFlags {
    /// Asks for what the flags leave open. The caller fills in the delegate. The approver of
    /// the agent's `last` mandate stays, so that whoever restores it does not take their place.
    pub fn new_mandate(
        &self,
        context: &Context,
        client: &TenantClient,
        last: Option<&Mandate>,
    ) -> Result<NewMandate> {
        let plants = Some(self.plant.clone()).filter(|plants| !plants.is_empty());
        let plants = prompt::value(
            plants,
            "--plant",
            "Which plants? (such as 1000, or 1000,2000)",
            |text| text.split(',').map(plant).collect(),
        )?;
        let currency = self.currency(&Limits::default());
        let amount = |given: &Option<String>, flag, question: &str| {
            let question = format!("{question}, in {currency}?");
            values::money(
                &currency,
                &prompt::value(given.clone(), flag, &question, values::amount)?,
            )
        };
        // With MFA, a person approves every amount.
        let mut threshold = None;
        if !self.require_mfa || self.approval_above.is_some() {
            let question = "Above what amount must a person approve";
            threshold = Some(amount(&self.approval_above, "--approval-above", question)?);
        }
        let cap =
            amount(&self.max_amount, "--max-amount", "Above what amount is nothing released")?;
        check_limits(threshold.as_ref(), Some(&cap))?;
        let approver = match last {
            Some(last) => self.approver.clone().or(person(&last.limits().approver).ok()),
            None => self.approver.clone().or_else(|| context.subject_id(client)),
        };
        let approver = prompt::value(
            approver,
            "--approver",
            "Who approves? (the subject id from their `mandaitor whoami`)",
            person,
        )?;
        let expiry = self.expires.unwrap_or(DEFAULT_LIFETIME).reckoned_from(self.now);
        let mandate = NewMandate::release(&approver, &AgentDid::default(), &plants);
        Ok(self.finish(mandate.valid_until(expiry), threshold, Some(cap), client))
    }

    /// A copy of `old`, with each term that a flag names in place of its own.
    pub fn applied_to(&self, old: &Mandate, client: &TenantClient) -> Result<NewMandate> {
        // The copy gets its own person, so who stood behind the old one does not matter.
        let mut unread = old.not_known();
        unread.retain(|fact| *fact != facts::PERSON);
        let (Some(principal), Some(delegate), Some(scope), true) =
            (&old.principal, &old.delegate, &old.scope, unread.is_empty())
        else {
            let what =
                if unread.is_empty() { "its principal".to_owned() } else { unread.join(", ") };
            return Err(Failure::unread(format_args!("all of {} ({what})", old.mandate_id)));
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
        match self.approver.as_ref().filter(|approver| **approver != limits.approver) {
            Some(approver) if has_constraint(old, "/escalation_rules/escalate_to") => {
                new = new.escalate_to(approver)
            }
            Some(approver) => new.principal = Subject::person(approver),
            None => {}
        }
        if let Some(expiry) = self.expires.map(|when| when.reckoned_from(self.now)) {
            // The earliest of a mandate's expiries counts, so the others must go.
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
        Ok(self.finish(new, threshold, cap, client))
    }

    fn finish(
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
        // A mandate that an API key creates on its own would never let the agent act.
        mandate.require_approval = Some(client.credential().identity().is_none());
        if self.require_mfa { mandate.require_mfa() } else { mandate }
    }

    /// False if the mandate is known to differ from a term that a flag names.
    pub fn may_match(&self, mandate: &Mandate) -> Result<bool> {
        let resources = mandate.scope.as_ref().and_then(|scope| scope.resources.as_ref());
        let covers_them =
            self.plant.is_empty() || resources.is_none_or(|it| *it == self.resources());
        if !mandate.has_readable_limits() {
            return Ok(covers_them);
        }
        let limits = mandate.limits();
        let (threshold, cap) = self.amounts(&limits)?;
        Ok(covers_them
            && self
                .approver
                .as_ref()
                .is_none_or(|it| *it == limits.approver || limits.approver.is_empty())
            && (!self.require_mfa || limits.require_mfa)
            && (threshold.is_none() || threshold == limits.approval_above)
            && (cap.is_none() || cap == limits.max_amount)
            && self.expiry_matches(mandate))
    }

    pub fn has_expiry(&self) -> bool {
        self.expires.is_some()
    }

    /// Whether it ends when `--expires` says, or was made to last as long.
    pub fn expiry_matches(&self, mandate: &Mandate) -> bool {
        let Some(asked) = self.expires else { return true };
        let Some(end) = mandate.limits().expires_at else { return false };
        let created_at = mandate.created_at.as_ref().and_then(Time::timestamp);
        let ends_as_asked =
            |start| end.duration_since(asked.reckoned_from(start)).abs() < EXPIRY_TOLERANCE;
        ends_as_asked(self.now) || created_at.is_some_and(ends_as_asked)
    }

    fn resources(&self) -> Vec<String> {
        self.plant.iter().map(|plant| release_resource(plant, "*")).collect()
    }

    /// The threshold and the cap that the flags give.
    fn amounts(&self, current: &Limits) -> Result<(Option<Money>, Option<Money>)> {
        let currency = self.currency(current);
        let money = |typed: &Option<String>| {
            typed.as_ref().map(|it| values::money(&currency, it)).transpose()
        };
        Ok((money(&self.approval_above)?, money(&self.max_amount)?))
    }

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

pub fn has_constraint(mandate: &Mandate, pointer: &str) -> bool {
    mandate.constraints.as_ref().is_some_and(|constraints| constraints.pointer(pointer).is_some())
}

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

/// No pattern character, so that a plant cannot widen the mandate.
pub fn plant(text: &str) -> Result<String, String> {
    let text = text.trim();
    let is_plain = !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric());
    if !is_plain {
        return Err("a plant is letters and digits, such as 1000".to_owned());
    }
    Ok(text.to_owned())
}

pub fn person(text: &str) -> Result<String, String> {
    let why = "a subject id is cognito:ID or oidc:PREFIX:SUB, not an email address; `mandaitor \
               whoami` shows it";
    if is_person_id(text) { Ok(text.to_owned()) } else { Err(why.to_owned()) }
}

//! A mandate's terms, from flags or from asking.

use clap::Args;
use jiff::Timestamp;
use mandaitor_sdk::TenantClient;
use mandaitor_sdk::internal::{is_person_id, release_resource};
use mandaitor_sdk::model::{AgentDid, Mandate, NewMandate};

use crate::config::Context;
use crate::failure::{Failure, Result};
use crate::ui::prompt;
use crate::values;

const DEFAULT_LIFETIME: &str = "90d";

#[derive(Args)]
pub struct Terms {
    /// A plant whose requisitions the agent may release; may be repeated
    #[arg(long, value_parser = plant, value_delimiter = ',')]
    plant: Vec<String>,
    /// Above this amount, a person approves
    #[arg(long, value_name = "AMOUNT", value_parser = values::amount)]
    approval_above: Option<String>,
    /// Above this amount, nothing is released
    #[arg(long, value_name = "AMOUNT", value_parser = values::amount)]
    max_amount: Option<String>,
    /// The currency of --approval-above and --max-amount
    #[arg(long, value_name = "CODE", default_value = "EUR")]
    currency: String,
    /// Who grants the mandate and approves, as `whoami` shows them; you, unless set
    #[arg(long, value_name = "SUBJECT", value_parser = person)]
    approver: Option<String>,
    /// Make every release need an approval given with MFA
    #[arg(long)]
    require_mfa: bool,
    /// When the mandate ends: a time, a UTC date or a length; 90d unless set
    #[arg(long, value_name = "TIME", value_parser = values::future_time)]
    expires: Option<Timestamp>,
}

impl Terms {
    /// Asks for what the flags leave open. The caller fills in the delegate.
    pub fn settle(&self, context: &Context, client: &TenantClient) -> Result<NewMandate> {
        let plants = Some(self.plant.clone()).filter(|plants| !plants.is_empty());
        let plants = prompt::value(
            plants,
            "--plant",
            "Which plants? (such as 1000, or 1000,2000)",
            |text| text.split(',').map(plant).collect(),
        )?;
        let amount = |given: &Option<String>, flag, question: &str| {
            let typed = prompt::value(
                given.clone(),
                flag,
                &format!("{question}, in {}?", self.currency),
                values::amount,
            )?;
            values::money(&self.currency, &typed)
        };
        let threshold = amount(
            &self.approval_above,
            "--approval-above",
            "Above what amount must a person approve",
        )?;
        let cap =
            amount(&self.max_amount, "--max-amount", "Above what amount is nothing released")?;
        if threshold > cap {
            return Err(Failure::usage(format!(
                "the approval threshold, {threshold}, is above the limit, {cap}: are they swapped?"
            )));
        }
        let approver = self.approver.clone().or_else(|| context.subject_id(client));
        let approver = prompt::value(
            approver,
            "--approver",
            "Who approves? (the subject id from their `mandaitor whoami`)",
            person,
        )?;
        let expiry = match self.expires {
            Some(time) => time,
            None => values::future_time(DEFAULT_LIFETIME).map_err(Failure::usage)?,
        };

        let mut mandate = NewMandate::release(&approver, &AgentDid::default(), &plants)
            .approval_above(&threshold)
            .max_amount(&cap)
            .valid_until(expiry);
        // A mandate that an API key creates on its own would never let the agent act.
        mandate.require_approval = Some(client.credential().identity().is_none());
        Ok(if self.require_mfa { mandate.require_mfa() } else { mandate })
    }

    /// Whether a mandate has every term that a flag names. The expiry is often relative, so it is
    /// left out.
    pub fn are_met_by(&self, mandate: &Mandate) -> Result<bool> {
        let limits = mandate.limits();
        let resources: Vec<_> =
            self.plant.iter().map(|plant| release_resource(plant, "*")).collect();
        let mut are_met = (resources.is_empty() || resources == mandate.resources())
            && self.approver.as_ref().is_none_or(|approver| *approver == limits.approver)
            && (!self.require_mfa || limits.require_mfa);
        for (asked, held) in
            [(&self.approval_above, limits.approval_above), (&self.max_amount, limits.max_amount)]
        {
            if let Some(asked) = asked {
                are_met &= Some(values::money(&self.currency, asked)?) == held;
            }
        }
        Ok(are_met)
    }
}

/// No pattern character, so that a plant cannot widen the mandate.
fn plant(text: &str) -> Result<String, String> {
    let text = text.trim();
    let is_plain = !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric());
    if !is_plain {
        return Err("a plant is letters and digits, such as 1000".to_owned());
    }
    Ok(text.to_owned())
}

fn person(text: &str) -> Result<String, String> {
    let why = "a subject id is cognito:ID or oidc:PREFIX:SUB, not an email address; `mandaitor \
               whoami` shows it";
    if is_person_id(text) { Ok(text.to_owned()) } else { Err(why.to_owned()) }
}

//! `mandaitor policies`: manages the policies that decide applications' consent requests
//! automatically. Such a policy never approves an execution.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use mandaitor_sdk::internal::format_value;
use mandaitor_sdk::model::{Amount, ConsentPolicy, PolicyAction, PolicyRules};
use serde_json::json;

use crate::args::{example, one_of};
use crate::config::Context;
use crate::failure::{Exit, Result};
use crate::ui::prompt::ConfirmFlag;
use crate::ui::{self, Details, or_not_known, warn_if_cut};
use crate::{files, values};

/// Manage the policies that settle applications' consent requests, not executions
#[derive(Subcommand)]
pub enum Policies {
    /// List the consent policies, in the order in which they are tried
    #[command(after_help = example("policies list"))]
    List,
    /// Show one consent policy
    #[command(after_help = example("policies show cpl_01J9"))]
    Show {
        /// The policy's id
        id: String,
    },
    /// Create a consent policy
    #[command(after_help = example("policies create --name 'Small payments' --action AUTO_APPROVE --tool-pattern 'payments.*' --max-amount 500 --currency EUR"))]
    Create(RuleFlags),
    /// Change the fields of a consent policy that you give, and keep the others
    #[command(after_help = example("policies update cpl_01J9 --enabled false"))]
    Update {
        /// The policy's id
        id: String,
        #[command(flatten)]
        rules: RuleFlags,
    },
    /// Delete a consent policy
    #[command(after_help = example("policies delete cpl_01J9"))]
    Delete {
        /// The policy's id
        id: String,
        #[command(flatten)]
        confirm: ConfirmFlag,
    },
}

#[derive(Args)]
pub struct RuleFlags {
    /// The policy's name
    #[arg(long)]
    name: Option<String>,
    /// What the policy does to a request that it matches
    #[arg(long, ignore_case = true, value_parser = one_of::<PolicyAction>(PolicyAction::KNOWN))]
    action: Option<PolicyAction>,
    /// The policy's priority. The lowest number is tried first
    #[arg(long, value_name = "N")]
    priority: Option<i32>,
    /// Whether the policy is applied
    #[arg(long, value_name = "BOOL")]
    enabled: Option<bool>,
    /// Match this agent's id; may be repeated
    #[arg(long, value_name = "ID")]
    agent: Option<Vec<String>>,
    /// Match tools by a pattern with * and ?; may be repeated
    #[arg(long, value_name = "PATTERN")]
    tool_pattern: Option<Vec<String>>,
    /// Match amounts up to this
    #[arg(long, value_name = "AMOUNT", value_parser = parse_amount)]
    max_amount: Option<Amount>,
    /// Match amounts in this currency
    #[arg(long, value_name = "CODE")]
    currency: Option<String>,
    /// Take further fields, such as conditions, from a JSON file; flags go first
    #[arg(long, value_name = "FILE")]
    file: Option<PathBuf>,
}

impl Policies {
    pub async fn run(self, context: &Context) -> Result<Exit> {
        let client = context.administrator().await?;
        let out = context.out;
        let show = |policy: ConsentPolicy| out.details(&policy, details(&policy));
        match self {
            Self::List => {
                let policies = client.consent_policies().await?;
                warn_if_cut(&policies);
                out.list_as(
                    &policies.items,
                    &["POLICY", "PRIORITY", "ACTION", "ENABLED", "NAME"],
                    cells,
                )
            }
            Self::Show { id } => show(client.consent_policy(&id).await?),
            Self::Create(rules) => show(client.create_consent_policy(&rules.into_rules()?).await?),
            Self::Update { id, rules } => {
                show(client.update_consent_policy(&id, &rules.into_rules()?).await?)
            }
            Self::Delete { id, confirm } => {
                confirm.confirm(&format!("This deletes {id}, and cannot be undone."))?;
                client.delete_consent_policy(&id).await?;
                out.done(&json!({ "policy_id": id, "deleted": true }), &format!("{id} is deleted."))
            }
        }
    }
}

fn cells(ConsentPolicy { policy_id, rules, .. }: &ConsentPolicy) -> Vec<String> {
    vec![
        policy_id.clone(),
        or_not_known(rules.priority),
        or_not_known(rules.action.as_ref()),
        or_not_known(rules.enabled.map(ui::yes_or_no)),
        or_not_known(rules.name.as_ref()),
    ]
}

fn details(ConsentPolicy { policy_id, rules, .. }: &ConsentPolicy) -> Details {
    let mut rows = Details::default();
    rows.add("Policy", Some(policy_id));
    rows.add("Name", rules.name.as_ref());
    rows.add_if_present("Description", rules.description.as_ref());
    rows.add("Action", rules.action.as_ref());
    rows.add("Enabled", rules.enabled.map(ui::yes_or_no));
    rows.add("Priority", rules.priority);
    let unless_empty = |list: &Option<Vec<String>>| {
        list.as_deref().filter(|items| !items.is_empty()).map(ui::comma_separated)
    };
    rows.add_if_present("Only for agents", unless_empty(&rules.trusted_agent_ids));
    rows.add_if_present("Only for tools", unless_empty(&rules.trusted_tool_patterns));
    rows.add_if_present("Only up to", rules.max_auto_amount.as_ref().map(|amount| &amount.0));
    rows.add_if_present("Only in", rules.max_auto_currency.as_ref());
    rows.add_if_present("Only with drift up to", rules.max_drift_score);
    for condition in rules.conditions.iter().flatten() {
        rows.add(
            "Only if",
            Some(format!(
                "{} {} {}",
                condition.field,
                condition.operator,
                format_value(&condition.value)
            )),
        );
    }
    rows.add_fields("Also", &rules.extra);
    rows
}

impl RuleFlags {
    /// Reads the rules from `--file`, if it is given, and overrides them with the other flags.
    fn into_rules(self) -> Result<PolicyRules> {
        let mut rules: PolicyRules = match &self.file {
            Some(path) => files::read_json(path)?,
            None => PolicyRules::default(),
        };
        let currency = self.currency.map(|code| code.to_uppercase());
        rules.name = self.name.or(rules.name);
        rules.action = self.action.or(rules.action);
        rules.priority = self.priority.or(rules.priority);
        rules.enabled = self.enabled.or(rules.enabled);
        rules.trusted_agent_ids = self.agent.or(rules.trusted_agent_ids);
        rules.trusted_tool_patterns = self.tool_pattern.or(rules.trusted_tool_patterns);
        rules.max_auto_amount = self.max_amount.or(rules.max_auto_amount);
        rules.max_auto_currency = currency.or(rules.max_auto_currency);
        Ok(rules)
    }
}

/// Parses an amount for the consent routes, which take amounts as JSON numbers.
pub fn parse_amount(text: &str) -> Result<Amount, String> {
    values::amount(text)?.parse().map(Amount).map_err(|error| error.to_string())
}

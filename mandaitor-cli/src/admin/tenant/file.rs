//! Reads and validates a tenant file. Mistakes are collected with their line numbers, so that one
//! run reports them together.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::ops::Range;
use std::path::Path;

use jiff::Timestamp;
use mandaitor_sdk::model::Money;
use serde::Deserialize;
use toml::{Spanned, Value};

use super::mandate_terms::MandateTerms;
use crate::admin::mandates::terms;
use crate::failure::{Exit, Failure, Result, WRONG_TENANT};
use crate::values::{self, TypedTime};
use crate::{files, ui};

/// The values that mean no limit and no expiry. They must be written out, and a missing line is a
/// mistake, so that deleting a line by accident never lifts a limit.
pub const NO_LIMIT: &str = "none";
pub const NO_EXPIRY: &str = "never";
const MAX_MISTAKES_SHOWN: usize = 20;

/// A tenant file whose values have been validated.
pub struct TenantFile {
    /// The file's path, for messages.
    name: String,
    /// Each approver's subject id, by name.
    pub approvers: BTreeMap<String, String>,
    pub agents: Vec<WantedAgent>,
}

/// An agent as the file states it.
pub struct WantedAgent {
    pub line: usize,
    pub name: String,
    pub id: Option<String>,
    pub mandates: Vec<WantedMandate>,
}

/// A mandate as the file states it.
pub struct WantedMandate {
    pub line: usize,
    pub terms: MandateTerms,
    pub approver_name: String,
}

/// A line's number, and what is wrong there.
pub type Mistake = (usize, String);

/// The file as TOML parses it. `Spanned` keeps each value's position for the messages.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RootTable {
    tenant: Spanned<String>,
    #[serde(default)]
    approvers: BTreeMap<String, Spanned<String>>,
    #[serde(default)]
    agents: Vec<AgentTable>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct AgentTable {
    name: Spanned<String>,
    id: Option<String>,
    /// Required, like a mandate's limits. An agent with no mandates must say `mandates = []`.
    mandates: Vec<MandateTable>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct MandateTable {
    plants: Spanned<Vec<Value>>,
    approval_above: Spanned<Value>,
    max_amount: Spanned<Value>,
    approver: Spanned<String>,
    mfa: bool,
    expires: Spanned<Value>,
}

/// Validates the file's values, and collects the mistakes.
struct FileValidator {
    /// The byte offset at which each line but the first begins.
    line_starts: Vec<usize>,
    mistakes: Vec<Mistake>,
}

impl TenantFile {
    /// Reads the file. Fails if it has a mistake, or is for another tenant than `tenant_id`.
    pub fn read(path: &Path, tenant_id: &str) -> Result<Self> {
        let text = files::read_text_from(path)?;
        let name = path.display().to_string();
        let line_starts = text.match_indices('\n').map(|(offset, _)| offset + 1).collect();
        let mut validator = FileValidator { line_starts, mistakes: Vec::new() };
        let document: RootTable = toml::from_str(&text).map_err(|error| {
            let line = validator.line_of(error.span().unwrap_or_default());
            mistakes_failure(&name, vec![(line, explain_parse_error(&error, &text, line))])
        })?;
        if document.tenant.get_ref() != tenant_id {
            let line = validator.line_of(document.tenant.span());
            let message = format!(
                "{name}, line {line}: the file is for the tenant {}, and you act on {tenant_id}",
                document.tenant.get_ref()
            );
            return Err(Failure::new(Exit::Credential, WRONG_TENANT, message)
                .hint("Use that tenant's profile or API key. Nothing was applied."));
        }

        let mut approvers = BTreeMap::new();
        for (approver, subject_id) in &document.approvers {
            validator.check(subject_id, |id| terms::parse_person(id));
            approvers.insert(approver.clone(), subject_id.get_ref().clone());
        }
        let agents =
            document.agents.iter().map(|agent| validator.agent(agent, &approvers)).collect();
        let file = Self { name, approvers, agents };
        file.fail_on_mistakes(validator.mistakes)?;
        Ok(file)
    }

    /// Fails with a list of the `mistakes` in this file, unless there are none.
    pub fn fail_on_mistakes(&self, mistakes: Vec<Mistake>) -> Result<()> {
        if mistakes.is_empty() { Ok(()) } else { Err(mistakes_failure(&self.name, mistakes)) }
    }
}

/// Returns the parser's message, made clearer for two common mistakes.
fn explain_parse_error(error: &toml::de::Error, text: &str, line: usize) -> String {
    let mut what = error.message().trim().to_owned();
    if text.lines().nth(line - 1).is_some_and(|line| line.contains('\u{a0}')) {
        what += "; the line has a no-break space, so type its spaces again";
    } else if what.starts_with("invalid float") {
        // The parser mistakes `no` and 30.06.2027 for numbers.
        what = "write true or false, a date such as 2027-06-30, or text in quotes".to_owned();
    }
    what
}

fn mistakes_failure(name: &str, mut mistakes: Vec<Mistake>) -> Failure {
    let count = ui::counted(mistakes.len() as u64, "mistake");
    mistakes.sort();
    mistakes.truncate(MAX_MISTAKES_SHOWN);
    let problems = mistakes.iter().map(|(line, what)| format!("line {line}: {what}")).collect();
    Failure::usage(format!("{name} has at least {count}, so nothing was planned or applied"))
        .problems(problems)
        .hint("Correct the file. `mandaitor tenant export` prints one in the right form.")
}

impl FileValidator {
    fn agent(&mut self, table: &AgentTable, approvers: &BTreeMap<String, String>) -> WantedAgent {
        let mut mandates = Vec::new();
        let mut line_by_plant = BTreeMap::new();
        for mandate in &table.mandates {
            let Some(wanted) = self.mandate(mandate, approvers) else { continue };
            for plant in &wanted.terms.plants {
                if let Some(line) = line_by_plant.insert(plant.clone(), wanted.line) {
                    let what = format!(
                        "the agent's mandate on line {line} covers the plant {plant} too, and only \
                         the stricter of the two would count"
                    );
                    self.mistakes.push((wanted.line, what));
                }
            }
            mandates.push(wanted);
        }
        let line = self.line_of(table.name.span());
        WantedAgent { line, name: table.name.get_ref().clone(), id: table.id.clone(), mandates }
    }

    fn mandate(
        &mut self,
        table: &MandateTable,
        approvers: &BTreeMap<String, String>,
    ) -> Option<WantedMandate> {
        // Each value is checked before any is used, so that one run names all the mistakes.
        let plants = self.check(&table.plants, |values| parse_plants(values));
        let approval_above = self.check(&table.approval_above, parse_limit);
        let max_amount = self.check(&table.max_amount, parse_limit);
        let expires = self.check(&table.expires, parse_expiry);
        let approver = self.check(&table.approver, |name| {
            approvers.get(name).cloned().ok_or(format!("{name:?} is not a name under [approvers]"))
        });
        let terms = MandateTerms {
            plants: plants?,
            approval_above: approval_above?,
            max_amount: max_amount?,
            approver: approver?,
            mfa: table.mfa,
            expires: expires?,
        };
        self.check(&table.approval_above, |_| {
            terms::check_limits(terms.approval_above.as_ref(), terms.max_amount.as_ref())
                .map_err(|failure| failure.message.clone())
        })?;
        let approver_name = table.approver.get_ref().clone();
        Some(WantedMandate { line: self.line_of(table.plants.span()), terms, approver_name })
    }

    /// Runs `check` on the value. If that fails, records a mistake on the value's line and returns
    /// `None`.
    fn check<T, Checked, Why: Display>(
        &mut self,
        value: &Spanned<T>,
        check: impl FnOnce(&T) -> Result<Checked, Why>,
    ) -> Option<Checked> {
        match check(value.get_ref()) {
            Ok(checked) => Some(checked),
            Err(why) => {
                self.mistakes.push((self.line_of(value.span()), why.to_string()));
                None
            }
        }
    }

    fn line_of(&self, span: Range<usize>) -> usize {
        self.line_starts.partition_point(|start| *start <= span.start) + 1
    }
}

fn parse_plants(values: &[Value]) -> Result<BTreeSet<String>, String> {
    let mut plants = BTreeSet::new();
    for value in values {
        let plant = match value {
            Value::String(text) => terms::parse_plant(text)?,
            Value::Integer(number) => terms::parse_plant(&number.to_string())?,
            _ => return Err("write each plant in quotes, as in [\"1000\", \"2000\"]".to_owned()),
        };
        if !plants.insert(plant.clone()) {
            return Err(format!("the plant {plant} is named twice"));
        }
    }
    if plants.is_empty() {
        return Err("name at least one plant, or remove the mandate".to_owned());
    }
    Ok(plants)
}

/// Parses an amount with its currency before or after it, or [`NO_LIMIT`] as `None`.
fn parse_limit(value: &Value) -> Result<Option<Money>, String> {
    let wrong_form = || {
        format!(
            "write an amount in quotes with its currency, as in \"10000.00 EUR\", or \"{NO_LIMIT}\""
        )
    };
    let text = value.as_str().ok_or_else(wrong_form)?.trim();
    if text.eq_ignore_ascii_case(NO_LIMIT) {
        return Ok(None);
    }
    let is_letter = |letter: char| letter.is_ascii_alphabetic();
    let amount = text.trim_matches(is_letter);
    let currency =
        text.strip_prefix(amount).or(text.strip_suffix(amount)).ok_or_else(wrong_form)?;
    if currency.len() != 3 {
        return Err(wrong_form());
    }
    let money = values::money(currency, &values::amount(amount.trim())?);
    money.map(Some).map_err(|failure| failure.message.clone())
}

/// Parses a date or a time, or [`NO_EXPIRY`] as `None`.
fn parse_expiry(value: &Value) -> Result<Option<Timestamp>, String> {
    let text = match value {
        Value::String(text) if text.eq_ignore_ascii_case(NO_EXPIRY) => return Ok(None),
        Value::String(text) => text.clone(),
        Value::Datetime(time) => time.to_string(),
        _ => String::new(),
    };
    // A length such as 90d would mean another time on each day, so the file would never match.
    match values::past(&text) {
        Ok(TypedTime::At(time)) => Ok(Some(time)),
        _ => Err(format!(
            "write a UTC date such as 2027-06-30, a time with its offset such as \
             2027-06-30T18:00:00+02:00, or \"{NO_EXPIRY}\""
        )),
    }
}

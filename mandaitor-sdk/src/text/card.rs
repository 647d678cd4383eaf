//! Turns a consent request into the card that a person reads before deciding, and compares two
//! cards.

use serde::Deserialize;
use serde_json::{Map, Value};

use super::value::{format_money, format_value};
use crate::model::{ApprovalCard, Consent, Money, RELEASE_TOOL, REQUISITION_ARGUMENT};

const REASON_LABEL: &str = "Why";
const DIGEST_LABEL: &str = "Digest";

/// What a person must see before deciding a consent request, as text that is ready to lay out.
///
/// The strings are not escaped, so pass each through [`visible`](super::visible). To approve an
/// execution, pass the card's `digest` to
/// [`ApprovalDecision::approve`](crate::ApprovalDecision::approve).
///
/// Fields of an execution's approval that this version does not know become rows too, so that they
/// are not hidden from the person. If the approval lacks the record, the amount or the reason, the
/// card takes them from the consent request's `tool_call`, `amount`, `currency` and `reason`.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Card {
    /// The operation in one line, such as `Release purchase requisition 10000124`.
    pub headline: String,
    /// The amount and the record, such as `EUR 38,500.00 for 10000124`. Repeat this next to the
    /// prompt or button with which the person decides.
    pub stakes: String,
    /// The id of the record that an execution would write.
    pub record: Option<String>,
    /// The amount, if the request states one that is valid [`Money`].
    pub amount: Option<Money>,
    /// The record's plant.
    pub plant: Option<String>,
    /// Whether the approver must have signed in with MFA, if that is known.
    pub mfa_required: Option<bool>,
    /// The details as pairs of a label and a value, the most important first.
    pub rows: Vec<(String, String)>,
    /// The requester's own explanation. Nobody has checked it, so show it apart from the rows.
    pub unchecked_words: Option<String>,
    /// The execution's id, if this is an execution's approval.
    pub execution_id: Option<String>,
    /// The digest to send with an approval, which ties the decision to this card's content.
    pub digest: Option<String>,
    /// This is `false` if the request is an execution's approval, and its record or its amount
    /// could not be found. Show the person the raw consent request in that case.
    pub is_understood: bool,
}

impl Card {
    /// Builds the card for a consent request.
    pub fn of(consent: &Consent) -> Self {
        let call = consent.tool_call.clone().unwrap_or_default();
        let tool = call.tool_name.unwrap_or_else(|| "an unnamed tool".to_owned());
        let arguments = fields_of(call.arguments, "arguments");
        match &consent.execution {
            Some(approval) => Self::for_execution(consent, approval, &tool, arguments),
            None => Self::for_application(consent, tool, &arguments),
        }
    }

    /// Builds the card for an execution's approval.
    fn for_execution(
        consent: &Consent,
        approval: &ApprovalCard,
        tool: &str,
        mut arguments: Map<String, Value>,
    ) -> Self {
        let record = approval.record.clone().unwrap_or_default();
        let agent = approval.agent.clone().unwrap_or_default();
        let mut facts = fields_of(approval.facts.clone(), "facts");
        let (money, amount) = match facts.get("amount").map(Money::deserialize) {
            Some(Ok(money)) => {
                facts.remove("amount");
                (Some(money.clone()), Some(format_money(&money)))
            }
            _ => consent_amount(consent),
        };
        let record_id = record.id.or_else(|| arguments.get(REQUISITION_ARGUMENT).map(format_value));
        // An argument that only repeats the record's id needs no row.
        arguments.retain(|_, value| Some(format_value(value)) != record_id);
        let id = record_id.as_deref().unwrap_or("an unnamed record");
        let mut card = Self {
            headline: if tool == RELEASE_TOOL {
                format!("Release purchase requisition {id}")
            } else {
                format!("Run {tool} on {id}")
            },
            stakes: format!("{} for {id}", amount.as_deref().unwrap_or("an unknown amount")),
            record: record_id.clone(),
            amount: money,
            plant: facts.remove("plant").as_ref().map(format_value),
            mfa_required: approval.mfa_required,
            unchecked_words: approval.purpose.clone(),
            execution_id: approval.execution_id.clone(),
            digest: approval.approval_digest.clone(),
            is_understood: record_id.is_some() && amount.is_some(),
            rows: Vec::new(),
        };
        card.add_row("Amount", amount);
        card.add_row("Plant", card.plant.clone());
        if card.plant.is_none() {
            // The resource names the plant too.
            card.add_row("Resource", approval.resource.clone());
        }
        card.add_fields("Fact", &facts);
        card.add_fields("Argument", &arguments);
        card.add_row(REASON_LABEL, approval.reason.clone().or(consent.reason.clone()));
        card.add_row("Agent", agent.name.or(consent.agent_id.clone()));
        if let Some(is_required) = approval.mfa_required {
            let text = if is_required { "required" } else { "not required" };
            card.add_row("MFA", Some(text.to_owned()));
        }
        let system = record.system.map(|system| format!(" in {system}")).unwrap_or_default();
        card.add_row("Record", record_id.map(|id| id + &system));
        card.add_row("Version", record.version.as_ref().map(format_value));
        card.add_fields("Record", &record.extra);
        card.add_row("Agent DID", agent.did);
        card.add_fields("Agent", &agent.extra);
        card.add_fields("Also", &approval.extra);
        card.add_row(DIGEST_LABEL, approval.approval_digest.clone());
        card
    }

    /// Builds the card for a consent request that an application raised, which has no execution.
    fn for_application(consent: &Consent, tool: String, arguments: &Map<String, Value>) -> Self {
        let (money, amount) = consent_amount(consent);
        let mut card = Self {
            headline: format!("Consent to {tool}"),
            stakes: match &amount {
                Some(amount) => format!("{amount} for {tool}"),
                None => tool.clone(),
            },
            amount: money,
            unchecked_words: consent.reason.clone(),
            is_understood: true,
            ..Self::default()
        };
        card.add_row("Amount", amount);
        card.add_fields("Argument", arguments);
        card.add_row("Agent", consent.agent_id.clone());
        card.add_row("Urgency", consent.urgency.as_ref().map(ToString::to_string));
        card.add_row("Drift score", consent.drift_score.map(|score| score.to_string()));
        card.add_row("Mandate", consent.mandate_id.clone());
        card
    }

    fn add_row(&mut self, label: &str, value: Option<String>) {
        if let Some(value) = value {
            self.rows.push((label.to_owned(), value));
        }
    }

    fn row_value(&self, label: &str) -> Option<&str> {
        let (_, value) = self.rows.iter().find(|(row_label, _)| row_label == label)?;
        Some(value)
    }

    /// Adds a row for each field that is not null. The prefix keeps a field named `Amount`, for
    /// example, from posing as the real row.
    fn add_fields(&mut self, prefix: &str, fields: &Map<String, Value>) {
        for (name, value) in fields.iter().filter(|(_, value)| !value.is_null()) {
            self.add_row(&format!("{prefix}: {name}"), Some(format_value(value)));
        }
    }
}

/// Returns the fields of a JSON object. Any other value becomes a single field called `name`.
fn fields_of(value: Option<Value>, name: &str) -> Map<String, Value> {
    match value {
        Some(Value::Object(fields)) => fields,
        Some(other) => Map::from_iter([(name.to_owned(), other)]),
        None => Map::new(),
    }
}

/// Returns the consent request's own `amount` and `currency`, as [`Money`] if they are valid, and
/// as text in either case.
fn consent_amount(consent: &Consent) -> (Option<Money>, Option<String>) {
    let Some(amount) = &consent.amount else { return (None, None) };
    let currency = consent.currency.as_deref().unwrap_or("in no stated currency");
    match Money::new(currency, &amount.0.to_string()) {
        Ok(money) => (Some(money.clone()), Some(format_money(&money))),
        Err(_) => (None, Some(format!("{} {currency}", amount.0))),
    }
}

/// Returns the rows in which two cards differ, each as its label, its old value and its new value.
///
/// Use this to show a person what changed when an approval was replaced. A row that one card lacks
/// has the value `none` there. The digest and the reason are left out, because they follow from the
/// other rows.
pub fn changes(old: &Card, new: &Card) -> Vec<(String, String, String)> {
    let removed_rows = old.rows.iter().filter(|(label, _)| new.row_value(label).is_none());
    let mut differences = Vec::new();
    for (label, _) in new.rows.iter().chain(removed_rows) {
        if label == DIGEST_LABEL || label == REASON_LABEL {
            continue;
        }
        let old_value = old.row_value(label).unwrap_or("none");
        let new_value = new.row_value(label).unwrap_or("none");
        if old_value != new_value {
            differences.push((label.clone(), old_value.to_owned(), new_value.to_owned()));
        }
    }
    differences
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_resource_is_shown_if_no_fact_names_the_plant() {
        let resource = "procurement:plant:1000/requisition:4711";
        let consent = json!({ "consent_id": "c1", "execution": { "resource": resource } });
        let card = Card::of(&serde_json::from_value(consent).unwrap());
        assert!(card.rows.iter().any(|(_, value)| value == resource), "{:?}", card.rows);
    }

    #[test]
    fn without_the_assumed_fields_the_documented_ones_are_shown() {
        let consent = serde_json::from_value(json!({
            "consent_id": "c1",
            "tool_call": { "tool_name": RELEASE_TOOL, "arguments": { "purchase_requisition": "4711" } },
            "amount": 38500.5,
            "currency": "EUR",
            "reason": "above the threshold",
            "execution": { "execution_id": "e1", "approval_digest": "d1" },
        }));
        let card = Card::of(&consent.unwrap());
        assert!(card.is_understood);
        assert_eq!(card.stakes, "EUR 38,500.50 for 4711");
        let rows: Vec<_> =
            card.rows.iter().map(|(label, value)| format!("{label}: {value}")).collect();
        assert_eq!(
            rows,
            ["Amount: EUR 38,500.50", "Why: above the threshold", "Record: 4711", "Digest: d1"]
        );
    }
}

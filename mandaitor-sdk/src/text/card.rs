//! The card that a person reads before deciding.

use serde_json::{Map, Value};

use super::value::plain;
use crate::model::{ApprovalCard, Consent, RELEASE_TOOL};

const WHY: &str = "Why";
const DIGEST: &str = "Digest";

/// What a person must see before deciding a consent request. Pass each text through
/// [`visible`](super::visible).
///
/// Nothing of an execution's approval is left out: fields that this version does not know become
/// rows too.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Card {
    /// What is asked for.
    pub headline: String,
    /// The amount and the record, to repeat where the person decides.
    pub stakes: String,
    /// Labels and values, the weightiest first.
    pub rows: Vec<(String, String)>,
    /// What the requester wrote. Nobody has checked it, so keep it apart from the rows.
    pub unchecked_words: Option<String>,
    /// The execution, if this is an execution's approval.
    pub execution_id: Option<String>,
    /// The digest that approves exactly this.
    pub digest: Option<String>,
    /// False if the record or the amount is not where it is expected. Show the raw object then.
    pub is_understood: bool,
}

impl Card {
    /// The card of a consent request.
    pub fn of(consent: &Consent) -> Self {
        let call = consent.tool_call.clone().unwrap_or_default();
        let tool = call.tool_name.unwrap_or_else(|| "an unnamed tool".to_owned());
        match &consent.execution {
            Some(approval) => Self::of_execution(approval, &tool),
            None => Self::of_application(consent, tool, call.arguments),
        }
    }

    fn of_execution(approval: &ApprovalCard, tool: &str) -> Self {
        let record = approval.record.clone().unwrap_or_default();
        let agent = approval.agent.clone().unwrap_or_default();
        let mut facts = match &approval.facts {
            Some(Value::Object(facts)) => facts.clone(),
            other => Map::from_iter(other.clone().map(|facts| ("facts".to_owned(), facts))),
        };
        let amount = facts.remove("amount").as_ref().map(plain);
        let id = record.id.as_deref().unwrap_or("an unnamed record");
        let mut card = Self {
            headline: if tool == RELEASE_TOOL {
                format!("Release purchase requisition {id}")
            } else {
                format!("Run {tool} on {id}")
            },
            stakes: format!("{} for {id}", amount.as_deref().unwrap_or("an unknown amount")),
            unchecked_words: approval.purpose.clone(),
            execution_id: approval.execution_id.clone(),
            digest: approval.approval_digest.clone(),
            is_understood: record.id.is_some() && amount.is_some(),
            rows: Vec::new(),
        };
        card.add("Amount", amount);
        card.add("Plant", facts.remove("plant").as_ref().map(plain));
        card.add_all("Fact", &facts);
        let system = record.system.map(|system| format!(" in {system}")).unwrap_or_default();
        card.add("Record", record.id.map(|id| id + &system));
        card.add("Version", record.version.as_ref().map(plain));
        card.add_all("Record", &record.extra);
        card.add("Agent", agent.name);
        card.add("Agent DID", agent.did);
        card.add_all("Agent", &agent.extra);
        card.add(WHY, approval.reason.clone());
        card.add(
            "MFA",
            approval.mfa_required.map(|it| if it { "required" } else { "not required" }.to_owned()),
        );
        card.add_all("Also", &approval.extra);
        card.add(DIGEST, approval.approval_digest.clone());
        card
    }

    fn of_application(consent: &Consent, tool: String, arguments: Option<Value>) -> Self {
        let currency = consent.currency.as_deref().unwrap_or("in no stated currency");
        let amount = consent.amount.as_ref().map(|amount| format!("{} {currency}", amount.0));
        let mut card = Self {
            headline: format!("Consent to {tool}"),
            stakes: amount
                .as_ref()
                .map_or_else(|| tool.clone(), |amount| format!("{amount} for {tool}")),
            unchecked_words: consent.reason.clone(),
            is_understood: true,
            ..Self::default()
        };
        card.add("Amount", amount);
        match &arguments {
            Some(Value::Object(arguments)) => card.add_all("Argument", arguments),
            other => card.add("Arguments", other.as_ref().map(plain)),
        }
        card.add("Agent", consent.agent_id.clone());
        card.add("Urgency", consent.urgency.as_ref().map(ToString::to_string));
        card.add("Drift score", consent.drift_score.map(|score| score.to_string()));
        card.add("Mandate", consent.mandate_id.clone());
        card
    }

    fn add(&mut self, label: &str, value: Option<String>) {
        self.rows.extend(value.map(|value| (label.to_owned(), value)));
    }

    /// The prefix keeps a field's own name from posing as one of the known labels.
    fn add_all(&mut self, prefix: &str, fields: &Map<String, Value>) {
        for (name, value) in fields.iter().filter(|(_, value)| !value.is_null()) {
            self.add(&format!("{prefix}: {name}"), Some(plain(value)));
        }
    }
}

/// The facts in which two cards differ: each label, with its old and its new value. The digest
/// and the reason follow from the facts, and are left out.
pub fn changes(old: &Card, new: &Card) -> Vec<(String, String, String)> {
    let value = |card: &Card, label: &str| {
        card.rows.iter().find(|(known, _)| known == label).map(|(_, value)| value.clone())
    };
    let dropped = old.rows.iter().filter(|(label, _)| value(new, label).is_none());
    let both = |(label, _): &(String, String)| {
        let [old, new] =
            [old, new].map(|card| value(card, label).unwrap_or_else(|| "none".to_owned()));
        (old != new && label != DIGEST && label != WHY).then(|| (label.clone(), old, new))
    };
    new.rows.iter().chain(dropped).filter_map(both).collect()
}

//! Turns the waiting requests into a table and a total, for `inbox` and for the list in `approve`.

use jiff::Timestamp;
use mandaitor_sdk::internal::{format_money, format_value};
use mandaitor_sdk::model::Consent;
use mandaitor_sdk::text::Card;

use super::lookup;
use crate::sums::Sums;
use crate::ui::picker::Row;
use crate::{ui, values};

/// The most important columns come first, because a narrow window cuts the last ones off.
const HEADINGS: [&str; 6] = ["RECORD", "AMOUNT", "AGENT", "PLANT", "TIME LEFT", "NEEDS MFA"];
/// The headings for a list with a plain consent request, which is one that belongs to no execution.
/// Such a request has no plant, so the plant's column shows its arguments or its reason.
const HEADINGS_WITH_PLAIN: [&str; 6] =
    ["RECORD", "AMOUNT", "AGENT", "PLANT OR DETAILS", "TIME LEFT", "NEEDS MFA"];
/// How much of the end of an id is shown to distinguish requests for the same record or tool.
const ID_SUFFIX_CHARS: usize = 6;

/// Sorts by expiry. The API lists the newest first, so reversing its order puts the older of two
/// requests with the same expiry first.
pub fn soonest_first(mut waiting: Vec<Consent>) -> Vec<Consent> {
    waiting.reverse();
    waiting.sort_by_key(|consent| lookup::expiry(consent).unwrap_or(Timestamp::MAX));
    waiting
}

/// Returns the headings, and a row for each request.
pub fn table(waiting: &[Consent], now: Timestamp) -> (&'static [&'static str], Vec<Row>) {
    let has_plain = waiting.iter().any(|consent| consent.execution.is_none());
    let headings = if has_plain { &HEADINGS_WITH_PLAIN } else { &HEADINGS };
    let cards: Vec<_> = waiting.iter().map(Card::of).collect();
    let amounts: Vec<_> = cards.iter().map(|card| card.amount.as_ref().map(format_money)).collect();
    let widest = amounts.iter().flatten().map(String::len).max().unwrap_or(0);
    let subjects: Vec<_> =
        waiting.iter().zip(&cards).map(|(consent, card)| subject(consent, card)).collect();

    let mut rows = Vec::new();
    for (index, (consent, card)) in waiting.iter().zip(&cards).enumerate() {
        // "?" is a value that is not known. "-" is one that does not apply, as a plain consent
        // request has no plant and no rule on MFA.
        let absent = || if consent.execution.is_some() { "?" } else { "-" }.to_owned();
        let agent = agent(consent);
        let mut names = vec![subjects[index].clone()];
        names.extend(agent.clone());
        let mut record = subjects[index].clone();
        if subjects.iter().filter(|other| **other == record).count() > 1 {
            let suffix = id_suffix(lookup::display_id(consent));
            record = format!("{record} #{suffix}");
            names.push(format!("#{suffix}"));
        }
        let details = details(consent);
        names.extend(details.clone());
        let cells = vec![
            record,
            amounts[index]
                .as_ref()
                .map_or("see the card".to_owned(), |amount| format!("{amount:>widest$}")),
            agent.unwrap_or_else(absent),
            card.plant.clone().or(details).unwrap_or_else(absent),
            lookup::expiry(consent).map_or("?".to_owned(), |at| values::time_between(now, at)),
            card.mfa_required.map_or_else(absent, |it| ui::yes_or_no(it).to_owned()),
        ];
        rows.push(Row { cells, names });
    }
    (headings, rows)
}

/// Returns the request's record, or else its tool.
fn subject(consent: &Consent, card: &Card) -> String {
    let tool = consent.tool_call.as_ref().and_then(|call| call.tool_name.clone());
    card.record.clone().or(tool).unwrap_or_else(|| "?".to_owned())
}

fn agent(consent: &Consent) -> Option<String> {
    let named = consent.execution.as_ref().and_then(|card| card.agent.as_ref()?.name.clone());
    named.or_else(|| consent.agent_id.clone())
}

/// Returns what a plain consent request is about: its arguments, or else its reason in quotes.
fn details(consent: &Consent) -> Option<String> {
    if consent.execution.is_some() {
        return None;
    }
    let arguments =
        consent.tool_call.as_ref().and_then(|call| call.arguments.as_ref()?.as_object());
    let text = match arguments {
        Some(arguments) if !arguments.is_empty() => {
            let pairs =
                arguments.iter().map(|(name, value)| format!("{name}={}", format_value(value)));
            pairs.collect::<Vec<_>>().join(" ")
        }
        _ => format!("\"{}\"", consent.reason.as_ref()?),
    };
    Some(text.chars().take(80).collect())
}

fn id_suffix(id: &str) -> &str {
    id.char_indices().rev().nth(ID_SUFFIX_CHARS - 1).map_or(id, |(start, _)| &id[start..])
}

/// Returns a sentence such as `3 requests wait for you: EUR 58,500.00 in all.`
pub fn totals(waiting: &[Consent]) -> String {
    let mut sums = Sums::default();
    for consent in waiting {
        sums.add(Card::of(consent).amount.as_ref());
    }
    let count = match waiting.len() {
        1 => "1 request waits for you".to_owned(),
        count => format!("{count} requests wait for you"),
    };
    match sums.left_out {
        0 => format!("{count}: {sums} in all."),
        all if all == waiting.len() => format!("{count}."),
        _ => format!("{count}: {sums}."),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn totals_keep_currencies_apart_and_say_what_they_leave_out() {
        let waiting = [(json!(1000.5), "EUR"), (json!(20), "USD"), (json!(2), "EUR"), (json!(null), "")]
            .map(|(amount, currency)| json!({ "consent_id": "c", "amount": amount, "currency": currency }));
        assert_eq!(
            totals(&serde_json::from_value::<Vec<Consent>>(json!(waiting)).unwrap()),
            "4 requests wait for you: EUR 1,002.50 and USD 20.00, and 1 not counted."
        );
    }
}

//! Waiting requests as the rows of a list.

use jiff::Timestamp;
use mandaitor_sdk::internal::{grouped, plain};
use mandaitor_sdk::model::Consent;
use mandaitor_sdk::text::Card;

use super::lookup;
use crate::sums::Sums;
use crate::ui::picker::Row;
use crate::{ui, values};

/// In the order in which they matter, because a narrow window cuts the last ones off.
const HEADINGS: [&str; 6] = ["RECORD", "AMOUNT", "AGENT", "PLANT", "TIME LEFT", "NEEDS MFA"];
/// A plain consent request has no plant, so that column tells what it is about.
const HEADINGS_WITH_PLAIN: [&str; 6] =
    ["RECORD", "AMOUNT", "AGENT", "PLANT OR DETAILS", "TIME LEFT", "NEEDS MFA"];
/// How much of the end of its id tells a request from another for the same record or tool.
const ID_END: usize = 6;

/// The API lists the newest first, and that decides between equal expiries.
pub fn soonest_first(mut waiting: Vec<Consent>) -> Vec<Consent> {
    waiting.reverse();
    waiting.sort_by_key(|consent| lookup::expiry(consent).unwrap_or(Timestamp::MAX));
    waiting
}

/// The headings, and a row for each request.
pub fn table(waiting: &[Consent], now: Timestamp) -> (&'static [&'static str], Vec<Row>) {
    let has_plain = waiting.iter().any(|consent| consent.execution.is_none());
    let headings = if has_plain { &HEADINGS_WITH_PLAIN } else { &HEADINGS };
    let cards = Vec::from_iter(waiting.iter().map(Card::of));
    let amounts = Vec::from_iter(cards.iter().map(|card| card.amount.as_ref().map(grouped)));
    let widest = amounts.iter().flatten().map(String::len).max().unwrap_or(0);
    let subjects =
        Vec::from_iter(waiting.iter().zip(&cards).map(|(consent, card)| subject(consent, card)));

    let mut rows = Vec::new();
    for (index, (consent, card)) in waiting.iter().zip(&cards).enumerate() {
        // A plain consent request has no plant and no rule on MFA.
        let absent = || if consent.execution.is_some() { "?" } else { "-" }.to_owned();
        let agent = agent(consent);
        let mut names = Vec::from_iter([subjects[index].clone()].into_iter().chain(agent.clone()));
        let mut record = subjects[index].clone();
        if subjects.iter().filter(|other| **other == record).count() > 1 {
            let id_end = end_of(lookup::id_of(consent));
            record = format!("{record} #{id_end}");
            names.push(format!("#{id_end}"));
        }
        let details = details(consent);
        names.extend(details.clone());
        let cells = vec![
            record,
            amounts[index]
                .as_ref()
                .map_or("see the card".to_owned(), |it| format!("{it:>widest$}")),
            agent.unwrap_or_else(absent),
            card.plant.clone().or(details).unwrap_or_else(absent),
            lookup::expiry(consent).map_or("?".to_owned(), |at| values::time_between(now, at)),
            card.mfa_required.map_or_else(absent, |it| ui::yes_or_no(it).to_owned()),
        ];
        rows.push(Row { cells, names });
    }
    (headings, rows)
}

/// The record, or else the tool.
fn subject(consent: &Consent, card: &Card) -> String {
    let tool = consent.tool_call.as_ref().and_then(|call| call.tool_name.clone());
    card.record.clone().or(tool).unwrap_or_else(|| "?".to_owned())
}

fn agent(consent: &Consent) -> Option<String> {
    let named = consent.execution.as_ref().and_then(|card| card.agent.as_ref()?.name.clone());
    named.or_else(|| consent.agent_id.clone())
}

/// What a plain consent request is about: its arguments, or else its own words in quotes.
fn details(consent: &Consent) -> Option<String> {
    if consent.execution.is_some() {
        return None;
    }
    let arguments =
        consent.tool_call.as_ref().and_then(|call| call.arguments.as_ref()?.as_object());
    let text = match arguments {
        Some(arguments) if !arguments.is_empty() => {
            let pairs = arguments.iter().map(|(name, value)| format!("{name}={}", plain(value)));
            Vec::from_iter(pairs).join(" ")
        }
        _ => format!("\"{}\"", consent.reason.as_ref()?),
    };
    Some(text.chars().take(80).collect())
}

fn end_of(id: &str) -> &str {
    id.char_indices().rev().nth(ID_END - 1).map_or(id, |(start, _)| &id[start..])
}

/// Such as `3 requests wait for you: EUR 58,500.00 in all.`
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

//! Lays out a request's card, and the differences between two cards, as lines for the terminal.

use console::style;
use jiff::Timestamp;
use mandaitor_sdk::TenantClient;
use mandaitor_sdk::model::Consent;
use mandaitor_sdk::text::{Card, changes};
use serde_json::json;

use super::lookup;
use crate::config::Context;
use crate::{auth, ui, values};

const MAX_QUOTED_LINES: usize = 3;
/// The limit for any one value. It counts characters and not columns, so that it also bounds
/// combining marks, which have no width.
const MAX_VALUE_CHARS: usize = 240;
const CUT_NOTICE: &str = " (cut short; `consents show` has all)";

/// Returns the lines above a card: the service and tenant that the decision goes to, and who is
/// signed in.
pub async fn heading(context: &Context, client: &TenantClient) -> Vec<String> {
    let identity = client.credential().identity().cloned().unwrap_or_default();
    let name = identity.email.or(context.subject_id(client)).or(identity.sub);
    let mfa = if identity.mfa { "with MFA" } else { "with no sign of MFA" };
    let tenant = ui::or_not_known(auth::tenant_label(client).await);
    // People know their tenants by the names of their profiles, and not by ids.
    let signed_in = match (&context.profile, &context.settings.token) {
        (Some(_), None) => format!("Profile {}, signed in", context.profile_name),
        _ => "Signed in".to_owned(),
    };
    let rows = [
        format!("{}, tenant {tenant}", context.base_url()),
        format!("{signed_in} as {}, {mfa}", name.as_deref().unwrap_or("an unnamed person")),
    ];
    let rows = rows.iter().flat_map(|row| ui::wrap(row, "", "  "));
    rows.map(|row| style(row).dim().for_stderr().to_string()).collect()
}

/// Returns the card's lines. Unless `in_full` is set, long values and the requester's own words are
/// cut short, so that they cannot push the facts off the screen.
pub fn lines(consent: &Consent, in_full: bool, now: Timestamp) -> Vec<String> {
    let card = Card::of(consent);
    let mut rows = card.rows;
    for (_, value) in &mut rows {
        if !in_full && value.chars().count() > MAX_VALUE_CHARS {
            *value = value.chars().take(MAX_VALUE_CHARS).collect::<String>() + CUT_NOTICE;
        }
    }
    insert_time_left(&mut rows, consent, now);

    let mut lines = Vec::new();
    // The full card goes to stdout, so it gets none of stderr's styling.
    let is_styled = !in_full && console::colors_enabled_stderr();
    for line in ui::wrap(&card.headline, "", "    ") {
        lines.push(style(line).bold().for_stderr().force_styling(is_styled).to_string());
    }
    lines.extend(ui::rows(&rows));
    if !card.is_understood {
        lines.extend(raw_json_lines(consent));
    }
    if let Some(words) = &card.unchecked_words {
        let who = if card.execution_id.is_some() { "agent" } else { "application" };
        lines.extend(quoted_lines(who, words, in_full));
    }
    lines
}

/// Adds the row "Time left" after the amount and the plant, if the request has an expiry.
fn insert_time_left(rows: &mut Vec<(String, String)>, consent: &Consent, now: Timestamp) {
    let Some(expiry) = lookup::expiry(consent) else { return };
    let until = ui::local_time(expiry);
    let time_left = if lookup::is_pending(consent) {
        format!("{}, until {until}", values::time_between(now, expiry))
    } else {
        format!("it was open until {until}")
    };
    let is_a_key_fact = |label: &str| label == "Amount" || label == "Plant";
    let position = rows.iter().take_while(|(label, _)| is_a_key_fact(label)).count();
    rows.insert(position, ("Time left".to_owned(), time_left));
}

/// Shows the whole consent as JSON, for a card whose record or amount was not recognized. The
/// agent's purpose is left out here, because it is quoted separately as unchecked.
fn raw_json_lines(consent: &Consent) -> Vec<String> {
    let mut lines = ui::wrap(
        "The record or its amount is not where this program expects it. This is all that the \
         service sent:",
        "  ",
        "  ",
    );
    let mut raw = json!(consent);
    if let Some(purpose) = raw.pointer_mut("/execution/purpose") {
        *purpose = "(below)".into();
    }
    for line in format!("{raw:#}").lines() {
        lines.extend(ui::wrap(line, "  : ", "  :     "));
    }
    lines
}

/// Quotes what the requester wrote. Every line begins with `>`, so that none can pose as a fact.
fn quoted_lines(who: &str, words: &str, in_full: bool) -> Vec<String> {
    let max_chars = if in_full { usize::MAX } else { MAX_VALUE_CHARS };
    let shown: String = words.chars().take(max_chars).collect();
    let mut quoted = ui::wrap(&shown, "  > ", "  > ");
    let is_cut = !in_full && (quoted.len() > MAX_QUOTED_LINES || shown.len() < words.len());
    if is_cut {
        quoted.truncate(MAX_QUOTED_LINES);
    }
    let notice = if is_cut { CUT_NOTICE } else { "" };
    let mut lines = ui::wrap(&format!("The {who}'s own words, unchecked{notice}:"), "  ", "  ");
    lines.extend(quoted);
    lines
}

/// Returns a title which says that nothing was approved, followed by the [`changed_rows`].
pub fn differences(old: &Consent, new: &Consent) -> Vec<String> {
    let rows = changed_rows(old, new);
    let title = if rows.is_empty() {
        "The facts are the same, but a mandate or the execution policy has changed. Nothing was \
         approved."
    } else {
        "It has changed since that card, so nothing was approved:"
    };
    [alert(title), rows].concat()
}

/// Returns the rows that differ between two cards, each with its old value beside its new one.
pub fn changed_rows(old: &Consent, new: &Consent) -> Vec<String> {
    let changed = changes(&Card::of(old), &Card::of(new));
    let rows = changed.iter().map(|(label, old, new)| (label, format!("{old}  →  {new}")));
    ui::rows(&rows.collect::<Vec<_>>())
}

/// Wraps and highlights a warning for stderr.
pub fn alert(text: &str) -> Vec<String> {
    let lines = ui::wrap(text, "", "").into_iter();
    lines.map(|line| style(line).yellow().bold().for_stderr().to_string()).collect()
}

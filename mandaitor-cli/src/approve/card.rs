//! The card in a terminal.

use console::style;
use jiff::Timestamp;
use mandaitor_sdk::TenantClient;
use mandaitor_sdk::model::Consent;
use mandaitor_sdk::text::{Card, changes};
use serde_json::json;

use super::lookup;
use crate::config::Context;
use crate::{auth, ui, values};

const MOST_LINES_OF_WORDS: usize = 3;
/// Of any one value. It also bounds marks that stack up without taking a column.
const MOST_CHARS: usize = 240;
const CUT: &str = " (cut short; `consents show` has all)";

/// Where the decision goes, and in whose name.
pub async fn heading(context: &Context, client: &TenantClient) -> Vec<String> {
    let identity = client.credential().identity().cloned().unwrap_or_default();
    let name = identity.email.or(context.subject_id(client)).or(identity.sub);
    let mfa = if identity.mfa { "with MFA" } else { "with no sign of MFA" };
    let tenant = ui::known(auth::tenant_label(client).await);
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

/// `whole` shows all of the requester's words. Without it they cannot push the facts off the
/// screen.
pub fn lines(consent: &Consent, whole: bool, now: Timestamp) -> Vec<String> {
    let card = Card::of(consent);
    let mut rows = card.rows;
    for (_, value) in
        rows.iter_mut().filter(|(_, value)| !whole && value.chars().count() > MOST_CHARS)
    {
        *value = String::from_iter(value.chars().take(MOST_CHARS)) + CUT;
    }
    if let Some(expiry) = lookup::expiry(consent) {
        let until = ui::local_time(expiry);
        let time_left = if lookup::is_pending(consent) {
            format!("{}, until {until}", values::time_between(now, expiry))
        } else {
            format!("it was open until {until}")
        };
        let is_a_key_fact = |label: &str| label == "Amount" || label == "Plant";
        let place = rows.iter().take_while(|(label, _)| is_a_key_fact(label)).count();
        rows.insert(place, ("Time left".to_owned(), time_left));
    }
    let headline = ui::wrap(&card.headline, "", "    ").into_iter().map(|line| {
        style(line)
            .bold()
            .for_stderr()
            .force_styling(!whole && console::colors_enabled_stderr())
            .to_string()
    });
    let mut lines = [Vec::from_iter(headline), ui::rows(&rows)].concat();

    if !card.is_understood {
        lines.extend(ui::wrap(
            "The record or its amount is not where this program expects it. This is all that the \
             service sent:",
            "  ",
            "  ",
        ));
        let mut raw = json!(consent);
        if let Some(words) = raw.pointer_mut("/execution/purpose") {
            *words = "(below)".into();
        }
        lines
            .extend(format!("{raw:#}").lines().flat_map(|line| ui::wrap(line, "  : ", "  :     ")));
    }
    if let Some(words) = &card.unchecked_words {
        let who = if card.execution_id.is_some() { "agent" } else { "application" };
        let shown: String =
            words.chars().take(if whole { usize::MAX } else { MOST_CHARS }).collect();
        let mut quoted = ui::wrap(&shown, "  > ", "  > ");
        let is_cut = !whole && (quoted.len() > MOST_LINES_OF_WORDS || shown.len() < words.len());
        if is_cut {
            quoted.truncate(MOST_LINES_OF_WORDS);
        }
        let heading = format!("The {who}'s own words, unchecked{}:", if is_cut { CUT } else { "" });
        lines.extend(ui::wrap(&heading, "  ", "  "));
        lines.extend(quoted);
    }
    lines
}

/// Old beside new, under a title.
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

pub fn changed_rows(old: &Consent, new: &Consent) -> Vec<String> {
    let changed = changes(&Card::of(old), &Card::of(new));
    let rows = changed.iter().map(|(label, old, new)| (label, format!("{old}  →  {new}")));
    ui::rows(&Vec::from_iter(rows))
}

pub fn alert(text: &str) -> Vec<String> {
    let lines = ui::wrap(text, "", "").into_iter();
    lines.map(|line| style(line).yellow().bold().for_stderr().to_string()).collect()
}

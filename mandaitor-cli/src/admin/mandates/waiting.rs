//! Shows the approvals that still wait under a mandate which is being suspended, revoked or
//! replaced, and explains what becomes of them.

use std::collections::HashSet;

use jiff::{SignedDuration, Timestamp};
use mandaitor_sdk::TenantClient;
use mandaitor_sdk::model::{Consent, ConsentStatus, Time};
use mandaitor_sdk::text::Card;

use super::marks::replaced_mandate_id;
use crate::failure::Result;
use crate::ui::{self, or_not_known};

/// While a replacement is younger than this, the mandate that it replaced is searched for approvals
/// too. An approval lasts only a day, but the old mandate stays in force for as long as its
/// replacement waits for a person.
const MAX_REPLACEMENT_AGE: SignedDuration = SignedDuration::from_hours(30 * 24);

/// What becomes of waiting approvals when their mandate is suspended or revoked.
pub const AFTER_A_WITHDRAWAL: &str = "They stay in their approvers' inboxes until they are decided or expire, but this mandate \
     releases none of them. One that is approved is decided again, and denied unless an active \
     mandate covers it.";
/// What becomes of waiting approvals when their mandate is replaced.
pub const AFTER_A_REPLACEMENT: &str = "They stay with their present approvers. To pass one on, its approver opens it and chooses \
     Approve. That releases nothing yet: it is decided again under the new mandate, which asks its \
     own approver, or denies it so that the agent can ask again. One that expires can be asked for \
     again too, in a list with `request --from FILE --retry`. One that is rejected is not asked for again.";

/// Lists the mandate's waiting approvals on stderr, followed by `consequence`. Prints nothing if
/// none waits, and only a warning if they cannot be read.
pub async fn print_list(client: &TenantClient, mandate_id: &str, consequence: &str) {
    let waiting = match find_waiting(client, mandate_id).await {
        Ok(waiting) if waiting.is_empty() => return,
        Ok(waiting) => waiting,
        Err(failure) => {
            ui::warn(&format!(
                "it is not known whether approvals wait under {mandate_id}: {}",
                failure.message
            ));
            return;
        }
    };
    ui::note(&format!("These approvals wait under {mandate_id}:"));
    let rows = waiting.iter().map(|consent| {
        let card = Card::of(consent);
        let approver = or_not_known(consent.approver_subject_id.as_ref());
        let expiry = or_not_known(ui::time(consent.expires_at.as_ref()));
        let id = card.execution_id.unwrap_or_else(|| consent.consent_id.clone());
        (id, format!("{}; approver: {approver}; expires: {expiry}", card.stakes))
    });
    let rows: Vec<_> = rows.collect();
    ui::to_stderr(&ui::rows(&rows).join("\n"));
    ui::note(consequence);
}

/// Returns the approvals that wait under the mandate or under the chain of mandates that it
/// replaced, because those depend on this mandate too.
async fn find_waiting(client: &TenantClient, mandate_id: &str) -> Result<Vec<Consent>> {
    let mut waiting = Vec::new();
    let mut seen = HashSet::new();
    let mut id = mandate_id.to_owned();
    // Other programs can write the metadata too, so the chain may loop.
    while seen.insert(id.clone()) {
        let pending = client.consent_history(&id, Some(ConsentStatus::Pending)).await?;
        ui::warn_if_cut(&pending);
        waiting.extend(pending.items);
        let mandate = client.mandate(&id).await?;
        let created_at = mandate.created_at.as_ref().and_then(Time::timestamp);
        let is_recent = created_at
            .is_none_or(|time| Timestamp::now().duration_since(time) < MAX_REPLACEMENT_AGE);
        match replaced_mandate_id(&mandate) {
            Some(replaced) if is_recent => id = replaced.to_owned(),
            _ => break,
        }
    }
    Ok(waiting)
}

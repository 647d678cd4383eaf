//! The approvals that wait under a mandate which is about to end.

use std::collections::HashSet;

use jiff::{SignedDuration, Timestamp};
use mandaitor_sdk::TenantClient;
use mandaitor_sdk::model::{Consent, ConsentStatus, Time};
use mandaitor_sdk::text::Card;

use super::marks::replaced_mandate_id;
use crate::failure::Result;
use crate::ui::{self, known};

/// An approval lasts a day, but a replacement can wait for a person before the old mandate ends.
const MAX_REPLACEMENT_AGE: SignedDuration = SignedDuration::from_hours(30 * 24);

pub const AFTER_A_WITHDRAWAL: &str = "They stay in their approvers' inboxes until they are decided or expire, but this mandate \
     releases none of them. One that is approved is decided afresh, and denied unless an active \
     mandate covers it.";
pub const AFTER_A_REPLACEMENT: &str = "They stay with their present approvers. To pass one on, its approver opens it and chooses \
     Approve. That releases nothing yet: it is decided afresh under the new mandate, which asks its \
     own approver, or denies it so that the agent can ask again. One that expires can be asked for \
     again too, in a list with `request --from FILE --retry`. One that is rejected is not asked for again.";

/// Lists them on stderr, with what becomes of them.
pub async fn print_list(client: &TenantClient, mandate_id: &str, consequence: &str) {
    let waiting = match find(client, mandate_id).await {
        Ok(waiting) if waiting.is_empty() => return,
        Ok(waiting) => waiting,
        Err(failure) => {
            return ui::warn(&format!(
                "it is not known whether approvals wait under {mandate_id}: {}",
                failure.message
            ));
        }
    };
    ui::note(&format!("These approvals wait under {mandate_id}:"));
    let rows = waiting.iter().map(|consent| {
        let card = Card::of(consent);
        let approver = known(consent.approver_subject_id.as_ref());
        let expiry = known(ui::time(consent.expires_at.as_ref()));
        let id = card.execution_id.unwrap_or_else(|| consent.consent_id.clone());
        (id, format!("{}; approver: {approver}; expires: {expiry}", card.stakes))
    });
    ui::to_stderr(&ui::rows(&Vec::from_iter(rows)).join("\n"));
    ui::note(consequence);
}

/// Those that were raised under a mandate which this one replaced depend on this one now.
async fn find(client: &TenantClient, mandate_id: &str) -> Result<Vec<Consent>> {
    let mut waiting = Vec::new();
    let mut seen = HashSet::new();
    let mut next = Some(mandate_id.to_owned());
    while let Some(id) = next.filter(|id| seen.insert(id.clone())) {
        let pending = client.consent_history(&id, Some(ConsentStatus::Pending)).await?;
        ui::warn_if_cut(&pending);
        waiting.extend(pending.items);
        let mandate = client.mandate(&id).await?;
        let created_at = mandate.created_at.as_ref().and_then(Time::timestamp);
        let is_recent = created_at
            .is_none_or(|time| Timestamp::now().duration_since(time) < MAX_REPLACEMENT_AGE);
        next = replaced_mandate_id(&mandate).filter(|_| is_recent).map(str::to_owned);
    }
    Ok(waiting)
}

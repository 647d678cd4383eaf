//! The approvals that wait under a mandate which is about to end.

use mandaitor_sdk::TenantClient;
use mandaitor_sdk::model::ConsentStatus;
use mandaitor_sdk::text::Card;

use crate::ui::{self, known};

pub const AFTER_A_WITHDRAWAL: &str = "They stay in their approvers' inboxes until they are decided or expire, but this mandate \
     releases none of them. One that is approved is decided afresh, and denied unless an active \
     mandate covers it.";
pub const AFTER_A_REPLACEMENT: &str = "They stay with their present approvers until they are decided or expire. Approving one \
     releases nothing yet: it is decided afresh under the new mandate, which asks its own approver \
     again, or denies it so that the agent can ask anew. To clear one at once, its approver rejects \
     it.";

/// Lists them on stderr, with what becomes of them.
pub async fn tell(client: &TenantClient, mandate_id: &str, fate: &str) {
    let waiting = match client.consent_history(mandate_id, Some(ConsentStatus::Pending)).await {
        Ok(waiting) if waiting.items.is_empty() => return,
        Ok(waiting) => waiting,
        Err(error) => {
            return ui::warn(&format!(
                "it is not known whether approvals wait under {mandate_id}: {error}"
            ));
        }
    };
    ui::note(&format!("These approvals wait under {mandate_id}:"));
    let rows = waiting.items.iter().map(|consent| {
        let card = Card::of(consent);
        let approver = known(consent.approver_subject_id.as_ref());
        let expiry = known(ui::time(consent.expires_at.as_ref()));
        let id = card.execution_id.unwrap_or_else(|| consent.consent_id.clone());
        (id, format!("{}; approver: {approver}; expires: {expiry}", card.stakes))
    });
    ui::to_stderr(&ui::rows(&Vec::from_iter(rows)).join("\n"));
    ui::warn_if_cut(&waiting);
    ui::note(fate);
}

//! Warns on a card whose mandate is no longer in force, because approving it releases nothing.

use mandaitor_sdk::TenantClient;
use mandaitor_sdk::model::{Consent, Mandate, MandateStatus};

/// Returns a warning about what approving will do, if the card's mandate is known to be revoked,
/// suspended or expired. Mandaitor then evaluates the request again, and this approval does not
/// count.
pub async fn predict_approval(client: &TenantClient, consent: &Consent) -> Option<String> {
    let approval = consent.execution.as_ref()?;
    // An approver need not have the right to read mandates.
    let mandate = client.mandate(consent.mandate_id.as_ref()?).await.ok()?;
    let what_happened = match mandate.status.as_ref()? {
        MandateStatus::Revoked => "was revoked",
        MandateStatus::Suspended => "is suspended",
        MandateStatus::Expired => "has expired",
        _ => return None,
    };
    // The active mandates that cover the request, or `None` if they are not known.
    let successors = match (&mandate.delegate, &approval.resource, client.mandates().all().await) {
        (Some(agent), Some(resource), Ok(mut mandates)) => {
            mandates.retain(|other| grants(other, &agent.subject_id, resource));
            Some(mandates)
        }
        _ => None,
    };
    Some(match successors.as_deref() {
        Some([]) => format!(
            "Its mandate {what_happened}, and no other covers it. Approving releases nothing: Mandaitor \
             will deny the request."
        ),
        Some([successor]) => format!(
            "Its mandate was replaced. Approving this card releases nothing: Mandaitor will decide \
             the request under the new mandate, and then ask {} anew or deny it.",
            if Some(successor.limits().approver) == consent.approver_subject_id {
                "you".to_owned()
            } else {
                successor.limits().approver
            }
        ),
        _ => format!(
            "Its mandate {what_happened}. Approving this card releases nothing: Mandaitor will decide the \
             request again, and then ask anew or deny it."
        ),
    })
}

/// Returns whether `mandate` is active and allows this agent to act on `resource`.
fn grants(mandate: &Mandate, agent_did: &str, resource: &str) -> bool {
    mandate.status == Some(MandateStatus::Active)
        && mandate.is_delegated_to(agent_did)
        && mandate.covers_resource(resource)
        && !mandate.forbids()
}

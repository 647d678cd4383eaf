//! Reads the audit events that record why a mandate's status changed.

use mandaitor_sdk::TenantClient;
use mandaitor_sdk::internal::KILL_SWITCH_REASON_PREFIX;
use mandaitor_sdk::model::{Event, Mandate};

pub const REVOKED: &str = "MANDATE_REVOKED";
pub const SUSPENDED: &str = "MANDATE_SUSPENDED";
pub const REACTIVATED: &str = "MANDATE_REACTIVATED";

/// Returns the reason that was given for the change, or an empty string if there was none.
pub fn reason_of(event: &Event) -> &str {
    event.payload.as_ref().and_then(|payload| payload["reason"].as_str()).unwrap_or_default()
}

/// Whether the kill switch caused this event. The command and the mock say so in the reason, and
/// the hosted service sets a flag in the event's details.
pub fn is_by_the_kill_switch(event: &Event) -> bool {
    let details = [event.extra.get("details"), event.payload.as_ref()];
    reason_of(event).starts_with(KILL_SWITCH_REASON_PREFIX)
        || details.into_iter().flatten().any(|details| details["kill_switch_triggered"] == true)
}

/// Whether the kill switch revoked this mandate. If the events cannot be read, that is assumed.
pub async fn was_revoked_by_the_kill_switch(client: &TenantClient, mandate: &Mandate) -> bool {
    match client.mandate_events(&mandate.mandate_id).all().await {
        Ok(events) => revocation(&events).is_some_and(is_by_the_kill_switch),
        Err(_) => true,
    }
}

/// Returns the revocation among one mandate's events.
pub fn revocation(events: &[Event]) -> Option<&Event> {
    of_type(events, REVOKED).last()
}

/// Returns the last suspension among one mandate's events, unless the mandate was reactivated after
/// it. The API's order is assumed to be oldest first.
pub fn lasting_suspension(events: &[Event]) -> Option<&Event> {
    if of_type(events, SUSPENDED).count() > of_type(events, REACTIVATED).count() {
        of_type(events, SUSPENDED).last()
    } else {
        None
    }
}

fn of_type<'a>(events: &'a [Event], event_type: &str) -> impl Iterator<Item = &'a Event> {
    events.iter().filter(move |event| event.event_type.as_deref() == Some(event_type))
}

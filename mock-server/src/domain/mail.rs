//! Emails an approver about a consent request. The email is only stored in the tenant's outbox.

use jiff::SignedDuration;
use mandaitor_sdk::model::{Consent, Notification};

use super::Tenant;
use super::rows::Person;

pub use super::rows::Mail;

/// The limit applies to each approver.
const MAX_EMAILS_PER_HOUR: usize = 20;

impl Tenant {
    /// Puts the email in the outbox, unless the approver has no address or has had too many. The
    /// returned notification says which happened.
    pub(super) fn email_approver(&mut self, consent: &Consent) -> Notification {
        let approver = consent.approver_subject_id.clone().unwrap_or_default();
        let Some(to) = self.people.get(&approver).and_then(email_address) else {
            return self.unsent_notification("NO_ADDRESS");
        };
        if self.emails_in_last_hour(&approver) >= MAX_EMAILS_PER_HOUR {
            return self.unsent_notification("RATE_LIMITED");
        }

        // The email must not show an amount, a record, an argument or any text from the agent.
        let execution_id = consent.execution.as_ref().and_then(|card| card.execution_id.as_ref());
        let execution = execution_id.and_then(|id| self.data.executions.get(id));
        let alias_origin = execution.and_then(|execution| execution.alias_origin.as_deref());
        let origin = &self.site.with_alias_origin(alias_origin).origin;
        let tenant = &self.id;
        let reference = &consent.consent_id;
        let (why, link) = match execution_id {
            Some(id) => (
                "An agent's operation needs your approval",
                format!("{origin}/t/{tenant}/executions/{id}"),
            ),
            None => (
                "An application asks for your consent",
                format!("{origin}/t/{tenant}/inbox?focus={reference}"),
            ),
        };
        let expiry = consent.expires_at.clone().unwrap_or_default();
        let text = format!(
            "A request in {tenant} waits for you. {why}.\n\nReference: {reference}\nExpires: \
             {expiry}\n\nSign in to see it and decide:\n{link}\n\nYou will never be asked to \
             decide by email.\n"
        );
        let from = "noreply@mandaitor.io".to_owned();
        let subject = "A request waits for your decision".to_owned();
        self.data.mail.put(Mail { from, to, subject, text, link, approver, at: self.now });
        self.notification("SENT", None)
    }

    fn emails_in_last_hour(&self, approver: &str) -> usize {
        let is_recent =
            |mail: &&Mail| self.now.duration_since(mail.at) < SignedDuration::from_hours(1);
        let recent = self.data.mail.iter().rev().take_while(is_recent);
        recent.filter(|mail| mail.approver == approver).count()
    }

    pub(super) fn unsent_notification(&self, reason: &str) -> Notification {
        self.notification("NOT_SENT", Some(reason))
    }

    fn notification(&self, status: &str, reason: Option<&str>) -> Notification {
        let mut notification = Notification::default();
        notification.status = Some(status.to_owned());
        notification.channel = Some("email".to_owned());
        notification.reason = reason.map(str::to_owned);
        notification.at = Some(self.now.into());
        notification
    }
}

/// Returns the person's sign-in address if it is verified, and otherwise their role's address.
fn email_address(person: &Person) -> Option<String> {
    match &person.email {
        Some(email) if person.email_verified => Some(email.clone()),
        _ => person.role_email.clone(),
    }
}

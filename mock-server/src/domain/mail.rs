//! The approver's email. It goes to the outbox and nowhere else.

use jiff::SignedDuration;
use mandaitor_sdk::model::{Consent, Notification};

use super::Tenant;

pub use super::rows::Mail;

const MAX_EMAILS_PER_HOUR: usize = 20;

impl Tenant {
    pub(super) fn email_approver(&mut self, consent: &Consent) -> Notification {
        let approver = consent.approver_subject_id.clone().unwrap_or_default();
        let address = self.people.get(&approver).and_then(|person| {
            person
                .email
                .clone()
                .filter(|_| person.email_verified)
                .or_else(|| person.role_email.clone())
        });
        let Some(to) = address else { return self.unsent_notification("NO_ADDRESS") };
        let within_the_hour =
            |mail: &&Mail| self.now.duration_since(mail.at) < SignedDuration::from_hours(1);
        let recent = self.data.mail.iter().rev().take_while(within_the_hour);
        if recent.filter(|mail| mail.approver == approver).count() >= MAX_EMAILS_PER_HOUR {
            return self.unsent_notification("RATE_LIMITED");
        }

        // No amount, record or argument may appear, and nothing that the agent wrote.
        let execution_id = consent.execution.as_ref().and_then(|card| card.execution_id.as_ref());
        let execution = execution_id.and_then(|id| self.data.executions.get(id));
        let origin = &self.site.under(execution.and_then(|it| it.alias_origin.as_deref())).origin;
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

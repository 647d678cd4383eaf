//! Approvals that are about to expire, because nobody is deciding them.

use jiff::{SignedDuration, Timestamp};
use mandaitor_sdk::model::{ConsentStatus, Mandate, MandateStatus, Time};
use mandaitor_sdk::text::Card;
use mandaitor_sdk::{ExecutionState, TenantClient};

use super::report::{CheckStatus, DoctorReport};
use crate::ui;
use crate::values::time_between;

/// An approval lasts 24 hours, so these have waited for most of a working day and a night.
const EXPIRY_NOTICE: SignedDuration = SignedDuration::from_hours(6);
const APPROVAL_LIFETIME: SignedDuration = SignedDuration::from_hours(24);
const MAX_APPROVALS_SHOWN: usize = 5;

struct WaitingApproval {
    record: Option<String>,
    approver: Option<String>,
    expires_at: Option<Timestamp>,
}

/// The approvals that wait, and whether there may be more.
type Found = mandaitor_sdk::Result<(Vec<WaitingApproval>, bool)>;

impl DoctorReport {
    /// `mandates` are those that have been checked, if they could be read.
    pub async fn check_approvals(&mut self, reader: &TenantClient, mandates: Option<&[Mandate]>) {
        let found = match (reader.credential().identity(), mandates) {
            (Some(_), _) => from_executions(reader).await,
            (None, Some(mandates)) => from_mandates(reader, mandates, self.now).await,
            // The check of the mandates has said why.
            (None, None) => return,
        };
        let (mut waiting, may_be_cut) = match found {
            Ok(found) => found,
            Err(error) => {
                let message = format!("it is not known whether one is about to expire: {error}");
                return self.add("approvals", CheckStatus::from_read_error(&error), &message);
            }
        };
        let is_all_known = !may_be_cut && waiting.iter().all(|it| it.expires_at.is_some());
        waiting.retain(|it| {
            it.expires_at.is_some_and(|end| end.duration_since(self.now) < EXPIRY_NOTICE)
        });
        waiting.sort_by_key(|it| it.expires_at);
        if !waiting.is_empty() {
            let named = Vec::from_iter(
                waiting.iter().take(MAX_APPROVALS_SHOWN).map(|it| it.describe(self.now)),
            );
            let message = format!(
                "{} will expire within 6 hours: {}. Remind the approver, or name a deputy",
                ui::counted(waiting.len() as u64, "approval"),
                named.join("; ")
            );
            self.add("approvals", CheckStatus::Warning, &message);
        } else if is_all_known {
            self.add("approvals", CheckStatus::Ok, "none expires within 6 hours");
        } else {
            self.add("approvals", CheckStatus::Skipped, "it is not known of all when they expire");
        }
    }
}

impl WaitingApproval {
    fn describe(&self, now: Timestamp) -> String {
        let left = ui::known(self.expires_at.map(|end| time_between(now, end)));
        let (record, approver) =
            (ui::known(self.record.as_ref()), ui::known(self.approver.as_ref()));
        format!("{record} waits for {approver}, with {left} left")
    }
}

async fn from_executions(reader: &TenantClient) -> Found {
    let executions = reader.executions(Some(ExecutionState::AwaitingApproval)).all().await?;
    let waiting = executions.into_iter().map(|found| WaitingApproval {
        record: found.details.record.and_then(|record| record.id),
        approver: found.details.approver.and_then(|approver| approver.subject_id),
        expires_at: found.execution.approval.and_then(|approval| approval.expires_at.timestamp()),
    });
    Ok((waiting.collect(), false))
}

/// An API key cannot list the executions, so this takes a call for each mandate.
async fn from_mandates(reader: &TenantClient, mandates: &[Mandate], now: Timestamp) -> Found {
    let mut waiting = Vec::new();
    let mut may_be_cut = false;
    for mandate in mandates {
        let changed_at = mandate.updated_at.as_ref().and_then(Time::timestamp);
        let is_long_over = match mandate.status {
            Some(MandateStatus::Revoked) => {
                changed_at.is_some_and(|at| now.duration_since(at) > APPROVAL_LIFETIME)
            }
            Some(MandateStatus::Expired | MandateStatus::PendingApproval) => true,
            _ => false,
        };
        if is_long_over {
            continue;
        }
        let pending =
            reader.consent_history(&mandate.mandate_id, Some(ConsentStatus::Pending)).await?;
        may_be_cut |= pending.may_be_cut;
        for consent in pending.items.into_iter().filter(|consent| consent.execution.is_some()) {
            waiting.push(WaitingApproval {
                record: Card::of(&consent).record,
                expires_at: consent.expires_at.as_ref().and_then(Time::timestamp),
                approver: consent.approver_subject_id,
            });
        }
    }
    Ok((waiting, may_be_cut))
}

//! Checks for approvals that are about to expire because nobody has decided them.

use jiff::{SignedDuration, Timestamp};
use mandaitor_sdk::model::{ConsentStatus, Mandate, MandateStatus, Time};
use mandaitor_sdk::text::Card;
use mandaitor_sdk::{ExecutionState, TenantClient};

use super::report::{CheckStatus, DoctorReport};
use crate::ui;
use crate::values::time_between;

/// How long before its expiry an approval causes a warning.
const EXPIRY_NOTICE: SignedDuration = SignedDuration::from_hours(6);
const APPROVAL_LIFETIME: SignedDuration = SignedDuration::from_hours(24);
const MAX_APPROVALS_SHOWN: usize = 5;

struct WaitingApproval {
    record: Option<String>,
    approver: Option<String>,
    expires_at: Option<Timestamp>,
}

struct WaitingApprovals {
    waiting: Vec<WaitingApproval>,
    /// Whether the service may have cut a list short, so that more approvals may wait.
    may_be_cut: bool,
}

impl DoctorReport {
    /// Warns of approvals that expire soon. With an API key, only the approvals under `mandates`
    /// are found. `mandates` is `None` if they were not read.
    pub async fn check_approvals(&mut self, reader: &TenantClient, mandates: Option<&[Mandate]>) {
        let found = match (reader.credential().identity(), mandates) {
            (Some(_), _) => from_executions(reader).await,
            (None, Some(mandates)) => from_mandates(reader, mandates, self.now).await,
            // The check of the mandates has already reported why they were not read.
            (None, None) => return,
        };
        let WaitingApprovals { mut waiting, may_be_cut } = match found {
            Ok(found) => found,
            Err(error) => {
                let message = format!("it is not known whether one is about to expire: {error}");
                self.add("approvals", CheckStatus::from_read_error(&error), &message);
                return;
            }
        };
        let is_all_known =
            !may_be_cut && waiting.iter().all(|approval| approval.expires_at.is_some());
        waiting.retain(|approval| {
            approval.expires_at.is_some_and(|end| end.duration_since(self.now) < EXPIRY_NOTICE)
        });
        waiting.sort_by_key(|approval| approval.expires_at);
        if !waiting.is_empty() {
            let named: Vec<_> = waiting
                .iter()
                .take(MAX_APPROVALS_SHOWN)
                .map(|approval| approval.describe(self.now))
                .collect();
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
        let left = ui::or_not_known(self.expires_at.map(|end| time_between(now, end)));
        let record = ui::or_not_known(self.record.as_ref());
        let approver = ui::or_not_known(self.approver.as_ref());
        format!("{record} waits for {approver}, with {left} left")
    }
}

/// Finds the waiting approvals in the list of executions, which only a person may read.
async fn from_executions(reader: &TenantClient) -> mandaitor_sdk::Result<WaitingApprovals> {
    let executions = reader.executions(Some(ExecutionState::AwaitingApproval)).all().await?;
    let waiting = executions.into_iter().map(|found| WaitingApproval {
        record: found.details.record.and_then(|record| record.id),
        approver: found.details.approver.and_then(|approver| approver.subject_id),
        expires_at: found.execution.approval.and_then(|approval| approval.expires_at.timestamp()),
    });
    Ok(WaitingApprovals { waiting: waiting.collect(), may_be_cut: false })
}

/// Finds the waiting approvals with one call for each mandate, because an API key cannot list the
/// executions.
async fn from_mandates(
    reader: &TenantClient,
    mandates: &[Mandate],
    now: Timestamp,
) -> mandaitor_sdk::Result<WaitingApprovals> {
    let mut waiting = Vec::new();
    let mut may_be_cut = false;
    for mandate in mandates {
        let changed_at = mandate.updated_at.as_ref().and_then(Time::timestamp);
        // No approval outlives its mandate's revocation by more than a day, and a mandate that is
        // not yet approved has none.
        let can_be_skipped = match mandate.status {
            Some(MandateStatus::Revoked) => {
                changed_at.is_some_and(|at| now.duration_since(at) > APPROVAL_LIFETIME)
            }
            // An approval never outlasts its mandate's expiry.
            Some(MandateStatus::Expired | MandateStatus::PendingApproval) => true,
            _ => false,
        };
        if can_be_skipped {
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
    Ok(WaitingApprovals { waiting, may_be_cut })
}

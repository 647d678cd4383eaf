//! How long to pause between two reads of an execution.

use std::time::Duration;

use jiff::Timestamp;

use crate::model::Execution;
use crate::transport::DEFAULT_DEADLINE;

/// With these pauses, reads happen 4, 60, 300, 1,000, 2,000 and 3,500 ms after the API's first
/// response. After that they happen every 2 s.
const FIRST_WRITE_PAUSES_MS: [u64; 6] = [4, 56, 240, 700, 1000, 1500];
pub(super) const MAX_WRITE_PAUSE: Duration = Duration::from_secs(2);
const MIN_APPROVAL_PAUSE: Duration = Duration::from_millis(500);
const MAX_EARLY_APPROVAL_PAUSE: Duration = Duration::from_secs(4);
const MAX_APPROVAL_PAUSE: Duration = Duration::from_secs(20);
const MAX_APPROVAL_TIME: Duration = Duration::from_secs(24 * 3600);
/// How long a wait keeps polling an execution that has become `UNKNOWN`. The service's first
/// read-back often resolves that state almost at once.
pub(super) const UNKNOWN_GRACE: Duration = Duration::from_secs(2);

/// Returns the pause that follows `last_pause` for an execution in flight.
pub(super) fn write_pause(last_pause: Duration) -> Duration {
    let mut pauses = FIRST_WRITE_PAUSES_MS.into_iter().map(Duration::from_millis);
    pauses.find(|next| *next > last_pause).unwrap_or(MAX_WRITE_PAUSE)
}

/// Returns the pause for an execution that has been waiting for a person for `waited`.
///
/// The pause is at most 4 s for the first two minutes, and 20 s from the tenth minute on. That
/// makes about 4,400 reads in a day.
pub(super) fn approval_pause(waited: Duration) -> Duration {
    let early = (waited / 4).clamp(MIN_APPROVAL_PAUSE, MAX_EARLY_APPROVAL_PAUSE);
    (waited / 30).clamp(early, MAX_APPROVAL_PAUSE)
}

/// Returns the time left until one minute after the approval expires. By then the execution should
/// have left the state of awaiting approval.
pub(super) fn until_approval_ends(execution: &Execution, now: Timestamp) -> Duration {
    let expiry = execution.approval.as_ref().and_then(|approval| approval.expires_at.timestamp());
    let end = expiry.and_then(|expiry| expiry.checked_add(DEFAULT_DEADLINE).ok());
    let left = end.and_then(|end| end.duration_since(now).try_into().ok());
    left.unwrap_or(Duration::ZERO).min(MAX_APPROVAL_TIME + DEFAULT_DEADLINE)
}

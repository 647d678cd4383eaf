//! Functions that record a new fact in an intent, such as a refused send or a reported outcome.
//!
//! They decide no send, which is left to `rules`, and they do no I/O.

use jiff::{SignedDuration, Timestamp};

use super::intent::{
    Acceptance, AcceptedExecution, Attempt, Intent, ReportedOutcome, SendRecord, SentRequest,
    Superseded, is_conclusive,
};
use crate::model::{Execution, ExecutionState, ToolRequest};

/// The allowance for slow requests, and for clocks that differ a little.
pub(super) const CLOCK_MARGIN: SignedDuration = SignedDuration::from_mins(10);
/// How long closed attempts are kept.
pub(super) const HISTORY_RETENTION: SignedDuration = SignedDuration::from_hours(90 * 24);
/// Keeps an intent small when an endless loop sends a request that is never answered.
const MAX_SENDS_KEPT: usize = 64;
/// Keeps an intent small when an endless loop sends a request that is always denied.
const MAX_DENIALS_KEPT: usize = 100;

/// Removes a send that the API did not accept, and its attempt if no other send is in doubt.
pub(super) fn remove_send(intent: &mut Intent, send_id: &str) {
    intent.attempts.retain_mut(|attempt| {
        let Acceptance::InDoubt(sent_requests) = &mut attempt.acceptance else { return true };
        for sent_request in sent_requests.iter_mut() {
            sent_request.sends.retain(|send| send.id.as_deref() != Some(send_id));
        }
        sent_requests.retain(|sent_request| !sent_request.sends.is_empty());
        !sent_requests.is_empty()
    });
}

/// Records the API's answer that the key of `request` belongs to a different request.
///
/// If every request sent under an own key conflicts, the caller has used that key for something
/// else. The API then accepted none of these sends, so the attempt is removed.
pub(super) fn record_conflict(intent: &mut Intent, request: &ToolRequest) {
    let Some(attempt) = intent.attempt_mut(request.key()) else { return };
    attempt.had_conflict = true;
    let Acceptance::InDoubt(sent_requests) = &mut attempt.acceptance else { return };
    for sent_request in sent_requests.iter_mut() {
        if sent_request.request == *request {
            sent_request.conflicts = true;
        }
    }
    if !request.key_is_generated()
        && sent_requests.iter().all(|sent_request| sent_request.conflicts)
    {
        intent.attempts.retain(|attempt| attempt.key() != request.key());
    }
}

/// Records an execution whose receipt has been checked. A success or a rejection supersedes every
/// attempt that is in doubt.
pub(super) fn record_checked(intent: &mut Intent, execution: &Execution, now: Timestamp) {
    let Some(attempt) = attempt_with_execution_mut(intent, execution) else { return };
    let had_ended = attempt.has_ended();
    let key = attempt.key().to_owned();
    let Acceptance::Taken(accepted) = &mut attempt.acceptance else { return };
    // A slower process may bring an older state. Only a final state may replace an ended one, and
    // only a final state or `UNKNOWN` may replace `UNKNOWN`.
    let was_unknown = accepted.state == Some(ExecutionState::Unknown);
    let is_older = had_ended || (was_unknown && execution.state != ExecutionState::Unknown);
    if is_older && !execution.state.is_final() {
        return;
    }
    accepted.state = Some(execution.state.clone());
    accepted.execution = Some(execution.clone());
    if execution.state.is_final() && !had_ended {
        accepted.is_verified = true;
    }
    if !had_ended && attempt.is_conclusive() {
        supersede(&mut intent.attempts, &key, now);
    }
}

/// Records that a caller has been given this checked execution. A final one closes its attempt.
pub(super) fn report(intent: &mut Intent, execution: &Execution, now: Timestamp) {
    record_checked(intent, execution, now);
    if execution.state.is_final()
        && let Some(attempt) = attempt_with_execution_mut(intent, execution)
        && let Acceptance::Taken(accepted) = &mut attempt.acceptance
    {
        let is_replayed = is_conclusive(execution);
        accepted.ending.get_or_insert(ReportedOutcome { reported_at: now, is_replayed });
    }
    remove_excess_denial(intent);
}

/// Removes the oldest closed denial if there are more than [`MAX_DENIALS_KEPT`], unless one of its
/// keys still has an open subscription.
fn remove_excess_denial(intent: &mut Intent) {
    let is_closed_denial = |attempt: &Attempt| attempt.is_denied_by_rule() && !attempt.is_open();
    let denials = intent.attempts.iter().filter(|attempt| is_closed_denial(attempt)).count();
    if denials <= MAX_DENIALS_KEPT {
        return;
    }
    let Some(oldest) = intent.attempts.iter().position(is_closed_denial) else { return };
    let keys: Vec<_> = intent.attempts[oldest].keys().map(str::to_owned).collect();
    let is_undelivered =
        |key: &String| intent.subscription(key).is_some_and(|it| it.is_open(intent));
    if !keys.iter().any(is_undelivered) {
        intent.attempts.remove(oldest);
        intent
            .subscriptions
            .retain(|subscription| !keys.iter().any(|key| key == subscription.key()));
    }
}

/// Undoes the [`report`] that was made at `reported_at`, because its caller never got the outcome.
pub(super) fn reopen(intent: &mut Intent, execution: &Execution, reported_at: Timestamp) {
    if let Some(attempt) = attempt_with_execution_mut(intent, execution)
        && let Acceptance::Taken(accepted) = &mut attempt.acceptance
    {
        accepted.ending.take_if(|ending| ending.reported_at == reported_at);
    }
}

/// Closes the denied attempt under `key` and detaches `own_key` from it, so that the caller with
/// that key can send its corrected request as a new attempt.
pub(super) fn close_for_correction(intent: &mut Intent, key: &str, own_key: &str, now: Timestamp) {
    let Some(attempt) = intent.attempt_mut(key) else { return };
    attempt.joined_keys.retain(|joined| joined != own_key);
    if let Some(denial) = attempt.execution().cloned() {
        report(intent, &denial, now);
    }
}

/// Supersedes the attempts in doubt that come before a success or a rejection. Such attempts can
/// exist after a [`merge`], and in intents that format 2 stored.
pub(super) fn supersede_earlier_attempts(intent: &mut Intent, now: Timestamp) {
    if let Some(index) = intent.attempts.iter().rposition(Attempt::is_conclusive) {
        let key = intent.attempts[index].key().to_owned();
        supersede(&mut intent.attempts[..index], &key, now);
    }
}

fn supersede(attempts: &mut [Attempt], by_key: &str, at: Timestamp) {
    for attempt in attempts.iter_mut().filter(|attempt| attempt.is_in_doubt()) {
        attempt.superseded = Some(Superseded { by_key: by_key.to_owned(), at });
    }
}

/// Merges in an attempt that was stored elsewhere, such as in a batch's folder.
///
/// If the intent has an attempt with the same key, the version that has an execution wins, and the
/// intent's if both do. If neither does, every send of either stays in doubt.
pub(super) fn merge(intent: &mut Intent, copy: &Attempt) {
    let Some(known) = intent.attempt_mut(copy.key()) else {
        // The journal did not know of `copy`, so other attempts may have been made while it was
        // open. It is therefore inserted before the first attempt that had not ended when `copy`
        // began.
        let is_earlier = |other: &&Attempt| other.ended_before(copy);
        let place = intent.attempts.iter().take_while(is_earlier).count();
        intent.attempts.insert(place, copy.clone());
        return;
    };
    if known.accepted().is_some() {
        return;
    }
    match &copy.acceptance {
        Acceptance::Taken(_) => {
            known.request = copy.request.clone();
            known.acceptance = copy.acceptance.clone();
            known.superseded = None;
        }
        Acceptance::InDoubt(sent_requests) => {
            for sent_request in sent_requests {
                for send in &sent_request.sends {
                    if known.sends_in_doubt().all(|other| other.at != send.at) {
                        known.add_send(&sent_request.request, send.clone());
                    }
                }
            }
        }
    }
}

/// Removes the history that is older than [`HISTORY_RETENTION`] from a closed intent, along with
/// any subscription that was never acknowledged. An open intent is left unchanged.
pub(super) fn prune(intent: &mut Intent, now: Timestamp) {
    if intent.is_open() {
        return;
    }
    let is_recent = |closed_at| now.duration_since(closed_at) < HISTORY_RETENTION;
    intent.attempts.retain(|attempt| attempt.closed_at().is_none_or(is_recent));
    intent.subscriptions.retain(|subscription| {
        subscription.acknowledged.as_ref().is_some_and(|acknowledged| is_recent(acknowledged.at))
    });
}

fn attempt_with_execution_mut<'a>(
    intent: &'a mut Intent,
    execution: &Execution,
) -> Option<&'a mut Attempt> {
    intent.attempts.iter_mut().find(|it| it.execution_id() == Some(&execution.execution_id))
}

impl Attempt {
    /// Records a send of `request` as in doubt. Does nothing if the attempt has been accepted.
    pub(super) fn add_send(&mut self, request: &ToolRequest, send: SendRecord) {
        let Acceptance::InDoubt(sent_requests) = &mut self.acceptance else { return };
        self.request = request.clone();
        let Some(sent_request) =
            sent_requests.iter_mut().find(|sent_request| sent_request.request == *request)
        else {
            sent_requests.push(SentRequest {
                request: request.clone(),
                sends: vec![send],
                conflicts: false,
            });
            return;
        };
        sent_request.sends.push(send);
        if sent_request.sends.len() > MAX_SENDS_KEPT {
            // The second-oldest record is dropped, and the oldest then stands for both sends. It
            // loses its id, so that `remove_send` cannot clear the doubt about the dropped one.
            sent_request.sends[0].id = None;
            sent_request.sends.remove(1);
        }
    }

    /// Records that the API has answered `request` with `execution`. Does nothing if the attempt
    /// has been accepted already.
    pub(super) fn accept(&mut self, request: &ToolRequest, execution: &Execution) {
        let Acceptance::InDoubt(sent_requests) = &self.acceptance else { return };
        // Format 2 recorded a conflict only in `SentRequest::conflicts`.
        self.had_conflict |= sent_requests.iter().any(|sent_request| sent_request.conflicts);
        self.request = request.clone();
        self.superseded = None;
        self.acceptance = Acceptance::Taken(Box::new(AcceptedExecution {
            execution_id: execution.execution_id.clone(),
            state: Some(execution.state.clone()),
            execution: Some(execution.clone()),
            is_verified: false,
            ending: None,
        }));
    }

    /// Whether this attempt ended more than [`CLOCK_MARGIN`] before `later` began. It compares by
    /// the service's clock where possible, since two machines' clocks may differ.
    fn ended_before(&self, later: &Self) -> bool {
        let Some(closed_at) = self.closed_at() else { return false };
        let ended_at = self.execution().and_then(|it| it.updated_at.timestamp());
        let began_at = match later.execution() {
            Some(execution) => execution.created_at.timestamp(),
            None => later.sends_in_doubt().next().and_then(|send| send.at.service),
        };
        let gap = began_at.unwrap_or(later.asked_at).duration_since(ended_at.unwrap_or(closed_at));
        gap > CLOCK_MARGIN
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::StateReason;

    fn execution(id: &str, state: ExecutionState) -> Execution {
        Execution::new(id, state, StateReason::Confirmed)
    }

    /// Returns an intent with an attempt for each execution, all reported at the start of 1970.
    fn intent_with(executions: &[Execution]) -> Intent {
        let now = Timestamp::UNIX_EPOCH;
        let mut intent =
            Intent::new("https://api.example/v1", "did:example:a", &ToolRequest::release("1"));
        for execution in executions {
            let request = ToolRequest::release("1");
            let mut attempt = Attempt::new(request.clone(), now, Acceptance::InDoubt(Vec::new()));
            attempt.accept(&request, execution);
            intent.attempts.push(attempt);
            report(&mut intent, execution, now);
        }
        intent
    }

    #[test]
    fn a_slower_workers_earlier_reading_does_not_replace_a_final_state() {
        let mut intent = intent_with(&[execution("exe_1", ExecutionState::Succeeded)]);
        report(&mut intent, &execution("exe_1", ExecutionState::Executing), Timestamp::UNIX_EPOCH);
        assert_eq!(intent.attempts[0].state(), Some(&ExecutionState::Succeeded));
    }

    #[test]
    fn closed_attempts_are_pruned_only_once_their_intent_is_closed() {
        let much_later = Timestamp::UNIX_EPOCH + HISTORY_RETENTION * 2;
        for (last, kept) in [(ExecutionState::Unknown, 2), (ExecutionState::Failed, 0)] {
            let mut intent = intent_with(&[
                execution("exe_1", ExecutionState::Succeeded),
                execution("exe_2", last),
            ]);
            prune(&mut intent, much_later);
            assert_eq!(intent.attempts.len(), kept);
        }
    }
}

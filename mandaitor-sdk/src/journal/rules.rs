//! The rules that decide whether a request may be sent, and under which idempotency key.
//!
//! An *intent* is what an agent wants done, and each idempotency key used for it is an *attempt*.
//! An attempt is *in doubt* if it was sent and the API may or may not have accepted it. An *own
//! key* is one that the SDK's user chose, as opposed to one that the SDK generated.
//!
//! [`next`] takes an intent, an event and the time. It updates the intent, and returns the caller's
//! next step. It does no I/O, so `view` can run it again when a compare-and-swap fails.
//!
//! A key in doubt is abandoned only on evidence, never on a guess, because sending under a new key
//! could write a second time.

use std::ops::ControlFlow::{self, Break, Continue};

use jiff::{SignedDuration, Timestamp};

use super::intent::{Acceptance, Attempt, Intent, SendRecord, TwoClockTime};
use super::updates::{self, CLOCK_MARGIN};
use crate::model::{Execution, ToolRequest};
use crate::{JournalError, Origin};

/// How long a request in doubt may be sent again. The API keeps a key for at least 24 hours.
const KEY_LIFETIME: SignedDuration = SignedDuration::from_mins(24 * 60 - CLOCK_MARGIN.as_mins());
/// How long a success or a person's rejection is replayed.
const REPLAY_WINDOW: SignedDuration = SignedDuration::from_hours(24);

/// One call's request, and the attempt that the call follows.
#[derive(Clone, Debug)]
pub(crate) struct Caller {
    request: ToolRequest,
    /// A person has decided to ask again, whatever the journal has recorded.
    is_override: bool,
    /// When the request was first wanted, such as when it was listed or enqueued. An outcome is
    /// replayed if it was reported after this time, or less than [`REPLAY_WINDOW`] before it.
    wanted_since: Timestamp,
    /// A copy of `request` that has the key of the attempt which the caller has joined or made. The
    /// caller stays with that attempt, even if another caller closes it.
    joined: Option<ToolRequest>,
    origin: Origin,
    /// The keys of the attempts that were closed when the call began and are not to be replayed,
    /// and of the denials that the caller has corrected. The caller joins such an attempt only if
    /// its request has one of that attempt's keys.
    past_keys: Vec<String>,
}

/// What has happened in a call, as reported to [`next`].
#[derive(Clone, Copy)]
pub(crate) enum AttemptEvent<'a> {
    /// The call starts.
    Begin,
    /// The caller is ready to send. If it gets a permit, that send is in doubt until a later event
    /// says otherwise.
    Ready { send_id: &'a str },
    /// The API is known not to have accepted the send.
    NotAccepted(&'a SendPermit),
    /// The API answered that the send's key belongs to a different request.
    Conflict(&'a SendPermit),
    /// The API answered the send with this execution.
    Answered(&'a SendPermit, &'a Execution),
    /// The execution of [`JournalStep::WaitFor`] has ended, and its receipt has been checked.
    Ended(&'a Execution),
}

/// What a caller must do next, as returned by [`next`].
pub(crate) enum JournalStep {
    /// Open a session and wait for the rate limit, and then come back with [`AttemptEvent::Ready`].
    GetReady,
    /// Send the permit's request.
    Send(SendPermit),
    /// Follow the execution with this id, which answers the caller.
    Read(String),
    /// Wait until another attempt's execution has ended. Until then the caller's attempt, which is
    /// in doubt, must not be sent again.
    WaitFor(String),
    /// Return the API's conflict error, because the caller's own key belongs to a request for
    /// another intent.
    ReturnConflict,
    /// Fail with this error, because a person must look into it or the request was given up.
    Stop(JournalError),
}

/// Allows one send of one request. Only [`next`] can make a permit, and it records the send in the
/// intent as it does so.
#[derive(Debug)]
pub(crate) struct SendPermit {
    send_id: String,
    request: ToolRequest,
}

impl SendPermit {
    pub fn request(&self) -> &ToolRequest {
        &self.request
    }
}

/// Records `event` in the intent, chooses the caller's attempt, and returns the next step.
///
/// Every decision to send goes through this function.
pub(super) fn next(
    intent: &mut Intent,
    caller: &mut Caller,
    event: AttemptEvent<'_>,
    now: TwoClockTime,
) -> JournalStep {
    match event {
        AttemptEvent::Begin => caller.remember_past_attempts(intent),
        AttemptEvent::Ready { .. } => {}
        AttemptEvent::NotAccepted(permit) => updates::remove_send(intent, &permit.send_id),
        AttemptEvent::Conflict(permit) => {
            updates::record_conflict(intent, &permit.request);
            let key = permit.request.key();
            // If `record_conflict` has removed the attempt, this own key was used before for an
            // unrelated request.
            if !permit.request.key_is_generated() && intent.attempt(key).is_none() {
                caller.joined = None;
                if key == caller.request.key() {
                    return JournalStep::ReturnConflict;
                }
            }
        }
        AttemptEvent::Answered(permit, execution) => {
            let attempt = caller.join_or_add_attempt(intent, &permit.request, now);
            attempt.accept(&permit.request, execution);
        }
        AttemptEvent::Ended(execution) => updates::record_checked(intent, execution, now.local),
    }
    updates::supersede_earlier_attempts(intent, now.local);
    caller.choose_attempt(intent, now.local);

    let is_about_to_send = matches!(event, AttemptEvent::Ready { .. });
    let request = match request_to_send(intent, caller, now, is_about_to_send) {
        Continue(request) => request,
        Break(other_step) => return other_step,
    };
    let enqueued = intent.subscription(caller.request.key());
    if let Some(subscription) = enqueued
        && let Some(given_up) = subscription.reason_not_to_send(intent, now.local)
    {
        return JournalStep::Stop(given_up.journal_error());
    }
    let AttemptEvent::Ready { send_id } = event else { return JournalStep::GetReady };
    let send = SendRecord { id: Some(send_id.to_owned()), at: now };
    let attempt = caller.join_or_add_attempt(intent, &request, now);
    attempt.superseded = None;
    attempt.add_send(&request, send);
    JournalStep::Send(SendPermit { send_id: send_id.to_owned(), request })
}

/// Returns the request that the caller may send now, or breaks with the step to take instead.
fn request_to_send(
    intent: &Intent,
    caller: &Caller,
    now: TwoClockTime,
    is_about_to_send: bool,
) -> ControlFlow<JournalStep, ToolRequest> {
    let own_request = caller.joined.as_ref().unwrap_or(&caller.request);
    let Some(attempt) = intent.attempt(own_request.key()) else {
        return Continue(own_request.clone());
    };
    let sent_requests = match &attempt.acceptance {
        Acceptance::Taken(accepted) => {
            return Break(JournalStep::Read(accepted.execution_id.clone()));
        }
        Acceptance::InDoubt(sent_requests) => sent_requests,
    };
    let entry = intent.entry_id(attempt.key());
    if !caller.is_own_override(attempt) {
        // If another attempt may still write, sending this one could make a second write.
        let mut others = intent.attempts.iter().filter(|other| other.key() != attempt.key());
        let mut unfinished = others.clone().filter(|other| !other.has_ended());
        if let Some(execution_id) = unfinished.find_map(Attempt::execution_id) {
            return Break(JournalStep::WaitFor(execution_id.to_owned()));
        }
        if let Some(other) = others.find(|other| other.is_in_doubt()) {
            let other_entry = intent.entry_id(other.key());
            return Break(JournalStep::Stop(JournalError::TwoInDoubt { entry, other_entry }));
        }
    }
    if attempt.sends_in_doubt().any(|send| may_have_lapsed(send.at, now, is_about_to_send)) {
        return Break(JournalStep::Stop(JournalError::KeyLapsed {
            entry,
            asked_at: attempt.asked_at,
        }));
    }
    let is_conflicting =
        sent_requests.iter().any(|sent| sent.conflicts && sent.request == *own_request);
    if !is_conflicting {
        return Continue(own_request.clone());
    }
    // The key belongs to a different request, so the API must have accepted another one that was
    // sent under it. Sending that one again returns its execution.
    match sent_requests.iter().find(|sent_request| !sent_request.conflicts) {
        Some(sent_request) => Continue(sent_request.request.clone()),
        None => Break(JournalStep::Stop(JournalError::KeyConflict { entry })),
    }
}

/// Whether the API may have forgotten the key of a send that was made at `sent_at`.
///
/// That is so if either clock says that [`KEY_LIFETIME`] has passed. Just before a send, it is also
/// assumed if both clocks put `sent_at` in the future, since the key's age is then unknown.
fn may_have_lapsed(sent_at: TwoClockTime, now: TwoClockTime, is_about_to_send: bool) -> bool {
    let mut age = now.local.duration_since(sent_at.local);
    if let Some(service_now) = now.service {
        let age_by_service = service_now.duration_since(sent_at.service.unwrap_or(sent_at.local));
        age = age.max(age_by_service);
    }
    age >= KEY_LIFETIME || (is_about_to_send && age < -CLOCK_MARGIN)
}

impl Caller {
    pub fn new(request: ToolRequest, wanted_since: Timestamp) -> Self {
        Self {
            request,
            is_override: false,
            wanted_since,
            joined: None,
            origin: Origin::New,
            past_keys: Vec::new(),
        }
    }

    /// Returns a caller that had joined or made `attempt` in an earlier call.
    pub fn resuming(request: ToolRequest, attempt: &Attempt, wanted_since: Timestamp) -> Self {
        Self {
            joined: Some(request.with_key_of(&attempt.request)),
            origin: Origin::Resumed { asked_at: attempt.asked_at },
            ..Self::new(request, wanted_since)
        }
    }

    /// Returns a caller for a person's override, which joins an existing attempt only if the
    /// request has one of that attempt's keys.
    pub fn overriding(request: ToolRequest, now: Timestamp) -> Self {
        Self { is_override: true, ..Self::new(request.with_renewed_key(), now) }
    }

    pub fn request(&self) -> &ToolRequest {
        &self.request
    }

    /// Returns the key of the caller's attempt, or else the key that it would send under.
    pub fn key(&self) -> &str {
        self.joined.as_ref().unwrap_or(&self.request).key()
    }

    pub fn origin(&self) -> Origin {
        self.origin
    }

    fn remember_past_attempts(&mut self, intent: &Intent) {
        let is_replayed = |attempt: &Attempt| match attempt.reported_outcome() {
            Some(ending) if ending.is_replayed => {
                self.wanted_since.duration_since(ending.reported_at) < REPLAY_WINDOW
            }
            _ => false,
        };
        let past = intent.attempts.iter().filter(|it| !it.is_open() && !is_replayed(it));
        self.past_keys = past.map(|attempt| attempt.key().to_owned()).collect();
    }

    /// Joins the attempt that answers this caller, if the intent has one, and stores the caller's
    /// own key with it. A denial that the caller's request corrects is closed and skipped.
    fn choose_attempt(&mut self, intent: &mut Intent, now: Timestamp) {
        while let Some(attempt) = self.find_attempt(intent) {
            if !self.corrects(attempt) {
                self.join(attempt);
                break;
            }
            let denied = attempt.key().to_owned();
            updates::close_for_correction(intent, &denied, self.request.key(), now);
            if denied == self.request.key() {
                self.request = self.request.clone().with_renewed_key();
            }
            self.past_keys.push(denied);
            self.joined = None;
            self.origin = Origin::New;
        }
        let own_key = self.request.key();
        if !self.request.key_is_generated()
            && intent.attempt_known_by(own_key).is_none()
            && let Some(attempt) = intent.attempt_mut(self.key())
        {
            attempt.joined_keys.push(own_key.to_owned());
        }
    }

    /// Returns the attempt that the caller has joined or that its key names, or the attempt that
    /// superseded it. Failing that, returns the latest attempt that the caller may join.
    fn find_attempt<'a>(&self, intent: &'a Intent) -> Option<&'a Attempt> {
        let own = intent.attempt(self.key()).or(intent.attempt_known_by(self.request.key()));
        let Some(own) = own else {
            if self.is_override {
                return None;
            }
            let is_joinable =
                |attempt: &&Attempt| attempt.superseded.is_none() && !self.is_past(attempt);
            return intent.attempts.iter().rfind(is_joinable);
        };
        match &own.superseded {
            Some(superseded) if !self.is_own_override(own) => {
                intent.attempt(&superseded.by_key).or(Some(own))
            }
            _ => Some(own),
        }
    }

    /// Whether the caller's request corrects a different one that was sent under the same key and
    /// then denied. The correction needs a new key.
    ///
    /// An own key cannot be renewed, so a caller whose own key made the attempt gets the denial.
    fn corrects(&self, attempt: &Attempt) -> bool {
        let is_own_key = !self.request.key_is_generated() && attempt.key() == self.request.key();
        attempt.had_conflict
            && attempt.is_denied_by_rule()
            && attempt.request != self.request.with_key_of(&attempt.request)
            && !is_own_key
            && !self.is_past(attempt)
    }

    fn join(&mut self, attempt: &Attempt) {
        if self.joined.is_some() && self.key() == attempt.key() {
            return;
        }
        let is_named_by_own_key =
            !self.request.key_is_generated() && attempt.keys().any(|it| it == self.request.key());
        self.origin = if is_named_by_own_key || self.is_past(attempt) {
            Origin::KnownKey
        } else if let Some(ending) = attempt.reported_outcome()
            && ending.is_replayed
        {
            Origin::Replayed { ended_at: ending.reported_at }
        } else {
            Origin::Resumed { asked_at: attempt.asked_at }
        };
        self.joined = Some(self.request.with_key_of(&attempt.request));
    }

    /// Joins and returns the attempt under the key of `request`, adding it if the intent has none.
    fn join_or_add_attempt<'a>(
        &mut self,
        intent: &'a mut Intent,
        request: &ToolRequest,
        now: TwoClockTime,
    ) -> &'a mut Attempt {
        self.joined = Some(self.request.with_key_of(request));
        if let Some(index) = intent.attempts.iter().position(|it| it.key() == request.key()) {
            return &mut intent.attempts[index];
        }
        let attempt = Attempt::new(request.clone(), now.local, Acceptance::InDoubt(Vec::new()));
        let index = intent.attempts.len();
        intent.attempts.push(Attempt { is_override: self.is_override, ..attempt });
        &mut intent.attempts[index]
    }

    /// Whether `attempt` is the override that this caller asked for.
    fn is_own_override(&self, attempt: &Attempt) -> bool {
        self.is_override && attempt.is_override && attempt.key() == self.request.key()
    }

    fn is_past(&self, attempt: &Attempt) -> bool {
        self.past_keys.iter().any(|key| key == attempt.key())
    }
}

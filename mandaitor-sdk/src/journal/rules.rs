//! The journal's rules, which decide every send.
//!
//! [`next`] takes an intent, an event and the time. It changes the intent, and says what the caller
//! does next. No I/O happens here. A key is given up only on evidence, never on an inference.

use std::ops::ControlFlow::{self, Break, Continue};

use jiff::{SignedDuration, Timestamp};

use super::intent::{Acceptance, Attempt, Intent, SendRecord, TwoClockTime};
use super::updates::{self, CLOCK_MARGIN};
use crate::model::{Execution, ToolRequest};
use crate::{JournalError, Origin};

/// The API keeps a key for at least 24 hours.
const KEY_LIFETIME: SignedDuration = SignedDuration::from_mins(24 * 60 - CLOCK_MARGIN.as_mins());
const REPLAY_WINDOW: SignedDuration = SignedDuration::from_hours(24);

/// One call's request, and the attempt that the call follows.
#[derive(Clone, Debug)]
pub(crate) struct Caller {
    request: ToolRequest,
    /// A person has decided to ask again, whatever the journal holds.
    is_override: bool,
    /// A success or a rejection answers the caller unless it was a day old at this time.
    wanted_since: Timestamp,
    /// The request under the key of the attempt that the caller has joined or made. It stays with
    /// that attempt, even if another caller closes it.
    joined: Option<ToolRequest>,
    origin: Origin,
    /// The keys of the attempts that were over when the call began, and that it does not join.
    past_keys: Vec<String>,
}

#[derive(Clone, Copy)]
pub(crate) enum AttemptEvent<'a> {
    Begin,
    /// The caller is ready to send. If it gets a permit, that send is in doubt from now on.
    Ready {
        send_id: &'a str,
    },
    /// The send is known not to have been taken.
    NotTaken(&'a SendPermit),
    /// The API said that the send's key names another request.
    Conflict(&'a SendPermit),
    Answered(&'a SendPermit, &'a Execution),
    /// The execution of [`JournalStep::WaitFor`] has ended, and its receipt has been checked.
    Ended(&'a Execution),
}

pub(crate) enum JournalStep {
    /// Open a session and wait for the rate limit, and then come back with [`AttemptEvent::Ready`].
    GetReady,
    Send(SendPermit),
    /// This execution answers the caller.
    Read(String),
    /// The caller's attempt is in doubt, and must not be sent while this execution is open.
    WaitFor(String),
    /// The caller's own key names a request of another intent, so the API's conflict stands.
    Refuse,
    /// A person must look.
    Stop(JournalError),
}

/// Allows one send of one request. Only [`next`] makes one, as it records that send.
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

/// The one function through which a call changes its intent before it has an outcome.
pub(super) fn next(
    intent: &mut Intent,
    caller: &mut Caller,
    event: AttemptEvent<'_>,
    now: TwoClockTime,
) -> JournalStep {
    match event {
        AttemptEvent::Begin => caller.remember_past_attempts(intent),
        AttemptEvent::Ready { .. } => {}
        AttemptEvent::NotTaken(permit) => updates::remove_send(intent, &permit.send_id),
        AttemptEvent::Conflict(permit) => {
            updates::record_conflict(intent, &permit.request);
            let key = permit.request.key();
            if !permit.request.key_is_generated() && intent.attempt(key).is_none() {
                caller.joined = None;
                if key == caller.request.key() {
                    return JournalStep::Refuse;
                }
            }
        }
        AttemptEvent::Answered(permit, execution) => {
            caller
                .join_or_add_attempt(intent, &permit.request, now)
                .accept(&permit.request, execution);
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
    if let Some(given_up) = enqueued.and_then(|it| it.reason_not_to_send(intent, now.local)) {
        return JournalStep::Stop(given_up.journal_error());
    }
    let AttemptEvent::Ready { send_id } = event else { return JournalStep::GetReady };
    let send = SendRecord { id: Some(send_id.to_owned()), at: now };
    let attempt = caller.join_or_add_attempt(intent, &request, now);
    attempt.superseded = None;
    attempt.add_send(&request, send);
    JournalStep::Send(SendPermit { send_id: send_id.to_owned(), request })
}

/// The request that the caller may send now, or else what it does instead.
fn request_to_send(
    intent: &Intent,
    caller: &Caller,
    now: TwoClockTime,
    is_about_to_send: bool,
) -> ControlFlow<JournalStep, ToolRequest> {
    let own = caller.joined.as_ref().unwrap_or(&caller.request);
    let Some(attempt) = intent.attempt(own.key()) else { return Continue(own.clone()) };
    let sent_requests = match &attempt.acceptance {
        Acceptance::Taken(accepted) => {
            return Break(JournalStep::Read(accepted.execution_id.clone()));
        }
        Acceptance::InDoubt(sent_requests) => sent_requests,
    };
    let entry = intent.entry_id(attempt.key());
    if !caller.is_own_override(attempt) {
        let others = intent.attempts.iter().filter(|other| other.key() != attempt.key());
        let mut unfinished = others.clone().filter(|other| !other.has_ended());
        if let Some(execution_id) = unfinished.find_map(Attempt::execution_id) {
            return Break(JournalStep::WaitFor(execution_id.to_owned()));
        }
        if let Some(other) = others.into_iter().find(|other| other.is_in_doubt()) {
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
    if !sent_requests
        .iter()
        .any(|sent_request| sent_request.conflicts && sent_request.request == *own)
    {
        return Continue(own.clone());
    }
    // The key names another request, so one of the earlier wordings must have been taken.
    match sent_requests.iter().find(|sent_request| !sent_request.conflicts) {
        Some(sent_request) => Continue(sent_request.request.clone()),
        None => Break(JournalStep::Stop(JournalError::KeyConflict { entry })),
    }
}

/// Either clock can end a key's life. Before a send leaves, one of them must also vouch for it,
/// which a clock that has gone backwards cannot.
fn may_have_lapsed(send: TwoClockTime, now: TwoClockTime, is_about_to_send: bool) -> bool {
    let by_local = now.local.duration_since(send.local);
    let by_service = now.service.map(|now| now.duration_since(send.service.unwrap_or(send.local)));
    let age = by_local.max(by_service.unwrap_or(by_local));
    age >= KEY_LIFETIME || is_about_to_send && age < -CLOCK_MARGIN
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

    /// A caller who had joined or made `attempt` in an earlier call.
    pub fn resuming(request: ToolRequest, attempt: &Attempt, wanted_since: Timestamp) -> Self {
        Self {
            joined: Some(request.under_key_of(&attempt.request)),
            origin: Origin::Resumed { asked_at: attempt.asked_at },
            ..Self::new(request, wanted_since)
        }
    }

    pub fn overriding(request: ToolRequest, now: Timestamp) -> Self {
        Self { is_override: true, ..Self::new(request.with_renewed_key(), now) }
    }

    pub fn request(&self) -> &ToolRequest {
        &self.request
    }

    /// The key of its attempt, or the one that it would send under.
    pub fn key(&self) -> &str {
        self.joined.as_ref().unwrap_or(&self.request).key()
    }

    pub fn origin(&self) -> Origin {
        self.origin
    }

    fn remember_past_attempts(&mut self, intent: &Intent) {
        let is_replayed = |attempt: &Attempt| match attempt.ending() {
            Some(ending) if ending.is_replayed => {
                self.wanted_since.duration_since(ending.reported_at) < REPLAY_WINDOW
            }
            _ => false,
        };
        let past = intent.attempts.iter().filter(|it| !it.is_open() && !is_replayed(it));
        self.past_keys = past.map(|attempt| attempt.key().to_owned()).collect();
    }

    /// Joins the attempt that answers this caller, if the intent has one.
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

    /// The attempt that it has joined, or the one that its key names, or the latest that counts.
    fn find_attempt<'a>(&self, intent: &'a Intent) -> Option<&'a Attempt> {
        let own = intent.attempt(self.key()).or(intent.attempt_known_by(self.request.key()));
        let Some(own) = own else {
            let counts = |it: &&Attempt| it.superseded.is_none() && !self.is_past(it);
            return if self.is_override { None } else { intent.attempts.iter().rfind(counts) };
        };
        match &own.superseded {
            Some(superseded) if !self.is_own_override(own) => {
                intent.attempt(&superseded.by_key).or(Some(own))
            }
            _ => Some(own),
        }
    }

    /// Whether the request corrects one that went out under the same key, and was denied. An own
    /// key cannot be renewed, so it keeps the denial of its own attempt.
    fn corrects(&self, attempt: &Attempt) -> bool {
        let is_own_key = !self.request.key_is_generated() && attempt.key() == self.request.key();
        attempt.had_conflict
            && attempt.is_denied_by_rule()
            && attempt.request != self.request.under_key_of(&attempt.request)
            && !is_own_key
            && !self.is_past(attempt)
    }

    fn join(&mut self, attempt: &Attempt) {
        if self.joined.is_some() && self.key() == attempt.key() {
            return;
        }
        let is_named_by_own_key =
            !self.request.key_is_generated() && attempt.keys().any(|it| it == self.request.key());
        self.origin = match attempt.ending() {
            _ if is_named_by_own_key || self.is_past(attempt) => Origin::KnownKey,
            Some(ending) if ending.is_replayed => Origin::Replayed { ended_at: ending.reported_at },
            _ => Origin::Resumed { asked_at: attempt.asked_at },
        };
        self.joined = Some(self.request.under_key_of(&attempt.request));
    }

    /// The attempt under the key of `send`, which is added if the intent has none.
    fn join_or_add_attempt<'a>(
        &mut self,
        intent: &'a mut Intent,
        send: &ToolRequest,
        now: TwoClockTime,
    ) -> &'a mut Attempt {
        self.joined = Some(self.request.under_key_of(send));
        if let Some(index) = intent.attempts.iter().position(|it| it.key() == send.key()) {
            return &mut intent.attempts[index];
        }
        let attempt = Attempt::new(send.clone(), now.local, Acceptance::InDoubt(Vec::new()));
        let index = intent.attempts.len();
        intent.attempts.push(Attempt { is_override: self.is_override, ..attempt });
        &mut intent.attempts[index]
    }

    fn is_own_override(&self, attempt: &Attempt) -> bool {
        self.is_override && attempt.is_override && attempt.key() == self.request.key()
    }

    fn is_past(&self, attempt: &Attempt) -> bool {
        self.past_keys.iter().any(|key| key == attempt.key())
    }
}

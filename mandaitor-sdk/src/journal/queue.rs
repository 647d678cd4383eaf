//! The rules for enqueued requests and their deliveries: what a worker has to do for an intent, and
//! how each of its steps changes that intent.
//!
//! Whether a request may be sent is decided by `rules`. Nothing here does I/O.

use jiff::{SignedDuration, Timestamp};

use super::intent::{Intent, TwoClockTime};
use super::rules::{self, AttemptEvent, Caller, JournalStep};
use super::stage::SubscriptionStage;
use super::subscription::{Acknowledged, DeliveryOffer, Lease, PermanentError, Subscription};
use super::updates;
use crate::model::{Execution, ToolRequest};

/// How long a lease lasts. If a worker is killed, others take over its intents after this long.
const LEASE_DURATION: SignedDuration = SignedDuration::from_secs(30);
/// How often a worker renews its leases.
pub(crate) const LEASE_RENEWAL_INTERVAL: SignedDuration = SignedDuration::from_secs(10);
/// A delivery that is neither acknowledged nor dropped is handed out again after at least this
/// long.
const HOLD_DURATION: SignedDuration = SignedDuration::from_secs(45);
/// The upper limit of [`backoff_after`].
const MAX_PAUSE: SignedDuration = SignedDuration::from_mins(5);

/// The work that an intent needs from a worker.
#[derive(Default)]
pub(crate) struct WorkNeeded {
    /// When the oldest request that is still to be sent was enqueued.
    pub queued_since: Option<Timestamp>,
    /// The id of an execution that is in flight.
    pub in_flight: Option<String>,
    /// The ids of the executions that await an approval or are `UNKNOWN`.
    pub waiting: Vec<String>,
    pub has_delivery_due: bool,
    /// A delivery has been handed out, and has been neither acknowledged nor dropped.
    pub is_delivery_held: bool,
    /// The lease, unless it has expired.
    pub lease: Option<Lease>,
    /// The next time at which any of this changes without a write, as when a lease expires.
    pub changes_at: Option<Timestamp>,
}

/// Adds a request for a worker to send. Returns false if its key was enqueued already.
pub(crate) fn enqueue(
    intent: &mut Intent,
    request: &ToolRequest,
    send_until: Timestamp,
    now: Timestamp,
) -> bool {
    match intent.subscription_mut(request.key()) {
        Some(known) if known.send_until.is_some() => return false,
        Some(watched) => watched.send_until = Some(send_until),
        None => {
            let mut subscription = Subscription::new(request.clone(), now);
            subscription.send_until = Some(send_until);
            intent.subscriptions.push(subscription);
        }
    }
    join_queued_keys(intent, now);
    true
}

/// Stops the request under `key` from being sent. Returns false if it is not queued.
pub(super) fn withdraw(intent: &mut Intent, key: &str, now: Timestamp) -> bool {
    let Some(queued) = intent.subscription(key).filter(|it| it.is_queued(intent)) else {
        return false;
    };
    let withdrawal = queued.give_up_error(intent, "WITHDRAWN", "a person withdrew it", now);
    give_up(intent, key, withdrawal);
    true
}

/// Updates the subscription of `key` before its attempt is removed.
///
/// An enqueued key that still awaits its outcome is given up, so that it is delivered as an error
/// and no service waits forever. Any other subscription is removed.
pub(super) fn forget(intent: &mut Intent, key: &str, now: Timestamp) {
    if withdraw(intent, key, now) {
        return;
    }
    let awaits_outcome = |subscription: &&Subscription| {
        subscription.send_until.is_some() && subscription.is_open(intent)
    };
    let Some(subscription) = intent.subscription(key).filter(awaits_outcome) else {
        intent.subscriptions.retain(|subscription| subscription.key() != key);
        return;
    };
    let execution_id = match subscription.stage(intent) {
        SubscriptionStage::InFlight(execution_id) => execution_id,
        SubscriptionStage::Waiting(execution) | SubscriptionStage::Final(execution) => {
            &execution.execution_id
        }
        SubscriptionStage::GivenUp(earlier) => {
            // The attempt is about to be removed, and `stage` would then ignore an error that still
            // named its execution.
            give_up(intent, key, PermanentError { execution_id: None, ..earlier.clone() });
            return;
        }
        SubscriptionStage::Queued | SubscriptionStage::Done => return,
    };
    give_up(intent, key, PermanentError::forgotten(execution_id, now));
}

pub(crate) fn give_up(intent: &mut Intent, key: &str, reason: PermanentError) {
    if let Some(subscription) = intent.subscription_mut(key) {
        subscription.given_up = Some(reason);
    }
}

/// Records an execution that a worker has read and checked. Its attempt stays open, because no
/// caller has been given the outcome yet.
pub(crate) fn record_execution(intent: &mut Intent, execution: &Execution, now: Timestamp) {
    updates::record_checked(intent, execution, now);
    join_queued_keys(intent, now);
}

/// Joins each queued key to the attempt that is open or replayed at this moment, if there is one.
/// Otherwise a worker's speed would decide whether two requests for one intent get one execution or
/// two.
fn join_queued_keys(intent: &mut Intent, now: Timestamp) {
    let mut callers = Vec::new();
    for subscription in &intent.subscriptions {
        if subscription.is_queued(intent) && subscription.reason_not_to_send(intent, now).is_none()
        {
            callers.push(Caller::new(subscription.request.clone(), subscription.since));
        }
    }
    let now = TwoClockTime { local: now, service: None };
    for mut caller in callers {
        rules::next(intent, &mut caller, AttemptEvent::Begin, now);
    }
}

/// Starts to watch the executions that other calls have left waiting, and gives up the queued
/// requests that have expired.
pub(crate) fn watch_and_expire(intent: &mut Intent, now: Timestamp) {
    watch_waiting_attempts(intent, now);
    // While a worker has the lease, it may be sending the request, so nothing is given up. The
    // rules still refuse any send that would start after the expiry.
    if current_lease(intent, now).is_none() {
        give_up_expired_requests(intent, now);
    }
}

fn watch_waiting_attempts(intent: &mut Intent, now: Timestamp) {
    let mut unwatched = Vec::new();
    for attempt in &intent.attempts {
        if attempt.execution().is_some_and(|it| it.is_at_rest() && !it.state.is_final()) {
            let keys = attempt.keys().filter(|key| intent.subscription(key).is_none());
            unwatched.extend(keys.map(|key| attempt.request.clone().idempotency_key(key)));
        }
    }
    for request in unwatched {
        intent.subscriptions.push(Subscription::new(request, now));
    }
}

fn give_up_expired_requests(intent: &mut Intent, now: Timestamp) {
    for index in 0..intent.subscriptions.len() {
        let subscription = &intent.subscriptions[index];
        if subscription.is_queued(intent) {
            intent.subscriptions[index].given_up = subscription.reason_not_to_send(intent, now);
        }
    }
}

/// Returns the work that the intent needs at `now`.
pub(crate) fn work_needed(intent: &Intent, now: Timestamp) -> WorkNeeded {
    let mut needs =
        WorkNeeded { lease: current_lease(intent, now).cloned(), ..WorkNeeded::default() };
    let mut change_times = Vec::new();
    if let Some(lease) = &needs.lease {
        change_times.push(lease.until);
    }
    for subscription in &intent.subscriptions {
        match subscription.stage(intent) {
            SubscriptionStage::Queued => {
                needs.queued_since.get_or_insert(subscription.since);
                change_times.extend(subscription.send_until);
            }
            SubscriptionStage::InFlight(execution_id) => {
                needs.in_flight = Some(execution_id.to_owned())
            }
            SubscriptionStage::Waiting(execution) => {
                needs.waiting.push(execution.execution_id.clone())
            }
            SubscriptionStage::Final(_)
            | SubscriptionStage::GivenUp(_)
            | SubscriptionStage::Done => {}
        }
        if let Some(delivery_id) = subscription.pending_delivery_id(intent) {
            match paused_until(subscription, &delivery_id, now) {
                Some(again_at) => {
                    needs.is_delivery_held |=
                        subscription.offer.as_ref().is_some_and(|it| it.is_held);
                    change_times.push(again_at);
                }
                None => needs.has_delivery_due = true,
            }
        }
    }
    needs.changes_at = change_times.into_iter().min();
    needs
}

/// Takes or renews the lease. Returns false if another worker has it.
pub(crate) fn take_lease(intent: &mut Intent, worker: &str, now: Timestamp) -> bool {
    if current_lease(intent, now).is_some_and(|lease| lease.worker != worker) {
        return false;
    }
    intent.lease =
        Some(Lease { worker: worker.to_owned(), until: saturating_add(now, LEASE_DURATION) });
    true
}

/// Takes the lease, and asks the rules for the first step of the oldest queued request. Returns
/// `None` if there is no such request, or if another worker has the lease.
pub(crate) fn begin_next(
    intent: &mut Intent,
    worker: &str,
    now: TwoClockTime,
) -> Option<(Caller, JournalStep)> {
    let queued = intent.subscriptions.iter().find(|it| it.is_queued(intent))?;
    let mut caller = Caller::new(queued.request.clone(), queued.since);
    if !take_lease(intent, worker, now.local) {
        return None;
    }
    let step = rules::next(intent, &mut caller, AttemptEvent::Begin, now);
    Some((caller, step))
}

pub(crate) fn release_lease(intent: &mut Intent, worker: &str) {
    intent.lease.take_if(|lease| lease.worker == worker);
}

/// Marks the first delivery that is due as held, and returns its key.
pub(crate) fn offer_delivery(intent: &mut Intent, now: Timestamp) -> Option<String> {
    for index in 0..intent.subscriptions.len() {
        let Some(delivery_id) = intent.subscriptions[index].pending_delivery_id(intent) else {
            continue;
        };
        let subscription = &mut intent.subscriptions[index];
        if paused_until(subscription, &delivery_id, now).is_some() {
            continue;
        }
        let count = match &subscription.offer {
            Some(earlier) if earlier.delivery_id == delivery_id => earlier.count.saturating_add(1),
            _ => 1,
        };
        let again_at = saturating_add(now, HOLD_DURATION.max(backoff_after(count)));
        subscription.offer = Some(DeliveryOffer { delivery_id, count, is_held: true, again_at });
        return Some(subscription.key().to_owned());
    }
    None
}

/// Releases a delivery that was dropped without being acknowledged. If it never reached the caller,
/// it does not count as handed out, and is due again at once.
pub(crate) fn release_delivery(
    intent: &mut Intent,
    key: &str,
    offer: &DeliveryOffer,
    was_seen: bool,
    now: Timestamp,
) {
    let Some(subscription) = intent.subscription_mut(key) else { return };
    // A different offer means that this one timed out, and the delivery was handed out again.
    if let Some(stored) = &mut subscription.offer
        && stored == offer
    {
        stored.is_held = false;
        if was_seen {
            stored.again_at = saturating_add(now, backoff_after(stored.count));
        } else {
            stored.count -= 1;
            stored.again_at = now;
        }
    }
}

/// Records that a delivery has been acknowledged.
///
/// For an enqueued request, acknowledging the final outcome closes its attempt. The attempt of a
/// key that is only watched stays open for the call that made it.
pub(crate) fn acknowledge(intent: &mut Intent, key: &str, delivery_id: &str, now: Timestamp) {
    let Some(subscription) = intent.subscription(key) else { return };
    let is_current = subscription.pending_delivery_id(intent).as_deref() == Some(delivery_id);
    let final_execution = match subscription.stage(intent) {
        SubscriptionStage::Final(execution) if is_current => Some(execution.clone()),
        _ => None,
    };
    let Some(subscription) = intent.subscription_mut(key) else { return };
    subscription.offer.take_if(|offer| offer.delivery_id == delivery_id);
    if is_current {
        let delivery_id = delivery_id.to_owned();
        let is_final = final_execution.is_some();
        subscription.acknowledged = Some(Acknowledged { delivery_id, is_final, at: now });
    }
    if let Some(execution) = final_execution
        && subscription.send_until.is_some()
    {
        updates::report(intent, &execution, now);
    }
}

/// Returns until when an earlier offer keeps this delivery from being handed out, or `None` if the
/// delivery is due.
fn paused_until(
    subscription: &Subscription,
    delivery_id: &str,
    now: Timestamp,
) -> Option<Timestamp> {
    let offer = subscription.offer.as_ref()?;
    let applies = offer.is_held || offer.delivery_id == delivery_id;
    if applies && is_in_near_future(offer.again_at, now, MAX_PAUSE) {
        Some(offer.again_at)
    } else {
        None
    }
}

fn current_lease(intent: &Intent, now: Timestamp) -> Option<&Lease> {
    intent.lease.as_ref().filter(|lease| is_in_near_future(lease.until, now, LEASE_DURATION))
}

/// Whether `time` is after `now`, by at most twice `max_duration`. A later time was set by a wrong
/// clock, and must not block the work until then.
fn is_in_near_future(time: Timestamp, now: Timestamp, max_duration: SignedDuration) -> bool {
    now < time && time.duration_since(now) <= max_duration * 2
}

/// Returns the backoff: one second after the first try, doubling with each further try.
pub(crate) fn backoff_after(tries: u32) -> SignedDuration {
    let doublings = tries.saturating_sub(1).min(16);
    SignedDuration::from_secs(1 << doublings).min(MAX_PAUSE)
}

pub(crate) fn saturating_add(now: Timestamp, pause: SignedDuration) -> Timestamp {
    now.checked_add(pause).unwrap_or(Timestamp::MAX)
}

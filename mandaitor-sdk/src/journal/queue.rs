//! The rules of the queue: what a worker has to do for an intent, and how each of its steps changes
//! that intent. Whether a request is sent is still for `rules` to decide. No I/O happens here.

use jiff::{SignedDuration, Timestamp};

use super::intent::{Intent, TwoClockTime};
use super::rules::{self, AttemptEvent, Caller, JournalStep};
use super::stage::SubscriptionStage;
use super::subscription::{Acknowledged, DeliveryOffer, Lease, PermanentError, Subscription};
use super::updates;
use crate::model::{Execution, ToolRequest};

/// A worker that is killed has its share taken over after this long.
const LEASE_DURATION: SignedDuration = SignedDuration::from_secs(30);
pub(crate) const LEASE_RENEWAL: SignedDuration = SignedDuration::from_secs(10);
/// A delivery that is neither acknowledged nor dropped comes again after this long.
const HOLD_DURATION: SignedDuration = SignedDuration::from_secs(45);
const MAX_PAUSE: SignedDuration = SignedDuration::from_mins(5);

/// What an intent needs of a worker.
#[derive(Default)]
pub(crate) struct WorkNeeded {
    /// When the oldest request that is still to be sent was enqueued.
    pub queued_since: Option<Timestamp>,
    pub in_flight: Option<String>,
    /// The executions that await an approval or are `UNKNOWN`.
    pub waiting: Vec<String>,
    pub has_delivery_due: bool,
    /// Someone has a delivery, and has neither acknowledged nor dropped it.
    pub is_delivery_held: bool,
    pub lease: Option<Lease>,
    /// When any of this changes by the passing of time alone.
    pub changes_at: Option<Timestamp>,
}

/// Stores a request for a worker to send. False if its key had been enqueued already.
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
            let subscription = Subscription::new(request.clone(), now);
            intent
                .subscriptions
                .push(Subscription { send_until: Some(send_until), ..subscription });
        }
    }
    join_queued_keys(intent, now);
    true
}

/// Keeps the request under `key` from being sent. False if it is not queued.
pub(super) fn withdraw(intent: &mut Intent, key: &str, now: Timestamp) -> bool {
    let Some(queued) = intent.subscription(key).filter(|it| it.is_queued(intent)) else {
        return false;
    };
    let withdrawal = queued.give_up_error(intent, "WITHDRAWN", "a person withdrew it", now);
    give_up(intent, key, withdrawal);
    true
}

/// Prepares for the removal of the attempt that answers `key`. Whoever enqueued the key and still
/// waits for its outcome is delivered an error, so that no service waits for ever.
pub(super) fn forget(intent: &mut Intent, key: &str, now: Timestamp) {
    if withdraw(intent, key, now) {
        return;
    }
    let is_owed = |it: &&Subscription| it.send_until.is_some() && it.is_open(intent);
    let Some(owed) = intent.subscription(key).filter(is_owed) else {
        intent.subscriptions.retain(|subscription| subscription.key() != key);
        return;
    };
    let execution_id = match owed.stage(intent) {
        SubscriptionStage::InFlight(execution_id) => execution_id,
        SubscriptionStage::Waiting(execution) | SubscriptionStage::Final(execution) => {
            &execution.execution_id
        }
        SubscriptionStage::GivenUp(earlier) => {
            return give_up(intent, key, PermanentError { execution_id: None, ..earlier.clone() });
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

/// Stores an execution that a worker has read and checked. It closes nothing.
pub(crate) fn note_execution(intent: &mut Intent, execution: &Execution, now: Timestamp) {
    updates::record_checked(intent, execution, now);
    join_queued_keys(intent, now);
}

/// Lets each queued key join what is open or is replayed now. Otherwise it would depend on a
/// worker's speed whether two events for one record get one execution or two.
fn join_queued_keys(intent: &mut Intent, now: Timestamp) {
    let mut callers = Vec::new();
    for subscription in &intent.subscriptions {
        if subscription.is_queued(intent) && subscription.reason_not_to_send(intent, now).is_none()
        {
            callers.push(Caller::new(subscription.request.clone(), subscription.since));
        }
    }
    for mut caller in callers {
        rules::next(
            intent,
            &mut caller,
            AttemptEvent::Begin,
            TwoClockTime { local: now, service: None },
        );
    }
}

/// Starts to watch what other calls have left waiting, and gives up what is too late to send.
pub(crate) fn catch_up(intent: &mut Intent, now: Timestamp) {
    let mut unwatched = Vec::new();
    for attempt in &intent.attempts {
        if attempt.execution().is_some_and(|it| it.is_at_rest() && !it.state.is_final()) {
            let keys = attempt.keys().filter(|key| intent.subscription(key).is_none());
            unwatched.extend(keys.map(|key| attempt.request.clone().idempotency_key(key)));
        }
    }
    intent.subscriptions.extend(unwatched.into_iter().map(|it| Subscription::new(it, now)));

    // Under a lease a send may be on its way, and the rules stop any later one.
    if current_lease(intent, now).is_some() {
        return;
    }
    for index in 0..intent.subscriptions.len() {
        let subscription = &intent.subscriptions[index];
        if subscription.is_queued(intent) {
            intent.subscriptions[index].given_up = subscription.reason_not_to_send(intent, now);
        }
    }
}

pub(crate) fn needs(intent: &Intent, now: Timestamp) -> WorkNeeded {
    let mut needs =
        WorkNeeded { lease: current_lease(intent, now).cloned(), ..WorkNeeded::default() };
    let mut changes = Vec::from_iter(needs.lease.as_ref().map(|lease| lease.until));
    for subscription in &intent.subscriptions {
        match subscription.stage(intent) {
            SubscriptionStage::Queued => {
                needs.queued_since.get_or_insert(subscription.since);
                changes.extend(subscription.send_until);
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
        if let Some(delivery_id) = subscription.undelivered(intent) {
            match paused_until(subscription, &delivery_id, now) {
                Some(again_at) => {
                    needs.is_delivery_held |=
                        subscription.offer.as_ref().is_some_and(|it| it.is_held);
                    changes.push(again_at);
                }
                None => needs.has_delivery_due = true,
            }
        }
    }
    needs.changes_at = changes.into_iter().min();
    needs
}

/// Takes or renews the lease, unless another worker has it.
pub(crate) fn take_lease(intent: &mut Intent, worker: &str, now: Timestamp) -> bool {
    if current_lease(intent, now).is_some_and(|lease| lease.worker != worker) {
        return false;
    }
    intent.lease = Some(Lease { worker: worker.to_owned(), until: later(now, LEASE_DURATION) });
    true
}

/// Takes the lease, and asks the rules for the first step of the oldest queued request. `None` if
/// there is no such request, or another worker has the lease.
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

/// Marks one delivery that is due as held, and gives its key.
pub(crate) fn offer_delivery(intent: &mut Intent, now: Timestamp) -> Option<String> {
    for index in 0..intent.subscriptions.len() {
        let Some(delivery_id) = intent.subscriptions[index].undelivered(intent) else { continue };
        let subscription = &mut intent.subscriptions[index];
        if paused_until(subscription, &delivery_id, now).is_some() {
            continue;
        }
        let count = match &subscription.offer {
            Some(earlier) if earlier.delivery_id == delivery_id => earlier.count.saturating_add(1),
            _ => 1,
        };
        let again_at = later(now, HOLD_DURATION.max(pause_after(count)));
        subscription.offer = Some(DeliveryOffer { delivery_id, count, is_held: true, again_at });
        return Some(subscription.key().to_owned());
    }
    None
}

/// Takes back a delivery that was not acknowledged. If nobody saw it, it is due again at once.
pub(crate) fn take_back(
    intent: &mut Intent,
    key: &str,
    offer: &DeliveryOffer,
    was_seen: bool,
    now: Timestamp,
) {
    let Some(subscription) = intent.subscription_mut(key) else { return };
    // Otherwise its time ran out, and it has been handed out again.
    if let Some(stored) = &mut subscription.offer
        && stored == offer
    {
        stored.is_held = false;
        if was_seen {
            stored.again_at = later(now, pause_after(stored.count));
        } else {
            stored.count -= 1;
            stored.again_at = now;
        }
    }
}

/// Ends a delivery. The final outcome of an enqueued request has then been reported, whereas an
/// entry that is only watched stays open for the call that made it.
pub(crate) fn acknowledge(intent: &mut Intent, key: &str, delivery_id: &str, now: Timestamp) {
    let Some(subscription) = intent.subscription(key) else { return };
    let is_current = subscription.undelivered(intent).as_deref() == Some(delivery_id);
    let final_execution = match subscription.stage(intent) {
        SubscriptionStage::Final(execution) if is_current => Some(execution.clone()),
        _ => None,
    };
    let Some(subscription) = intent.subscription_mut(key) else { return };
    subscription.offer.take_if(|offer| offer.delivery_id == delivery_id);
    if is_current {
        let (delivery_id, is_final) = (delivery_id.to_owned(), final_execution.is_some());
        subscription.acknowledged = Some(Acknowledged { delivery_id, is_final, at: now });
    }
    if let Some(execution) = final_execution
        && subscription.send_until.is_some()
    {
        updates::report(intent, &execution, now);
    }
}

/// When a delivery that has been handed out comes again, unless it is due now.
fn paused_until(
    subscription: &Subscription,
    delivery_id: &str,
    now: Timestamp,
) -> Option<Timestamp> {
    let offer = subscription.offer.as_ref()?;
    let applies = offer.is_held || offer.delivery_id == delivery_id;
    (applies && is_in_near_future(offer.again_at, now, MAX_PAUSE)).then_some(offer.again_at)
}

fn current_lease(intent: &Intent, now: Timestamp) -> Option<&Lease> {
    intent.lease.as_ref().filter(|lease| is_in_near_future(lease.until, now, LEASE_DURATION))
}

/// A time that lies much further ahead than any that is ever set came from a wrong clock, and must
/// not hold up the work until then.
fn is_in_near_future(time: Timestamp, now: Timestamp, max_duration: SignedDuration) -> bool {
    now < time && time.duration_since(now) <= max_duration * 2
}

/// One second after the first try, and twice as long after each further one.
pub(crate) fn pause_after(tries: u32) -> SignedDuration {
    SignedDuration::from_secs(1 << tries.saturating_sub(1).min(16)).min(MAX_PAUSE)
}

pub(crate) fn later(now: Timestamp, pause: SignedDuration) -> Timestamp {
    now.checked_add(pause).unwrap_or(Timestamp::MAX)
}

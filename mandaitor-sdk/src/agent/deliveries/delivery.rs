//! [`Delivery`]: one outcome of an enqueued request. Acknowledging it ends the delivery, and
//! dropping it schedules another.

use std::fmt;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use crate::advice::error_with_root_cause;
use crate::agent::Driver;
use crate::agent::driver::add_earlier_success;
use crate::journal::{DeliveryOffer, IntentView, SubscriptionStage, queue};
use crate::model::ToolRequest;
use crate::wait::ExecutionSource;
use crate::{Clock, Error, ErrorKind, Origin, Outcome, Result};

/// A delivery that has waited in the outbox for longer than this is not given to the caller, and
/// becomes due again for any worker. Its time until redelivery runs while it waits, so this limit
/// leaves the caller most of that time.
const MAX_TIME_IN_OUTBOX: Duration = Duration::from_secs(5);

/// One outcome of a request. Record it in your own system, and then call [`ack`](Self::ack).
///
/// If you drop a delivery, it is delivered again after a pause that grows from one second to five
/// minutes. It may also be delivered again if you keep it for 40 s without acknowledging it. If the
/// request has reached a later state by then, that state is delivered instead. An unacknowledged
/// delivery does not delay those of other idempotency keys.
#[must_use = "it is delivered again until you call `ack`"]
pub struct Delivery {
    request: ToolRequest,
    outcome: Result<Outcome>,
    timestamp: Timestamp,
    offer: DeliveryOffer,
    clock: Clock,
    prepared_at: Instant,
    /// Whether this counts as a delivery attempt. If not, dropping it makes it due again at once.
    was_handed_over: bool,
    /// `None` once the delivery has been acknowledged, so that `drop` does nothing.
    view: Option<IntentView>,
}

impl Delivery {
    /// Returns the delivery's id, which stays the same on every redelivery. Store it under a unique
    /// constraint to process each outcome exactly once.
    pub fn id(&self) -> &str {
        &self.offer.delivery_id
    }

    /// Returns the request. Its [`key`](ToolRequest::key) is the one that was enqueued.
    pub fn request(&self) -> &ToolRequest {
        &self.request
    }

    /// Returns the outcome, with its receipt verified, or the error with which the request ended.
    pub fn outcome(&self) -> Result<&Outcome, &Error> {
        self.outcome.as_ref()
    }

    /// Returns when the request reached this state.
    pub fn timestamp(&self) -> Timestamp {
        self.timestamp
    }

    /// Returns how many times this outcome has been delivered, starting at 1.
    pub fn attempt(&self) -> u32 {
        self.offer.count
    }

    /// Acknowledges the delivery, so that it is not delivered again.
    ///
    /// Fails if the journal cannot be written. The outcome is then delivered again under the same
    /// id.
    pub async fn ack(mut self) -> Result<()> {
        let Some(view) = &mut self.view else { return Ok(()) };
        let key = self.request.key();
        let id = &self.offer.delivery_id;
        let now = self.clock.now();
        view.change(|intent| queue::acknowledge(intent, key, id, now)).await?;
        view.announce_work();
        self.view = None;
        Ok(())
    }

    /// Builds the delivery that the worker has just claimed for `key`, and verifies its receipt
    /// again.
    ///
    /// Returns `None` if there is nothing to deliver, or the receipt cannot be checked right now.
    /// In the second case the delivery is tried again after a pause.
    pub(super) async fn prepare(driver: &Driver, view: IntentView, key: &str) -> Option<Self> {
        let intent = view.intent();
        let subscription = intent.subscription(key)?;
        let attempt = subscription.attempt(intent);
        let (outcome, timestamp) = match (subscription.stage(intent), attempt) {
            (SubscriptionStage::GivenUp(given_up), _) => {
                let error = given_up.error().with_request(&subscription.request);
                let error = match attempt {
                    Some(attempt) => attempt.explain_execution(error),
                    None => error,
                };
                (Err(error), Some(given_up.at))
            }
            (
                SubscriptionStage::Waiting(execution) | SubscriptionStage::Final(execution),
                Some(attempt),
            ) => {
                let asked_at = attempt.asked_at;
                let origin =
                    if attempt.key() == key { Origin::New } else { Origin::Resumed { asked_at } };
                let replayed = driver.replay(execution.clone(), &attempt.request, asked_at, origin);
                let outcome = replayed.await.and_then(|mut checked| {
                    add_earlier_success(&mut checked.progress, &view);
                    checked.into_result()
                });
                (outcome, execution.updated_at.timestamp())
            }
            _ => return None,
        };
        let clock = driver.agent.clock().clone();
        let mut delivery = Self {
            request: subscription.request.clone(),
            outcome,
            timestamp: timestamp.unwrap_or_else(|| clock.now()),
            offer: subscription.offer.clone()?,
            clock,
            prepared_at: Instant::now(),
            was_handed_over: false,
            view: Some(view),
        };
        if let Err(error) = &delivery.outcome
            && matches!(error.kind(), ErrorKind::Receipt(cause) if cause.is_unchecked())
        {
            tracing::warn!(idempotency_key = key, error = ?error_with_root_cause(error), "a delivery waits for its receipt's check");
            // Count this as a delivery attempt, so that the pause before the next one grows.
            delivery.was_handed_over = true;
            return None;
        }
        Some(delivery)
    }

    /// Marks the delivery as given to the caller. Drops it and returns `None` if it has been in the
    /// outbox for too long.
    pub(super) fn hand_over(mut self) -> Option<Self> {
        if self.prepared_at.elapsed() > MAX_TIME_IN_OUTBOX {
            return None;
        }
        self.was_handed_over = true;
        Some(self)
    }
}

impl Drop for Delivery {
    fn drop(&mut self) {
        let Some(view) = self.view.take() else { return };
        let key = self.request.key().to_owned();
        let offer = self.offer.clone();
        let was_seen = self.was_handed_over;
        let now = self.clock.now();
        view.change_in_background(move |intent| {
            queue::release_delivery(intent, &key, &offer, was_seen, now)
        });
    }
}

impl fmt::Debug for Delivery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Delivery")
            .field("id", &self.id())
            .field("request", &self.request)
            .field("outcome", &self.outcome)
            .finish_non_exhaustive()
    }
}

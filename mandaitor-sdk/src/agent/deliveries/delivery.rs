//! One outcome, on its way to the service that asked for it.

use std::fmt;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use crate::advice::explain;
use crate::agent::Driver;
use crate::agent::driver::add_earlier_success;
use crate::journal::{DeliveryOffer, IntentView, SubscriptionStage, queue};
use crate::model::ToolRequest;
use crate::wait::ExecutionSource;
use crate::{Clock, Error, ErrorKind, Origin, Outcome, Result};

/// A delivery that has waited longer to be asked for goes back to the journal. So its holder has
/// most of the time before it comes again, and another worker gets what a slow one cannot take.
const MAX_TIME_IN_OUTBOX: Duration = Duration::from_secs(5);

/// A state in which a request has come to rest. Record it, and then call [`ack`](Self::ack).
///
/// If you drop it, it comes again after a pause that grows from one second to five minutes. If you
/// keep it for 40 s without acknowledging it, it may come again too. A later state of the same key
/// then takes its place. No delivery holds up those of other keys.
#[must_use = "it is delivered again until you call `ack`"]
pub struct Delivery {
    request: ToolRequest,
    outcome: Result<Outcome>,
    timestamp: Timestamp,
    offer: DeliveryOffer,
    clock: Clock,
    prepared_at: Instant,
    was_handed_over: bool,
    /// `None` once it has been acknowledged.
    view: Option<IntentView>,
}

impl Delivery {
    /// The same each time that this delivery comes. Record it under a unique constraint, and you
    /// have each outcome exactly once.
    pub fn id(&self) -> &str {
        &self.offer.delivery_id
    }

    /// The request that it is for. Its [`key`](ToolRequest::key) is the one that was enqueued.
    pub fn request(&self) -> &ToolRequest {
        &self.request
    }

    /// The outcome with its receipt verified, or the error with which the request has ended.
    pub fn outcome(&self) -> Result<&Outcome, &Error> {
        self.outcome.as_ref()
    }

    /// When the request came to this state.
    pub fn timestamp(&self) -> Timestamp {
        self.timestamp
    }

    /// How often it has been delivered, starting at 1.
    pub fn attempt(&self) -> u32 {
        self.offer.count
    }

    /// Ends the delivery. If this fails, it comes again under the same id.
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

    /// Builds the delivery that has just been offered for `key`, and verifies its receipt again.
    /// `None` if that cannot be checked now, in which case it comes again after a pause.
    pub(super) async fn prepare(driver: &Driver, view: IntentView, key: &str) -> Option<Self> {
        let intent = view.intent();
        let subscription = intent.subscription(key)?;
        let attempt = subscription.attempt(intent);
        let (outcome, timestamp) = match (subscription.stage(intent), attempt) {
            (SubscriptionStage::GivenUp(given_up), _) => {
                let error = given_up.error().about_request(&subscription.request);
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
            tracing::warn!(idempotency_key = key, error = ?explain(error), "a delivery waits for its receipt's check");
            // This counts as a try, so that the pause grows.
            delivery.was_handed_over = true;
            return None;
        }
        Some(delivery)
    }

    /// `None` if it has waited too long to be asked for.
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
        view.change_later(move |intent| queue::take_back(intent, &key, &offer, was_seen, now));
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

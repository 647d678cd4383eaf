//! Counts an intent's recent failures, so that a model in a loop cannot repeat a failing request
//! without end.

use std::collections::HashMap;
use std::sync::Mutex;

use jiff::{SignedDuration, Timestamp};

use crate::journal::{Attempt, Intent, IntentView, StoreGuard};
use crate::sync::lock;

const MAX_FAILURES: usize = 3;
const FAILURE_WINDOW: SignedDuration = SignedDuration::from_hours(1);

/// Returns the latest failed attempt, if at least three have failed or been denied in the last
/// hour.
pub fn last_failure_if_too_many(intent: &Intent, now: Timestamp) -> Option<&Attempt> {
    // `is_replayed` marks a success or a person's rejection. Every other ending is a failure.
    let is_recent_failure = |attempt: &&Attempt| match attempt.reported_outcome() {
        Some(ending) => {
            !ending.is_replayed && now.duration_since(ending.reported_at) < FAILURE_WINDOW
        }
        None => false,
    };
    let failures: Vec<_> = intent.attempts.iter().filter(is_recent_failure).collect();
    if failures.len() < MAX_FAILURES { None } else { failures.last().copied() }
}

/// Keeps failed intents in an in-memory journal for an hour, so that their failures can be counted.
/// Such a journal otherwise forgets an intent as soon as its outcome is reported.
#[derive(Default)]
pub struct RecentFailures(Mutex<HashMap<String, (Timestamp, StoreGuard)>>);

impl RecentFailures {
    pub fn keep(&self, view: &IntentView, now: Timestamp) {
        let Some(hold) = view.hold() else { return };
        lock(&self.0).insert(view.intent().id.clone(), (now, hold));
    }

    pub fn drop_old(&self, now: Timestamp) {
        lock(&self.0).retain(|_, (failed_at, _)| now.duration_since(*failed_at) < FAILURE_WINDOW);
    }
}

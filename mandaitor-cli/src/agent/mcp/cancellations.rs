//! Finds the call that a `notifications/cancelled` is about.
//!
//! Over HTTP the notification is a request of its own, and the MCP library, which keeps no sessions
//! here, drops it. Different clients use the same call ids, so a call is identified by its id
//! together with the `Mcp-Session-Id` that its client was given.

use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Mutex, PoisonError};

use serde_json::Value;
use tokio::sync::broadcast::{self, error::RecvError};

/// How many cancellations are kept for calls that have not arrived yet.
const MAX_REMEMBERED: usize = 4096;

pub struct Cancellations {
    /// Only a hash of each call's session and id is stored, because a client can make those ids as
    /// long as it likes.
    hasher: RandomState,
    announced: broadcast::Sender<u64>,
    recent: Mutex<VecDeque<u64>>,
}

/// Tells one call that it has been cancelled. It travels in the extensions of the call's request.
#[derive(Clone)]
pub struct CancelSignal {
    call: u64,
    was_cancelled_early: bool,
    announced: Arc<tokio::sync::Mutex<broadcast::Receiver<u64>>>,
}

impl Cancellations {
    pub fn new() -> Self {
        Self {
            hasher: RandomState::new(),
            announced: broadcast::Sender::new(MAX_REMEMBERED),
            recent: Mutex::default(),
        }
    }

    /// Returns the signal for a call that has just arrived.
    pub fn signal_for(&self, session: Option<&str>, request_id: &Value) -> CancelSignal {
        let call = self.hasher.hash_one((session, request_id));
        let announced = Arc::new(self.announced.subscribe().into());
        let recent = self.recent.lock().unwrap_or_else(PoisonError::into_inner);
        CancelSignal { call, was_cancelled_early: recent.contains(&call), announced }
    }

    /// Cancels the call with this id.
    ///
    /// With no session, this cancels every call in progress that has that id and no session. Such a
    /// call can safely be made again, whereas one that went on could write against a person's will.
    pub fn cancel(&self, session: Option<&str>, request_id: &Value) {
        let call = self.hasher.hash_one((session, request_id));
        // The notification has its own connection and can overtake the call, so it is remembered.
        // That is safe only with a session, because clients without one use the same ids again.
        if session.is_some() {
            let mut recent = self.recent.lock().unwrap_or_else(PoisonError::into_inner);
            recent.truncate(MAX_REMEMBERED - 1);
            recent.push_front(call);
        }
        self.announced.send(call).ok();
    }
}

impl CancelSignal {
    /// Waits until the call is cancelled.
    pub async fn cancelled(&self) {
        if self.was_cancelled_early {
            return;
        }
        let mut announced = self.announced.lock().await;
        loop {
            match announced.recv().await {
                Ok(call) if call != self.call => {}
                // A cancellation that was missed may have been this call's.
                Ok(_) | Err(RecvError::Lagged(_) | RecvError::Closed) => return,
            }
        }
    }
}

//! What the client knows about an execution that the API does not report: whether this call made
//! it, and what was requested.

use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Map, Value};

/// Whether a call made its execution, or found one that already existed.
///
/// Asking again for the same operation often returns the earlier execution. Use
/// [`is_repeat`](Self::is_repeat) to tell the two cases apart. In the variants, an *intent* is how
/// the [`Journal`](crate::Journal) identifies an operation: by its base URL, agent, tool and
/// arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Origin {
    /// This call's request made the execution.
    New,
    /// The call read the execution by its id, and sent no request.
    Read,
    /// The request's idempotency key already belonged to this execution.
    KnownKey,
    /// The journal had an open request for the same intent, and the call continued it.
    Resumed {
        /// When the earlier request was first sent.
        asked_at: Timestamp,
    },
    /// The call returned a stored outcome instead of making a new request. The journal had a
    /// success or a rejection for the same intent from the last 24 hours, or a
    /// [`Batch`](crate::Batch) had recorded how the request ended, or the call asked for the status
    /// of a closed entry.
    Replayed {
        /// When that outcome was first reported.
        ended_at: Timestamp,
    },
}

impl Origin {
    /// Returns whether the call repeated an earlier request, and so made no new execution.
    pub fn is_repeat(self) -> bool {
        !matches!(self, Self::New | Self::Read)
    }
}

/// The arguments and the time of the request that made an execution.
///
/// The API does not show an agent the arguments, so they come from the request or from the journal.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Asked {
    /// The arguments of the request that made the execution.
    pub arguments: Map<String, Value>,
    /// When that request was first sent.
    pub at: Timestamp,
}

//! The HTTP layer that all the SDK's clients share.
//!
//! `send` has the retry loop, which takes a `call` and returns a `response`. The loop is bounded by
//! the `retry` policy and a `deadline`, and paced by `rate_limit`. `connection` and `base_url` hold
//! the user's settings.

pub(crate) mod base_url;
mod call;
pub(crate) mod connection;
mod deadline;
mod rate_limit;
mod response;
mod retry;
mod send;

pub(crate) use base_url::is_loopback;
pub use base_url::{BaseUrl, DEFAULT_BASE_URL};
pub(crate) use call::{Call, CallEffect};
pub use connection::Connection;
pub(crate) use deadline::{DEFAULT_DEADLINE, Deadline, RateLimitCallback};
pub(crate) use response::Response;
pub use retry::RetryPolicy;
pub(crate) use send::{AnonymousSender, FailedAttempt, Sender, Transport};

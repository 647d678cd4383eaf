//! How a call gets to the API and back: URLs, one attempt, retries, and the rate limit.

mod answer;
mod base_url;
mod connection;
mod gate;
mod send;

pub(crate) use answer::Answer;
pub use base_url::{BaseUrl, DEFAULT_BASE_URL, is_loopback};
pub use connection::Connection;
pub use send::RetryPolicy;
pub(crate) use send::{Anonymous, Authorize, Call, DEFAULT_DEADLINE, Transport};

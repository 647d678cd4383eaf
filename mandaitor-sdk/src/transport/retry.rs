//! [`RetryPolicy`]: how often a failed call is retried, with exponential backoff and jitter.

use std::time::Duration;

/// How a call is retried after a retryable error code, a gateway error or a lost response.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct RetryPolicy {
    /// How many attempts may follow the first. The default is 4.
    ///
    /// Responses with status 429 are counted separately. For those, this is how many pauses in a
    /// row a call waits through while none of the client's calls succeeds.
    pub retries: u32,
    /// The pause before the first retry, 200 ms by default. It doubles with each retry, and jitter
    /// shortens each pause by up to half.
    pub first_pause: Duration,
    /// The longest pause, 5 s by default. A `Retry-After` header can ask for a longer one.
    pub longest_pause: Duration,
}

impl Default for RetryPolicy {
    fn default() -> Self {
        Self {
            retries: 4,
            first_pause: Duration::from_millis(200),
            longest_pause: Duration::from_secs(5),
        }
    }
}

impl RetryPolicy {
    /// Returns a policy with this many retries and the default pauses.
    pub fn retries(retries: u32) -> Self {
        Self { retries, ..Self::default() }
    }

    /// Returns the pause before a retry. `retry` is 0 for the first.
    pub(super) fn pause(&self, retry: u32) -> Duration {
        let ceiling = self.first_pause.saturating_mul(2_u32.saturating_pow(retry));
        ceiling.min(self.longest_pause).mul_f64(0.5 + fastrand::f64() / 2.0)
    }
}

use std::time::Duration;

/// How a call is tried again after a retryable code, a gateway error or no answer.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct RetryPolicy {
    /// Attempts after the first; 4 by default. Under the rate limit, it is how many pauses in a
    /// row a call sits out while none of the client's calls gets through.
    pub retries: u32,
    /// The first pause, 200 ms by default. It doubles each time, less up to half as jitter.
    pub first_pause: Duration,
    /// The longest pause that `Retry-After` did not ask for; 5 s by default.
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
    /// The default pauses, with this many retries.
    pub fn retries(retries: u32) -> Self {
        Self { retries, ..Self::default() }
    }

    pub(super) fn pause(&self, retry: u32) -> Duration {
        let ceiling = self.first_pause.saturating_mul(2_u32.saturating_pow(retry));
        ceiling.min(self.longest_pause).mul_f64(0.5 + fastrand::f64() / 2.0)
    }
}

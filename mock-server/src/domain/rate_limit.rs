//! Limits how many requests an agent may make in a minute.

use jiff::SignedDuration;
use mandaitor_sdk::model::ErrorCode;

use super::rows::FaultKind;
use super::{Refusal, Result, Tenant};

const RATE_WINDOW: SignedDuration = SignedDuration::from_secs(60);

impl Tenant {
    /// Counts a call, or fails with 429 if the agent has reached its limit.
    ///
    /// The window slides, and a call that gets the 429 is not counted. `is_change` is false for a
    /// read, which counts only with the setting `rate_limit_reads`.
    pub fn count_against_rate_limit(&mut self, agent_id: &str, is_change: bool) -> Result<()> {
        if !is_change && !self.settings().rate_limit_reads {
            return Ok(());
        }
        let too_many_requests = |seconds| {
            Refusal::new(429, ErrorCode::RateLimited, "Too many requests from this agent")
                .retry_after(seconds)
        };
        if self.consume_fault_for_call(FaultKind::RateLimited, is_change) {
            return Err(too_many_requests(1));
        }
        let Some(limit) = self.settings().rate_limit_per_minute else { return Ok(()) };
        let recent = self.indexes.recent_requests.entry(agent_id.to_owned()).or_default();
        let outside_window =
            recent.partition_point(|&at| self.now.duration_since(at) >= RATE_WINDOW);
        recent.drain(..outside_window);
        if let Some(excess) = recent.len().checked_sub(limit as usize) {
            // There is room for another call once the call at `excess` has left the window.
            let age = recent.get(excess).map(|&at| self.now.duration_since(at)).unwrap_or_default();
            return Err(too_many_requests((RATE_WINDOW - age).as_secs_f64().ceil() as i64));
        }
        recent.push_back(self.now);
        Ok(())
    }
}

//! The limit on an agent's requests in a minute.

use jiff::SignedDuration;
use mandaitor_sdk::model::ErrorCode;

use super::rows::FaultKind;
use super::{Refusal, Result, Tenant};

const RATE_WINDOW: SignedDuration = SignedDuration::from_secs(60);

impl Tenant {
    /// A sliding window over the calls that were let through.
    pub fn count_against_rate_limit(&mut self, agent_id: &str, is_change: bool) -> Result<()> {
        if !is_change && !self.settings().rate_limit_reads {
            return Ok(());
        }
        let too_many_requests = |seconds| {
            Refusal::new(429, ErrorCode::RateLimited, "Too many requests from this agent")
                .retry_after(seconds)
        };
        if self.strikes_call(FaultKind::RateLimited, is_change) {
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

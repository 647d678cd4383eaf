use std::time::Duration;

use jiff::Timestamp;

use super::indexes::Timer;
use super::{Refusal, Result, Tenant};

const MAX_CLOCK_AHEAD: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

impl Tenant {
    /// Runs all that has fallen due, in order and each at its own time.
    ///
    /// Nothing runs in the background: this runs before every look at the tenant, so real time,
    /// a clock jump and a restart cannot be told apart.
    pub fn catch_up(&mut self) {
        let present = self.clock().max(self.now);
        while let Some(&(due, timer)) = self.indexes.timers.first()
            && due <= present
        {
            self.indexes.timers.pop_first();
            self.now = due;
            match timer {
                Timer::Execution(position) => self.run_due_execution(position),
                Timer::Consent(position) => self.run_due_consent(position),
            }
        }
        self.now = present;
    }

    pub fn advance(&mut self, by: Duration) -> Result<Timestamp> {
        let ahead = self.data.state.clock_ahead.saturating_add(by);
        if ahead > MAX_CLOCK_AHEAD {
            return Err(Refusal::bad_request("The clock goes 100 years ahead at most"));
        }
        self.data.state.clock_ahead = ahead;
        self.catch_up();
        Ok(self.now)
    }

    /// Makes a tenant whose tables have been loaded ready to go on.
    pub fn reopen(&mut self) {
        self.index_events();
        self.index_consents();
        self.index_executions();
        self.now = self.clock();
        self.abandon_writes_in_flight();
    }
}

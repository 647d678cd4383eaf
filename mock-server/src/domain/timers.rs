//! Moves a tenant's time forward, and runs the timers that become due.
//!
//! Nothing runs in the background. Timers run before each access to the tenant, so real time, a
//! jump of the clock and a restart all take the same path.

use std::time::Duration;

use jiff::Timestamp;

use super::indexes::Timer;
use super::{Refusal, Result, Tenant};

const MAX_CLOCK_AHEAD: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

impl Tenant {
    /// Runs the timers that are due, in order, each with `now` set to its own due time.
    pub fn run_due_timers(&mut self) {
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

    /// Moves the clock forward, runs the timers that become due, and returns the new time.
    pub fn advance(&mut self, by: Duration) -> Result<Timestamp> {
        let ahead = self.data.config.clock_ahead.saturating_add(by);
        if ahead > MAX_CLOCK_AHEAD {
            return Err(Refusal::bad_request("The clock goes 100 years ahead at most"));
        }
        self.data.config.clock_ahead = ahead;
        self.run_due_timers();
        Ok(self.now)
    }

    /// Prepares a tenant that was loaded from disk: rebuilds its indexes, sets its time, and
    /// schedules a read-back for each write that the restart interrupted.
    pub fn resume_after_load(&mut self) {
        self.index_events();
        self.index_consents();
        self.index_executions();
        self.now = self.clock();
        self.abandon_writes_in_flight();
    }
}

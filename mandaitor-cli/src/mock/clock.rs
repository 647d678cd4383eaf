//! Follows the clock of a mock on this machine.
//!
//! A tester can advance a mock tenant's clock by days. Commands that compare times, or that age
//! journal entries, must then use the tenant's time and not this machine's.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use mandaitor_sdk::internal::is_loopback;
use mandaitor_sdk::{AgentClient, Clock, TenantClient};

use super::client::ControlClient;
use crate::config::Context;
use crate::failure::{Failure, Result};

const READ_TIMEOUT: Duration = Duration::from_secs(1);
const POLL_INTERVAL: Duration = Duration::from_secs(1);

/// A clock that has the tenant's time if the service is a mock on loopback, and otherwise this
/// machine's time.
pub struct TenantClock {
    /// `None` if the service is known not to be a mock on loopback.
    mock: Option<ControlClient>,
    /// How far the tenant's clock was ahead of this machine's when it was last read.
    millis_ahead: Arc<AtomicI64>,
}

/// Returns the agent's client, whose journal ages by the tenant's clock, and that clock.
pub async fn agent_on_tenant_clock(context: &Context) -> Result<(AgentClient, TenantClock)> {
    let tenant_clock = TenantClock::new(context, context.settings.tenant());
    let clock = tenant_clock.clock();
    // Building the client generates a DPoP key, so read the clock in the meantime.
    let reading = tokio::spawn(tenant_clock.detect_mock());
    let agent = context.agent_with_clock(clock)?;
    Ok((agent, reading.await.map_err(|error| Failure::io("cannot read the clock", &error))?))
}

impl TenantClock {
    /// Returns a clock that has this machine's time until it is first read.
    fn new(context: &Context, tenant_id: Option<&str>) -> Self {
        let api = context.base_url();
        let mock =
            if is_loopback(api.url()) { ControlClient::new(api, tenant_id, 0).ok() } else { None };
        Self { mock, millis_ahead: Arc::default() }
    }

    /// Reads the clock for the first time. A service that does not answer like a mock is never
    /// asked again.
    async fn detect_mock(mut self) -> Self {
        if self.refresh().await.is_none() {
            self.mock = None;
        }
        self
    }

    /// Reads the mock's clock, which a long-running command must do from time to time. Returns
    /// `None`, and changes nothing, if there is no mock or it does not answer in time.
    pub async fn refresh(&self) -> Option<()> {
        let mock = self.mock.as_ref()?;
        let Ok(Ok(body)) = tokio::time::timeout(READ_TIMEOUT, mock.read("clock")).await else {
            return None;
        };
        let now: Timestamp = body["now"].as_str()?.parse().ok()?;
        let ahead = now.as_millisecond() - Timestamp::now().as_millisecond();
        self.millis_ahead.store(ahead.max(0), Ordering::Relaxed);
        Some(())
    }

    /// Reads the mock's clock once a second, if there is a mock. The future never completes.
    pub async fn refresh_forever(&self) -> Infallible {
        while self.mock.is_some() {
            tokio::time::sleep(POLL_INTERVAL).await;
            self.refresh().await;
        }
        std::future::pending().await
    }

    /// Returns an SDK clock that follows this one, including later readings.
    fn clock(&self) -> Clock {
        let millis_ahead = self.millis_ahead.clone();
        Clock::system().with_time_of_day(move || {
            let ahead = SignedDuration::from_millis(millis_ahead.load(Ordering::Relaxed));
            Timestamp::now().checked_add(ahead).unwrap_or(Timestamp::MAX)
        })
    }
}

/// Returns the tenant's clock if the service is a mock on this machine.
pub async fn mock_clock(context: &Context, client: &TenantClient) -> Option<Clock> {
    let tenant_clock =
        TenantClock::new(context, Some(client.tenant_id().ok()?)).detect_mock().await;
    tenant_clock.mock.is_some().then(|| tenant_clock.clock())
}

/// Returns the tenant's time if the service is a mock on this machine, and otherwise the real time.
pub async fn tenant_time(context: &Context, client: &TenantClient) -> Timestamp {
    mock_clock(context, client).await.unwrap_or_default().now()
}

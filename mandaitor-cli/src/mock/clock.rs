//! The time at a mock on this machine, where a tester may have advanced the days.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use mandaitor_sdk::internal::is_loopback;
use mandaitor_sdk::{AgentClient, Clock, TenantClient};

use super::remote::Remote;
use crate::config::Context;
use crate::failure::{Failure, Result};

const PATIENCE: Duration = Duration::from_secs(1);

/// The tenant's time if the service is a mock on loopback, and otherwise this machine's.
pub struct TenantClock {
    mock: Option<Remote>,
    millis_ahead: Arc<AtomicI64>,
}

/// The agent, with a journal that ages by the tenant's clock.
pub async fn agent_on_tenant_clock(context: &Context) -> Result<(AgentClient, TenantClock)> {
    let unread = TenantClock::unread(context, context.settings.tenant());
    let clock = unread.clock();
    // The mock answers while the agent's key for DPoP is being made.
    let reading = tokio::spawn(unread.read());
    let agent = context.agent_on(clock)?;
    Ok((agent, reading.await.map_err(|error| Failure::io("cannot read the clock", &error))?))
}

impl TenantClock {
    fn unread(context: &Context, tenant_id: Option<&str>) -> Self {
        let api = context.base_url();
        let mock = if is_loopback(api.url()) { Remote::at(api, tenant_id, 0).ok() } else { None };
        Self { mock, millis_ahead: Arc::default() }
    }

    /// A service that does not answer as a mock is not asked again.
    async fn read(mut self) -> Self {
        if self.read_again().await.is_none() {
            self.mock = None;
        }
        self
    }

    /// Catches up with the mock, for a command that runs for a long time.
    pub async fn read_again(&self) -> Option<()> {
        let read = tokio::time::timeout(PATIENCE, self.mock.as_ref()?.read("clock")).await;
        let now: Timestamp = read.ok()?.ok()?["now"].as_str()?.parse().ok()?;
        let ahead = now.as_millisecond() - Timestamp::now().as_millisecond();
        self.millis_ahead.store(ahead.max(0), Ordering::Relaxed);
        Some(())
    }

    /// Never ends, and reads a mock's clock once a second.
    pub async fn keep_up(&self) -> Infallible {
        while self.mock.is_some() {
            tokio::time::sleep(Duration::from_secs(1)).await;
            self.read_again().await;
        }
        std::future::pending().await
    }

    fn clock(&self) -> Clock {
        let millis_ahead = self.millis_ahead.clone();
        Clock::system().with_time_of_day(move || {
            let ahead = SignedDuration::from_millis(millis_ahead.load(Ordering::Relaxed));
            Timestamp::now().checked_add(ahead).unwrap_or(Timestamp::MAX)
        })
    }
}

/// The tenant's clock, which a tester may have advanced, if the service is a mock on this machine.
pub async fn mock_clock(context: &Context, client: &TenantClient) -> Option<Clock> {
    let tenant_clock = TenantClock::unread(context, Some(client.tenant_id().ok()?)).read().await;
    tenant_clock.mock.as_ref()?;
    Some(tenant_clock.clock())
}

/// The time now, by [`mock_clock`] if there is one.
pub async fn tenant_time(context: &Context, client: &TenantClient) -> Timestamp {
    mock_clock(context, client).await.unwrap_or_default().now()
}

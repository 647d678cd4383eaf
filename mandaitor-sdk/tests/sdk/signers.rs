//! Signers that fail or stall, and keys that change under a running client.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use mandaitor_mock_server::MockTenant;
use mandaitor_sdk::*;

use crate::support::*;

#[derive(Clone, Copy)]
enum Trouble {
    Throttled,
    Broken,
    Stalls,
}

/// Has its trouble so many times, and then signs.
struct Kms {
    key: AgentKey,
    trouble: Trouble,
    times: AtomicU32,
}

impl Signer for Kms {
    fn sign<'a>(&'a self, message: &'a [u8]) -> SignFuture<'a> {
        let times = self.times.load(Ordering::Relaxed);
        if times == 0 {
            return self.key.sign(message);
        }
        self.times.store(times - 1, Ordering::Relaxed);
        Box::pin(async {
            match self.trouble {
                Trouble::Throttled => Err(TransientSignerError::new("slow down").into()),
                Trouble::Broken => Err("no such key".into()),
                Trouble::Stalls => std::future::pending().await,
            }
        })
    }
}

fn agent_with(mock: &MockTenant, trouble: Trouble, times: u32) -> AgentClientBuilder {
    let agent = mock.fixture().agent.as_ref().unwrap();
    let kms =
        Kms { key: AgentKey::parse(&agent.private_key).unwrap(), trouble, times: times.into() };
    AgentClient::builder(AgentCredentials::new(&agent.did, &agent.key_id, kms))
        .connection(mock.connection())
}

#[tokio::test]
async fn a_throttled_signer_is_asked_again() {
    let (_server, mock) = skipping_mock();
    let agent = agent_with(&mock, Trouble::Throttled, 1).build().unwrap();
    assert!(agent.execute(&release(RELEASED_AT_ONCE)).await.unwrap().receipt().is_some());
}

#[tokio::test]
async fn any_other_failure_of_the_signer_ends_the_call() {
    let (_server, mock) = skipping_mock();
    let agent = agent_with(&mock, Trouble::Broken, 1).build().unwrap();
    let error = agent.execute(&release(RELEASED_AT_ONCE)).await.unwrap_err();
    assert_eq!(error.next_step(), NextStep::TellAPerson);
    assert!(!error.may_have_been_taken());
}

/// Nothing goes over the network, so Tokio's paused clock can run out the timeouts.
#[tokio::test(start_paused = true)]
async fn a_stalled_signer_is_named_whichever_timeout_ends_the_wait() {
    let (_server, mock) = skipping_mock();
    for wait in [Wait::default(), Wait::default().timeout(Duration::from_secs(2))] {
        let agent = agent_with(&mock, Trouble::Stalls, u32::MAX).build().unwrap();
        let error = agent.execute_with(&release(RELEASED_AT_ONCE), &wait).await.unwrap_err();
        assert_eq!(error.to_string(), "the agent's signer could not sign");
        assert_eq!(error.next_step(), NextStep::Retry { at: None });
    }
}

#[tokio::test]
async fn a_key_is_rotated_under_a_running_client_which_keeps_its_open_intents() {
    let (_server, mock) = skipping_mock();
    let agent = mock.agent();
    let waiting = agent.execute(&release(NEEDS_APPROVAL)).await.unwrap();

    let key = AgentKey::generate().unwrap();
    let registered = mock.fixture().agent.as_ref().unwrap();
    let rotated = mock.admin().rotate_agent_key(&registered.agent_id, &key.public_jwk()).await;
    let refused = agent.execute(&release(NEEDS_APPROVAL)).await.unwrap_err();
    assert_eq!(refused.code(), Some(&model::ErrorCode::InvalidClient));

    agent.clone().rotate_key(&rotated.unwrap().key_id.unwrap(), key);
    let resumed = agent.execute(&release(NEEDS_APPROVAL)).await.unwrap();
    assert_eq!(resumed.execution(), waiting.execution());
}

//! Helpers that the mock's tests share: a running mock with its clients, and functions that turn
//! executions and errors into short strings to compare.

use std::ops::Deref;
use std::time::Duration;

use mandaitor_mock_server::*;
use mandaitor_sdk::internal::http_client;
use mandaitor_sdk::model::*;
use mandaitor_sdk::{AgentClient, Connection, Error, RetryPolicy, TenantClient};
use reqwest::{Method, RequestBuilder};
use serde_json::Value;

pub const MINUTE: Duration = Duration::from_secs(60);
pub const HOUR: Duration = Duration::from_secs(3600);

/// A mock and an agent's client that does not retry, so that the test sees every refusal.
pub struct Rig {
    pub server: MockServer,
    pub agent: AgentClient,
}

impl Deref for Rig {
    type Target = MockTenant;

    fn deref(&self) -> &MockTenant {
        &self.server
    }
}

impl Rig {
    pub fn new() -> Self {
        Self::on(MockServer::builder().start().unwrap())
    }

    pub fn on(server: MockServer) -> Self {
        Self {
            agent: server.agent_builder().connection(impatient(&server)).build().unwrap(),
            server,
        }
    }

    pub fn person(&self, person: &SignedIn) -> TenantClient {
        TenantClient::new(impatient(self), self.client_for(person).credential().clone())
    }

    pub fn mandate_id(&self) -> &MandateId {
        self.fixture().mandate_id.as_ref().unwrap()
    }

    pub fn agent_ids(&self) -> &FixtureAgent {
        self.fixture().agent.as_ref().unwrap()
    }

    /// Returns a mandate for plant 3000, which the fixture's mandate does not cover.
    pub fn terms(&self) -> NewMandate {
        NewMandate::release(&self.fixture().approver.subject_id, &self.agent_ids().did, &["3000"])
    }

    /// Puts requisition 3 in plant 3000.
    pub fn third_plant(&self, amount: Money) {
        self.edit_requisition(
            "3",
            RequisitionEdit {
                plant: Some("3000".into()),
                amount: Some(amount),
                ..Default::default()
            },
        )
        .unwrap();
    }

    pub async fn grant(&self, mandate: NewMandate) -> MandateId {
        self.admin().create_mandate(&mandate).await.unwrap().mandate_id
    }

    pub async fn ask(&self, number: &str) -> Execution {
        self.agent.request_execution(&ToolRequest::release(number)).await.unwrap().execution
    }

    pub async fn read(&self, execution: &Execution) -> TenantExecution {
        self.admin().execution(&execution.execution_id).await.unwrap()
    }

    /// Returns the execution's present state and reason, such as `DENIED RECORD_CHANGED`.
    pub async fn standing(&self, execution: &Execution) -> String {
        standing(&self.read(execution).await.execution)
    }

    pub async fn outcome(&self, number: &str) -> String {
        self.standing(&self.ask(number).await).await
    }

    pub async fn approve(&self, execution: &Execution) -> Result<Execution, Error> {
        self.person(&self.fixture().approver)
            .decide(&execution.execution_id, &as_shown(execution))
            .await
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.server.address())
    }

    pub fn http(&self, method: Method, path: &str) -> RequestBuilder {
        let connection = self.connection();
        http_client(&connection, connection.base_url().url())
            .unwrap()
            .request(method, self.url(path))
    }
}

/// Returns a connection to the mock that never retries.
pub fn impatient(mock: &MockTenant) -> Connection {
    mock.connection().retry(RetryPolicy::retries(0))
}

pub fn standing(execution: &Execution) -> String {
    format!("{} {}", execution.state, execution.state_reason)
}

/// Returns a decision that approves the execution with the digest and consent id that it shows.
pub fn as_shown(execution: &Execution) -> ApprovalDecision {
    let approval = execution.approval.as_ref().unwrap();
    ApprovalDecision::approve(&approval.digest).consent_id(&approval.consent_id)
}

pub fn eur(value: &str) -> Money {
    Money::new("EUR", value).unwrap()
}

/// Returns the status and code of an API error, such as `409 DIGEST_MISMATCH`.
pub fn refusal<T: std::fmt::Debug>(result: Result<T, Error>) -> String {
    let error = result.unwrap_err();
    let api = error.api().unwrap_or_else(|| panic!("{error}"));
    format!("{} {}", api.status, api.code.as_ref().unwrap())
}

/// Returns the status and code of a 409 error, and the state and reason of the execution that the
/// error must carry.
pub fn conflict<T: std::fmt::Debug>(result: Result<T, Error>) -> (String, String) {
    let carried =
        standing(result.as_ref().unwrap_err().execution().expect("a 409 carries the execution"));
    (refusal(result), carried)
}

pub async fn send(request: RequestBuilder) -> (u16, Value) {
    let response = request.send().await.unwrap();
    (
        response.status().as_u16(),
        serde_json::from_slice(&response.bytes().await.unwrap()).unwrap_or_default(),
    )
}

/// Checks that each event has the right hash, and names the hash of the event before it.
pub fn assert_unbroken(events: &[Event]) {
    let mut previous = Some(String::new());
    for event in events {
        let mut unhashed = event.clone();
        unhashed.event_hash = None;
        let unhashed = serde_json::json!(unhashed);
        assert_eq!(event.previous_hash, previous);
        assert_eq!(event.event_hash, Some(mandaitor_sdk::digest::of_json(&unhashed)));
        previous.clone_from(&event.event_hash);
    }
}

//! Defines [`TenantClient`], and the helpers with which the other files of this module send
//! requests.

use std::fmt;
use std::sync::Arc;

use reqwest::Method;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Credential;
use super::gate_state::GateState;
use super::throttle::Throttle;
use crate::model::{Limited, Page};
use crate::transport::{Response, Transport};
use crate::{ConfigError, Connection, Result};

/// The largest `limit` that most of the API's lists accept.
pub(super) const MAX_PAGE_SIZE: usize = 200;

/// The client with which a person or an API key approves requests, manages agents and mandates, and
/// reads the audit trail.
///
/// Make one with [`from_env`](Self::from_env) or [`new`](Self::new). An approver starts with
/// [`pending_consents`](Self::pending_consents) and [`decide`](Self::decide), and an administrator
/// with [`register_agent`](Self::register_agent) and [`create_mandate`](Self::create_mandate). A
/// method that "needs" a name such as `mandates:read` needs a credential with that scope.
///
/// # Errors
///
/// The client checks that its credential belongs to the tenant that it names. Once that is known to
/// be untrue, each call fails with [`ConfigError::WrongTenant`]. If the check cannot be made, calls
/// go ahead; see [`confirm_tenant`](Self::confirm_tenant).
///
/// A change that gets no response is not sent again, because it has no idempotency key. Its error
/// says that it [may have been accepted](crate::Error::may_have_been_taken), so check before you
/// repeat it.
///
/// If the API accepts a change but its response cannot be parsed, the client reads the object
/// again. The call succeeds if the object shows the change. Otherwise it fails, and that error too
/// says that the change may have been accepted.
///
/// # Example
///
/// Register an agent, and let it release the requisitions of plant 2000 up to EUR 500:
///
/// ```
/// use mandaitor_sdk::AgentKey;
/// use mandaitor_sdk::model::{Money, NewMandate};
///
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let mock = mandaitor_mock_server::MockServer::start().await?;
/// # let (admin, approver) = (mock.admin(), &mock.fixture().approver.subject_id);
/// let key = AgentKey::generate()?;
/// let agent = admin.register_agent("Buyer", &key.public_jwk()).await?;
/// let did = agent.did.ok_or("the API named no DID")?;
/// let terms = NewMandate::release(approver, &did, &["2000"]).max_amount(&Money::new("EUR", "500")?);
/// let mandate = admin.create_mandate(&terms).await?;
/// admin.bind_agent(&agent.agent_id, &mandate.mandate_id).await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct TenantClient {
    pub(super) transport: Arc<Transport>,
    credential: Credential,
    tenant_id: Option<String>,
    pub(super) gate: Arc<GateState>,
    pub(super) mandate_creations: Arc<Throttle>,
    pub(super) mandate_changes: Arc<Throttle>,
}

impl TenantClient {
    /// Creates a client that calls the API with `credential`. Nothing is sent yet.
    ///
    /// If the credential names no tenant, name one with [`in_tenant`](Self::in_tenant).
    pub fn new(connection: Connection, credential: Credential) -> Self {
        Self {
            transport: Arc::new(Transport::new(connection)),
            tenant_id: credential.tenant_id.clone(),
            credential,
            gate: Arc::default(),
            // These are the limits that Mandaitor has published.
            mandate_creations: Arc::new(Throttle::per_second(5)),
            mandate_changes: Arc::new(Throttle::per_second(10)),
        }
    }

    /// Names the tenant to act on. Calls fail if the credential turns out to belong to another.
    pub fn in_tenant(self, tenant_id: impl Into<String>) -> Self {
        Self { tenant_id: Some(tenant_id.into()), gate: Arc::default(), ..self }
    }

    /// Returns the tenant that this client names: the one given to [`in_tenant`](Self::in_tenant),
    /// or else the credential's.
    ///
    /// Fails with [`ConfigError::MissingTenant`] if there is neither.
    pub fn tenant_id(&self) -> Result<&str, ConfigError> {
        self.tenant_id.as_deref().ok_or(ConfigError::MissingTenant)
    }

    /// Returns the credential that this client calls with.
    pub fn credential(&self) -> &Credential {
        &self.credential
    }

    /// Calls a route that has no method of its own here, and returns the response's JSON, or `null`
    /// if the body is empty.
    ///
    /// `path` is relative to the base URL, and may have a query.
    pub async fn raw(&self, method: Method, path: &str, body: Option<&Value>) -> Result<Value> {
        self.send(&self.transport.raw_call(method, path, body)?).await?.json_or_null()
    }

    /// Returns the time by the service's clock, once a response has had a `Date` header.
    pub(crate) fn service_time(&self) -> Option<jiff::Timestamp> {
        self.transport.service_time()
    }

    pub(super) async fn get<T: DeserializeOwned>(&self, path: &[&str]) -> Result<T> {
        self.send(&self.transport.call(Method::GET, path)?).await?.json()
    }

    pub(super) async fn send_json(
        &self,
        method: Method,
        path: &[&str],
        body: &impl Serialize,
    ) -> Result<Response> {
        self.send(&self.transport.call(method, path)?.json(body)?).await
    }

    pub(super) async fn post(&self, path: &[&str], body: &impl Serialize) -> Result<Response> {
        self.send_json(Method::POST, path, body).await
    }

    /// Fetches one page of a list. The response is returned too, for building an error about the
    /// page.
    pub(super) async fn get_page<T: DeserializeOwned>(
        &self,
        path: &[&str],
        query: &[(&str, &str)],
    ) -> Result<(Page<T>, Response)> {
        let mut call = self.transport.call(Method::GET, path)?;
        call.url.query_pairs_mut().extend_pairs(query);
        let response = self.send(&call).await?;
        Ok((response.json()?, response))
    }

    /// Fetches as many items as the API allows from a list that has no cursor.
    pub(super) async fn get_limited<T: DeserializeOwned>(
        &self,
        path: &[&str],
        filter: Option<(&str, &str)>,
    ) -> Result<Limited<T>> {
        let limit = MAX_PAGE_SIZE.to_string();
        let mut query = vec![("limit", limit.as_str())];
        query.extend(filter);
        let (Page { items, next_cursor, .. }, _) = self.get_page(path, &query).await?;
        Ok(Limited { may_be_cut: items.len() >= MAX_PAGE_SIZE || next_cursor.is_some(), items })
    }
}

impl fmt::Debug for TenantClient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TenantClient")
            .field("tenant_id", &self.tenant_id)
            .field("connection", &self.transport.connection)
            .finish_non_exhaustive()
    }
}

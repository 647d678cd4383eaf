use std::fmt;
use std::sync::Arc;

use reqwest::Method;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Credential;
use super::gate_state::GateState;
use super::pace::Pace;
use crate::model::{Limited, Page};
use crate::transport::{Response, Transport};
use crate::{ConfigError, Connection, Result};

/// The most that a list gives at once.
pub(super) const MAX_LIMIT: usize = 200;

/// The API for a person or an API key.
///
/// It acts only on the tenant that it names. If its credential belongs to another, each call fails
/// with [`ConfigError::WrongTenant`]; see [`confirm_tenant`](Self::confirm_tenant).
///
/// A change that gets no answer is not sent again, because it has no idempotency key. Its error
/// says that it [may have been taken](crate::Error::may_have_been_taken). If the API accepts a
/// change with a body that cannot be read, the object is read back: the call succeeds if that shows
/// the change, and has such an error otherwise.
///
/// Make one with [`from_env`](Self::from_env) or [`new`](Self::new). An approver starts with
/// [`pending_consents`](Self::pending_consents) and [`decide`](Self::decide), and an administrator
/// with [`register_agent`](Self::register_agent) and [`create_mandate`](Self::create_mandate).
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
    pub(super) mandate_creations: Arc<Pace>,
    pub(super) mandate_changes: Arc<Pace>,
}

impl TenantClient {
    /// A client for `credential`. Nothing is sent yet.
    pub fn new(connection: Connection, credential: Credential) -> Self {
        Self {
            transport: Arc::new(Transport::new(connection)),
            tenant_id: credential.tenant_id.clone(),
            credential,
            gate: Arc::default(),
            // These are the limits that Mandaitor has published.
            mandate_creations: Arc::new(Pace::per_second(5)),
            mandate_changes: Arc::new(Pace::per_second(10)),
        }
    }

    /// Names the tenant to act on, which must be the credential's own.
    pub fn in_tenant(self, tenant_id: impl Into<String>) -> Self {
        Self { tenant_id: Some(tenant_id.into()), gate: Arc::default(), ..self }
    }

    /// The tenant that this client names: the one given to [`in_tenant`](Self::in_tenant), or else
    /// the credential's.
    pub fn tenant_id(&self) -> Result<&str, ConfigError> {
        self.tenant_id.as_deref().ok_or(ConfigError::MissingTenant)
    }

    /// The credential that this client calls with.
    pub fn credential(&self) -> &Credential {
        &self.credential
    }

    /// Calls any path under the base URL, with an optional query. An empty answer is `null`.
    pub async fn raw(&self, method: Method, path: &str, body: Option<&Value>) -> Result<Value> {
        self.send(&self.transport.raw_call(method, path, body)?).await?.json_or_null()
    }

    /// The service's time, once it has answered with a `Date`.
    pub(crate) fn service_time(&self) -> Option<jiff::Timestamp> {
        self.transport.service_time()
    }

    pub(super) async fn get<T: DeserializeOwned>(&self, path: &[&str]) -> Result<T> {
        self.send(&self.transport.call(Method::GET, path)?).await?.json()
    }

    pub(super) async fn change(
        &self,
        method: Method,
        path: &[&str],
        body: &impl Serialize,
    ) -> Result<Response> {
        self.send(&self.transport.call(method, path)?.json(body)?).await
    }

    pub(super) async fn post(&self, path: &[&str], body: &impl Serialize) -> Result<Response> {
        self.change(Method::POST, path, body).await
    }

    pub(super) async fn page<T: DeserializeOwned>(
        &self,
        path: &[&str],
        query: &[(&str, &str)],
    ) -> Result<(Page<T>, Response)> {
        let mut call = self.transport.call(Method::GET, path)?;
        call.url.query_pairs_mut().extend_pairs(query);
        let response = self.send(&call).await?;
        Ok((response.json()?, response))
    }

    /// Asks a list that has no cursor for as much as it gives.
    pub(super) async fn limited<T: DeserializeOwned>(
        &self,
        path: &[&str],
        filter: Option<(&str, &str)>,
    ) -> Result<Limited<T>> {
        let limit = MAX_LIMIT.to_string();
        let query = Vec::from_iter([("limit", limit.as_str())].into_iter().chain(filter));
        let (Page { items, next_cursor, .. }, _) = self.page(path, &query).await?;
        Ok(Limited { may_be_cut: items.len() >= MAX_LIMIT || next_cursor.is_some(), items })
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

//! [`AgentClient`], its builder, and the API calls that do not use the journal. The methods that do
//! use it are in `execute`, `many`, `health` and `deliveries`.

use std::fmt;
use std::sync::Arc;

use reqwest::{Method, StatusCode};
use serde::Deserialize;
use serde_json::Value;

use super::session::Session;
use super::signer::RegisteredKey;
use super::{AgentCredentials, SessionInfo, Signer};
use crate::journal::{Intent, TwoClockTime};
use crate::model::{
    Authorization, Execution, KeyId, Page, Question, Tool, ToolRequest, request_body,
};
use crate::receipt::ReceiptVerifierBuilder;
use crate::sync::lock;
use crate::transport::{Call, CallEffect, Deadline, Response, Transport};
use crate::wait::{ExecutionSource, read_once, wait_for_execution};
use crate::{
    Clock, Connection, Error, ErrorKind, Journal, ReceiptError, ReceiptVerifier, Result, Wait,
};

/// A client of the execution API for one agent. The client opens and renews the agent's session
/// automatically, and its clones share that session.
///
/// Create one with [`from_env`](Self::from_env) or [`builder`](Self::builder), and call
/// [`execute`](Self::execute). If the outcome is not final, [`resume`](Self::resume) it later.
///
/// ```
/// use mandaitor_sdk::model::{AgentDid, KeyId};
/// use mandaitor_sdk::{AgentClient, AgentCredentials, AgentKey, Journal, Outcome, ToolRequest};
///
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let mock = mandaitor_mock_server::MockServer::start().await?;
/// # let registered = mock.fixture().agent.clone().unwrap();
/// # let (did, key_id, pem) = (&registered.did, &registered.key_id, registered.private_key);
/// # let (connection, folder) = (mock.connection(), tempfile::tempdir()?);
/// let key = AgentKey::parse(&pem)?;
/// let credentials = AgentCredentials::new(&AgentDid::new(did), &KeyId::new(key_id), key);
/// let agent = AgentClient::builder(credentials)
///     .connection(connection)
///     .journal(Journal::new(folder.path()))
///     .build()?;
///
/// let outcome = agent.execute(&ToolRequest::release("10000124")).await?;
/// assert!(matches!(outcome, Outcome::AwaitingApproval(_)));
/// let later = agent.resume(&outcome.execution().execution_id).await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct AgentClient(pub(super) Arc<ClientState>);

/// What all clones of an [`AgentClient`] share.
pub(super) struct ClientState {
    pub transport: Transport,
    pub session: Session,
    pub verifier: ReceiptVerifier,
    pub journal: Journal,
    /// False if no journal was configured, so that `journal` is the default one in memory.
    pub has_explicit_journal: bool,
}

/// Configures an [`AgentClient`].
#[derive(Clone, Debug)]
pub struct AgentClientBuilder {
    credentials: AgentCredentials,
    connection: Connection,
    token_audience: Option<String>,
    mandate_ids: Vec<String>,
    verifier: Option<ReceiptVerifier>,
    /// Configures the default verifier, which is built last so that it uses the client's
    /// connection.
    pub(crate) trust: ReceiptVerifierBuilder,
    journal: Option<Journal>,
}

/// The API's response to [`AgentClient::request_execution`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Requested {
    /// The execution in its current state. Its receipt, if any, has not been verified.
    pub execution: Execution,
    /// True if the API already knew the idempotency key, and returned the existing execution.
    pub replayed: bool,
}

impl AgentClientBuilder {
    /// Sets where the API is and how to reach it. The default is the hosted service.
    pub fn connection(mut self, connection: Connection) -> Self {
        self.connection = connection;
        self
    }

    /// Sets the audience (`aud`) of the client assertion. The default is the token endpoint's URL.
    pub fn token_audience(mut self, audience: impl Into<String>) -> Self {
        self.token_audience = Some(audience.into());
        self
    }

    /// Sets the mandates to open sessions for. The default is all that the agent is bound to.
    pub fn mandate_ids(mut self, ids: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.mandate_ids = ids.into_iter().map(Into::into).collect();
        self
    }

    /// Sets the verifier for receipts. The default verifier trusts the issuer at the base URL.
    pub fn verifier(mut self, verifier: ReceiptVerifier) -> Self {
        self.verifier = Some(verifier);
        self
    }

    /// Sets the journal in which [`AgentClient::execute`] records its requests.
    ///
    /// Unless a journal is set here or by [`Settings`](crate::Settings), the client has its own
    /// [`Journal::memory`], which is lost when the process ends.
    pub fn journal(mut self, journal: Journal) -> Self {
        self.journal = Some(journal);
        self
    }

    /// Builds the client, without calling the API.
    ///
    /// Fails if the default verifier cannot be built, or the key for DPoP proofs cannot be
    /// generated.
    pub fn build(self) -> Result<AgentClient> {
        let verifier = match self.verifier {
            Some(verifier) => verifier,
            None => self.trust.connection(self.connection.clone()).build()?,
        };
        Ok(AgentClient(Arc::new(ClientState {
            transport: Transport::new(self.connection),
            session: Session::new(self.credentials, self.token_audience, self.mandate_ids)?,
            verifier,
            has_explicit_journal: self.journal.is_some(),
            journal: self.journal.unwrap_or_else(Journal::memory),
        })))
    }
}

impl AgentClient {
    /// Returns a builder for a client that authenticates with `credentials`.
    pub fn builder(credentials: AgentCredentials) -> AgentClientBuilder {
        AgentClientBuilder {
            credentials,
            connection: Connection::default(),
            token_audience: None,
            mandate_ids: Vec::new(),
            verifier: None,
            trust: ReceiptVerifier::builder(),
            journal: None,
        }
    }

    /// Returns the agent's DID.
    pub fn did(&self) -> &str {
        &self.0.session.did
    }

    /// Returns the verifier that checks this client's receipts.
    pub fn verifier(&self) -> &ReceiptVerifier {
        &self.0.verifier
    }

    /// Returns the journal in which this client records its requests.
    pub fn journal(&self) -> &Journal {
        &self.0.journal
    }

    /// Switches this client and all its clones to another registered key.
    ///
    /// The key is used from the next session on. Calls in progress continue, and the open session
    /// stays in use for as long as the API accepts it.
    pub fn rotate_key(&self, key_id: &KeyId, signer: impl Signer) {
        *lock(&self.0.session.key) = RegisteredKey { id: key_id.into(), signer: Arc::new(signer) };
    }

    /// Sets a callback that this client and all its clones call when the API refuses the agent's
    /// key.
    ///
    /// If `reload` returns a key, the client switches to that key and tries once more. This lets a
    /// long-running program pick up a rotated key without a restart.
    pub fn on_refused_key<S: Signer>(
        &self,
        reload: impl Fn() -> Option<(KeyId, S)> + Send + Sync + 'static,
    ) {
        *lock(&self.0.session.reload_key) = Some(Arc::new(move || {
            let (key_id, signer) = reload()?;
            Some(RegisteredKey { id: (&key_id).into(), signer: Arc::new(signer) })
        }));
    }

    /// Returns information about the agent's session, and first opens one if none is open.
    ///
    /// Other methods open a session when they need one, so calling this is optional. Fails if the
    /// API cannot be reached or refuses the agent's credentials.
    pub async fn session(&self) -> Result<SessionInfo> {
        let deadline = Deadline::new(self.clock(), None);
        Ok(self.0.session.token(&self.0.transport, &deadline).await?.info.clone())
    }

    /// Sends exactly this request under its idempotency key, and returns the API's response.
    ///
    /// This method does not wait for the execution, verify its receipt or use the journal. Most
    /// callers want [`execute`](Self::execute), which does all three.
    #[tracing::instrument(skip_all, fields(tool = request.tool()))]
    pub async fn request_execution(&self, request: &ToolRequest) -> Result<Requested> {
        validate_request(request)?;
        let call = self.request_call(&Deadline::new(self.clock(), None))?;
        let response = self.send(&call.json(&request_body(request))?).await;
        let requested = response.and_then(|response| parse_requested(&response));
        requested.map_err(|error| error.with_request(request))
    }

    /// Reads one of this agent's executions, without verifying its receipt.
    pub async fn get_execution(&self, execution_id: &str) -> Result<Execution> {
        read_once(self, execution_id, &Deadline::new(self.clock(), None)).await
    }

    /// Polls an execution until `wait` is satisfied, without verifying its receipt.
    ///
    /// Polling continues through 429s, 503s and lost responses. When the deadline passes, the error
    /// is [`ErrorKind::Timeout`] and carries the last execution that was read.
    pub async fn wait_for_execution(&self, execution_id: &str, wait: &Wait) -> Result<Execution> {
        wait_for_execution(self, execution_id, wait).await
    }

    /// Lists the registered tools, and whether each is available.
    pub async fn tools(&self) -> Result<Vec<Tool>> {
        let call = self.0.transport.call(Method::GET, &["tools"])?;
        Ok(self.send(&call).await?.json::<Page<Tool>>()?.items)
    }

    /// Asks whether the agent may act with its own credentials. Nothing is written.
    pub async fn authorize(&self, question: &Question) -> Result<Authorization> {
        let call = self.0.transport.call(Method::POST, &["mcp", "authorize"])?.json(question)?;
        self.send(&Call { effect: CallEffect::Read, ..call }).await?.json()
    }

    /// Calls any path under the base URL with the agent's session, and returns the JSON response.
    ///
    /// `path` may include a query. An empty response body is returned as `null`.
    pub async fn raw(&self, method: Method, path: &str, body: Option<&Value>) -> Result<Value> {
        let call = self.0.transport.raw_call(method, path, body)?;
        self.send(&call).await?.json_or_null()
    }

    /// Returns the canonical base URL, by which the journal identifies the service.
    pub(crate) fn base_url(&self) -> String {
        self.0.transport.connection.base_url().canonical()
    }

    /// Returns the intent that `request` belongs to. The journal is not read, so it has no
    /// attempts.
    pub(crate) fn intent_of(&self, request: &ToolRequest) -> Intent {
        Intent::new(&self.base_url(), self.did(), request)
    }

    /// Returns the current time by this machine's clock and, if known, by the service's.
    pub(super) fn now(&self) -> TwoClockTime {
        TwoClockTime { local: self.clock().now(), service: self.0.transport.service_time() }
    }

    /// Returns the call `POST /executions`, still without a body.
    pub(super) fn request_call(&self, deadline: &Deadline) -> Result<Call> {
        let call = self.0.transport.call(Method::POST, &["executions"])?;
        Ok(Call { effect: CallEffect::KeyedChange, deadline: deadline.clone(), ..call })
    }

    async fn send(&self, call: &Call) -> Result<Response> {
        self.0.transport.send(call, &self.0.session).await
    }
}

impl ExecutionSource for AgentClient {
    fn read_call(&self, execution_id: &str) -> Result<Call> {
        self.0.transport.call(Method::GET, &["executions", execution_id])
    }

    async fn send_read(&self, call: &Call) -> Result<Execution> {
        parse_execution(&self.send(call).await?)
    }

    fn clock(&self) -> &Clock {
        self.0.transport.clock()
    }
}

/// Checks what can be checked of a request without knowing its tool.
pub(super) fn validate_request(request: &ToolRequest) -> Result<()> {
    let problems = request.problems_outside_arguments();
    if problems.is_empty() { Ok(()) } else { Err(ErrorKind::InvalidRequest(problems).into()) }
}

/// Parses a successful response to `POST /executions`. If the body is unreadable, the API may still
/// have accepted the request, and the error says so.
pub(super) fn parse_requested(response: &Response) -> Result<Requested> {
    let execution = parse_execution(response).map_err(|error| error.with_maybe_accepted(true))?;
    Ok(Requested { execution, replayed: response.status == StatusCode::OK })
}

/// Parses the execution in a response.
///
/// A `result` that cannot be parsed, for example because it repeats a JSON key, cannot be checked
/// against a receipt. That is reported as a malformed receipt, with the rest of the execution
/// attached, so that the caller still learns which execution it is.
fn parse_execution(response: &Response) -> Result<Execution> {
    let error = match response.json() {
        Ok(execution) => return Ok(execution),
        Err(error) => error,
    };
    let receipt_error = match error.kind() {
        ErrorKind::Unreadable { problem, .. } if problem.path.starts_with("result") => {
            ReceiptError::Malformed(problem.to_string())
        }
        _ => return Err(error),
    };
    let mut object = response.json::<serde_json::Map<_, _>>().unwrap_or_default();
    object.remove("result");
    match Execution::deserialize(object) {
        Ok(execution) => Err(Error::from(receipt_error).with_execution(execution)),
        Err(_) => Err(error),
    }
}

impl fmt::Debug for AgentClient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AgentClient")
            .field("did", &self.did())
            .field("connection", &self.0.transport.connection)
            .finish_non_exhaustive()
    }
}

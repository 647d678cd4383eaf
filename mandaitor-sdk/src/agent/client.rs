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

/// The execution API for one agent. It opens and renews the agent's session itself.
///
/// Make one with [`from_env`](Self::from_env) or [`builder`](Self::builder), and call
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

pub(super) struct ClientState {
    pub transport: Transport,
    pub session: Session,
    pub verifier: ReceiptVerifier,
    pub journal: Journal,
    /// False for the journal in memory that a client has by default.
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
    /// Whom the default verifier trusts. It is built last, on the client's own connection.
    pub(crate) trust: ReceiptVerifierBuilder,
    journal: Option<Journal>,
}

/// The answer to [`AgentClient::request_execution`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Requested {
    /// The execution as it is now. Its receipt, if any, has not been verified.
    pub execution: Execution,
    /// The key had already named this request.
    pub replayed: bool,
}

impl AgentClientBuilder {
    /// Where the API is and how to reach it; the hosted service by default.
    pub fn connection(mut self, connection: Connection) -> Self {
        self.connection = connection;
        self
    }

    /// The audience of the client assertion; the token URL by default.
    pub fn token_audience(mut self, audience: impl Into<String>) -> Self {
        self.token_audience = Some(audience.into());
        self
    }

    /// The mandates to open sessions for; by default, all that the agent is bound to.
    pub fn mandate_ids(mut self, ids: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.mandate_ids = ids.into_iter().map(Into::into).collect();
        self
    }

    /// What checks receipts; by default, one that trusts the issuer at the base URL.
    pub fn verifier(mut self, verifier: ReceiptVerifier) -> Self {
        self.verifier = Some(verifier);
        self
    }

    /// Where [`AgentClient::execute`] remembers its intents. Unless it is set here or by
    /// [`Settings`](crate::Settings), the client has a [`Journal::memory`] of its own.
    pub fn journal(mut self, journal: Journal) -> Self {
        self.journal = Some(journal);
        self
    }

    /// The client. Nothing is sent yet.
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
    /// Starts to configure a client.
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

    /// The agent's DID.
    pub fn did(&self) -> &str {
        &self.0.session.did
    }

    /// What checks its receipts.
    pub fn verifier(&self) -> &ReceiptVerifier {
        &self.0.verifier
    }

    /// Where it remembers its intents.
    pub fn journal(&self) -> &Journal {
        &self.0.journal
    }

    /// Signs with another registered key from the next session on, in every clone of this client.
    /// Calls under way go on, and the open session is used for as long as the API takes it.
    pub fn rotate_key(&self, key_id: &KeyId, signer: impl Signer) {
        *lock(&self.0.session.key) = RegisteredKey { id: key_id.into(), signer: Arc::new(signer) };
    }

    /// Calls `reload` whenever the API refuses the agent's key, in every clone of this client. If it
    /// gives a key, the client signs with that one from then on, and tries once more. A program that
    /// runs for long can so take up a rotated key without a restart.
    pub fn on_refused_key<S: Signer>(
        &self,
        reload: impl Fn() -> Option<(KeyId, S)> + Send + Sync + 'static,
    ) {
        *lock(&self.0.session.reload_key) = Some(Arc::new(move || {
            let (key_id, signer) = reload()?;
            Some(RegisteredKey { id: (&key_id).into(), signer: Arc::new(signer) })
        }));
    }

    /// Opens a session now, unless one is open. Every other call does so by itself.
    pub async fn session(&self) -> Result<SessionInfo> {
        let deadline = Deadline::new(self.clock(), None);
        Ok(self.0.session.token(&self.0.transport, &deadline).await?.info.clone())
    }

    /// Sends exactly this request, under its key, and returns the first response. It neither
    /// waits, verifies nor uses the journal; [`execute`](Self::execute) does all three.
    #[tracing::instrument(skip_all, fields(tool = request.tool()))]
    pub async fn request_execution(&self, request: &ToolRequest) -> Result<Requested> {
        validate_request(request)?;
        let call = self.request_call(&Deadline::new(self.clock(), None))?;
        let response = self.send(&call.json(&request_body(request))?).await;
        response
            .and_then(|response| parse_requested(&response))
            .map_err(|error| error.about_request(request))
    }

    /// Reads one of this agent's executions, without verifying its receipt.
    pub async fn get_execution(&self, execution_id: &str) -> Result<Execution> {
        read_once(self, execution_id, &Deadline::new(self.clock(), None)).await
    }

    /// Reads an execution until `wait` is satisfied, without verifying its receipt.
    ///
    /// It keeps waiting through 429s, 503s and lost answers. Past the deadline it returns
    /// [`ErrorKind::Timeout`] with the last execution that it read.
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

    /// Calls any path under the base URL, with an optional query. An empty answer is `null`.
    pub async fn raw(&self, method: Method, path: &str, body: Option<&Value>) -> Result<Value> {
        let call = self.0.transport.raw_call(method, path, body)?;
        self.send(&call).await?.json_or_null()
    }

    /// As the journal names the service.
    pub(crate) fn base_url(&self) -> String {
        self.0.transport.connection.base_url().canonical()
    }

    /// The intent of `request`, without its attempts.
    pub(crate) fn intent_of(&self, request: &ToolRequest) -> Intent {
        Intent::new(&self.base_url(), self.did(), request)
    }

    pub(super) fn now(&self) -> TwoClockTime {
        TwoClockTime { local: self.clock().now(), service: self.0.transport.service_time() }
    }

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

pub(super) fn validate_request(request: &ToolRequest) -> Result<()> {
    let problems = request.envelope_problems();
    if problems.is_empty() { Ok(()) } else { Err(ErrorKind::InvalidRequest(problems).into()) }
}

pub(super) fn parse_requested(response: &Response) -> Result<Requested> {
    let execution = parse_execution(response).map_err(|error| error.maybe_taken(true))?;
    Ok(Requested { execution, replayed: response.status == StatusCode::OK })
}

/// A result that repeats a key cannot be bound to a receipt. That is reported as a bad receipt
/// of a known execution, not as an unreadable response.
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

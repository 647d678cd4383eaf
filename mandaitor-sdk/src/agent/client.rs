use std::fmt;
use std::sync::Arc;
use std::time::Instant;

use reqwest::{Method, StatusCode};
use serde::Deserialize;
use serde_json::Value;

use super::session::Session;
use super::{AgentCredentials, Journal, SessionInfo};
use crate::model::{Authorization, Execution, Page, Question, Tool, ToolRequest};
use crate::transport::{Answer, Call, DEFAULT_DEADLINE, Transport};
use crate::wait::{Source, Waiting};
use crate::{
    Clock, Connection, Error, ErrorKind, ReceiptError, ReceiptVerifier, Result, Settings, Wait,
};

/// The execution API for one agent. It opens and renews the agent's session itself.
#[derive(Clone)]
pub struct AgentClient(pub(super) Arc<Inner>);

pub(super) struct Inner {
    pub transport: Transport,
    pub session: Session,
    pub verifier: ReceiptVerifier,
    pub journal: Option<Journal>,
}

/// Configures an [`AgentClient`].
#[derive(Clone, Debug)]
pub struct AgentClientBuilder {
    credentials: AgentCredentials,
    connection: Connection,
    token_audience: Option<String>,
    mandate_ids: Vec<String>,
    verifier: Option<ReceiptVerifier>,
    journal: Option<Journal>,
}

/// The answer to [`AgentClient::request_execution`].
#[derive(Clone, Debug)]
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

    /// Makes [`AgentClient::execute`] remember its intents across crashes and processes.
    pub fn journal(mut self, journal: Journal) -> Self {
        self.journal = Some(journal);
        self
    }

    /// The client. Nothing is sent yet.
    pub fn build(self) -> Result<AgentClient> {
        let verifier = match self.verifier {
            Some(verifier) => verifier,
            None => ReceiptVerifier::builder().connection(self.connection.clone()).build()?,
        };
        Ok(AgentClient(Arc::new(Inner {
            transport: Transport::new(self.connection),
            session: Session::new(self.credentials, self.token_audience, self.mandate_ids)?,
            verifier,
            journal: self.journal,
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
            journal: None,
        }
    }

    /// A client configured by the `MANDAITOR_*` variables; see [`Settings`].
    pub fn from_env() -> Result<Self> {
        Settings::from_env()?.agent()?.build()
    }

    /// The agent's DID.
    pub fn did(&self) -> &str {
        &self.0.session.credentials.did
    }

    /// What checks its receipts.
    pub fn verifier(&self) -> &ReceiptVerifier {
        &self.0.verifier
    }

    /// Opens a session now, unless one is open. Every other call does so by itself.
    pub async fn session(&self) -> Result<SessionInfo> {
        let deadline = self.clock().after(DEFAULT_DEADLINE);
        Ok(self.0.session.token(&self.0.transport, deadline).await?.info.clone())
    }

    /// Sends exactly this request, under its key, and returns the first answer. It neither
    /// waits, verifies nor uses the journal; [`execute`](Self::execute) does all three.
    pub async fn request_execution(&self, request: &ToolRequest) -> Result<Requested> {
        check(request)?;
        self.request_by(request, self.clock().after(DEFAULT_DEADLINE)).await
    }

    /// Reads one of this agent's executions, without verifying its receipt.
    pub async fn get_execution(&self, execution_id: &str) -> Result<Execution> {
        self.read_by(execution_id, self.clock().after(DEFAULT_DEADLINE)).await
    }

    /// Reads an execution until `wait` is satisfied, without verifying its receipt.
    ///
    /// It keeps waiting through 429s, 503s and lost answers. Past the deadline it returns
    /// [`ErrorKind::Timeout`] with the last execution that it read.
    pub async fn wait_for_execution(&self, execution_id: &str, wait: &Wait) -> Result<Execution> {
        Waiting::start(self, wait).for_execution(execution_id).await
    }

    /// The registered tools.
    pub async fn tools(&self) -> Result<Vec<Tool>> {
        let call = self.0.transport.call(Method::GET, &["tools"])?;
        Ok(self.send(&call).await?.json::<Page<Tool>>()?.items)
    }

    /// Asks whether the agent may act with its own credentials. Nothing is written.
    pub async fn authorize(&self, question: &Question) -> Result<Authorization> {
        let call = self.0.transport.call(Method::POST, &["mcp", "authorize"])?.json(question)?;
        self.send(&Call { changes: false, repeatable: true, ..call }).await?.json()
    }

    /// Calls any path under the base URL, with an optional query. An empty answer is `null`.
    pub async fn raw(&self, method: Method, path: &str, body: Option<&Value>) -> Result<Value> {
        self.0.transport.raw(method, path, body, &self.0.session).await
    }

    #[tracing::instrument(skip_all, fields(tool = request.tool()))]
    pub(super) async fn request_by(
        &self,
        request: &ToolRequest,
        deadline: Instant,
    ) -> Result<Requested> {
        let call = self.0.transport.call(Method::POST, &["executions"])?.json(&request.wire())?;
        let answered = self.send(&Call { repeatable: true, deadline, ..call }).await;
        let requested = answered.and_then(|answer| {
            let replayed = answer.status == StatusCode::OK;
            Ok(Requested { execution: execution_in(&answer)?, replayed })
        });
        requested.map_err(|error| error.with_key(request.key()))
    }

    async fn send(&self, call: &Call) -> Result<Answer> {
        self.0.transport.send(call, &self.0.session).await
    }
}

impl Source for AgentClient {
    async fn read_by(&self, execution_id: &str, deadline: Instant) -> Result<Execution> {
        let call = self.0.transport.call(Method::GET, &["executions", execution_id])?;
        let answer = self.send(&Call { deadline, ..call }).await?;
        let execution = execution_in(&answer)?;
        if execution.execution_id != execution_id {
            let mismatch = ReceiptError::NotAsRequested {
                what: "execution",
                requested: execution_id.to_owned(),
                found: execution.execution_id,
            };
            return Err(mismatch.into());
        }
        Ok(execution)
    }

    fn clock(&self) -> &Clock {
        self.0.transport.clock()
    }
}

pub(super) fn check(request: &ToolRequest) -> Result<()> {
    let problems = request.problems();
    if problems.is_empty() { Ok(()) } else { Err(ErrorKind::InvalidRequest(problems).into()) }
}

/// A result that repeats a key cannot be bound to a receipt. That is reported as a bad receipt
/// of a known execution, not as an unreadable answer.
fn execution_in(answer: &Answer) -> Result<Execution> {
    answer.json().map_err(|error| match error.kind() {
        ErrorKind::Unreadable { problem, .. } if problem.path.starts_with("result") => {
            let mut object = answer.json::<serde_json::Map<_, _>>().unwrap_or_default();
            object.remove("result");
            let ambiguous = ReceiptError::Malformed(problem.to_string());
            match Execution::deserialize(object) {
                Ok(rest) => Error::from(ambiguous).with_execution(Some(rest)),
                Err(_) => error,
            }
        }
        _ => error,
    })
}

impl fmt::Debug for AgentClient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AgentClient")
            .field("did", &self.did())
            .field("connection", &self.0.transport.connection)
            .finish_non_exhaustive()
    }
}

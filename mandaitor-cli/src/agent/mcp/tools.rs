//! What each of the tools does, as the agent.

use std::sync::Arc;
use std::time::Duration;

use mandaitor_sdk::internal::plain;
use mandaitor_sdk::model::{ErrorCode, KeyId};
use mandaitor_sdk::{AgentClient, Outcome, ToolRequest, Wait};
use rmcp::ErrorData;
use rmcp::model::{CallToolResult, JsonObject};
use serde_json::Value;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, timeout_at};

use super::LONGEST_WAIT;
use super::catalog::{Catalog, GET_EXECUTION, LIST_OPEN, Operation};
use super::reply::{OpenList, Reply};
use crate::agent::schema::PURPOSE;
use crate::args::Global;
use crate::config::Context;
use crate::mock::TenantClock;
use crate::ui::Out;

/// More would crowd a model's context.
const MOST_LISTED: usize = 50;
/// After this long, the tools that were last known will do.
const LONGEST_REFRESH: Duration = Duration::from_secs(5);

pub struct Tools {
    agent: AgentClient,
    clock: TenantClock,
    /// To read the settings again when the key has been rotated.
    global: Global,
    /// Fetched on first use, so that a host can start while the API is down.
    catalog: watch::Sender<Option<Arc<Catalog>>>,
    is_fixed: bool,
    pub changed: Notify,
}

impl Tools {
    pub fn new(
        agent: AgentClient,
        clock: TenantClock,
        global: Global,
        fixed: Option<Catalog>,
    ) -> Self {
        let is_fixed = fixed.is_some();
        Self {
            agent,
            clock,
            global,
            catalog: watch::Sender::new(fixed.map(Arc::new)),
            is_fixed,
            changed: Notify::new(),
        }
    }

    /// The tools as the API lists them now, or else as it last did.
    pub async fn fresh_catalog(&self) -> mandaitor_sdk::Result<Arc<Catalog>> {
        let fetch = self.with_current_key(|| self.agent.tools());
        let known = self.catalog.borrow().clone();
        let tools = match &known {
            None => fetch.await?,
            Some(known) if self.is_fixed => return Ok(known.clone()),
            Some(known) => match tokio::time::timeout(LONGEST_REFRESH, fetch).await {
                Ok(Ok(tools)) if !known.is_of(&tools) => tools,
                _ => return Ok(known.clone()),
            },
        };
        let catalog = Arc::new(Catalog::new(tools));
        if self.catalog.send_replace(Some(catalog.clone())).is_some() {
            self.changed.notify_one();
        }
        Ok(catalog)
    }

    pub async fn call(
        &self,
        name: &str,
        arguments: JsonObject,
        watched: impl FnOnce(Wait) -> Wait,
    ) -> Result<CallToolResult, ErrorData> {
        let reply = match name {
            LIST_OPEN => return Ok(self.list_open().await.into_result()),
            GET_EXECUTION => match self.get_execution(&arguments, watched).await {
                Ok(outcome) => Reply::of(outcome, None),
                Err(problem) => Reply::invalid_call(problem),
            },
            _ => match self.catalog_for(name, &arguments).await {
                Ok(catalog) if catalog.is_unavailable(name) => Reply::unavailable(),
                Ok(catalog) => {
                    let no_such_tool =
                        || ErrorData::invalid_params(format!("there is no tool {name}"), None);
                    self.execute(
                        catalog.operation(name).ok_or_else(no_such_tool)?,
                        arguments,
                        watched,
                    )
                    .await
                }
                Err(error) => Reply::of(Err(error), None),
            },
        };
        Ok(reply.into_result())
    }

    /// A call is refused only by a fresh list.
    async fn catalog_for(
        &self,
        name: &str,
        arguments: &JsonObject,
    ) -> mandaitor_sdk::Result<Arc<Catalog>> {
        let takes_it = |catalog: &Arc<Catalog>| {
            catalog.operation(name).is_some_and(|it| request_for(it, arguments.clone()).is_ok())
        };
        let known = self.catalog.borrow().clone();
        match known.filter(takes_it) {
            Some(catalog) => Ok(catalog),
            None => self.fresh_catalog().await,
        }
    }

    async fn execute(
        &self,
        operation: &Operation,
        arguments: JsonObject,
        watched: impl FnOnce(Wait) -> Wait,
    ) -> Reply {
        let request = match request_for(operation, arguments) {
            Ok(request) => request,
            Err(problem) => return Reply::invalid_call(&problem),
        };
        self.clock.read_again().await;
        let wait = watched(Wait::default().timeout(LONGEST_WAIT));
        let outcome = self.with_current_key(|| self.agent.execute_with(&request, &wait)).await;
        if outcome.as_ref().is_err_and(|error| error.code() == Some(&ErrorCode::ToolNotEnabled)) {
            self.fresh_catalog().await.ok();
        }
        Reply::of(outcome, Some(&request))
    }

    async fn get_execution(
        &self,
        arguments: &JsonObject,
        watched: impl FnOnce(Wait) -> Wait,
    ) -> Result<mandaitor_sdk::Result<Outcome>, &'static str> {
        let id = arguments
            .get("execution_id")
            .and_then(Value::as_str)
            .ok_or("execution_id must be a string")?;
        let seconds = match arguments.get("wait_seconds") {
            None | Some(Value::Null) => Some(0.0),
            Some(seconds) => plain(seconds).parse::<f64>().ok().filter(|seconds| *seconds >= 0.0),
        };
        let wait = match seconds.ok_or("wait_seconds must be a number from 0 to 30")? {
            0.0 => Wait::not_at_all().timeout(LONGEST_WAIT),
            seconds => Wait::for_approval()
                .timeout(Duration::from_secs_f64(seconds.min(LONGEST_WAIT.as_secs_f64()))),
        };
        let wait = watched(wait);
        Ok(self.with_current_key(|| self.agent.resume_with(id, &wait)).await)
    }

    /// The newest are listed. None counts as reported, since another worker's model may wait for it.
    async fn list_open(&self) -> OpenList {
        let deadline = Instant::now() + LONGEST_WAIT;
        let entries = match self.agent.open_entries().await {
            Ok(entries) => entries,
            Err(error) => return OpenList::failed(error),
        };
        let count = entries.readable.len() + entries.damaged.len();
        let mut listed = Vec::new();
        if !entries.readable.is_empty() {
            timeout_at(deadline, self.with_current_key(|| self.agent.session())).await.ok();
        }
        let mut outcomes = self.agent.status(entries.readable.into_iter().rev().take(MOST_LISTED));
        while let Ok(Some((request, outcome))) = timeout_at(deadline, outcomes.next()).await {
            listed.push(Reply::listed(outcome, &request));
        }
        OpenList::of(listed, count)
    }

    /// If the API refuses the agent's key, the call is made once more with the key that the
    /// profile and the key file hold now.
    async fn with_current_key<T, Call>(&self, call: impl Fn() -> Call) -> mandaitor_sdk::Result<T>
    where
        Call: Future<Output = mandaitor_sdk::Result<T>>,
    {
        match call().await {
            Err(error) if error.code() == Some(&ErrorCode::InvalidClient) && self.reload_key() => {
                call().await
            }
            result => result,
        }
    }

    fn reload_key(&self) -> bool {
        let Ok(Context { settings, .. }) = Context::load(&self.global, Out::new(true)) else {
            return false;
        };
        let (Some(key_id), Ok(key)) = (&settings.agent_key_id, settings.load_agent_key()) else {
            return false;
        };
        let is_same_agent = settings.agent_did.as_deref() == Some(self.agent.did());
        if is_same_agent {
            self.agent.rotate_key(&KeyId::new(key_id), key);
        }
        is_same_agent
    }
}

/// Hosts are shown a looser schema than the one that is checked here.
fn request_for(operation: &Operation, arguments: JsonObject) -> Result<ToolRequest, String> {
    let mut request = ToolRequest::new(&operation.tool.id);
    for (name, value) in arguments {
        request = match (value, &operation.schema) {
            // Some hosts send null for each argument that the model left out.
            (Value::Null, Some(schema)) if !schema.takes(&name, "null") => request,
            (Value::Null, _) if name == PURPOSE => request,
            (value @ (Value::String(_) | Value::Number(_)), _) if name == PURPOSE => {
                request.purpose(plain(&value))
            }
            _ if name == PURPOSE => return Err("purpose must be a string".to_owned()),
            (value, Some(schema)) => request.argument(&name, schema.convert(&name, whole(value))),
            (value, None) => request.argument(name, value),
        };
    }
    operation.schema.as_ref().map_or(Ok(()), |schema| schema.check(request.arguments()))?;
    Ok(request)
}

/// Some hosts have only floats, in which every whole number below 2^53 is exact.
fn whole(value: Value) -> Value {
    match value.as_f64() {
        Some(float) if float.fract() == 0.0 && float.abs() < 2_f64.powi(53) => {
            (float as i64).into()
        }
        _ => value,
    }
}

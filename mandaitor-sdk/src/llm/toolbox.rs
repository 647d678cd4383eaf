//! [`Toolbox`] runs a model's tool calls through an agent's client.

use std::fmt;
use std::future::pending;
use std::pin::pin;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use futures_util::future::{Either, select};
use serde_json::{Map, Value};
use tokio::time::{Instant, timeout, timeout_at};

use super::arguments::request_for;
use super::catalog::{Catalog, GET_EXECUTION, LIST_OPEN, Operation};
use super::failures::{RecentFailures, last_failure_if_too_many};
use super::reply::{ModelReply, OpenExecutions};
use super::{LONGEST_CALL, MAX_WAIT, ToolDefinition, ToolResult, UnknownTool};
use crate::agent::Driver;
use crate::journal::{Caller, JournalStep};
use crate::model::{ErrorCode, ExecutionState, Tool, ToolRequest};
use crate::sync::lock;
use crate::text::value::format_value;
use crate::{AgentClient, Origin, Result, Wait};

/// How many open requests are listed at most. More would crowd the model's context.
const MAX_LISTED: usize = 50;
/// If fetching the tools again takes longer than this, the cached ones are used.
const REFRESH_TIMEOUT: Duration = Duration::from_secs(5);

type Arguments = Map<String, Value>;

/// An agent's tools for a language model: one for each available operation, plus `get_execution`
/// and `list_open_executions`. No tool can approve, resolve or administer anything.
///
/// Once three requests for one intent have failed or been denied within an hour, a further call
/// sends nothing. It repeats the last outcome, and tells the model to inform a person.
pub struct Toolbox {
    agent: AgentClient,
    /// Fetched on first use, so that a host can start while the API is down.
    catalog: Mutex<Option<Arc<Catalog>>>,
    /// True if the tools came from `with_tools`, and so are never fetched.
    is_catalog_fixed: bool,
    recent_failures: RecentFailures,
    on_change: Option<Box<dyn Fn() + Send + Sync>>,
}

impl Toolbox {
    /// Creates a toolbox with the tools that the API lists for this agent. They are fetched on
    /// first use.
    pub fn new(agent: AgentClient) -> Self {
        Self {
            agent,
            catalog: Mutex::default(),
            is_catalog_fixed: false,
            recent_failures: RecentFailures::default(),
            on_change: None,
        }
    }

    /// Offers exactly these tools instead of fetching them, for an agent that may not list the
    /// tools.
    pub fn with_tools(mut self, tools: Vec<Tool>) -> Self {
        self.catalog = Mutex::new(Some(Arc::new(Catalog::new(tools))));
        self.is_catalog_fixed = true;
        self
    }

    /// Calls `watcher` whenever a fetch shows that the API's list of tools has changed.
    pub fn on_change(mut self, watcher: impl Fn() + Send + Sync + 'static) -> Self {
        self.on_change = Some(Box::new(watcher));
        self
    }

    /// Fetches the API's current tools, and returns their definitions.
    ///
    /// If the fetch fails or takes over 5 s, the tools from the last successful fetch are used.
    /// This fails only if there has been no such fetch. Nothing is fetched if the tools came from
    /// [`with_tools`](Self::with_tools).
    pub async fn definitions(&self) -> Result<Vec<ToolDefinition>> {
        Ok(self.fresh_catalog().await?.definitions())
    }

    /// Runs a model's tool call, and returns within [`LONGEST_CALL`]. `arguments` is a JSON object,
    /// or null for no arguments.
    ///
    /// Fails only if there is no tool called `name`. Every other problem is described in the
    /// result, for the model to read.
    pub async fn call(&self, name: &str, arguments: Value) -> Result<ToolResult, UnknownTool> {
        self.call_until(name, arguments, pending()).await
    }

    /// Like [`call`](Self::call), but makes no further attempt once the future `cancelled`
    /// completes. The result then says what is known so far.
    pub async fn call_until(
        &self,
        name: &str,
        arguments: Value,
        cancelled: impl Future<Output = ()>,
    ) -> Result<ToolResult, UnknownTool> {
        let arguments = match arguments {
            Value::Object(arguments) => arguments,
            Value::Null => Map::new(),
            _ => {
                return Ok(
                    ModelReply::invalid_call("the arguments must be an object").into_result()
                );
            }
        };
        // If the call is interrupted, the reply can still name the execution.
        let first_seen = Arc::new(OnceLock::new());
        let observed = first_seen.clone();
        let with_observer = move |wait: Wait| {
            wait.on_read(move |execution| {
                observed.get_or_init(|| execution.clone());
            })
        };
        // Dropping this future stops the attempts. The journal keeps what is known about them.
        let answering = timeout(LONGEST_CALL, self.answer(name, arguments, with_observer));
        match select(pin!(cancelled), pin!(answering)).await {
            Either::Right((Ok(result), _)) => result,
            _ => Ok(ModelReply::interrupted(first_seen.get()).into_result()),
        }
    }

    async fn answer(
        &self,
        name: &str,
        arguments: Arguments,
        with_observer: impl FnOnce(Wait) -> Wait,
    ) -> Result<ToolResult, UnknownTool> {
        let reply = match name {
            LIST_OPEN => return Ok(self.list_open().await.into_result()),
            GET_EXECUTION => match execution_and_wait(&arguments) {
                Ok((id, wait)) => {
                    let wait = with_observer(wait);
                    ModelReply::from_result(self.agent.resume_with(id, &wait).await, None)
                }
                Err(problem) => ModelReply::invalid_call(problem),
            },
            _ => match self.catalog_for(name, &arguments).await {
                Ok(catalog) if catalog.is_unavailable(name) => ModelReply::unavailable(),
                Ok(catalog) => {
                    let operation = catalog.operation(name).ok_or(UnknownTool(name.to_owned()))?;
                    let wait = with_observer(Wait::default().timeout(MAX_WAIT));
                    self.call_operation(operation, arguments, &wait).await
                }
                Err(error) => ModelReply::from_result(Err(error), None),
            },
        };
        Ok(reply.into_result())
    }

    async fn call_operation(
        &self,
        operation: &Operation,
        arguments: Arguments,
        wait: &Wait,
    ) -> ModelReply {
        let request = match request_for(operation, arguments) {
            Ok(request) => request,
            Err(problem) => return ModelReply::invalid_call(&problem),
        };
        let error = match self.execute(&request, wait).await {
            Ok(reply) => return reply,
            Err(error) => error,
        };
        if error.code() == Some(&ErrorCode::ToolNotEnabled) {
            self.fresh_catalog().await.ok();
        }
        ModelReply::from_result(Err(error), Some(&request))
    }

    /// Like [`AgentClient::execute_with`], but replays the last failure if the intent has failed
    /// too often.
    async fn execute(&self, request: &ToolRequest, wait: &Wait) -> Result<ModelReply> {
        let driver = Driver::new(&self.agent, wait);
        self.recent_failures.drop_old(driver.now());
        let mut caller = Caller::new(request.clone(), driver.now());
        let (view, step) = driver.begin(&mut caller, None).await?;

        // Failures are counted in the same snapshot of the intent from which the journal chose
        // `step`, so that no other call can change the intent in between.
        let is_new_request =
            matches!(step, JournalStep::GetReady) && view.intent().attempt(caller.key()).is_none();
        if is_new_request
            && let Some(last) = last_failure_if_too_many(view.intent(), driver.now())
            && let (Some(execution), Some(ending)) = (last.execution(), last.reported_outcome())
        {
            let origin = Origin::Replayed { ended_at: ending.reported_at };
            let repeated = driver.replay(execution.clone(), &last.request, last.asked_at, origin);
            let outcome = repeated.await?.into_result();
            return Ok(ModelReply::from_result(outcome, Some(request)).repeated_too_often());
        }

        let checked = driver.continue_request(view, caller, step).await?;
        let state = &checked.progress.execution().state;
        if matches!(state, ExecutionState::Failed | ExecutionState::Denied)
            && let Some(view) = &checked.view
        {
            self.recent_failures.keep(view, driver.now());
        }
        Ok(ModelReply::from_result(checked.report_and_return(driver.now()).await, Some(request)))
    }

    /// Lists the newest open requests. This closes none of them, even if its execution is final,
    /// because a model in another process may be waiting for the outcome.
    async fn list_open(&self) -> OpenExecutions {
        let deadline = Instant::now() + MAX_WAIT;
        let mut entries = match self.agent.open_entries().await {
            Ok(entries) => entries,
            Err(error) => return OpenExecutions::from_error(error),
        };
        entries.readable.retain(|entry| (entry.is_open() && entry.is_sent()) || entry.is_queued);
        let count = entries.readable.len() + entries.damaged.len();
        let newest = entries.readable.into_iter().rev().take(MAX_LISTED);
        let (sent, queued): (Vec<_>, Vec<_>) = newest.partition(|entry| entry.is_sent());
        let mut listed: Vec<_> =
            queued.iter().map(|entry| ModelReply::queued(&entry.request)).collect();
        let mut outcomes = self.agent.status(sent);
        while let Ok(Some((request, outcome))) = timeout_at(deadline, outcomes.next()).await {
            listed.push(ModelReply::listed(outcome, &request));
        }
        OpenExecutions::new(listed, count)
    }

    /// Returns the catalog to check a call against. If the cached one would refuse the call, the
    /// tools are fetched again, because they may have changed.
    async fn catalog_for(&self, name: &str, arguments: &Arguments) -> Result<Arc<Catalog>> {
        let known = lock(&self.catalog).clone();
        if let Some(catalog) = known
            && let Some(operation) = catalog.operation(name)
            && request_for(operation, arguments.clone()).is_ok()
        {
            return Ok(catalog);
        }
        self.fresh_catalog().await
    }

    /// Fetches the tools and updates the cache. Falls back to the cache if the fetch fails or is
    /// slow.
    async fn fresh_catalog(&self) -> Result<Arc<Catalog>> {
        let fetch = self.agent.tools();
        let known = lock(&self.catalog).clone();
        let tools = match &known {
            None => fetch.await?,
            Some(known) if self.is_catalog_fixed => return Ok(known.clone()),
            Some(known) => match timeout(REFRESH_TIMEOUT, fetch).await {
                Ok(Ok(tools)) if !known.has_same_tools(&tools) => tools,
                _ => return Ok(known.clone()),
            },
        };
        let catalog = Arc::new(Catalog::new(tools));
        let replaced = lock(&self.catalog).replace(catalog.clone());
        if replaced.is_some()
            && let Some(watcher) = &self.on_change
        {
            watcher();
        }
        Ok(catalog)
    }
}

/// Parses the arguments of `get_execution`.
fn execution_and_wait(arguments: &Arguments) -> Result<(&str, Wait), &'static str> {
    let id = arguments.get("execution_id").and_then(Value::as_str);
    let id = id.ok_or("execution_id must be a string")?;
    let seconds = match arguments.get("wait_seconds") {
        None | Some(Value::Null) => Some(0.0),
        Some(seconds) => {
            format_value(seconds).parse::<f64>().ok().filter(|seconds| *seconds >= 0.0)
        }
    };
    let wait = match seconds.ok_or("wait_seconds must be a number from 0 to 30")? {
        0.0 => Wait::not_at_all().timeout(MAX_WAIT),
        seconds => Wait::for_approval()
            .timeout(Duration::from_secs_f64(seconds.min(MAX_WAIT.as_secs_f64()))),
    };
    Ok((id, wait))
}

impl fmt::Debug for Toolbox {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Toolbox").field("agent", &self.agent).finish_non_exhaustive()
    }
}

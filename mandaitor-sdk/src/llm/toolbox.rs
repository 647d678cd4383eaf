//! What each of the tools does, as the agent.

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
use super::failures::{RecentFailures, last_of_too_many};
use super::reply::{OpenList, Reply};
use super::{LONGEST_CALL, LONGEST_WAIT, ToolDefinition, ToolResult, UnknownTool};
use crate::agent::Driver;
use crate::journal::{Caller, JournalStep};
use crate::model::{ErrorCode, ExecutionState, Tool, ToolRequest};
use crate::sync::lock;
use crate::text::value::plain;
use crate::{AgentClient, Origin, Result, Wait};

/// More would crowd a model's context.
const MOST_LISTED: usize = 50;
/// After this long, the tools that were last known will do.
const LONGEST_REFRESH: Duration = Duration::from_secs(5);

type Arguments = Map<String, Value>;

/// An agent's tools for a language model: one for each available operation, `get_execution` and
/// `list_open_executions`. None of them approves, resolves or administers.
///
/// After three requests for one intent have failed or been denied within an hour, a call repeats the
/// last outcome and says to tell a person.
pub struct Toolbox {
    agent: AgentClient,
    /// Fetched on first use, so that a host can start while the API is down.
    catalog: Mutex<Option<Arc<Catalog>>>,
    is_catalog_fixed: bool,
    recent_failures: RecentFailures,
    on_change: Option<Box<dyn Fn() + Send + Sync>>,
}

impl Toolbox {
    /// The tools that the API lists for this agent. Nothing is sent yet.
    pub fn new(agent: AgentClient) -> Self {
        Self {
            agent,
            catalog: Mutex::default(),
            is_catalog_fixed: false,
            recent_failures: RecentFailures::default(),
            on_change: None,
        }
    }

    /// Offers exactly these tools, for an agent that may not list them.
    pub fn with_tools(mut self, tools: Vec<Tool>) -> Self {
        self.catalog = Mutex::new(Some(Arc::new(Catalog::new(tools))));
        self.is_catalog_fixed = true;
        self
    }

    /// Calls `watcher` whenever the API is found to list other tools than before.
    pub fn on_change(mut self, watcher: impl Fn() + Send + Sync + 'static) -> Self {
        self.on_change = Some(Box::new(watcher));
        self
    }

    /// The tools as the API lists them now. If it does not answer, they are those that it last did.
    pub async fn definitions(&self) -> Result<Vec<ToolDefinition>> {
        Ok(self.fresh_catalog().await?.definitions())
    }

    /// Answers a model's call within [`LONGEST_CALL`]. Whatever goes wrong is in the result, in words
    /// for the model. `arguments` is a JSON object, or null for none.
    pub async fn call(&self, name: &str, arguments: Value) -> Result<ToolResult, UnknownTool> {
        self.call_until(name, arguments, pending()).await
    }

    /// [`call`](Self::call), which makes no further attempt once `cancelled` has ended. The result
    /// then says what is known.
    pub async fn call_until(
        &self,
        name: &str,
        arguments: Value,
        cancelled: impl Future<Output = ()>,
    ) -> Result<ToolResult, UnknownTool> {
        let arguments = match arguments {
            Value::Object(arguments) => arguments,
            Value::Null => Map::new(),
            _ => return Ok(Reply::invalid_call("the arguments must be an object").into_result()),
        };
        let first_seen = Arc::new(OnceLock::new());
        let noted = first_seen.clone();
        let watched =
            move |wait: Wait| wait.on_read(move |read| _ = noted.get_or_init(|| read.clone()));
        // Dropping the call stops its attempts, and the journal keeps what is known of them.
        let answering = timeout(LONGEST_CALL, self.answer(name, arguments, watched));
        match select(pin!(cancelled), pin!(answering)).await {
            Either::Right((Ok(result), _)) => result,
            _ => Ok(Reply::cut_off(first_seen.get()).into_result()),
        }
    }

    async fn answer(
        &self,
        name: &str,
        arguments: Arguments,
        watched: impl FnOnce(Wait) -> Wait,
    ) -> Result<ToolResult, UnknownTool> {
        let reply = match name {
            LIST_OPEN => return Ok(self.list_open().await.into_result()),
            GET_EXECUTION => match execution_and_wait(&arguments) {
                Ok((id, wait)) => {
                    let wait = watched(wait);
                    Reply::of(self.agent.resume_with(id, &wait).await, None)
                }
                Err(problem) => Reply::invalid_call(problem),
            },
            _ => match self.catalog_for(name, &arguments).await {
                Ok(catalog) if catalog.is_unavailable(name) => Reply::unavailable(),
                Ok(catalog) => {
                    let operation = catalog.operation(name).ok_or(UnknownTool(name.to_owned()))?;
                    let wait = watched(Wait::default().timeout(LONGEST_WAIT));
                    self.operate(operation, arguments, &wait).await
                }
                Err(error) => Reply::of(Err(error), None),
            },
        };
        Ok(reply.into_result())
    }

    async fn operate(&self, operation: &Operation, arguments: Arguments, wait: &Wait) -> Reply {
        let request = match request_for(operation, arguments) {
            Ok(request) => request,
            Err(problem) => return Reply::invalid_call(&problem),
        };
        let error = match self.execute(&request, wait).await {
            Ok(reply) => return reply,
            Err(error) => error,
        };
        if error.code() == Some(&ErrorCode::ToolNotEnabled) {
            self.fresh_catalog().await.ok();
        }
        Reply::of(Err(error), Some(&request))
    }

    /// As [`AgentClient::execute_with`], unless the request has failed too often.
    async fn execute(&self, request: &ToolRequest, wait: &Wait) -> Result<Reply> {
        let driver = Driver::new(&self.agent, wait);
        self.recent_failures.drop_old(driver.now());
        let mut caller = Caller::new(request.clone(), driver.now());
        let (view, step) = driver.begin(&mut caller, None).await?;

        // The count is of the same intent as the rules have seen, so no other call can slip between.
        let is_new_request =
            matches!(step, JournalStep::GetReady) && view.intent().attempt(caller.key()).is_none();
        if is_new_request
            && let Some(last) = last_of_too_many(view.intent(), driver.now())
            && let (Some(execution), Some(ending)) = (last.execution(), last.ending())
        {
            let origin = Origin::Replayed { ended_at: ending.reported_at };
            let repeated = driver.replay(execution.clone(), &last.request, last.asked_at, origin);
            let outcome = repeated.await?.into_result();
            return Ok(Reply::of(outcome, Some(request)).repeated_too_often());
        }

        let checked = driver.carry_on(view, caller, step).await?;
        let state = &checked.progress.execution().state;
        if let (ExecutionState::Failed | ExecutionState::Denied, Some(view)) =
            (state, &checked.view)
        {
            self.recent_failures.keep(view, driver.now());
        }
        Ok(Reply::of(checked.hand_over(driver.now()).await, Some(request)))
    }

    /// The newest are listed. None counts as reported, since another worker's model may wait for it.
    async fn list_open(&self) -> OpenList {
        let deadline = Instant::now() + LONGEST_WAIT;
        let mut entries = match self.agent.open_entries().await {
            Ok(entries) => entries,
            Err(error) => return OpenList::failed(error),
        };
        entries.readable.retain(|entry| entry.is_open() && entry.is_sent() || entry.is_queued);
        let count = entries.readable.len() + entries.damaged.len();
        let newest = entries.readable.into_iter().rev().take(MOST_LISTED);
        let (sent, queued): (Vec<_>, Vec<_>) = newest.partition(|entry| entry.is_sent());
        let mut listed = Vec::from_iter(queued.iter().map(|entry| Reply::queued(&entry.request)));
        let mut outcomes = self.agent.status(sent);
        while let Ok(Some((request, outcome))) = timeout_at(deadline, outcomes.next()).await {
            listed.push(Reply::listed(outcome, &request));
        }
        OpenList::of(listed, count)
    }

    /// A call is refused only by a fresh list.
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

    async fn fresh_catalog(&self) -> Result<Arc<Catalog>> {
        let fetch = self.agent.tools();
        let known = lock(&self.catalog).clone();
        let tools = match &known {
            None => fetch.await?,
            Some(known) if self.is_catalog_fixed => return Ok(known.clone()),
            Some(known) => match timeout(LONGEST_REFRESH, fetch).await {
                Ok(Ok(tools)) if !known.is_of(&tools) => tools,
                _ => return Ok(known.clone()),
            },
        };
        let catalog = Arc::new(Catalog::new(tools));
        let replaced = lock(&self.catalog).replace(catalog.clone());
        if let (Some(_), Some(watcher)) = (replaced, &self.on_change) {
            watcher();
        }
        Ok(catalog)
    }
}

/// The arguments of `get_execution`.
fn execution_and_wait(arguments: &Arguments) -> Result<(&str, Wait), &'static str> {
    let id = arguments.get("execution_id").and_then(Value::as_str);
    let id = id.ok_or("execution_id must be a string")?;
    let seconds = match arguments.get("wait_seconds") {
        None | Some(Value::Null) => Some(0.0),
        Some(seconds) => plain(seconds).parse::<f64>().ok().filter(|seconds| *seconds >= 0.0),
    };
    let wait = match seconds.ok_or("wait_seconds must be a number from 0 to 30")? {
        0.0 => Wait::not_at_all().timeout(LONGEST_WAIT),
        seconds => Wait::for_approval()
            .timeout(Duration::from_secs_f64(seconds.min(LONGEST_WAIT.as_secs_f64()))),
    };
    Ok((id, wait))
}

impl fmt::Debug for Toolbox {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Toolbox").field("agent", &self.agent).finish_non_exhaustive()
    }
}

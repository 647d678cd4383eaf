//! Combines the operations that callers make at the same time into one statement.
//!
//! A statement costs the server about the same for one row as for many. So while one statement is
//! running, further operations wait for it, and are then run together.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::{BoxFuture, join_all};
use tokio::sync::oneshot;

use super::database::Database;
use super::error::timeout_error;
use crate::journal::store::Result;
use crate::sync::lock;

const MAX_INPUTS_PER_STATEMENT: usize = 128;
/// After this long, waiting operations run on another connection, so that a statement which hangs
/// does not block them.
const MAX_WAIT_FOR_TURN: Duration = Duration::from_millis(100);
/// A statement that served several callers keeps its turn this much longer, so that more operations
/// gather for the next. A statement for a single caller adds no pause.
const PAUSE_WHEN_BUSY: Duration = Duration::from_millis(4);

/// Runs one statement for all the inputs, and returns an output for each, in the same order.
pub(super) type CombinedStatement<In, Out> =
    for<'a> fn(&'a Database, &'a [In], Duration) -> BoxFuture<'a, Result<Vec<Out>>>;

pub(super) struct Combiner<In, Out> {
    database: Arc<Database>,
    statement: CombinedStatement<In, Out>,
    /// The inputs for the next statement, each with the channel for its result.
    waiting: Mutex<Vec<(In, oneshot::Sender<Result<Out>>)>>,
    /// Locked while a statement runs.
    turn: tokio::sync::Mutex<()>,
}

impl<In: Send + Sync + 'static, Out: Send + 'static> Combiner<In, Out> {
    pub fn new(database: &Arc<Database>, statement: CombinedStatement<In, Out>) -> Arc<Self> {
        Arc::new(Self {
            database: database.clone(),
            statement,
            waiting: Mutex::default(),
            turn: tokio::sync::Mutex::default(),
        })
    }

    /// Adds `input` to the next statement, and returns its output. The statement uses the `timeout`
    /// of its first caller.
    pub async fn run(self: &Arc<Self>, input: In, timeout: Duration) -> Result<Out> {
        let (reply, output) = oneshot::channel();
        let is_first = {
            let mut waiting = lock(&self.waiting);
            // Callers that have gone do not count, because the task that the first one started may
            // have gone with its runtime.
            let is_first = waiting.iter().all(|(_, reply)| reply.is_closed());
            waiting.push((input, reply));
            is_first
        };
        if is_first {
            // The statement runs in its own task, so that the other callers are still served if
            // this one is cancelled.
            tokio::spawn(self.clone().run_waiting(timeout));
        }
        output.await.unwrap_or_else(|_| Err(timeout_error()))
    }

    async fn run_waiting(self: Arc<Self>, timeout: Duration) {
        let _turn = tokio::time::timeout(MAX_WAIT_FOR_TURN, self.turn.lock()).await;
        let mut waiting = std::mem::take(&mut *lock(&self.waiting));
        waiting.retain(|(_, reply)| !reply.is_closed());
        let (inputs, replies): (Vec<_>, Vec<_>) = waiting.into_iter().unzip();
        let parts =
            inputs.chunks(MAX_INPUTS_PER_STATEMENT).map(|part| self.run_statement(part, timeout));
        let outputs = join_all(parts).await.into_iter().flatten();
        for (reply, output) in replies.into_iter().zip(outputs) {
            reply.send(output).ok();
        }
        if inputs.len() > 1 {
            tokio::time::sleep(PAUSE_WHEN_BUSY).await;
        }
    }

    async fn run_statement(&self, inputs: &[In], timeout: Duration) -> Vec<Result<Out>> {
        let error = match (self.statement)(&self.database, inputs, timeout).await {
            Ok(outputs) => return outputs.into_iter().map(Ok).collect(),
            Err(error) => error,
        };
        if error.is_transient() || inputs.len() == 1 {
            return inputs.iter().map(|_| Err(error.clone())).collect();
        }
        // The server may have refused just one input, so each is tried again by itself.
        let alone = inputs.chunks(1).map(|one| (self.statement)(&self.database, one, timeout));
        let outputs = join_all(alone).await.into_iter();
        outputs.map(|output| output?.pop().ok_or_else(timeout_error)).collect()
    }
}

//! Combining the operations that callers make at the same time into one statement.
//!
//! Most of what a statement costs the server is the same for one row and for many. So while one
//! statement is under way, further operations wait for it, and then go together.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::{BoxFuture, join_all};
use tokio::sync::oneshot;

use super::database::Database;
use super::error::timeout_error;
use crate::journal::store::Result;
use crate::sync::lock;

const MAX_INPUTS_PER_STATEMENT: usize = 128;
/// After this long an operation goes on another connection, so that one which hangs holds up no other.
const MAX_WAIT_FOR_TURN: Duration = Duration::from_millis(100);
/// A statement that served several callers keeps its turn this much longer, so that the next serves
/// more. A caller who is alone never waits for it.
const PAUSE_WHEN_BUSY: Duration = Duration::from_millis(4);

/// Runs one statement for all the inputs, and gives an output for each, in their order.
pub(super) type CombinedStatement<In, Out> =
    for<'a> fn(&'a Database, &'a [In], Duration) -> BoxFuture<'a, Result<Vec<Out>>>;

pub(super) struct Combiner<In, Out> {
    database: Arc<Database>,
    statement: CombinedStatement<In, Out>,
    waiting: Mutex<Vec<(In, oneshot::Sender<Result<Out>>)>>,
    turn: tokio::sync::Mutex<()>,
}

impl<In: Send + Sync + 'static, Out: Send + 'static> Combiner<In, Out> {
    pub fn new(database: &Arc<Database>, statement: CombinedStatement<In, Out>) -> Arc<Self> {
        let (database, waiting, turn) = (database.clone(), Mutex::default(), Default::default());
        Arc::new(Self { database, statement, waiting, turn })
    }

    pub async fn run(self: &Arc<Self>, input: In, timeout: Duration) -> Result<Out> {
        let (reply, output) = oneshot::channel();
        let is_first = {
            let mut waiting = lock(&self.waiting);
            waiting.push((input, reply));
            waiting.len() == 1
        };
        if is_first {
            // A task of its own, because the others must not depend on this caller's staying.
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
        for (reply, output) in replies.into_iter().zip(join_all(parts).await.into_iter().flatten())
        {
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
        // The server may have refused just one of them.
        let alone = inputs.chunks(1).map(|one| (self.statement)(&self.database, one, timeout));
        let outputs = join_all(alone).await.into_iter();
        outputs.map(|output| output?.pop().ok_or_else(timeout_error)).collect()
    }
}

//! Combining the operations that callers make at the same time into one statement.
//!
//! Most of what a statement costs the server is the same for one row and for many. So while one
//! statement is under way, further operations wait for it, and then go together.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::{BoxFuture, join_all};
use tokio::sync::oneshot;

use super::database::Database;
use super::error::no_answer;
use crate::journal::store::Result;
use crate::sync::lock;

const MOST_COMBINED: usize = 128;
/// After this long an operation goes on another connection, so that one which hangs holds up no other.
const LONGEST_WAIT_FOR_A_TURN: Duration = Duration::from_millis(100);
/// A statement that served several callers keeps its turn this much longer, so that the next serves
/// more. A caller who is alone never waits for it.
const PAUSE_WHEN_BUSY: Duration = Duration::from_millis(4);

/// Runs one statement for all the inputs, and gives an output for each, in their order.
pub(super) type Statement<In, Out> =
    for<'a> fn(&'a Database, &'a [In], Duration) -> BoxFuture<'a, Result<Vec<Out>>>;

pub(super) struct Combiner<In, Out> {
    database: Arc<Database>,
    statement: Statement<In, Out>,
    waiting: Mutex<Vec<(In, oneshot::Sender<Result<Out>>)>>,
    turn: tokio::sync::Mutex<()>,
}

impl<In: Send + Sync + 'static, Out: Send + 'static> Combiner<In, Out> {
    pub fn new(database: &Arc<Database>, statement: Statement<In, Out>) -> Arc<Self> {
        let (database, waiting, turn) = (database.clone(), Mutex::default(), Default::default());
        Arc::new(Self { database, statement, waiting, turn })
    }

    pub async fn run(self: &Arc<Self>, input: In, patience: Duration) -> Result<Out> {
        let (reply, output) = oneshot::channel();
        let is_first = {
            let mut waiting = lock(&self.waiting);
            waiting.push((input, reply));
            waiting.len() == 1
        };
        if is_first {
            // A task of its own, because the others must not depend on this caller's staying.
            tokio::spawn(self.clone().run_waiting(patience));
        }
        output.await.unwrap_or_else(|_| Err(no_answer()))
    }

    async fn run_waiting(self: Arc<Self>, patience: Duration) {
        let _turn = tokio::time::timeout(LONGEST_WAIT_FOR_A_TURN, self.turn.lock()).await;
        let mut waiting = std::mem::take(&mut *lock(&self.waiting));
        waiting.retain(|(_, reply)| !reply.is_closed());
        let (inputs, replies): (Vec<_>, Vec<_>) = waiting.into_iter().unzip();
        let parts = inputs.chunks(MOST_COMBINED).map(|part| self.outputs_of(part, patience));
        for (reply, output) in replies.into_iter().zip(join_all(parts).await.into_iter().flatten())
        {
            reply.send(output).ok();
        }
        if inputs.len() > 1 {
            tokio::time::sleep(PAUSE_WHEN_BUSY).await;
        }
    }

    async fn outputs_of(&self, inputs: &[In], patience: Duration) -> Vec<Result<Out>> {
        let error = match (self.statement)(&self.database, inputs, patience).await {
            Ok(outputs) => return outputs.into_iter().map(Ok).collect(),
            Err(error) => error,
        };
        if error.is_transient() || inputs.len() == 1 {
            return inputs.iter().map(|_| Err(error.clone())).collect();
        }
        // The server may have refused just one of them.
        let alone = inputs.chunks(1).map(|one| (self.statement)(&self.database, one, patience));
        let outputs = join_all(alone).await.into_iter();
        outputs.map(|output| output?.pop().ok_or_else(no_answer)).collect()
    }
}

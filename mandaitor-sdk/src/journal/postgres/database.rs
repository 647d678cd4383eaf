//! Running a statement on the journal's tables, which are created at the first change.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use deadpool::managed::Object;
use tokio::time::timeout;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Row};

use super::connections::{Connections, Connector};
use super::error::{failed, no_answer};
use crate::JournalError;
use crate::journal::store::{PATIENCE, Result};

/// Of the tables. Each intent states the journal's own format too.
const TABLES_FORMAT: i32 = 1;
const SCHEMA: &str = include_str!("schema.sql");
pub(super) const TABLE: &str = "mandaitor_journal";
const SHORTEST_PATIENCE: Duration = Duration::from_secs(1);

pub(super) type Parameter<'a> = (&'a (dyn ToSql + Sync), Type);

pub(super) struct Database {
    connections: Connections,
    has_tables: AtomicBool,
}

#[derive(Clone, Copy)]
enum Work<'a> {
    Query(&'a str, &'a [Parameter<'a>]),
    Change(&'a str, &'a [Parameter<'a>]),
    Check,
}

impl Database {
    pub fn new(url: &str) -> Result<Self> {
        Ok(Self { connections: Connections::new(url)?, has_tables: AtomicBool::new(false) })
    }

    /// Gives no rows while there are no tables.
    pub async fn query(
        &self,
        query: &str,
        parameters: &[Parameter<'_>],
        patience: Duration,
    ) -> Result<Vec<Row>> {
        self.run(Work::Query(query, parameters), patience).await
    }

    /// Gives the rows that the statement returns. It runs a second time if the answer to the first is
    /// lost, so that must do no harm.
    pub async fn change(
        &self,
        statement: &str,
        parameters: &[Parameter<'_>],
        patience: Duration,
    ) -> Result<Vec<Row>> {
        self.run(Work::Change(statement, parameters), patience).await
    }

    /// Finds out whether the tables can be written, and changes nothing.
    pub async fn check(&self) -> Result<()> {
        self.run(Work::Check, PATIENCE).await.map(drop)
    }

    /// Does the work, and once more on another connection after a failure that may pass. `patience`
    /// bounds each wait for a connection or for an answer.
    async fn run(&self, work: Work<'_>, patience: Duration) -> Result<Vec<Row>> {
        let patience = patience.clamp(SHORTEST_PATIENCE, PATIENCE);
        let connection = self.connections.get(patience).await?;
        // Only silence shows that a connection was dropped on the way, so the first try ends early.
        match self.run_on(connection, work, patience / 2).await {
            Err(error) if error.is_transient() => self.connections.close_idle(),
            done => return done,
        }
        self.run_on(self.connections.get(patience).await?, work, patience).await
    }

    async fn run_on(
        &self,
        connection: Object<Connector>,
        work: Work<'_>,
        patience: Duration,
    ) -> Result<Vec<Row>> {
        let done = timeout(patience, self.perform(&connection.client, work)).await;
        let done = done.unwrap_or_else(|_| Err(no_answer()));
        if done.is_err() {
            // It may hang, be in a failed transaction, or lead to a server that is now a standby.
            drop(Object::take(connection));
        }
        done
    }

    async fn perform(&self, client: &Client, work: Work<'_>) -> Result<Vec<Row>> {
        let has_tables = self.has_tables(client).await?;
        match work {
            Work::Query(..) if !has_tables => Ok(Vec::new()),
            Work::Query(statement, parameters) | Work::Change(statement, parameters) => {
                if !has_tables {
                    client.batch_execute(SCHEMA).await.map_err(failed)?;
                    self.has_tables(client).await?;
                }
                client.query_typed(statement, parameters).await.map_err(failed)
            }
            Work::Check => {
                let trial = if has_tables {
                    format!(
                        "INSERT INTO {TABLE} SELECT * FROM {TABLE} WHERE false; \
                         UPDATE {TABLE} SET version = '' WHERE false; DELETE FROM {TABLE} WHERE false"
                    )
                } else {
                    format!("BEGIN; {SCHEMA} ROLLBACK")
                };
                client.batch_execute(&trial).await.map_err(failed)?;
                Ok(Vec::new())
            }
        }
    }

    async fn has_tables(&self, client: &Client) -> Result<bool> {
        if self.has_tables.load(Ordering::Relaxed) {
            return Ok(true);
        }
        let format =
            match client.query_typed("SELECT max(format) FROM mandaitor_journal_format", &[]).await
            {
                Err(error) if error.code() == Some(&SqlState::UNDEFINED_TABLE) => return Ok(false),
                rows => rows.map_err(failed)?.first().and_then(|row| row.try_get::<_, i32>(0).ok()),
            };
        match format {
            Some(TABLES_FORMAT) => self.has_tables.store(true, Ordering::Relaxed),
            Some(format @ 2..) => {
                let path = "mandaitor_journal_format".into();
                return Err(JournalError::NewerFormat { path, format: format.unsigned_abs() });
            }
            _ => return Ok(false),
        }
        Ok(true)
    }
}

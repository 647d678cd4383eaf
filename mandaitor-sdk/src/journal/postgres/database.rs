//! Running a statement on the journal's tables, which are created at the first change.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use deadpool::managed::Object;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Row};

use super::connections::{ConnectionManager, ConnectionPool};
use super::error::{timeout_error, to_journal_error};
use crate::JournalError;
use crate::journal::store::{DEFAULT_TIMEOUT, Result};

/// Of the tables. Each intent states the journal's own format too.
const TABLES_FORMAT: i32 = 1;
const SCHEMA: &str = include_str!("schema.sql");
pub(super) const TABLE: &str = "mandaitor_journal";
const MIN_TIMEOUT: Duration = Duration::from_secs(1);

pub(super) type SqlParameter<'a> = (&'a (dyn ToSql + Sync), Type);

pub(super) struct Database {
    connections: ConnectionPool,
    has_tables: AtomicBool,
}

#[derive(Clone, Copy)]
enum DatabaseOperation<'a> {
    Query(&'a str, &'a [SqlParameter<'a>]),
    Change(&'a str, &'a [SqlParameter<'a>]),
    Check,
}

impl Database {
    pub fn new(url: &str) -> Result<Self> {
        Ok(Self { connections: ConnectionPool::new(url)?, has_tables: AtomicBool::new(false) })
    }

    /// Gives no rows while there are no tables.
    pub async fn query(
        &self,
        query: &str,
        parameters: &[SqlParameter<'_>],
        timeout: Duration,
    ) -> Result<Vec<Row>> {
        self.run(DatabaseOperation::Query(query, parameters), timeout).await
    }

    /// Gives the rows that the statement returns. It runs a second time if the answer to the first is
    /// lost, so that must do no harm.
    pub async fn change(
        &self,
        statement: &str,
        parameters: &[SqlParameter<'_>],
        timeout: Duration,
    ) -> Result<Vec<Row>> {
        self.run(DatabaseOperation::Change(statement, parameters), timeout).await
    }

    /// Finds out whether the tables can be written, and changes nothing.
    pub async fn check(&self) -> Result<()> {
        self.run(DatabaseOperation::Check, DEFAULT_TIMEOUT).await.map(drop)
    }

    /// Does the work, and once more on another connection after a failure that may pass. `timeout`
    /// bounds each wait for a connection or for an answer.
    async fn run(&self, operation: DatabaseOperation<'_>, timeout: Duration) -> Result<Vec<Row>> {
        let timeout = timeout.clamp(MIN_TIMEOUT, DEFAULT_TIMEOUT);
        let connection = self.connections.get(timeout).await?;
        // Only silence shows that a connection was dropped on the way, so the first try ends early.
        match self.run_on(connection, operation, timeout / 2).await {
            Err(error) if error.is_transient() => self.connections.close_idle(),
            result => return result,
        }
        self.run_on(self.connections.get(timeout).await?, operation, timeout).await
    }

    async fn run_on(
        &self,
        connection: Object<ConnectionManager>,
        operation: DatabaseOperation<'_>,
        timeout: Duration,
    ) -> Result<Vec<Row>> {
        let result =
            tokio::time::timeout(timeout, self.perform(&connection.client, operation)).await;
        let result = result.unwrap_or_else(|_| Err(timeout_error()));
        if result.is_err() {
            // It may hang, be in a failed transaction, or lead to a server that is now a standby.
            drop(Object::take(connection));
        }
        result
    }

    async fn perform(&self, client: &Client, operation: DatabaseOperation<'_>) -> Result<Vec<Row>> {
        let has_tables = self.has_tables(client).await?;
        match operation {
            DatabaseOperation::Query(..) if !has_tables => Ok(Vec::new()),
            DatabaseOperation::Query(statement, parameters)
            | DatabaseOperation::Change(statement, parameters) => {
                if !has_tables {
                    client.batch_execute(SCHEMA).await.map_err(to_journal_error)?;
                    self.has_tables(client).await?;
                }
                client.query_typed(statement, parameters).await.map_err(to_journal_error)
            }
            DatabaseOperation::Check => {
                let trial = if has_tables {
                    format!(
                        "INSERT INTO {TABLE} SELECT * FROM {TABLE} WHERE false; \
                         UPDATE {TABLE} SET version = '' WHERE false; DELETE FROM {TABLE} WHERE false"
                    )
                } else {
                    format!("BEGIN; {SCHEMA} ROLLBACK")
                };
                client.batch_execute(&trial).await.map_err(to_journal_error)?;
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
                rows => rows
                    .map_err(to_journal_error)?
                    .first()
                    .and_then(|row| row.try_get::<_, i32>(0).ok()),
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

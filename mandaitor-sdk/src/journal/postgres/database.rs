//! Runs statements on the journal's tables, with a timeout and one retry.
//!
//! The tables are created by the first statement that writes.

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

/// The version of the tables' layout. Each stored intent also states the journal's own format.
const TABLES_FORMAT: i32 = 1;
const SCHEMA: &str = include_str!("schema.sql");
pub(super) const TABLE: &str = "mandaitor_journal";
const MIN_TIMEOUT: Duration = Duration::from_secs(1);

pub(super) type SqlParameter<'a> = (&'a (dyn ToSql + Sync), Type);

pub(super) struct Database {
    connections: ConnectionPool,
    /// Set once the tables have been seen to exist in the right format.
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

    /// Runs a statement that only reads. Returns no rows if the tables do not exist yet.
    pub async fn query(
        &self,
        query: &str,
        parameters: &[SqlParameter<'_>],
        timeout: Duration,
    ) -> Result<Vec<Row>> {
        self.run(DatabaseOperation::Query(query, parameters), timeout).await
    }

    /// Runs a statement that writes, and returns its rows. The statement runs a second time if the
    /// first response is lost, so it must be safe to repeat.
    pub async fn change(
        &self,
        statement: &str,
        parameters: &[SqlParameter<'_>],
        timeout: Duration,
    ) -> Result<Vec<Row>> {
        self.run(DatabaseOperation::Change(statement, parameters), timeout).await
    }

    /// Checks that the tables can be written, or else created, without changing anything.
    pub async fn check(&self) -> Result<()> {
        self.run(DatabaseOperation::Check, DEFAULT_TIMEOUT).await.map(drop)
    }

    /// Performs the operation, and after a transient failure tries once more on another connection.
    /// `timeout` limits each wait for a connection or for a response, and is first clamped to
    /// between [`MIN_TIMEOUT`] and [`DEFAULT_TIMEOUT`].
    async fn run(&self, operation: DatabaseOperation<'_>, timeout: Duration) -> Result<Vec<Row>> {
        let timeout = timeout.clamp(MIN_TIMEOUT, DEFAULT_TIMEOUT);
        let connection = self.connections.get(timeout).await?;
        // A connection that the network has dropped shows only as silence, so the first try gets
        // half the time.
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
            // The connection leaves the pool, because it may hang, be in a failed transaction, or
            // lead to a server that has become a standby.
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

    /// Whether the tables exist. Fails if they have a newer format.
    async fn has_tables(&self, client: &Client) -> Result<bool> {
        if self.has_tables.load(Ordering::Relaxed) {
            return Ok(true);
        }
        let query = "SELECT max(format) FROM mandaitor_journal_format";
        let rows = match client.query_typed(query, &[]).await {
            Ok(rows) => rows,
            Err(error) if error.code() == Some(&SqlState::UNDEFINED_TABLE) => return Ok(false),
            Err(error) => return Err(to_journal_error(error)),
        };
        match rows.first().and_then(|row| row.try_get::<_, i32>(0).ok()) {
            Some(TABLES_FORMAT) => {
                self.has_tables.store(true, Ordering::Relaxed);
                Ok(true)
            }
            Some(format @ 2..) => {
                let path = "mandaitor_journal_format".into();
                Err(JournalError::NewerFormat { path, format: format.unsigned_abs() })
            }
            _ => Ok(false),
        }
    }
}

//! Running a statement on the journal's tables, which are created at the first change.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use deadpool_postgres::{Object, Pool, PoolError};
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Row};

use super::error::{failed, no_answer};
use super::{PATIENCE, Result, connect};
use crate::JournalError;

/// Of the tables. Each intent states the journal's own format too.
const TABLES_FORMAT: i32 = 1;
const SCHEMA: &str = include_str!("schema.sql");
pub(super) const TABLE: &str = "mandaitor_journal";
const SHORTEST_PATIENCE: Duration = Duration::from_secs(1);

pub(super) type Parameter<'a> = (&'a (dyn ToSql + Sync), Type);

pub(super) struct Database {
    pool: Pool,
    has_tables: AtomicBool,
}

impl Database {
    pub fn new(url: &str) -> Result<Self> {
        let pool = connect::pool(url).map_err(JournalError::Location)?;
        Ok(Self { pool, has_tables: AtomicBool::new(false) })
    }

    /// `patience` bounds each of the two waits: for a connection, and for `work`.
    async fn with_client<T>(
        &self,
        patience: Duration,
        work: impl AsyncFnOnce(&Client) -> Result<T>,
    ) -> Result<T> {
        let patience = patience.clamp(SHORTEST_PATIENCE, PATIENCE);
        let client = match tokio::time::timeout(patience, self.pool.get()).await {
            Ok(Ok(client)) => client,
            Ok(Err(PoolError::Backend(error))) => return Err(failed(error)),
            Ok(Err(_)) | Err(_) => return Err(no_answer()),
        };
        let done = tokio::time::timeout(patience, work(&client))
            .await
            .unwrap_or_else(|_| Err(no_answer()));
        if done.is_err() {
            // It may hang, be in a failed transaction, or lead to a server that is now a standby.
            drop(Object::take(client));
        }
        done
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

    /// Gives no rows while there are no tables.
    pub async fn query(
        &self,
        query: &str,
        parameters: &[Parameter<'_>],
        patience: Duration,
    ) -> Result<Vec<Row>> {
        self.with_client(patience, async |client| {
            if !self.has_tables(client).await? {
                return Ok(Vec::new());
            }
            client.query_typed(query, parameters).await.map_err(failed)
        })
        .await
    }

    /// Gives the rows that the statement returns.
    pub async fn change(
        &self,
        statement: &str,
        parameters: &[Parameter<'_>],
        patience: Duration,
    ) -> Result<Vec<Row>> {
        self.with_client(patience, async |client| {
            if !self.has_tables(client).await? {
                client.batch_execute(SCHEMA).await.map_err(failed)?;
                self.has_tables(client).await?;
            }
            client.query_typed(statement, parameters).await.map_err(failed)
        })
        .await
    }

    /// Finds out whether the tables can be written, and changes nothing.
    pub async fn check(&self) -> Result<()> {
        self.with_client(PATIENCE, async |client| {
            let trial = if self.has_tables(client).await? {
                format!(
                    "INSERT INTO {TABLE} SELECT * FROM {TABLE} WHERE false; \
                     UPDATE {TABLE} SET version = '' WHERE false; DELETE FROM {TABLE} WHERE false"
                )
            } else {
                format!("BEGIN; {SCHEMA} ROLLBACK")
            };
            client.batch_execute(&trial).await.map_err(failed)
        })
        .await
    }
}

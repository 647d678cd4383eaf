//! A journal in PostgreSQL, which any number of machines may share.
//!
//! Each operation is one statement, so no lock or transaction outlives it, and a pooler in
//! transaction mode can stand between.

mod connect;
mod error;

use std::collections::HashMap;
use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use deadpool_postgres::{Object, Pool, PoolError};
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Row};

use self::error::{failed, no_answer};
use super::intent::Intent;
use super::store::{Listed, PRUNE_BATCH, Pending, Selection, Store};
use super::{DamagedEntry, PATIENCE, Result};
use crate::JournalError;

/// Of the tables. Each intent states the journal's own format too.
const TABLES_FORMAT: i32 = 1;
const SCHEMA: &str = include_str!("schema.sql");
const TABLE: &str = "mandaitor_journal";
/// True in any case. A send must not leave before its record is on disk, whatever the server's
/// default is.
const DURABLY: &str = "CASE current_setting('synchronous_commit') WHEN 'off' \
                       THEN set_config('synchronous_commit', 'on', true) = 'on' ELSE true END";
const SHORTEST_PATIENCE: Duration = Duration::from_secs(1);

type Parameter<'a> = (&'a (dyn ToSql + Sync), Type);

pub(super) struct Postgres {
    pool: Pool,
    has_tables: AtomicBool,
}

impl Postgres {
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

    async fn select(
        &self,
        condition: &str,
        parameters: &[Parameter<'_>],
        patience: Duration,
    ) -> Result<Vec<Row>> {
        let query = format!("SELECT id, version, intent FROM {TABLE} WHERE {condition}");
        self.query(&query, parameters, patience).await
    }

    async fn query(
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

    /// Whether it changed a row.
    async fn change(
        &self,
        statement: &str,
        parameters: &[Parameter<'_>],
        patience: Duration,
    ) -> Result<bool> {
        self.with_client(patience, async |client| {
            if !self.has_tables(client).await? {
                client.batch_execute(SCHEMA).await.map_err(failed)?;
                self.has_tables(client).await?;
            }
            Ok(client.execute_typed(statement, parameters).await.map_err(failed)? == 1)
        })
        .await
    }

    async fn delete(&self, id: &str, version: &str, patience: Duration) -> Result<bool> {
        let delete = format!("DELETE FROM {TABLE} WHERE id = $1 AND version = $2 AND {DURABLY}");
        self.change(&delete, &[(&id, Type::TEXT), (&version, Type::TEXT)], patience).await
    }

    async fn put(&self, old: Option<&Intent>, new: &Intent, patience: Duration) -> Result<bool> {
        let json = serde_json::to_string(new).map_err(|_| damaged(&new.id))?;
        let execution_ids = Vec::from_iter(new.execution_ids());
        let closed_at = new.closing_times().min();
        let closed_at = closed_at.filter(|_| !new.is_open()).map(|at| at.as_second());
        let mut parameters: Vec<Parameter<'_>> = vec![
            (&new.id, Type::TEXT),
            (&new.version, Type::TEXT),
            (&execution_ids, Type::TEXT_ARRAY),
            (&closed_at, Type::INT8),
            (&json, Type::TEXT),
        ];
        let statement = match old {
            None => format!(
                "INSERT INTO {TABLE} SELECT $1, $2, $3, $4, $5 WHERE {DURABLY} ON CONFLICT (id) DO NOTHING"
            ),
            Some(old) => {
                parameters.push((&old.version, Type::TEXT));
                format!(
                    "UPDATE {TABLE} SET version = $2, execution_ids = $3, closed_at = $4, intent = $5 \
                     WHERE id = $1 AND version = $6 AND {DURABLY}"
                )
            }
        };
        self.change(&statement, &parameters, patience).await
    }
}

impl Store for Postgres {
    fn check(&self) -> Pending<'_, ()> {
        Box::pin(self.with_client(PATIENCE, async |client| {
            let trial = if self.has_tables(client).await? {
                format!("INSERT INTO {TABLE} SELECT * FROM {TABLE} WHERE false; UPDATE {TABLE} SET version = '' WHERE false; DELETE FROM {TABLE} WHERE false")
            } else {
                format!("BEGIN; {SCHEMA} ROLLBACK")
            };
            client.batch_execute(&trial).await.map_err(failed)
        }))
    }

    fn read<'a>(&'a self, id: &'a str, patience: Duration) -> Pending<'a, Option<Intent>> {
        Box::pin(async move {
            let rows = self.select("id = $1", &[(&id, Type::TEXT)], patience).await?;
            rows.first().map(intent_in).transpose()
        })
    }

    fn swap<'a>(
        &'a self,
        id: &'a str,
        old: Option<&'a Intent>,
        new: Option<&'a Intent>,
        patience: Duration,
    ) -> Pending<'a, bool> {
        Box::pin(async move {
            match (old, new) {
                (old, Some(new)) => self.put(old, new, patience).await,
                (Some(old), None) => self.delete(id, &old.version, patience).await,
                (None, None) => Ok(self.read(id, patience).await?.is_none()),
            }
        })
    }

    fn list(&self, selection: Selection, patience: Duration) -> Pending<'_, Listed> {
        Box::pin(async move {
            let rows = match selection {
                Selection::All => self.select("true", &[], patience).await?,
                Selection::Open => self.select("closed_at IS NULL", &[], patience).await?,
                Selection::Execution(id) => {
                    self.select("execution_ids @> ARRAY[$1]", &[(&id, Type::TEXT)], patience)
                        .await?
                }
                Selection::ClosedBefore(time) => {
                    let oldest = format!("closed_at < $1 ORDER BY closed_at LIMIT {PRUNE_BATCH}");
                    self.select(&oldest, &[(&time.as_second(), Type::INT8)], patience).await?
                }
            };
            let mut listed = Listed::default();
            for row in rows {
                match intent_in(&row) {
                    Ok(intent) => listed.intents.push(intent),
                    Err(error) => listed
                        .damaged
                        .push(DamagedEntry { id: column(&row, "id").to_owned(), error }),
                }
            }
            Ok(listed)
        })
    }

    fn stamps_of_open(&self, patience: Duration) -> Pending<'_, HashMap<String, String>> {
        Box::pin(async move {
            let query = format!("SELECT id, version FROM {TABLE} WHERE closed_at IS NULL");
            let rows = self.query(&query, &[], patience).await?;
            let stamp =
                |row: &Row| (column(row, "id").to_owned(), column(row, "version").to_owned());
            Ok(rows.iter().map(stamp).collect())
        })
    }

    fn remove_damaged<'a>(&'a self, id: &'a str, patience: Duration) -> Pending<'a, bool> {
        Box::pin(async move {
            match self.select("id = $1", &[(&id, Type::TEXT)], patience).await?.first() {
                Some(row) if matches!(intent_in(row), Err(JournalError::Damaged { .. })) => {
                    self.delete(id, column(row, "version"), patience).await
                }
                _ => Ok(false),
            }
        })
    }
}

fn intent_in(row: &Row) -> Result<Intent> {
    let id = column(row, "id");
    let intent = Intent::parse(id, column(row, "intent").as_bytes(), &place_of(id))?;
    // No swap could ever succeed on a row whose two versions differ.
    if intent.version == column(row, "version") { Ok(intent) } else { Err(damaged(id)) }
}

fn column<'a>(row: &'a Row, name: &str) -> &'a str {
    row.try_get(name).unwrap_or_default()
}

fn place_of(id: &str) -> std::path::PathBuf {
    [TABLE, id].iter().collect()
}

fn damaged(id: &str) -> JournalError {
    JournalError::Damaged { path: place_of(id) }
}

impl fmt::Debug for Postgres {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Postgres")
    }
}

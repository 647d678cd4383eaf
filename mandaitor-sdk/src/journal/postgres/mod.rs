//! The store of a journal in PostgreSQL, which any number of machines may share.
//!
//! Each read or write is one statement or part of one, so no lock or transaction outlives it, and a
//! pooler in transaction mode can be used.
//!
//! `combiner` merges concurrent operations into the statements of `rows`, and `database` runs
//! statements on the pool in `connections`. `url`, `settings` and `tls` say how to connect, and
//! `error` classifies failures.

mod combiner;
mod connections;
mod database;
mod error;
mod rows;
mod settings;
mod tls;
mod url;

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use tokio_postgres::Row;
use tokio_postgres::types::Type;

use self::combiner::Combiner;
use self::database::{Database, SqlParameter, TABLE};
use self::rows::{FORCE_SYNCHRONOUS_COMMIT, NewRow, column, parse_intent};
use super::entry::DamagedEntry;
use super::intent::Intent;
use super::store::{IntentFilter, IntentListing, PRUNE_BATCH_SIZE, Result, Store, StoreFuture};
use crate::JournalError;

pub(super) struct PostgresStore {
    database: Arc<Database>,
    reads: Arc<Combiner<String, Option<Row>>>,
    inserts: Arc<Combiner<NewRow, bool>>,
    updates: Arc<Combiner<NewRow, bool>>,
}

impl PostgresStore {
    pub fn new(url: &str) -> Result<Self> {
        let database = Arc::new(Database::new(url)?);
        Ok(Self {
            reads: Combiner::new(&database, rows::read),
            inserts: Combiner::new(&database, rows::insert),
            updates: Combiner::new(&database, rows::update),
            database,
        })
    }

    async fn select(
        &self,
        condition: &str,
        parameters: &[SqlParameter<'_>],
        timeout: Duration,
    ) -> Result<Vec<Row>> {
        let query = format!("SELECT id, version, intent FROM {TABLE} WHERE {condition}");
        self.database.query(&query, parameters, timeout).await
    }

    /// Deletes the row if it has this version, and returns whether it did.
    async fn delete(&self, id: &str, version: &str, timeout: Duration) -> Result<bool> {
        let delete = format!(
            "DELETE FROM {TABLE} WHERE id = $1 AND version = $2 AND {FORCE_SYNCHRONOUS_COMMIT} RETURNING id"
        );
        let parameters: [SqlParameter<'_>; 2] = [(&id, Type::TEXT), (&version, Type::TEXT)];
        let deleted = self.database.change(&delete, &parameters, timeout).await?;
        Ok(!deleted.is_empty())
    }
}

impl Store for PostgresStore {
    fn check(&self) -> StoreFuture<'_, ()> {
        Box::pin(self.database.check())
    }

    fn read<'a>(&'a self, id: &'a str, timeout: Duration) -> StoreFuture<'a, Option<Intent>> {
        Box::pin(async move {
            let row = self.reads.run(id.to_owned(), timeout).await?;
            row.as_ref().map(parse_intent).transpose()
        })
    }

    fn swap<'a>(
        &'a self,
        id: &'a str,
        old: Option<&'a Intent>,
        new: Option<&'a Intent>,
        timeout: Duration,
    ) -> StoreFuture<'a, bool> {
        Box::pin(async move {
            match (old, new) {
                (None, Some(new)) => self.inserts.run(NewRow::new(old, new)?, timeout).await,
                (Some(_), Some(new)) => self.updates.run(NewRow::new(old, new)?, timeout).await,
                (Some(old), None) => self.delete(id, &old.version, timeout).await,
                (None, None) => Ok(self.read(id, timeout).await?.is_none()),
            }
        })
    }

    fn list(&self, filter: IntentFilter, timeout: Duration) -> StoreFuture<'_, IntentListing> {
        Box::pin(async move {
            let rows = match filter {
                IntentFilter::All => self.select("true", &[], timeout).await?,
                IntentFilter::Open => self.select("closed_at IS NULL", &[], timeout).await?,
                IntentFilter::Execution(id) => {
                    self.select("execution_ids @> ARRAY[$1]", &[(&id, Type::TEXT)], timeout).await?
                }
                IntentFilter::ClosedBefore(time) => {
                    let oldest =
                        format!("closed_at < $1 ORDER BY closed_at LIMIT {PRUNE_BATCH_SIZE}");
                    self.select(&oldest, &[(&time.as_second(), Type::INT8)], timeout).await?
                }
            };
            let mut listing = IntentListing::default();
            for row in rows {
                match parse_intent(&row) {
                    Ok(intent) => listing.intents.push(intent),
                    Err(error) => listing
                        .damaged
                        .push(DamagedEntry { id: column(&row, "id").to_owned(), error }),
                }
            }
            Ok(listing)
        })
    }

    fn open_versions(&self, timeout: Duration) -> StoreFuture<'_, HashMap<String, String>> {
        Box::pin(async move {
            let query = format!("SELECT id, version FROM {TABLE} WHERE closed_at IS NULL");
            let rows = self.database.query(&query, &[], timeout).await?;
            let id_and_version =
                |row: &Row| (column(row, "id").to_owned(), column(row, "version").to_owned());
            Ok(rows.iter().map(id_and_version).collect())
        })
    }

    fn remove_damaged<'a>(&'a self, id: &'a str, timeout: Duration) -> StoreFuture<'a, bool> {
        Box::pin(async move {
            match &self.reads.run(id.to_owned(), timeout).await? {
                Some(row) if matches!(parse_intent(row), Err(JournalError::Damaged { .. })) => {
                    self.delete(id, column(row, "version"), timeout).await
                }
                _ => Ok(false),
            }
        })
    }
}

impl fmt::Debug for PostgresStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Postgres")
    }
}

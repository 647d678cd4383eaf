//! A journal in PostgreSQL, which any number of machines may share.
//!
//! Each operation is one statement or part of one, so no lock or transaction outlives it, and a
//! pooler in transaction mode can stand between.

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
use self::database::{Database, Parameter, TABLE};
use self::rows::{DURABLY, NewRow, column, intent_in};
use super::entry::DamagedEntry;
use super::intent::Intent;
use super::store::{Listed, PRUNE_BATCH, Pending, Result, Selection, Store};
use crate::JournalError;

pub(super) struct Postgres {
    database: Arc<Database>,
    reads: Arc<Combiner<String, Option<Row>>>,
    inserts: Arc<Combiner<NewRow, bool>>,
    updates: Arc<Combiner<NewRow, bool>>,
}

impl Postgres {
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
        parameters: &[Parameter<'_>],
        patience: Duration,
    ) -> Result<Vec<Row>> {
        let query = format!("SELECT id, version, intent FROM {TABLE} WHERE {condition}");
        self.database.query(&query, parameters, patience).await
    }

    async fn delete(&self, id: &str, version: &str, patience: Duration) -> Result<bool> {
        let delete = format!(
            "DELETE FROM {TABLE} WHERE id = $1 AND version = $2 AND {DURABLY} RETURNING id"
        );
        let parameters: [Parameter<'_>; 2] = [(&id, Type::TEXT), (&version, Type::TEXT)];
        Ok(!self.database.change(&delete, &parameters, patience).await?.is_empty())
    }
}

impl Store for Postgres {
    fn check(&self) -> Pending<'_, ()> {
        Box::pin(self.database.check())
    }

    fn read<'a>(&'a self, id: &'a str, patience: Duration) -> Pending<'a, Option<Intent>> {
        Box::pin(async move {
            self.reads.run(id.to_owned(), patience).await?.as_ref().map(intent_in).transpose()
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
                (None, Some(new)) => self.inserts.run(NewRow::new(old, new)?, patience).await,
                (Some(_), Some(new)) => self.updates.run(NewRow::new(old, new)?, patience).await,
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
            let rows = self.database.query(&query, &[], patience).await?;
            let stamp =
                |row: &Row| (column(row, "id").to_owned(), column(row, "version").to_owned());
            Ok(rows.iter().map(stamp).collect())
        })
    }

    fn remove_damaged<'a>(&'a self, id: &'a str, patience: Duration) -> Pending<'a, bool> {
        Box::pin(async move {
            match &self.reads.run(id.to_owned(), patience).await? {
                Some(row) if matches!(intent_in(row), Err(JournalError::Damaged { .. })) => {
                    self.delete(id, column(row, "version"), patience).await
                }
                _ => Ok(false),
            }
        })
    }
}

impl fmt::Debug for Postgres {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Postgres")
    }
}

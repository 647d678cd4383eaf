//! Converts between intents and table rows, and has the statements that read, insert and update
//! many rows at once for `combiner`.

use std::collections::HashSet;
use std::path::PathBuf;
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio_postgres::Row;
use tokio_postgres::types::Type;

use super::database::{Database, SqlParameter, TABLE};
use crate::JournalError;
use crate::journal::intent::Intent;
use crate::journal::store::Result;

/// An SQL condition that is always true, and turns `synchronous_commit` on for the transaction if
/// it is off. A request must not be sent before its record is on disk, whatever the server's
/// default is.
pub(super) const FORCE_SYNCHRONOUS_COMMIT: &str = "CASE current_setting('synchronous_commit') WHEN 'off' \
    THEN set_config('synchronous_commit', 'on', true) = 'on' \
    ELSE true END";
/// A subquery that turns the array parameters of [`write()`] into a table named `new`. An array
/// cannot contain arrays of different lengths, so each row's execution ids are passed as JSON.
const NEW_ROWS: &str = "(SELECT id, old_version, version, \
                                ARRAY(SELECT json_array_elements_text(ids::json)) AS execution_ids, \
                                closed_at, intent \
                         FROM unnest($1, $2, $3, $4, $5, $6) \
                              AS given (id, old_version, version, ids, closed_at, intent)) AS new";

/// The values with which an intent's row is inserted or updated.
pub(super) struct NewRow {
    id: String,
    /// Empty for an intent that is not stored yet.
    old_version: String,
    version: String,
    /// A JSON array.
    execution_ids: String,
    /// The intent's earliest closing time, in seconds since 1970. `None` while it is open.
    closed_at: Option<i64>,
    intent: String,
}

impl NewRow {
    pub fn new(old: Option<&Intent>, new: &Intent) -> Result<Self> {
        let execution_ids = serde_json::Value::from_iter(new.execution_ids());
        let closed_at = if new.is_open() { None } else { new.closing_times().min() };
        Ok(Self {
            id: new.id.clone(),
            old_version: old.map(|old| old.version.clone()).unwrap_or_default(),
            version: new.version.clone(),
            execution_ids: execution_ids.to_string(),
            closed_at: closed_at.map(|at| at.as_second()),
            intent: escape_non_ascii(serde_json::to_string(new).map_err(|_| damaged(&new.id))?),
        })
    }
}

/// Returns the same JSON with `\u` escapes, so that a database in any encoding can store it.
fn escape_non_ascii(json: String) -> String {
    if json.is_ascii() {
        return json;
    }
    let mut ascii = String::new();
    for unit in json.encode_utf16() {
        match u8::try_from(unit) {
            Ok(byte) if byte.is_ascii() => ascii.push(char::from(byte)),
            _ => ascii += &format!("\\u{unit:04x}"),
        }
    }
    ascii
}

/// Returns the row of each id, or `None` where there is none.
pub(super) fn read<'a>(
    database: &'a Database,
    ids: &'a [String],
    timeout: Duration,
) -> BoxFuture<'a, Result<Vec<Option<Row>>>> {
    Box::pin(async move {
        let query = format!("SELECT id, version, intent FROM {TABLE} WHERE id = ANY($1)");
        let rows = database.query(&query, &[(&ids, Type::TEXT_ARRAY)], timeout).await?;
        let row_of = |id: &String| rows.iter().find(|row| column(row, "id") == id).cloned();
        Ok(ids.iter().map(row_of).collect())
    })
}

/// Inserts the rows whose intents are not stored yet, and returns for each row whether it was
/// stored.
pub(super) fn insert<'a>(
    database: &'a Database,
    rows: &'a [NewRow],
    timeout: Duration,
) -> BoxFuture<'a, Result<Vec<bool>>> {
    // `ORDER BY id` keeps two statements from deadlocking. The last SELECT finds the rows that were
    // stored by an earlier try whose response was lost.
    let statement = format!(
        "WITH inserted AS ( \
             INSERT INTO {TABLE} SELECT id, version, execution_ids, closed_at, intent FROM {NEW_ROWS} \
             WHERE {FORCE_SYNCHRONOUS_COMMIT} ORDER BY id ON CONFLICT (id) DO NOTHING RETURNING version) \
         SELECT version FROM inserted UNION ALL SELECT version FROM {TABLE} WHERE id = ANY($1)"
    );
    Box::pin(write(database, statement, rows, timeout))
}

/// Updates the rows whose `old_version` is still the stored one, and returns for each row whether
/// it was stored.
pub(super) fn update<'a>(
    database: &'a Database,
    rows: &'a [NewRow],
    timeout: Duration,
) -> BoxFuture<'a, Result<Vec<bool>>> {
    // Locking in the order of the ids keeps two statements from deadlocking. A row has its new
    // version already if it was stored by an earlier try whose response was lost.
    let statement = format!(
        "UPDATE {TABLE} AS stored SET version = new.version, execution_ids = new.execution_ids, \
                closed_at = new.closed_at, intent = new.intent \
         FROM {NEW_ROWS} \
         WHERE stored.id = ANY(ARRAY(SELECT id FROM {TABLE} WHERE id = ANY($1) ORDER BY id FOR UPDATE)) \
           AND stored.id = new.id AND stored.version IN (new.old_version, new.version) \
           AND {FORCE_SYNCHRONOUS_COMMIT} \
         RETURNING stored.version"
    );
    Box::pin(write(database, statement, rows, timeout))
}

/// Runs a statement that returns versions, and reports for each row whether its new version is
/// among them.
async fn write(
    database: &Database,
    statement: String,
    rows: &[NewRow],
    timeout: Duration,
) -> Result<Vec<bool>> {
    let texts = |field: fn(&NewRow) -> &str| rows.iter().map(field).collect::<Vec<_>>();
    let closed_at: Vec<_> = rows.iter().map(|row| row.closed_at).collect();
    let parameters: [SqlParameter<'_>; 6] = [
        (&texts(|row| &row.id), Type::TEXT_ARRAY),
        (&texts(|row| &row.old_version), Type::TEXT_ARRAY),
        (&texts(|row| &row.version), Type::TEXT_ARRAY),
        (&texts(|row| &row.execution_ids), Type::TEXT_ARRAY),
        (&closed_at, Type::INT8_ARRAY),
        (&texts(|row| &row.intent), Type::TEXT_ARRAY),
    ];
    let stored = database.change(&statement, &parameters, timeout).await?;
    let versions: HashSet<_> = stored.iter().map(|row| column(row, "version")).collect();
    Ok(rows.iter().map(|row| versions.contains(&*row.version)).collect())
}

pub(super) fn parse_intent(row: &Row) -> Result<Intent> {
    let id = column(row, "id");
    let intent = Intent::parse(id, column(row, "intent").as_bytes(), &error_path(id))?;
    // If the column and the JSON disagree on the version, no swap could ever succeed.
    if intent.version == column(row, "version") { Ok(intent) } else { Err(damaged(id)) }
}

/// Returns a text column, or an empty string if it cannot be read.
pub(super) fn column<'a>(row: &'a Row, name: &str) -> &'a str {
    row.try_get(name).unwrap_or_default()
}

/// Returns `<table>/<id>`, which names a row in errors that expect a file's path.
fn error_path(id: &str) -> PathBuf {
    [TABLE, id].iter().collect()
}

fn damaged(id: &str) -> JournalError {
    JournalError::Damaged { path: error_path(id) }
}

//! Converts the driver's errors to `JournalError`s, and decides which of them are transient.

use std::error::Error;
use std::io;

use tokio_postgres::error::{DbError, SqlState};

use super::tls;
use crate::JournalError;

/// The SQLSTATE prefixes for a broken connection, a transaction conflict, a lack of resources, a
/// shutdown, and a write to a standby after a failover.
const TRANSIENT_SQLSTATES: [&str; 5] = ["08", "40", "53", "57", "25006"];
/// PgBouncer gives all its errors the SQLSTATE of a broken connection. Those whose message contains
/// one of these phrases are permanent.
const PERMANENT_PGBOUNCER_ERRORS: [&str; 4] =
    ["authentication failed", "login rejected", "no such", "unsupported startup parameter"];

pub(super) fn to_journal_error(error: tokio_postgres::Error) -> JournalError {
    match error.as_db_error() {
        Some(refusal) => from_server_error(refusal),
        None => from_client_error(error),
    }
}

/// Keeps only the error's message, because its details can repeat a whole row.
fn from_server_error(refusal: &DbError) -> JournalError {
    let code = refusal.code().code();
    let advice = match code {
        "42501" => {
            ". The user needs CREATE on the schema for the first request, and then SELECT, INSERT, UPDATE and DELETE"
        }
        "25006" => ". It may be a standby",
        _ => "",
    };
    let message = refusal.message();
    let is_transient = TRANSIENT_SQLSTATES.iter().any(|class| code.starts_with(class))
        && !PERMANENT_PGBOUNCER_ERRORS.iter().any(|phrase| message.contains(phrase));
    database_error(format!("{message}{advice}"), is_transient)
}

/// Converts an error that the server did not send, such as one from I/O or TLS.
fn from_client_error(error: tokio_postgres::Error) -> JournalError {
    let cause = error.source().and_then(|cause| cause.downcast_ref::<io::Error>());
    let tls_error = cause.and_then(io::Error::get_ref).and_then(|inner| inner.downcast_ref());
    if let Some(explanation) = tls_error.and_then(tls::explain) {
        return database_error(explanation, false);
    }
    // rustls reports a certificate that it refuses as invalid data.
    let is_connection_lost = cause.is_some_and(|cause| cause.kind() != io::ErrorKind::InvalidData);
    let is_transient = error.is_closed() || is_connection_lost;
    database_error(error, is_transient)
}

/// Whether the server, the role or PgBouncer has as many connections as it allows.
pub(super) fn is_out_of_connections(error: &tokio_postgres::Error) -> bool {
    error.as_db_error().is_some_and(|refusal| {
        *refusal.code() == SqlState::TOO_MANY_CONNECTIONS
            || refusal.message().starts_with("no more connections allowed")
    })
}

pub(super) fn timeout_error() -> JournalError {
    database_error("it gave no answer in time", true)
}

fn database_error(
    cause: impl Into<Box<dyn Error + Send + Sync>>,
    is_transient: bool,
) -> JournalError {
    JournalError::Database { source: cause.into().into(), is_transient }
}

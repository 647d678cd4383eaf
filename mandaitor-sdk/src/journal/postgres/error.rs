//! Which of the database's errors may pass.

use std::error::Error;
use std::io;

use tokio_postgres::error::SqlState;

use super::tls;
use crate::JournalError;

/// SQLSTATEs of a connection, a conflict, resources, a shutdown, and a standby after a failover.
const TRANSIENT_SQLSTATES: [&str; 5] = ["08", "40", "53", "57", "25006"];
/// PgBouncer gives all its errors the SQLSTATE of a broken connection. With these words, they last.
const PERMANENT_PGBOUNCER_ERRORS: [&str; 4] =
    ["authentication failed", "login rejected", "no such", "unsupported startup parameter"];

pub(super) fn to_journal_error(error: tokio_postgres::Error) -> JournalError {
    match error.as_db_error() {
        // Its details can repeat a whole row.
        Some(refusal) => {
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
                && !PERMANENT_PGBOUNCER_ERRORS.iter().any(|words| message.contains(words));
            database_error(format!("{message}{advice}"), is_transient)
        }
        None => {
            let cause = error.source().and_then(|cause| cause.downcast_ref::<io::Error>());
            let tls_error = cause.and_then(io::Error::get_ref).and_then(|it| it.downcast_ref());
            if let Some(explanation) = tls_error.and_then(tls::explain) {
                return database_error(explanation, false);
            }
            // rustls reports a certificate that it refuses as invalid data.
            let is_lost = cause.is_some_and(|cause| cause.kind() != io::ErrorKind::InvalidData);
            let is_transient = error.is_closed() || is_lost;
            database_error(error, is_transient)
        }
    }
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

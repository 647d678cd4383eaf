//! Random ids, such as idempotency keys, the ids of signed tokens, and the version stamps of the
//! journal's intents.

/// Returns a unique id that is safe in an HTTP header and in a file name.
pub(crate) fn random_id() -> String {
    uuid::Uuid::new_v4().to_string()
}

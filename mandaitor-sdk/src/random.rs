//! Random ids, for idempotency keys, DPoP proofs and the journal's versions.

/// Returns a unique id that is safe in an HTTP header and in a file name.
pub(crate) fn random_id() -> String {
    uuid::Uuid::new_v4().to_string()
}

/// For keys, proofs and versions: unique, and safe in a header or a file name.
pub(crate) fn random_id() -> String {
    uuid::Uuid::new_v4().to_string()
}

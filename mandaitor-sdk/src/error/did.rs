//! The errors of parsing a receipt issuer's DID and DID document.

/// Why an issuer's DID or DID document cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum DidError {
    /// The identifier is not a well-formed `did:web`.
    #[error("{0:?} is not an issuer: it should look like did:web:api.mandaitor.io:v1")]
    NotDidWeb(String),
    /// The text is not a DID document.
    #[error("not a DID document: {0}")]
    NotADocument(String),
}

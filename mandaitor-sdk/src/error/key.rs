//! The errors of parsing or generating an agent's private key.

/// Why an [`AgentKey`](crate::AgentKey) could not be parsed or generated. No message quotes the
/// key, so all are safe to log.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum KeyError {
    /// The text is neither PEM nor a JWK.
    #[error("the agent's key is neither PEM nor a JWK: give the whole key, with its BEGIN line")]
    NotAKey,
    /// The text is a public key or a certificate, and not a private key.
    #[error("the agent's key is a public key or certificate: give the private key")]
    Public,
    /// The key is encrypted with a passphrase.
    #[error("the agent's key is encrypted: decrypt it with `openssl pkey -in KEY -out PLAIN`")]
    Encrypted,
    /// The key is not an ECDSA P-256 key. The text describes what it is.
    #[error("the agent's key is {0}, and Mandaitor takes only ECDSA P-256: make a new key")]
    WrongType(&'static str),
    /// The text contains more than one private key.
    #[error("there are several private keys where the agent's one should be: keep only its own")]
    Several,
    /// The text looks like a key, but its content is invalid.
    #[error("the agent's key is damaged: copy it again from where it was made")]
    Damaged,
    /// The cryptography library failed, perhaps because it could get no random numbers.
    #[error("the system's cryptography failed")]
    Cryptography,
}

/// Why a text is not an agent's key. No message quotes the text.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum KeyError {
    /// It is neither PEM nor a JWK.
    #[error("the agent's key is neither PEM nor a JWK: give the whole key, with its BEGIN line")]
    NotAKey,
    /// It is only the public half.
    #[error("the agent's key is a public key or certificate: give the private key")]
    Public,
    /// It needs a passphrase.
    #[error("the agent's key is encrypted: decrypt it with `openssl pkey -in KEY -out PLAIN`")]
    Encrypted,
    /// It is of another type.
    #[error("the agent's key is {0}, and Mandaitor takes only ECDSA P-256: make a new key")]
    WrongType(&'static str),
    /// Several private keys stand in one text.
    #[error("there are several private keys where the agent's one should be: keep only its own")]
    Several,
    /// It has the form of a key, but not the content.
    #[error("the agent's key is damaged: copy it again from where it was made")]
    Damaged,
    /// The cryptography library failed, for want of randomness perhaps.
    #[error("the system's cryptography failed")]
    Cryptography,
}

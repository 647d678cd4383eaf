use std::path::PathBuf;

use super::{Cause, DidError, KeyError};

/// A setting that is missing or wrong.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ConfigError {
    /// The base URL cannot be used.
    #[error("the base URL {0}; it should look like https://api.mandaitor.io/v1")]
    BaseUrl(&'static str),
    /// Plain HTTP beyond loopback was not allowed.
    #[error(
        "plain HTTP to {0} would expose credentials: use https, or set MANDAITOR_ALLOW_HTTP=1 for \
         a mock"
    )]
    PlainHttp(String),
    /// A credential is not set.
    #[error("no {what}: set {variables}")]
    MissingCredential {
        /// The kind of credential, such as "agent key".
        what: &'static str,
        /// The variables that supply it.
        variables: &'static str,
    },
    /// A token or API key cannot be sent as it is.
    #[error("{0}")]
    MalformedCredential(&'static str),
    /// The call needs a tenant, and none is known.
    #[error("no tenant: set MANDAITOR_TENANT_ID")]
    MissingTenant,
    /// A variable holds something that it must not.
    #[error("{name} {problem}")]
    Variable {
        /// The variable's name.
        name: &'static str,
        /// What is wrong with it.
        problem: &'static str,
    },
    /// The agent's key cannot be used.
    #[error(transparent)]
    Key(#[from] KeyError),
    /// An issuer cannot be trusted as given.
    #[error(transparent)]
    Issuer(#[from] DidError),
    /// A file cannot be read or used.
    #[error("cannot use {}", .path.display())]
    File {
        /// The file's path.
        path: PathBuf,
        /// Why it could not be read or parsed.
        source: Cause,
    },
    /// The HTTP client could not be built.
    #[error("could not set up HTTP")]
    Http(#[source] Cause),
}

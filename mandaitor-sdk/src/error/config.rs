//! The errors of settings and credentials.

use std::path::PathBuf;

use super::{Cause, DidError, KeyError};

/// A setting or credential that is missing or wrong.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ConfigError {
    /// The base URL cannot be used. The text says what is wrong with it.
    #[error("the base URL {0}; it should look like https://api.mandaitor.io/v1")]
    BaseUrl(&'static str),
    /// The URL uses plain HTTP to a host other than loopback, and that has not been allowed.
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
    /// A token or API key is malformed. The text says how.
    #[error("{0}")]
    MalformedCredential(&'static str),
    /// The call needs a tenant, and none is known.
    #[error("no tenant: set MANDAITOR_TENANT_ID")]
    MissingTenant,
    /// The credential does not belong to the tenant that the client names. Nothing was changed.
    #[error("your credential is {}not for the tenant {named}", own_tenant_clause(.of_credential))]
    WrongTenant {
        /// The tenant that the client names.
        named: String,
        /// The credential's tenant, where that is known.
        of_credential: Option<String>,
    },
    /// A change was not sent, because the object that it would change or create belongs to another
    /// tenant.
    #[error("that belongs to the tenant {stated}, and not to {named}, so it was not sent")]
    ForeignObject {
        /// The tenant that the client names.
        named: String,
        /// The tenant that the object names as its own.
        stated: String,
    },
    /// An environment variable has an invalid value.
    #[error("{name} {problem}")]
    Variable {
        /// The variable's name.
        name: &'static str,
        /// What is wrong with the value.
        problem: &'static str,
    },
    /// The agent's key cannot be used.
    #[error(transparent)]
    Key(#[from] KeyError),
    /// A trusted issuer's DID or DID document is invalid.
    #[error(transparent)]
    Issuer(#[from] DidError),
    /// A file that a setting names cannot be read or parsed.
    #[error("cannot use {}", .path.display())]
    File {
        /// The file's path.
        path: PathBuf,
        /// Why the file could not be read or parsed.
        source: Cause,
    },
    /// The HTTP client could not be built.
    #[error("could not set up HTTP")]
    Http(#[source] Cause),
}

/// Returns the part of the `WrongTenant` message that names the credential's tenant, if that is
/// known.
fn own_tenant_clause(tenant_id: &Option<String>) -> String {
    match tenant_id {
        Some(tenant_id) => format!("for the tenant {tenant_id}, and "),
        None => String::new(),
    }
}

impl ConfigError {
    /// Returns a code for programs and logs, such as `NO_CREDENTIAL`.
    pub fn name(&self) -> &'static str {
        match self {
            Self::MissingCredential { .. } | Self::MalformedCredential(_) | Self::Key(_) => {
                "NO_CREDENTIAL"
            }
            Self::WrongTenant { .. } | Self::ForeignObject { .. } => "WRONG_TENANT",
            Self::Http(_) => "HTTP_SETUP",
            _ => "USAGE",
        }
    }

    pub(crate) fn wrong_tenant(named: &str, of_credential: Option<&str>) -> Self {
        Self::WrongTenant { named: named.into(), of_credential: of_credential.map(Into::into) }
    }
}

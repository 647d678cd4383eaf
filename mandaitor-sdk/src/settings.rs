//! Reads the `MANDAITOR_*` environment variables, and builds the clients and the journal from them.

use std::env::{self, VarError};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use secrecy::{ExposeSecret, SecretString};

use crate::home::Folders;
use crate::model::{AgentDid, KeyId};
use crate::receipt::{DidDocument, ReceiptVerifierBuilder};
use crate::{
    AgentClient, AgentClientBuilder, AgentCredentials, AgentKey, BaseUrl, ConfigError, Connection,
    Credential, DEFAULT_BASE_URL, Journal, ReceiptVerifier, Result, TenantClient, files,
};

/// The names of the environment variables that [`Settings::from_env`] reads.
pub mod variables {
    /// The API's base URL.
    pub const BASE_URL: &str = "MANDAITOR_BASE_URL";
    /// Set to `1` or `true` to allow plain HTTP to hosts other than loopback.
    pub const ALLOW_HTTP: &str = "MANDAITOR_ALLOW_HTTP";
    /// The DID of the issuer whose receipts are trusted.
    pub const ISSUER: &str = "MANDAITOR_ISSUER";
    /// A file with the issuer's DID document, which is then used instead of fetching one.
    pub const DID_DOCUMENT: &str = "MANDAITOR_DID_DOCUMENT";
    /// The agent's DID.
    pub const AGENT_DID: &str = "MANDAITOR_AGENT_DID";
    /// The id of the agent's key.
    pub const AGENT_KEY_ID: &str = "MANDAITOR_AGENT_KEY_ID";
    /// The agent's private key, as PEM or as a JWK.
    pub const AGENT_KEY: &str = "MANDAITOR_AGENT_KEY";
    /// A file that holds the agent's private key.
    pub const AGENT_KEY_FILE: &str = "MANDAITOR_AGENT_KEY_FILE";
    /// The audience of the agent's client assertion, if that is not the token URL.
    pub const TOKEN_AUDIENCE: &str = "MANDAITOR_TOKEN_AUDIENCE";
    /// The mandates that the agent's sessions are for, separated by commas or spaces.
    pub const MANDATE_IDS: &str = "MANDAITOR_MANDATE_IDS";
    /// A person's bearer token.
    pub const TOKEN: &str = "MANDAITOR_TOKEN";
    /// The tenant's id.
    pub const TENANT_ID: &str = "MANDAITOR_TENANT_ID";
    /// An API key, with or without `<tenant>:` before it.
    pub const API_KEY: &str = "MANDAITOR_API_KEY";
    /// Where the journal is: a folder, a `postgres://` URL, or `memory`.
    pub const JOURNAL: &str = "MANDAITOR_JOURNAL";
    /// One folder for the journal, and for the command's profiles, in place of the platform's.
    pub const HOME: &str = crate::home::HOME_VARIABLE;
}

/// The configuration from which the clients are built.
///
/// [`AgentClient::from_env`] and [`TenantClient::from_env`] are enough for most programs. To
/// override some of the [`variables`], call [`Settings::from_env`], change the fields, and then
/// call [`agent`](Self::agent) or [`tenant_client`](Self::tenant_client).
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Settings {
    /// The API's base URL. The default is [`DEFAULT_BASE_URL`].
    pub base_url: Option<String>,
    /// Whether plain HTTP is allowed to hosts other than loopback. It exposes credentials, so use
    /// it only with a mock.
    pub allow_http: bool,
    /// The DIDs of the issuers whose receipts are trusted.
    pub issuers: Vec<String>,
    /// Files with issuers' DID documents, which are then used instead of fetching them.
    pub did_documents: Vec<PathBuf>,
    /// The agent's DID.
    pub agent_did: Option<String>,
    /// The id of the agent's key.
    pub agent_key_id: Option<String>,
    /// The agent's private key, as PEM or as a JWK. It takes precedence over `agent_key_file`.
    pub agent_key: Option<SecretString>,
    /// A file that holds the agent's private key.
    pub agent_key_file: Option<PathBuf>,
    /// The audience of the agent's client assertion. The default is the token URL.
    pub token_audience: Option<String>,
    /// The mandates that the agent's sessions are for. If this is empty, they are for all the
    /// mandates that the agent is bound to.
    pub mandate_ids: Vec<String>,
    /// A person's bearer token. It takes precedence over `api_key`.
    pub token: Option<SecretString>,
    /// The tenant's id.
    pub tenant_id: Option<String>,
    /// An API key, with or without `<tenant>:` before it.
    pub api_key: Option<SecretString>,
    /// The agent's journal. Without one, each client has its own in memory.
    pub journal: Option<Journal>,
}

impl AgentClient {
    /// Builds a client from the `MANDAITOR_*` [`variables`]. Nothing is sent yet.
    ///
    /// It needs `MANDAITOR_AGENT_DID`, `MANDAITOR_AGENT_KEY_ID`, and either
    /// `MANDAITOR_AGENT_KEY_FILE` or `MANDAITOR_AGENT_KEY`. Its journal is [`Journal::from_env`].
    /// Use [`Settings`] to override a variable in code.
    ///
    /// # Errors
    ///
    /// Fails with a [`ConfigError`] if a variable is missing or invalid, or the key cannot be read.
    pub fn from_env() -> Result<Self> {
        Settings::from_env()?.agent()?.build()
    }
}

impl TenantClient {
    /// Builds a client from the `MANDAITOR_*` [`variables`]. Nothing is sent yet.
    ///
    /// The credential is `MANDAITOR_TOKEN`, or else `MANDAITOR_API_KEY`. Use [`Settings`] to
    /// override a variable in code.
    ///
    /// # Errors
    ///
    /// Fails with a [`ConfigError`] if neither is set, or a variable is invalid.
    pub fn from_env() -> Result<Self> {
        Settings::from_env()?.tenant_client()
    }
}

impl Journal {
    /// Returns the journal that `MANDAITOR_JOURNAL` names: a folder, a `postgres://` URL, or
    /// `memory`. If the variable is not set, it returns the journal in the default folder, which
    /// the `mandaitor` command uses too.
    ///
    /// This never fails. If the journal cannot be used, each request that needs it fails before
    /// anything is sent. Call [`check`](Self::check) to find that out at startup.
    pub fn from_env() -> Self {
        match read_variable(variables::JOURNAL) {
            Ok(Some(location)) => Self::from_location(location),
            Ok(None) => match Folders::find() {
                Some(folders) => Self::new(folders.state.join("journal")),
                None => Self::unusable("there is no home folder, so set MANDAITOR_JOURNAL"),
            },
            Err(_) => Self::unusable("MANDAITOR_JOURNAL is not UTF-8"),
        }
    }

    /// Returns the journal for a value of `MANDAITOR_JOURNAL`.
    fn from_location(location: String) -> Self {
        if location.eq_ignore_ascii_case("memory") {
            Self::memory()
        } else if location.starts_with("postgres://") || location.starts_with("postgresql://") {
            Self::at_url(&location)
        } else if looks_like_a_connection_string(&location) {
            // Treating this as a folder would give each machine a journal of its own where a shared
            // one was meant. The message does not quote the value, which may contain a password.
            Self::unusable(
                "MANDAITOR_JOURNAL must be a folder, a URL that begins with postgres://, or `memory`",
            )
        } else if location.starts_with('~') {
            Self::unusable("MANDAITOR_JOURNAL starts with a ~ that no shell expanded: write it out")
        } else {
            // The path is made absolute because the process may change its working folder later.
            Self::new(std::path::absolute(&location).unwrap_or_else(|_| location.into()))
        }
    }
}

impl Settings {
    /// Reads the [`variables`]. An empty variable counts as unset.
    ///
    /// Fails if a variable is not UTF-8, or `MANDAITOR_ALLOW_HTTP` is not a yes or a no. The other
    /// values are checked when a client is built from them.
    pub fn from_env() -> Result<Self, ConfigError> {
        use variables::*;
        let allow_http = match read_variable(ALLOW_HTTP)?.map(|text| text.to_lowercase()).as_deref()
        {
            None | Some("0" | "false" | "no" | "off") => false,
            Some("1" | "true" | "yes" | "on") => true,
            Some(_) => {
                return Err(ConfigError::Variable { name: ALLOW_HTTP, problem: "must be 1 or 0" });
            }
        };
        let mandate_ids = read_variable(MANDATE_IDS)?.unwrap_or_default().replace(',', " ");
        Ok(Self {
            base_url: read_variable(BASE_URL)?,
            allow_http,
            issuers: Vec::from_iter(read_variable(ISSUER)?),
            did_documents: Vec::from_iter(read_variable(DID_DOCUMENT)?.map(Into::into)),
            agent_did: read_variable(AGENT_DID)?,
            agent_key_id: read_variable(AGENT_KEY_ID)?,
            agent_key: read_variable(AGENT_KEY)?.map(Into::into),
            agent_key_file: read_variable(AGENT_KEY_FILE)?.map(Into::into),
            token_audience: read_variable(TOKEN_AUDIENCE)?,
            mandate_ids: mandate_ids.split_whitespace().map(str::to_owned).collect(),
            token: read_variable(TOKEN)?.map(Into::into),
            tenant_id: read_variable(TENANT_ID)?,
            api_key: read_variable(API_KEY)?.map(Into::into),
            journal: Some(Journal::from_env()),
        })
    }

    /// Parses the base URL. Fails if it is malformed, or uses plain HTTP where that is not allowed.
    pub fn base_url(&self) -> Result<BaseUrl, ConfigError> {
        let text = self.base_url.as_deref().unwrap_or(DEFAULT_BASE_URL);
        if self.allow_http {
            BaseUrl::danger_parse_allowing_http(text)
        } else {
            BaseUrl::parse(text)
        }
    }

    /// Returns a connection to the [base URL](Self::base_url()), with the default timeout and
    /// retries.
    pub fn connection(&self) -> Result<Connection, ConfigError> {
        self.base_url().map(Connection::new)
    }

    /// Returns the tenant's id: `tenant_id` if that is set, or else the tenant that the API key
    /// names.
    pub fn tenant(&self) -> Option<&str> {
        if let Some(tenant_id) = &self.tenant_id {
            return Some(tenant_id);
        }
        let (tenant_id, _secret) = self.api_key.as_ref()?.expose_secret().split_once(':')?;
        // If the parts are swapped, this is the secret, which must not reach a message or a URL.
        if tenant_id.trim_start().starts_with("mk_") { None } else { Some(tenant_id) }
    }

    /// Builds a verifier that trusts `issuers`, or else the issuers of `did_documents`, or else the
    /// one that the base URL of `connection` maps to. It fetches documents over `connection` only
    /// if `did_documents` is empty.
    ///
    /// Fails if a document cannot be read, or if an issuer whose document must be fetched is not a
    /// valid `did:web`.
    pub fn verifier(&self, connection: Connection) -> Result<ReceiptVerifier, ConfigError> {
        self.verifier_builder()?.connection(connection).build()
    }

    fn verifier_builder(&self) -> Result<ReceiptVerifierBuilder, ConfigError> {
        let mut builder = ReceiptVerifier::builder();
        if self.allow_http {
            builder = builder.danger_allow_http();
        }
        for issuer in &self.issuers {
            builder = builder.trust(issuer);
        }
        for path in &self.did_documents {
            builder = builder.pin(parse_file(path, DidDocument::parse)?);
        }
        Ok(builder)
    }

    /// Parses the agent's private key, from `agent_key` or else from `agent_key_file`.
    ///
    /// Fails if neither is set, the file cannot be read, or the text is not a P-256 private key.
    pub fn load_agent_key(&self) -> Result<AgentKey, ConfigError> {
        match (&self.agent_key, &self.agent_key_file) {
            (Some(text), _) => Ok(AgentKey::parse(text.expose_secret())?),
            // Errors quote the path, so a key that was put in this variable by mistake would leak.
            (None, Some(path)) if looks_like_a_key(path) => Err(ConfigError::Variable {
                name: variables::AGENT_KEY_FILE,
                problem: "holds a key, not a path: put it in MANDAITOR_AGENT_KEY",
            }),
            (None, Some(path)) => parse_file(path, AgentKey::parse),
            (None, None) => Err(ConfigError::MissingCredential {
                what: "agent key",
                variables: "MANDAITOR_AGENT_KEY_FILE or MANDAITOR_AGENT_KEY",
            }),
        }
    }

    /// Returns a builder for the agent's client, with these settings applied. Change what you need,
    /// and then call [`build`](AgentClientBuilder::build).
    ///
    /// Fails if the agent's DID, key id or key is missing, or a setting is invalid.
    pub fn agent(&self) -> Result<AgentClientBuilder, ConfigError> {
        let connection = self.connection()?;
        let missing = |what, variables| ConfigError::MissingCredential { what, variables };
        let did = self.agent_did.as_ref().ok_or(missing("agent", variables::AGENT_DID))?;
        let key_id =
            self.agent_key_id.as_ref().ok_or(missing("key id", variables::AGENT_KEY_ID))?;
        let credentials =
            AgentCredentials::new(&AgentDid::new(did), &KeyId::new(key_id), self.load_agent_key()?);
        let mut builder =
            AgentClient::builder(credentials).connection(connection).mandate_ids(&self.mandate_ids);
        builder.trust = self.verifier_builder()?;
        if let Some(audience) = &self.token_audience {
            builder = builder.token_audience(audience);
        }
        if let Some(journal) = &self.journal {
            builder = builder.journal(journal.clone());
        }
        Ok(builder)
    }

    /// Builds a client that uses `token`, or else `api_key`, and acts on the
    /// [tenant](Self::tenant).
    ///
    /// Fails if neither is set, or a setting is invalid.
    pub fn tenant_client(&self) -> Result<TenantClient> {
        let connection = self.connection()?;
        let credential = match (&self.token, &self.api_key) {
            (Some(token), _) => Credential::person(token)?,
            (None, Some(key)) => Credential::api_key(key, self.tenant_id.as_deref())?,
            (None, None) => {
                let variables = "MANDAITOR_TOKEN or MANDAITOR_API_KEY";
                return Err(ConfigError::MissingCredential { what: "credential", variables }.into());
            }
        };
        let client = TenantClient::new(connection, credential);
        Ok(match self.tenant() {
            Some(tenant_id) => client.in_tenant(tenant_id),
            None => client,
        })
    }
}

/// Reads an environment variable and trims it. Returns `None` if it is unset or blank.
pub fn read_variable(name: &'static str) -> Result<Option<String>, ConfigError> {
    match env::var(name) {
        Ok(value) => Ok(Some(value.trim().to_owned()).filter(|value| !value.is_empty())),
        Err(VarError::NotPresent) => Ok(None),
        Err(VarError::NotUnicode(_)) => {
            Err(ConfigError::Variable { name, problem: "is not UTF-8" })
        }
    }
}

fn looks_like_a_connection_string(location: &str) -> bool {
    let markers = ["://", "postgres:", "postgresql:", "host=", "password="];
    markers.iter().any(|marker| location.contains(marker))
}

/// Returns whether `path` is really the text of a PEM key or a JWK.
fn looks_like_a_key(path: &Path) -> bool {
    let text = path.to_string_lossy();
    text.contains("-----") || text.contains("\"kty\"")
}

fn parse_file<T, E: std::error::Error + Send + Sync + 'static>(
    path: &Path,
    parse: impl FnOnce(&str) -> Result<T, E>,
) -> Result<T, ConfigError> {
    let failed = |source| ConfigError::File { path: path.to_owned(), source };
    let text =
        File::open(path).and_then(files::read_text).map_err(|error| failed(Arc::new(error)))?;
    parse(&text).map_err(|error| failed(Arc::new(error)))
}

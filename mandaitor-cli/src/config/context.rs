//! Merges flags, environment variables and a profile into one command's settings, and builds
//! clients from them. A profile is used only with the base URL that it was stored for, so that its
//! credentials never go to another service.

use std::path::PathBuf;

use clap::Args;
use mandaitor_sdk::internal::read_variable;
use mandaitor_sdk::secrecy::SecretString;
use mandaitor_sdk::{
    AgentClient, AgentClientBuilder, BaseUrl, Clock, Connection, Credential, Journal,
    ReceiptVerifier, Settings, TenantClient,
};

use super::{Home, Profile};
use crate::args::GlobalFlags;
use crate::failure::{Exit, Failure, Result};
use crate::ui::Output;

const DEFAULT_PROFILE: &str = "default";

/// The settings and the output of one command. A flag overrides a variable, which overrides the
/// default profile.
pub struct Context {
    pub out: Output,
    pub settings: Settings,
    pub connection: Connection,
    pub profile_name: String,
    /// The profile, if it exists and is for this base URL.
    pub profile: Option<Profile>,
    /// `MANDAITOR_CLIENT_SECRET`, unless the variables are ignored in favour of a named profile.
    pub client_secret: Option<String>,
    /// The base URL of a profile that was skipped, because it is for another service.
    skipped_profile_url: Option<String>,
}

#[derive(Args, Default)]
pub struct TrustFlags {
    /// Trust this issuer; may be repeated [env: MANDAITOR_ISSUER]
    #[arg(long, value_name = "DID")]
    issuer: Vec<String>,
    /// Pin this DID document, so that none is fetched; may be repeated [env: MANDAITOR_DID_DOCUMENT]
    #[arg(long, value_name = "FILE")]
    did_document: Vec<PathBuf>,
}

impl Context {
    /// Loads the context. With `--profile`, that profile must exist, and none of the variables that
    /// [`Settings::from_env`] reads is used.
    pub fn load(global: &GlobalFlags, out: Output) -> Result<Self> {
        let stored = stored_profile(global)?;
        match (&global.profile, stored) {
            (None, stored) => Self::resolve(global, out, Some(Settings::from_env()?), stored),
            (Some(_), Some(profile)) => Self::resolve(global, out, None, Some(profile)),
            (Some(name), None) => Err(Failure::usage(format!("there is no profile {name}"))
                .hint("`mandaitor setup` and `mandaitor login` create one.")),
        }
    }

    /// Loads the context for `setup` and `login`, which create or update a profile.
    ///
    /// The named profile need not exist, and the variables may supply its URL and the credential to
    /// set it up. They are ignored only if that profile exists and is for another service than
    /// `MANDAITOR_BASE_URL`. If that variable is not set, `--base-url` is compared, or else the
    /// hosted service.
    pub fn load_to_save(global: &GlobalFlags, out: Output) -> Result<Self> {
        let stored = stored_profile(global)?;
        let variables = Settings::from_env()?;
        let service = variables.base_url.as_deref().or(global.base_url.as_deref());
        let service = service.unwrap_or(mandaitor_sdk::DEFAULT_BASE_URL);
        let is_for_another_service = global.profile.is_some()
            && stored.as_ref().is_some_and(|profile| !profile.is_for(service));
        let variables = if is_for_another_service { None } else { Some(variables) };
        Self::resolve(global, out, variables, stored)
    }

    /// Merges the three sources. `variables` is `None` if the environment is to be ignored.
    fn resolve(
        global: &GlobalFlags,
        out: Output,
        variables: Option<Settings>,
        stored: Option<Profile>,
    ) -> Result<Self> {
        let client_secret = match variables {
            Some(_) => read_variable("MANDAITOR_CLIENT_SECRET").unwrap_or_default(),
            None => None,
        };
        let mut settings = variables.unwrap_or_default();
        settings.base_url = global.base_url.clone().or(settings.base_url);
        settings.tenant_id = global.tenant.clone().or(settings.tenant_id);
        settings.allow_http |= global.allow_http;
        let (profile, skipped_profile_url) = match stored {
            Some(profile) if settings.base_url.as_ref().is_some_and(|url| !profile.is_for(url)) => {
                (None, Some(profile.base_url))
            }
            stored => (stored, None),
        };
        if let Some(profile) = &profile {
            profile.fill(&mut settings);
        }
        let profile_name = global.profile.clone().unwrap_or_else(|| DEFAULT_PROFILE.to_owned());
        Ok(Self {
            out,
            connection: settings.connection()?,
            settings,
            profile_name,
            profile,
            client_secret,
            skipped_profile_url,
        })
    }

    /// Replaces the trusted issuers and the pinned DID documents with those that the flags give, if
    /// any.
    pub fn with_trust_flags(mut self, trust: TrustFlags) -> Self {
        if !trust.issuer.is_empty() {
            self.settings.issuers = trust.issuer;
        }
        if !trust.did_document.is_empty() {
            self.settings.did_documents = trust.did_document;
        }
        self
    }

    pub fn base_url(&self) -> &BaseUrl {
        self.connection.base_url()
    }

    pub fn verifier(&self) -> Result<ReceiptVerifier> {
        Ok(self.settings.verifier(self.connection.clone())?)
    }

    /// Builds the agent's client with this clock. The client has no access to a person's token.
    ///
    /// Its journal is the same under every profile, because a second journal would not know what
    /// the first has sent.
    pub fn agent_with_clock(&self, clock: Clock) -> Result<AgentClient> {
        let builder = self.agent_builder()?.connection(self.connection.clone().clock(clock));
        Ok(builder.journal(Journal::from_env()).build()?)
    }

    /// Returns a builder for the agent's client. If the settings do not suffice, the failure says
    /// whether the agent is missing, its key is unusable, or it belongs to another tenant.
    pub fn agent_builder(&self) -> Result<AgentClientBuilder> {
        if let (Some(profile), Some(tenant_id)) = (&self.profile, self.settings.tenant())
            && profile.agent_did == self.settings.agent_did
        {
            profile.check_tenant_of_agent(tenant_id)?;
        }
        let next_step =
            "`mandaitor setup` registers an agent, and `mandaitor mock env` gives the mock's.";
        self.settings.agent().map_err(|error| {
            if self.settings.agent_did.is_none() {
                return self.with_credential_hint(error.into(), next_step);
            }
            match self.settings.load_agent_key() {
                Err(key_error) => Failure::from(key_error).exit(Exit::Credential),
                Ok(_) => error.into(),
            }
        })
    }

    /// Returns a tenant client for the person who has this token.
    pub fn client_for_token(&self, token: &SecretString) -> Result<TenantClient> {
        Ok(self.client_for_credential(Credential::person(token)?))
    }

    /// Returns a tenant client with this credential, for the configured tenant if there is one.
    pub fn client_for_credential(&self, credential: Credential) -> TenantClient {
        let client = TenantClient::new(self.connection.clone(), credential);
        match self.settings.tenant() {
            Some(tenant_id) => client.in_tenant(tenant_id),
            None => client,
        }
    }

    /// Returns the subject id by which a mandate names this client's person. Returns `None` for an
    /// API key, or if the token does not determine the id.
    pub fn subject_id(&self, client: &TenantClient) -> Option<String> {
        let prefix = self.profile.as_ref().and_then(|profile| profile.provider.prefix());
        client.credential().identity()?.subject_id(prefix)
    }

    /// Returns the stored profile `name`, or a new one if there is none. Returns `None` if the
    /// stored profile is for another service.
    pub fn profile_to_save(&self, name: &str) -> Result<Option<Profile>> {
        let base_url = self.base_url().to_string();
        Ok(match Home::find()?.profile(name)?.load()? {
            Some(stored) => stored.is_for(&base_url).then_some(stored),
            None => Some(Profile {
                base_url,
                allow_http: self.settings.allow_http,
                ..Profile::default()
            }),
        })
    }

    /// Sets `next_step` as the hint of a failure about a missing credential. If a profile was
    /// skipped because it is for another service, the hint says that first.
    pub fn with_credential_hint(&self, failure: Failure, next_step: &str) -> Failure {
        failure.hint(match &self.skipped_profile_url {
            Some(url) => format!(
                "The profile {} is for {url}, and its credentials go nowhere else. {next_step}",
                self.profile_name
            ),
            None => next_step.to_owned(),
        })
    }
}

/// Loads the named or the default profile. Having no home folder is not an error, because many
/// pipelines run without one.
fn stored_profile(global: &GlobalFlags) -> Result<Option<Profile>> {
    let Ok(home) = Home::find() else { return Ok(None) };
    home.profile(global.profile.as_deref().unwrap_or(DEFAULT_PROFILE))?.load()
}

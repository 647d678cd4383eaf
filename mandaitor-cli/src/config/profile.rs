use std::path::PathBuf;

use clap::Args;
use mandaitor_sdk::{BaseUrl, Settings};
use serde::{Deserialize, Serialize};

/// A service, and what to use there. It holds no secret itself.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Profile {
    pub base_url: String,
    #[serde(default)]
    pub allow_http: bool,
    pub tenant_id: Option<String>,
    pub issuer: Option<String>,
    pub did_document: Option<PathBuf>,
    pub agent_did: Option<String>,
    pub agent_key_id: Option<String>,
    pub agent_key_file: Option<PathBuf>,
    #[serde(default)]
    pub provider: Provider,
}

/// Where people sign in.
#[derive(Args, Clone, Default, Serialize, Deserialize)]
pub struct Provider {
    /// The OpenID Connect issuer; a mock is its own
    #[arg(long, value_name = "URL")]
    pub issuer: Option<String>,
    /// The client id that the administrator registered there
    #[arg(long, value_name = "ID")]
    pub client_id: Option<String>,
    /// The loopback port of the registered redirect URI; any free one unless set
    #[arg(long, value_name = "N")]
    pub port: Option<u16>,
    /// The prefix that Mandaitor gave this provider, as in oidc:PREFIX:SUB
    #[arg(long, value_name = "PREFIX")]
    pub subject_prefix: Option<String>,
}

impl Provider {
    /// What is registered at one issuer means nothing at another.
    pub fn or(self, stored: &Self) -> Self {
        if self.issuer.is_some() && self.issuer != stored.issuer {
            return self;
        }
        let stored = stored.clone();
        Self {
            issuer: stored.issuer,
            client_id: self.client_id.or(stored.client_id),
            port: self.port.or(stored.port),
            subject_prefix: self.subject_prefix.or(stored.subject_prefix),
        }
    }
}

impl Profile {
    pub fn is_for(&self, base_url: &str) -> bool {
        let canonical =
            |text| BaseUrl::danger_parse_allowing_http(text).map(|url| url.canonical()).ok();
        canonical(&self.base_url).is_some_and(|own| Some(own) == canonical(base_url))
    }

    /// Supplies what `settings` lack.
    pub fn fill(&self, settings: &mut Settings) {
        let own = self.clone();
        settings.base_url.get_or_insert(own.base_url);
        settings.allow_http |= own.allow_http;
        settings.tenant_id = settings.tenant().map(str::to_owned).or(own.tenant_id);
        settings.agent_did = settings.agent_did.take().or(own.agent_did);
        settings.agent_key_id = settings.agent_key_id.take().or(own.agent_key_id);
        settings.agent_key_file = settings.agent_key_file.take().or(own.agent_key_file);
        if settings.issuers.is_empty() && settings.did_documents.is_empty() {
            settings.issuers.extend(own.issuer);
            settings.did_documents.extend(own.did_document);
        }
    }
}

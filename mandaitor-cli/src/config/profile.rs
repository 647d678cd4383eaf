//! A profile: a named set of settings, which `setup` and `login` store as a JSON file.

use std::path::PathBuf;

use mandaitor_sdk::{BaseUrl, Settings};
use serde::{Deserialize, Serialize};

use super::Provider;
use crate::failure::{Exit, Failure, Result, WRONG_TENANT};

/// A service's base URL, and the settings to use with that service. It contains no secret.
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
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token_audience: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub mandate_ids: Vec<String>,
    #[serde(default)]
    pub provider: Provider,
}

impl Profile {
    /// Returns whether the profile is for this base URL. The URLs are compared in canonical form,
    /// and an invalid one matches nothing.
    pub fn is_for(&self, base_url: &str) -> bool {
        let canonical =
            |text| BaseUrl::danger_parse_allowing_http(text).map(|url| url.canonical()).ok();
        canonical(&self.base_url).is_some_and(|own| Some(own) == canonical(base_url))
    }

    /// Fails if the profile has an agent, and was saved for another tenant than `tenant_id`.
    ///
    /// The API does not tell an agent its tenant before it acts. So the profile is the only place
    /// where a mismatch can be seen in time.
    pub fn check_tenant_of_agent(&self, tenant_id: &str) -> Result<()> {
        if self.agent_did.is_some()
            && let Some(own) = &self.tenant_id
            && own != tenant_id
        {
            let message = format!("the profile's agent acts in {own}, and not in {tenant_id}");
            return Err(Failure::new(Exit::Credential, WRONG_TENANT, message)
                .hint("Give each tenant a profile of its own, and choose it with --profile."));
        }
        Ok(())
    }

    /// Fills in each setting that `settings` does not have yet.
    pub fn fill(&self, settings: &mut Settings) {
        let own = self.clone();
        settings.base_url.get_or_insert(own.base_url);
        settings.allow_http |= own.allow_http;
        settings.tenant_id = settings.tenant().map(str::to_owned).or(own.tenant_id);
        settings.agent_did = settings.agent_did.take().or(own.agent_did);
        settings.agent_key_id = settings.agent_key_id.take().or(own.agent_key_id);
        settings.agent_key_file = settings.agent_key_file.take().or(own.agent_key_file);
        settings.token_audience = settings.token_audience.take().or(own.token_audience);
        // The profile's mandates belong to the profile's agent, and are of no use to another.
        if settings.mandate_ids.is_empty() && settings.agent_did == self.agent_did {
            settings.mandate_ids = own.mandate_ids;
        }
        if settings.issuers.is_empty() && settings.did_documents.is_empty() {
            settings.issuers.extend(own.issuer);
            settings.did_documents.extend(own.did_document);
        }
    }
}

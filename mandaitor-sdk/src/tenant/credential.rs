use jiff::Timestamp;
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderValue};
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Map, Value};

use crate::model::mandate_rules::is_person_id;
use crate::transport::{Call, Caller, FailedAttempt, Response, Transport};
use crate::{ConfigError, Result, jws};

/// A person's token, or a tenant's API key.
#[derive(Clone, Debug)]
pub struct Credential {
    /// Marked sensitive, so `Debug` does not show it.
    authorization: HeaderValue,
    pub(super) tenant_id: Option<String>,
    identity: Option<Identity>,
}

/// What a person's token says of them. It is read for display; only the API checks it.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Identity {
    /// The token's `sub`.
    pub sub: Option<String>,
    /// The token's `iss`.
    pub issuer: Option<String>,
    /// The person's email address.
    pub email: Option<String>,
    /// The id of the person's tenant.
    pub tenant_id: Option<String>,
    /// Whether they signed in with MFA.
    pub mfa: bool,
    /// When the token ends.
    pub expires_at: Option<Timestamp>,
}

impl Credential {
    /// A person's token, with or without `Bearer ` before it.
    pub fn person(token: &SecretString) -> Result<Self, ConfigError> {
        let token = token.expose_secret().trim();
        let token = token.strip_prefix("Bearer ").unwrap_or(token);
        let identity = jws::unverified_claims(token).map(Identity::from_claims).unwrap_or_default();
        Ok(Self {
            authorization: bearer(token)?,
            tenant_id: identity.tenant_id.clone(),
            identity: Some(identity),
        })
    }

    /// An API key: `<tenant>:mk_…`, or `mk_…` and its tenant.
    pub fn api_key(key: &SecretString, tenant_id: Option<&str>) -> Result<Self, ConfigError> {
        let key = key.expose_secret().trim();
        let (tenant_id, key) = match (key.split_once(':'), tenant_id) {
            (Some((own, _)), Some(other)) if own != other => {
                let problem = "the API key names another tenant than the one that is set";
                return Err(ConfigError::MalformedCredential(problem));
            }
            (Some(parts), _) => parts,
            (None, tenant_id) => (tenant_id.ok_or(ConfigError::MissingTenant)?, key),
        };
        Ok(Self {
            authorization: bearer(&format!("{tenant_id}:{key}"))?,
            tenant_id: Some(tenant_id.to_owned()),
            identity: None,
        })
    }

    /// The person, unless this is an API key.
    pub fn identity(&self) -> Option<&Identity> {
        self.identity.as_ref()
    }
}

impl Identity {
    /// The id that a mandate must name for them. A token from the tenant's own identity provider
    /// needs the `oidc_prefix` that Mandaitor gave that provider.
    pub fn subject_id(&self, oidc_prefix: Option<&str>) -> Option<String> {
        let sub = self.sub.as_ref()?;
        let from_cognito = self.issuer.as_ref().is_some_and(|url| url.contains("//cognito-idp."));
        match oidc_prefix {
            _ if is_person_id(sub) => Some(sub.clone()),
            _ if from_cognito => Some(format!("cognito:{sub}")),
            prefix => Some(format!("oidc:{}:{sub}", prefix?)),
        }
    }

    fn from_claims(claims: Map<String, Value>) -> Self {
        let text = |name: &str| Some(claims.get(name)?.as_str()?.to_owned());
        let methods = claims.get("amr").and_then(Value::as_array);
        let expiry = claims.get("exp").and_then(Value::as_i64);
        Self {
            sub: text("sub"),
            issuer: text("iss"),
            email: text("email"),
            tenant_id: text("tenant_id").or_else(|| text("custom:tenant_id")),
            mfa: methods.is_some_and(|methods| methods.iter().any(|method| method == "mfa")),
            expires_at: expiry.and_then(|seconds| Timestamp::from_second(seconds).ok()),
        }
    }
}

impl Caller for &Credential {
    type Output = Response;

    async fn attempt(
        &mut self,
        transport: &Transport,
        call: &Call,
    ) -> Result<Response, FailedAttempt> {
        let headers = HeaderMap::from_iter([(AUTHORIZATION, self.authorization.clone())]);
        Ok(transport.exchange(call, headers).await?.error_for_status()?)
    }
}

fn bearer(secret: &str) -> Result<HeaderValue, ConfigError> {
    let problem = "the token or API key is empty or holds spaces or line breaks: copy it again";
    let is_one_word = !secret.is_empty() && secret.bytes().all(|byte| byte.is_ascii_graphic());
    let mut value = HeaderValue::try_from(format!("Bearer {secret}"))
        .ok()
        .filter(|_| is_one_word)
        .ok_or(ConfigError::MalformedCredential(problem))?;
    value.set_sensitive(true);
    Ok(value)
}

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderValue};
use secrecy::{ExposeSecret, SecretString};
use tokio::sync::Mutex;

use super::Identity;
use crate::transport::{Call, FailedAttempt, Response, Sender, Transport};
use crate::{ConfigError, Result, jws};

const RENEW_BEFORE: SignedDuration = SignedDuration::from_secs(10);

/// A person's token, or a tenant's API key.
#[derive(Clone, Debug)]
pub struct Credential {
    /// Marked sensitive, so `Debug` does not show it.
    authorization: HeaderValue,
    pub(super) tenant_id: Option<String>,
    identity: Option<Box<Identity>>,
    renewal: Option<Arc<Renewal>>,
}

type NewToken = Pin<Box<dyn Future<Output = Option<SecretString>> + Send>>;

struct Renewal {
    renew: Box<dyn Fn() -> NewToken + Send + Sync>,
    /// Locked while it is renewed, so that calls which run at once renew it once.
    latest: Mutex<Credential>,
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
            identity: Some(Box::new(identity)),
            renewal: None,
        })
    }

    /// Has `renew` supply a new token whenever this one is about to end or the API refuses it with
    /// 401. If it gives `None`, or a token of another person or tenant, the call goes on with the old one.
    pub fn renewed_by<F>(mut self, renew: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Option<SecretString>> + Send + 'static,
    {
        self.renewal = None;
        let latest = Mutex::new(self.clone());
        let renewal = Renewal { renew: Box::new(move || Box::pin(renew())), latest };
        Self { renewal: Some(Arc::new(renewal)), ..self }
    }

    /// An API key: `<tenant>:mk_…`, or `mk_…` and its tenant.
    pub fn api_key(key: &SecretString, tenant_id: Option<&str>) -> Result<Self, ConfigError> {
        let key = key.expose_secret().trim();
        let (tenant_id, key) = match (key.split_once(':'), tenant_id) {
            // The next error shows the part before the colon, which must not be the secret.
            (Some((first, _)), _) if first.starts_with("mk_") => {
                let problem = "the API key must be written as TENANT:mk_…, with the tenant first";
                return Err(ConfigError::MalformedCredential(problem));
            }
            (Some((own, _)), Some(named)) if own != named => {
                return Err(ConfigError::wrong_tenant(named, Some(own)));
            }
            (Some(parts), _) => parts,
            (None, tenant_id) => (tenant_id.ok_or(ConfigError::MissingTenant)?, key),
        };
        Ok(Self {
            authorization: bearer(&format!("{tenant_id}:{key}"))?,
            tenant_id: Some(tenant_id.to_owned()),
            identity: None,
            renewal: None,
        })
    }

    /// The person as the first token showed them, unless this is an API key.
    pub fn identity(&self) -> Option<&Identity> {
        self.identity.as_deref()
    }
}

impl Renewal {
    /// The header to send. `refused` is one that the API has just turned away.
    async fn authorization(&self, refused: Option<&HeaderValue>) -> HeaderValue {
        let mut latest = self.latest.lock().await;
        let old = latest.identity.clone().unwrap_or_default();
        let is_spent = match refused {
            Some(refused) => *refused == latest.authorization,
            // Tokens run on real time, even where a test has moved the clock.
            None => {
                old.expires_at.is_some_and(|at| at.duration_since(Timestamp::now()) < RENEW_BEFORE)
            }
        };
        if is_spent
            && let Some(token) = (self.renew)().await
            && let Ok(new) = Credential::person(&token)
            && new.identity().is_some_and(|new| (&new.issuer, &new.sub) == (&old.issuer, &old.sub))
            && new.tenant_id == latest.tenant_id
        {
            *latest = new;
        }
        latest.authorization.clone()
    }
}

impl fmt::Debug for Renewal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Renewal").finish_non_exhaustive()
    }
}

impl Sender for &Credential {
    type Output = Response;

    async fn attempt(
        &mut self,
        transport: &Transport,
        call: &Call,
    ) -> Result<Response, FailedAttempt> {
        let send = async |authorization: &HeaderValue| {
            let headers = HeaderMap::from_iter([(AUTHORIZATION, authorization.clone())]);
            transport.exchange(call, headers).await?.error_for_status()
        };
        let Some(renewal) = &self.renewal else { return Ok(send(&self.authorization).await?) };
        let sent = renewal.authorization(None).await;
        match send(&sent).await {
            Err(error)
                if error.api().is_some_and(|refusal| refusal.status == 401)
                    && !error.may_have_been_taken() =>
            {
                let renewed = renewal.authorization(Some(&sent)).await;
                Ok(if renewed == sent { Err(error) } else { send(&renewed).await }?)
            }
            answered => Ok(answered?),
        }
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

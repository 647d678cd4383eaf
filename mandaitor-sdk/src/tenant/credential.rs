//! The credential of a [`TenantClient`](super::TenantClient). It adds the `Authorization` header to
//! each request, and can renew a person's token.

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

/// How long before its expiry a token is renewed.
const RENEWAL_MARGIN: SignedDuration = SignedDuration::from_secs(10);

/// A person's token or a tenant's API key, for a [`TenantClient`](crate::TenantClient).
///
/// Its `Debug` output does not show the secret.
#[derive(Clone, Debug)]
pub struct Credential {
    /// The header's value. It is marked as sensitive, so `Debug` does not show it.
    authorization: HeaderValue,
    pub(super) tenant_id: Option<String>,
    identity: Option<Box<Identity>>,
    renewal: Option<Arc<Renewal>>,
}

type TokenFuture = Pin<Box<dyn Future<Output = Option<SecretString>> + Send>>;

/// The callback that renews a token, and the newest token. All clones of a credential share it.
struct Renewal {
    renew: Box<dyn Fn() -> TokenFuture + Send + Sync>,
    /// This stays locked during a renewal, so that concurrent calls renew the token only once.
    latest: Mutex<Credential>,
}

impl Credential {
    /// Creates a credential from a person's token, with or without `Bearer ` before it.
    ///
    /// The token is not verified here. This fails only if it is empty, or contains anything but
    /// visible ASCII characters.
    pub fn person(token: &SecretString) -> Result<Self, ConfigError> {
        let token = token.expose_secret().trim();
        let token = token.strip_prefix("Bearer ").unwrap_or(token);
        let identity = jws::unverified_claims(token).map(Identity::from_claims).unwrap_or_default();
        Ok(Self {
            authorization: bearer_header(token)?,
            tenant_id: identity.tenant_id.clone(),
            identity: Some(Box::new(identity)),
            renewal: None,
        })
    }

    /// Sets a callback that supplies a new token when the current one is about to expire, or when
    /// the API refuses it with 401.
    ///
    /// If `renew` returns `None`, or a token for another person or tenant, the client keeps the old
    /// token.
    pub fn renewed_by<F>(mut self, renew: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Option<SecretString>> + Send + 'static,
    {
        self.renewal = None;
        let latest = Mutex::new(self.clone());
        let renewal = Renewal { renew: Box::new(move || Box::pin(renew())), latest };
        Self { renewal: Some(Arc::new(renewal)), ..self }
    }

    /// Creates a credential from an API key. Pass either `<tenant>:mk_…`, or `mk_…` together with
    /// `tenant_id`.
    ///
    /// Fails if the key is malformed, if no tenant is given, or if the key names another tenant
    /// than `tenant_id`.
    pub fn api_key(key: &SecretString, tenant_id: Option<&str>) -> Result<Self, ConfigError> {
        let key = key.expose_secret().trim();
        let (tenant_id, key) = match (key.split_once(':'), tenant_id) {
            // The `WrongTenant` error below quotes the part before the colon, so a key with its
            // parts swapped must be caught first.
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
            authorization: bearer_header(&format!("{tenant_id}:{key}"))?,
            tenant_id: Some(tenant_id.to_owned()),
            identity: None,
            renewal: None,
        })
    }

    /// Returns what the token says about its person, or `None` for an API key. A renewal does not
    /// update this.
    pub fn identity(&self) -> Option<&Identity> {
        self.identity.as_deref()
    }
}

impl Renewal {
    /// Returns the header to send, after renewing the token if necessary.
    ///
    /// `refused` is a header that the API has just refused. If another call has replaced that token
    /// in the meantime, it is not renewed again.
    async fn authorization(&self, refused: Option<&HeaderValue>) -> HeaderValue {
        let mut latest = self.latest.lock().await;
        let old = latest.identity.clone().unwrap_or_default();
        let needs_renewal = match refused {
            Some(refused) => *refused == latest.authorization,
            None => old.expires_at.is_some_and(expires_soon),
        };
        if needs_renewal
            && let Some(token) = (self.renew)().await
            && let Ok(new) = Credential::person(&token)
            && new.identity().is_some_and(|new| new.issuer == old.issuer && new.sub == old.sub)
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
        let error = match send(&sent).await {
            Ok(response) => return Ok(response),
            Err(error) => error,
        };
        let is_unauthorized = error.api().is_some_and(|refusal| refusal.status == 401);
        if is_unauthorized && !error.may_have_been_taken() {
            let renewed = renewal.authorization(Some(&sent)).await;
            if renewed != sent {
                return Ok(send(&renewed).await?);
            }
        }
        Err(error.into())
    }
}

/// Returns whether a token is within [`RENEWAL_MARGIN`] of its expiry. This uses real time, because
/// a test that moves the client's clock does not move the token's expiry.
fn expires_soon(expires_at: Timestamp) -> bool {
    expires_at.duration_since(Timestamp::now()) < RENEWAL_MARGIN
}

fn bearer_header(secret: &str) -> Result<HeaderValue, ConfigError> {
    let problem = "the token or API key is empty or holds spaces or line breaks: copy it again";
    let is_one_word = !secret.is_empty() && secret.bytes().all(|byte| byte.is_ascii_graphic());
    if !is_one_word {
        return Err(ConfigError::MalformedCredential(problem));
    }
    let mut value = HeaderValue::try_from(format!("Bearer {secret}"))
        .map_err(|_| ConfigError::MalformedCredential(problem))?;
    value.set_sensitive(true);
    Ok(value)
}

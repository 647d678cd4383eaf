//! The server's identity: its URLs, and the DID and keys with which it signs as the issuer.
//!
//! A client may reach the server under another host or port, for example through a port that a
//! container maps. Such a request gets an *alias*: a [`Site`] with the same keys, whose URLs and
//! DID are derived from the request's `Host` header.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;

use mandaitor_sdk::BaseUrl;
use mandaitor_sdk::internal::{is_loopback, issuer_of};
use serde_json::{Value, json};
use url::Url;

use crate::MockError;
use crate::keys::Keys;

pub(crate) const POM_KEY_FRAGMENT: &str = "#pom-key-1";
pub(crate) const RECEIPT_KEY_FRAGMENT: &str = "#receipt-key-1";

pub(crate) struct Site {
    pub base_url: BaseUrl,
    /// The scheme, host and port, with no trailing `/`.
    pub origin: String,
    /// The DID that receipts and Proofs-of-Mandate name as their issuer.
    pub issuer: String,
    pub keys: Arc<Keys>,
    /// The address at which this process can connect to its own listener.
    pub local_address: SocketAddr,
    /// Set if the server listens beyond loopback with no public URL. It then cannot know its host
    /// name, and relies on the control token instead of checking the `Host` header.
    accepts_any_host: bool,
    /// Whether this site is an alias, and not the one that the server was started with.
    is_alias: bool,
}

impl Site {
    /// Describes a server that listens on `address`. Fails if `public_url` is not an origin, or is
    /// the hosted service's.
    pub fn new(
        address: SocketAddr,
        public_url: Option<&str>,
        keys: Arc<Keys>,
    ) -> Result<Self, MockError> {
        let local_address = match address.ip() {
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) => (Ipv4Addr::LOCALHOST, address.port()).into(),
            IpAddr::V6(Ipv6Addr::UNSPECIFIED) => (Ipv6Addr::LOCALHOST, address.port()).into(),
            _ => address,
        };
        let url = public_url.map_or_else(|| format!("http://{local_address}"), str::to_owned);
        let origin = url.trim_end_matches('/').trim_end_matches("/v1");
        let base_url = BaseUrl::danger_parse_allowing_http(&format!("{origin}/v1"))
            .ok()
            .filter(|base_url| base_url.url().path() == "/v1")
            .ok_or(MockError::PublicUrl(
                "must be a scheme, host and port, such as http://mock:7447",
            ))?;
        let issuer = issuer_of(&base_url);
        if issuer == issuer_of(&BaseUrl::default()) {
            return Err(MockError::PublicUrl("must not be the hosted service's"));
        }
        let origin = base_url.url().origin().ascii_serialization();
        let accepts_any_host = public_url.is_none() && !address.ip().is_loopback();
        Ok(Self {
            base_url,
            origin,
            issuer,
            keys,
            local_address,
            accepts_any_host,
            is_alias: false,
        })
    }

    /// Returns the site for a request with this `Host` header: either this site or an alias.
    /// Returns `None` if the header names another server.
    ///
    /// The check guards against DNS rebinding. That attack needs a foreign host name, so any port
    /// is accepted.
    pub fn for_host_header(self: &Arc<Self>, host_header: &str) -> Option<Arc<Self>> {
        let url = Url::parse(&format!("http://{host_header}")).ok()?;
        if !url.username().is_empty() {
            return None;
        }
        let public = self.base_url.url();
        let has_public_host = url.host() == public.host();
        if self.is_own_origin(&url) || (has_public_host && public.scheme() == "https") {
            return Some(self.clone());
        }
        let is_allowed_host = has_public_host || is_loopback(&url) || self.accepts_any_host;
        if !is_allowed_host {
            return None;
        }
        self.alias(&url.origin().ascii_serialization())
    }

    /// Returns the origin if this site is an alias. Sessions and executions store it, so that the
    /// alias can be rebuilt when a receipt is signed later.
    pub fn alias_origin(&self) -> Option<Box<str>> {
        self.is_alias.then(|| self.origin.as_str().into())
    }

    /// Rebuilds the alias from a stored [`alias_origin`](Self::alias_origin). Returns this site if
    /// there is no such origin.
    pub fn with_alias_origin(self: &Arc<Self>, alias_origin: Option<&str>) -> Arc<Self> {
        alias_origin.and_then(|origin| self.alias(origin)).unwrap_or_else(|| self.clone())
    }

    fn alias(&self, origin: &str) -> Option<Arc<Self>> {
        let site = Self::new(self.local_address, Some(origin), self.keys.clone()).ok()?;
        Some(Arc::new(Self { is_alias: true, ..site }))
    }

    /// Returns whether `url` has the server's public origin or that of its listener. All names for
    /// loopback count as the same host.
    pub fn is_own_origin(&self, url: &Url) -> bool {
        let public = self.base_url.url();
        let port = url.port_or_known_default();
        let is_public_origin = url.scheme() == public.scheme()
            && port == public.port_or_known_default()
            && (url.host() == public.host() || (is_loopback(url) && is_loopback(public)));
        let is_local_host = is_loopback(url) || url.authority() == self.local_address.to_string();
        let is_local_origin =
            url.scheme() == "http" && is_local_host && port == Some(self.local_address.port());
        is_public_origin || is_local_origin
    }

    /// Returns whether `text` is this server's URL for `path`. The query and fragment are ignored.
    pub fn is_own_url(&self, text: &str, path: &str) -> bool {
        Url::parse(text).is_ok_and(|url| self.is_own_origin(&url) && url.path() == path)
    }

    /// Returns the issuer's DID document, which publishes the keys that verify receipts and
    /// Proofs-of-Mandate.
    pub fn did_document(&self) -> Value {
        let method = |fragment: &str, jwk: Value| {
            let id = format!("{}{fragment}", self.issuer);
            json!({ "id": id, "type": "JsonWebKey2020", "controller": self.issuer, "publicKeyJwk": jwk })
        };
        let methods = [
            method(RECEIPT_KEY_FRAGMENT, self.keys.receipt.public_jwk()),
            method(POM_KEY_FRAGMENT, self.keys.proof_of_mandate.public_jwk()),
        ];
        json!({
            "@context": ["https://www.w3.org/ns/did/v1", "https://w3id.org/security/suites/jws-2020/v1"],
            "id": self.issuer,
            "assertionMethod": [methods[0]["id"], methods[1]["id"]],
            "verificationMethod": methods,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_beyond_loopback_and_with_no_public_url_does_it_answer_to_any_name() {
        for (address, public_url, answers) in [
            ("0.0.0.0:7447", None, true),
            ("0.0.0.0:7447", Some("http://mock:7447"), false),
            ("127.0.0.1:7447", None, false),
        ] {
            let keys = Keys::shared().unwrap();
            let site = Arc::new(Site::new(address.parse().unwrap(), public_url, keys).unwrap());
            assert_eq!(site.for_host_header("other:7447").is_some(), answers, "{address}");
        }
    }
}

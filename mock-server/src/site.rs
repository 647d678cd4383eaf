//! Where the server is, and who it signs as.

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
    /// Scheme, host and port, with no final `/`.
    pub origin: String,
    pub issuer: String,
    pub keys: Arc<Keys>,
    /// Where this process reaches its own listener.
    pub local: SocketAddr,
    /// It listens beyond loopback with no public URL, so its token guards it and not its name.
    takes_any_name: bool,
    /// Whether this is the server under another host or port than its own.
    is_alias: bool,
}

impl Site {
    pub fn new(
        address: SocketAddr,
        public_url: Option<&str>,
        keys: Arc<Keys>,
    ) -> Result<Self, MockError> {
        let local = match address.ip() {
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) => (Ipv4Addr::LOCALHOST, address.port()).into(),
            IpAddr::V6(Ipv6Addr::UNSPECIFIED) => (Ipv6Addr::LOCALHOST, address.port()).into(),
            _ => address,
        };
        let given = public_url.map_or_else(|| format!("http://{local}"), str::to_owned);
        let origin = given.trim_end_matches('/').trim_end_matches("/v1");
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
        let takes_any_name = public_url.is_none() && !address.ip().is_loopback();
        Ok(Self { base_url, origin, issuer, keys, local, takes_any_name, is_alias: false })
    }

    /// The server as a request's `Host` names it, or `None` if that is another's name.
    ///
    /// A port that is mapped to it gives it another base URL, and so another issuer, with the same
    /// keys. Any port will do, since DNS rebinding needs a foreign name.
    pub fn as_reached_by(self: &Arc<Self>, host_header: &str) -> Option<Arc<Self>> {
        let url = Url::parse(&format!("http://{host_header}"))
            .ok()
            .filter(|it| it.username().is_empty())?;
        let public = self.base_url.url();
        let has_public_name = url.host() == public.host();
        if self.is_own_origin(&url) || has_public_name && public.scheme() == "https" {
            return Some(self.clone());
        }
        let is_own_name = has_public_name || is_loopback(&url) || self.takes_any_name;
        self.alias(&url.origin().ascii_serialization()).filter(|_| is_own_name)
    }

    /// What [`under`](Self::under) makes this again from.
    pub fn alias_origin(&self) -> Option<Box<str>> {
        self.is_alias.then(|| self.origin.as_str().into())
    }

    pub fn under(self: &Arc<Self>, alias_origin: Option<&str>) -> Arc<Self> {
        alias_origin.and_then(|origin| self.alias(origin)).unwrap_or_else(|| self.clone())
    }

    fn alias(&self, origin: &str) -> Option<Arc<Self>> {
        let site = Self::new(self.local, Some(origin), self.keys.clone()).ok()?;
        Some(Arc::new(Self { is_alias: true, ..site }))
    }

    /// Whether `url` has this server's origin, under any name for loopback.
    pub fn is_own_origin(&self, url: &Url) -> bool {
        let public = self.base_url.url();
        let port = url.port_or_known_default();
        let as_public = url.scheme() == public.scheme()
            && port == public.port_or_known_default()
            && (url.host() == public.host() || is_loopback(url) && is_loopback(public));
        let is_here = is_loopback(url) || url.authority() == self.local.to_string();
        as_public || url.scheme() == "http" && is_here && port == Some(self.local.port())
    }

    /// Whether `text` is this server's URL for `path`, query and fragment aside.
    pub fn is_own_url(&self, text: &str, path: &str) -> bool {
        Url::parse(text).is_ok_and(|url| self.is_own_origin(&url) && url.path() == path)
    }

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
            let keys = Keys::of_this_process().unwrap();
            let site = Arc::new(Site::new(address.parse().unwrap(), public_url, keys).unwrap());
            assert_eq!(site.as_reached_by("other:7447").is_some(), answers, "{address}");
        }
    }
}

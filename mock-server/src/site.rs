//! Where the server is, and who it signs as.

use std::net::SocketAddr;
use std::sync::Arc;

use mandaitor_sdk::BaseUrl;
use mandaitor_sdk::internal::{RECEIPT_KEY_FRAGMENT, is_loopback, issuer_of};
use serde_json::{Value, json};
use url::Url;

use crate::MockError;
use crate::keys::Keys;

pub(crate) const POM_KEY_FRAGMENT: &str = "#pom-key-1";

pub(crate) struct Site {
    pub base_url: BaseUrl,
    /// Scheme, host and port, with no final `/`.
    pub origin: String,
    pub issuer: String,
    pub keys: Arc<Keys>,
    local_port: u16,
}

impl Site {
    pub fn new(
        address: SocketAddr,
        public_url: Option<&str>,
        keys: Arc<Keys>,
    ) -> Result<Self, MockError> {
        let given = public_url.map_or_else(|| format!("http://{address}"), str::to_owned);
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
        Ok(Self { base_url, origin, issuer, keys, local_port: address.port() })
    }

    /// Whether `url` has this server's origin, under any name for loopback.
    pub fn is_own_origin(&self, url: &Url) -> bool {
        let public = self.base_url.url();
        let port = url.port_or_known_default();
        let as_public = url.scheme() == public.scheme()
            && port == public.port_or_known_default()
            && (url.host() == public.host() || is_loopback(url) && is_loopback(public));
        as_public || url.scheme() == "http" && is_loopback(url) && port == Some(self.local_port)
    }

    /// Whether `text` is this server's URL for `path`, query and fragment aside.
    pub fn is_own_url(&self, text: &str, path: &str) -> bool {
        Url::parse(text).is_ok_and(|url| self.is_own_origin(&url) && url.path() == path)
    }

    /// Any port will do: a forwarded one differs, and DNS rebinding needs a foreign name.
    pub fn is_own_host(&self, host_header: &str) -> bool {
        Url::parse(&format!("http://{host_header}")).is_ok_and(|url| {
            url.username().is_empty()
                && (is_loopback(&url) || url.host() == self.base_url.url().host())
        })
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

//! Converts between `did:web` identifiers and URLs.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use url::Url;

use crate::BaseUrl;
use crate::error::DidError;

/// Everything but a DID's `idchar` (DID Core §3.1).
const NOT_IDCHAR: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_');

/// Returns the DID of the issuer that a base URL maps to. A loopback host maps to `localhost`.
pub fn issuer_of(base_url: &BaseUrl) -> String {
    let canonical = base_url.canonical();
    let location = canonical.split_once("://").map_or("", |(_, location)| location);
    let mut did = "did:web".to_owned();
    for part in location.split('/') {
        let plain = percent_decode_str(part).decode_utf8_lossy();
        did += &format!(":{}", utf8_percent_encode(&plain, NOT_IDCHAR));
    }
    did
}

/// Returns the HTTPS URL of a `did:web` document. Fails if `did` is not a valid `did:web`.
pub fn did_web_url(did: &str) -> Result<Url, DidError> {
    url_with_scheme(did, "https").ok_or_else(|| DidError::NotDidWeb(did.to_owned()))
}

/// Returns the URL of a `did:web` document with the given scheme. Returns `None` if `did` is not a
/// `did:web`, or if decoding it would lead to another host or path than it appears to name.
pub(super) fn url_with_scheme(did: &str, scheme: &str) -> Option<Url> {
    let is_idchar = |byte: u8| byte.is_ascii_alphanumeric() || b".-_%:".contains(&byte);
    let id = did.strip_prefix("did:web:").filter(|id| id.bytes().all(is_idchar))?;
    let mut parts = Vec::new();
    for part in id.split(':') {
        let part = percent_decode_str(part).decode_utf8().ok()?;
        let is_unsafe_in_url = |c: char| "/\\?#@%".contains(c) || c.is_control() || c == ' ';
        if matches!(&*part, "" | "." | "..") || part.contains(is_unsafe_in_url) {
            return None;
        }
        parts.push(part);
    }
    if parts.len() == 1 {
        parts.push(".well-known".into());
    }
    let url = Url::parse(&format!("{scheme}://{}/did.json", parts.join("/"))).ok()?;
    // URL parsers repair odd hosts, such as `0x7f.1` or `a:`. A DID must name its host as it is.
    let host = url.host_str()?;
    let port = url.port_or_known_default()?;
    let written = parts[0].to_lowercase();
    let is_as_written = written == host || written == format!("{host}:{port}");
    if is_as_written && !host.starts_with('.') { Some(url) } else { None }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn maps_both_ways() {
        for (base, did, url) in [
            (
                "https://api.mandaitor.io/v1/",
                "did:web:api.mandaitor.io:v1",
                "https://api.mandaitor.io/v1/did.json",
            ),
            (
                "http://[::1]:8080/v1",
                "did:web:localhost%3A8080:v1",
                "https://localhost:8080/v1/did.json",
            ),
            ("https://h.example", "did:web:h.example", "https://h.example/.well-known/did.json"),
        ] {
            assert_eq!(issuer_of(&BaseUrl::parse(base).unwrap()), did);
            assert_eq!(did_web_url(did).unwrap().as_str(), url);
        }
    }

    #[test]
    fn refuses_what_would_name_another_place() {
        for id in [
            "", "h:", "h:..", "h:%2e%2e", "h:%252e", "a%40b", "h%2Fx", "h#k", "h%3Ax", "h%0A",
            ".%3A", "0x7f.1",
        ] {
            assert!(did_web_url(&format!("did:web:{id}")).is_err(), "{id}");
        }
        assert!(did_web_url("did:key:z6Mk").is_err());
    }
}

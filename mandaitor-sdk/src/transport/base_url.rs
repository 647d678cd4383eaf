//! [`BaseUrl`]: validates the API's address, and builds URLs that cannot leave it.

use std::fmt;

use url::{Host, Url};

use crate::model::Problem;
use crate::{ConfigError, ErrorKind, Result};

/// The base URL of Mandaitor's hosted service.
pub const DEFAULT_BASE_URL: &str = "https://api.mandaitor.io/v1";

/// The base URL of the API. It is displayed without a trailing `/`.
#[derive(Clone, PartialEq, Eq)]
pub struct BaseUrl(Url);

impl BaseUrl {
    /// Parses an HTTPS URL, or a plain HTTP URL whose host is loopback.
    ///
    /// Fails for any other URL, and for one with a user, a password, a query or a fragment.
    pub fn parse(text: &str) -> Result<Self, ConfigError> {
        let base = Self::danger_parse_allowing_http(text)?;
        if base.0.scheme() == "http" && !is_loopback(&base.0) {
            return Err(ConfigError::PlainHttp(base.0.authority().to_owned()));
        }
        Ok(base)
    }

    /// Like [`parse`](Self::parse), but accepts plain HTTP to any host.
    ///
    /// Anyone on the network path can then read credentials and forge receipts. This is meant for a
    /// mock on a CI network.
    pub fn danger_parse_allowing_http(text: &str) -> Result<Self, ConfigError> {
        let mut url = Url::parse(text)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"))
            .ok_or(ConfigError::BaseUrl("is not an http or https URL"))?;
        if !url.username().is_empty() || url.password().is_some() {
            return Err(ConfigError::BaseUrl("must not hold a user or password"));
        }
        if url.query().is_some() || url.fragment().is_some() {
            return Err(ConfigError::BaseUrl("must not have a query or fragment"));
        }
        let path = url.path().trim_end_matches('/').to_owned();
        url.set_path(&path);
        Ok(Self(url))
    }

    /// Returns the parsed URL.
    pub fn url(&self) -> &Url {
        &self.0
    }

    /// Returns the URL with any loopback host replaced by `localhost`, so that different spellings
    /// of one service compare equal.
    pub fn canonical(&self) -> String {
        let mut url = self.0.clone();
        if is_loopback(&url) {
            url.set_host(Some("localhost")).ok();
        }
        Self(url).to_string()
    }

    /// Appends each of `segments` as exactly one path segment, percent-encoded as needed.
    ///
    /// Fails if a segment is empty, is `.` or `..`, or contains a control character.
    pub fn join(&self, segments: &[&str]) -> Result<Url> {
        // URL parsers drop dot segments, tabs and line breaks, which would name another route.
        for segment in segments {
            if matches!(*segment, "" | "." | "..") || segment.contains(char::is_control) {
                let problem = Problem::new("", "invalid_id", format!("{segment:?} is not an id"));
                return Err(ErrorKind::InvalidRequest(vec![problem]).into());
            }
        }
        let mut url = self.0.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().extend(segments);
        }
        Ok(url)
    }

    /// Resolves a path, with an optional query, against the base URL. Fails if the result is not
    /// under the base URL.
    pub fn below(&self, path_and_query: &str) -> Result<Url> {
        let prefix = format!("{self}/");
        let is_absolute = path_and_query.starts_with("//") || Url::parse(path_and_query).is_ok();
        let joined = format!("{prefix}{}", path_and_query.trim_start_matches('/'));
        match Url::parse(if is_absolute { path_and_query } else { &joined }) {
            Ok(url) if url.as_str().starts_with(&prefix) => Ok(url),
            _ => {
                let message = format!("{path_and_query:?} is not a path under {self}");
                let problem = Problem::new("", "invalid_path", message);
                Err(ErrorKind::InvalidRequest(vec![problem]).into())
            }
        }
    }
}

impl Default for BaseUrl {
    fn default() -> Self {
        Self::parse(DEFAULT_BASE_URL).expect("the default base URL is valid")
    }
}

impl fmt::Display for BaseUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.0.as_str().trim_end_matches('/'))
    }
}

impl fmt::Debug for BaseUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Whether `url` names this machine: `localhost`, `127.0.0.0/8` or `[::1]`.
pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_final_slash_changes_nothing() {
        for text in ["https://h/v1", "https://h/v1/", "https://H:443/v1//"] {
            let url = BaseUrl::parse(text).unwrap().join(&["mcp", "token"]).unwrap();
            assert_eq!(url.as_str(), "https://h/v1/mcp/token");
        }
    }

    #[test]
    fn an_id_is_one_segment_or_refused() {
        let base = BaseUrl::parse("https://h/v1").unwrap();
        let path = |id| base.join(&["executions", id]).map(|url| url.path().to_owned());
        assert_eq!(path("../a?b#c").unwrap(), "/v1/executions/..%2Fa%3Fb%23c");
        assert_eq!(path("%2e%2e").unwrap(), "/v1/executions/%252e%252e");
        for id in ["", ".", "..", ".\n."] {
            assert!(path(id).is_err(), "{id:?}");
        }
    }

    #[test]
    fn a_raw_path_stays_under_the_base() {
        let base = BaseUrl::parse("https://h/v1").unwrap();
        assert_eq!(base.below("/tools?a=1").unwrap().as_str(), "https://h/v1/tools?a=1");
        for path in ["../_mock", "%2e%2e/x", "https://other/v1/x", "//other/x", "a/../../v1x"] {
            assert!(base.below(path).is_err(), "{path}");
        }
    }

    #[test]
    fn plain_http_is_for_loopback() {
        for text in ["http://localhost:1/v1", "http://127.0.0.1:1/v1", "http://[::1]:1/v1"] {
            assert_eq!(BaseUrl::parse(text).unwrap().canonical(), "http://localhost:1/v1");
        }
        let refused = BaseUrl::parse("http://localhost.example/v1");
        assert!(matches!(refused, Err(ConfigError::PlainHttp(_))));
        let error = BaseUrl::parse("https://user:hunter2@h/v1").unwrap_err();
        assert!(!format!("{error} {error:?}").contains("hunter2"));
    }
}

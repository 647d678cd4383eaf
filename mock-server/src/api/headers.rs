//! Reads HTTP headers as text.

use axum::http::{HeaderMap, header};

/// Returns a header's first value, unless the header is missing or is not visible ASCII.
pub(crate) fn header_text(headers: &HeaderMap, name: impl header::AsHeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}

/// Splits the `Authorization` header into its scheme and its token.
pub(super) fn scheme_and_token(headers: &HeaderMap) -> Option<(&str, &str)> {
    let (scheme, token) = header_text(headers, header::AUTHORIZATION)?.split_once(' ')?;
    Some((scheme, token.trim()))
}

pub(crate) fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = scheme_and_token(headers)?;
    scheme.eq_ignore_ascii_case("Bearer").then_some(token)
}

//! Reads and sets the console's cookies.

use axum::http::{HeaderMap, header};
use url::form_urlencoded;

use super::urls::url_encode;

/// The token of the person who is signed in.
pub(super) const PERSON_COOKIE: &str = "mandaitor_mock_person";
/// The id of a submission whose result the next page should show.
pub(super) const NOTICE_COOKIE: &str = "mandaitor_mock_notice";
/// The server's control token, once the user has entered it.
pub(super) const CONTROL_COOKIE: &str = "mandaitor_mock_control";

/// Returns a `Set-Cookie` header. An empty `value` removes the cookie.
pub(super) fn set_cookie(name: &str, value: &str, path: &str) -> (header::HeaderName, String) {
    let max_age = if value.is_empty() { "; Max-Age=0" } else { "" };
    (
        header::SET_COOKIE,
        format!("{name}={}; Path={path}; HttpOnly; SameSite=Lax{max_age}", url_encode(value)),
    )
}

/// Returns the decoded value of the cookie `name`.
pub(super) fn cookie(headers: &HeaderMap, name: &str) -> Option<String> {
    let pairs = headers
        .get_all(header::COOKIE)
        .iter()
        .filter_map(|line| line.to_str().ok())
        .flat_map(|line| line.split(';'));
    let mut decoded = pairs.flat_map(|pair| form_urlencoded::parse(pair.trim().as_bytes()));
    decoded.find(|(found, _)| found == name).map(|(_, value)| value.into_owned())
}

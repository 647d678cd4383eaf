use axum::http::{HeaderMap, header};
use url::form_urlencoded;

use super::urls::encoded;

pub(super) const PERSON_COOKIE: &str = "mandaitor_mock_person";
pub(super) const NOTICE_COOKIE: &str = "mandaitor_mock_notice";
pub(super) const CONTROL_COOKIE: &str = "mandaitor_mock_control";

/// An empty value removes the cookie.
pub(super) fn set_cookie(name: &str, value: &str, path: &str) -> (header::HeaderName, String) {
    let ends = if value.is_empty() { "; Max-Age=0" } else { "" };
    (
        header::SET_COOKIE,
        format!("{name}={}; Path={path}; HttpOnly; SameSite=Lax{ends}", encoded(value)),
    )
}

pub(super) fn cookie(headers: &HeaderMap, name: &str) -> Option<String> {
    let pairs = headers
        .get_all(header::COOKIE)
        .iter()
        .filter_map(|line| line.to_str().ok())
        .flat_map(|line| line.split(';'));
    let mut decoded = pairs.flat_map(|pair| form_urlencoded::parse(pair.trim().as_bytes()));
    decoded.find(|(found, _)| found == name).map(|(_, value)| value.into_owned())
}

//! Letting pages of the allowed origins call the server from a browser, and no others.

use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use url::Url;

/// With its port, without which the MCP library would take any port.
pub fn parse_origin(text: &str) -> Result<String, &'static str> {
    let with_port = |url: Url| {
        Some(format!("{}://{}:{}", url.scheme(), url.host()?, url.port_or_known_default()?))
    };
    Url::parse(text)
        .ok()
        .and_then(with_port)
        .ok_or("write an origin such as https://agents.example")
}

pub fn is_allowed(origin: &HeaderValue, allowed: &[String]) -> bool {
    let origin = origin.to_str().ok().and_then(|text| parse_origin(text).ok());
    origin.is_some_and(|origin| allowed.contains(&origin))
}

/// A browser sends this request before a call, and without the token.
pub fn answer_preflight(request: &HeaderMap) -> Response {
    let mut headers = HeaderMap::new();
    headers.insert(
        header::ACCESS_CONTROL_ALLOW_METHODS,
        HeaderValue::from_static("POST, GET, DELETE"),
    );
    if let Some(asked_for) = request.get(header::ACCESS_CONTROL_REQUEST_HEADERS) {
        headers.insert(header::ACCESS_CONTROL_ALLOW_HEADERS, asked_for.clone());
    }
    (StatusCode::OK, headers).into_response()
}

/// Lets a page of `origin` read the response.
pub fn share_with(origin: HeaderValue, response: &mut HeaderMap) {
    response.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
    response
        .insert(header::ACCESS_CONTROL_EXPOSE_HEADERS, HeaderValue::from_static("mcp-session-id"));
    response.append(header::VARY, HeaderValue::from_static("origin"));
}

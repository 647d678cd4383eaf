//! CORS for `mcp --http`: only web pages of the allowed origins may call the server.

use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use url::Url;

/// Normalizes an origin to `scheme://host:port`. The port is always written, because the MCP
/// library would otherwise accept any port.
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

/// Answers the `OPTIONS` request that a browser sends before a call. That request has no token.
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
pub fn allow_origin(origin: HeaderValue, response: &mut HeaderMap) {
    response.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
    response
        .insert(header::ACCESS_CONTROL_EXPOSE_HEADERS, HeaderValue::from_static("mcp-session-id"));
    response.append(header::VARY, HeaderValue::from_static("origin"));
}

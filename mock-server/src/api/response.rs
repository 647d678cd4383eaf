//! The return types of handlers, and the HTTP response for a [`Refusal`].

use axum::Json;
use axum::http::{HeaderName, HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use mandaitor_sdk::model::ErrorCode;

use crate::domain::{Refusal, Result};

/// A 200 with a JSON body, or a refusal.
pub(crate) type Reply<T> = Result<Json<T>>;
/// A JSON body with its status, or a refusal. The status is 201, or 200 for a repeated request for
/// an execution.
pub(crate) type Created<T> = Result<(StatusCode, Json<T>)>;

pub(crate) fn created<T>(Json(body): Json<T>) -> (StatusCode, Json<T>) {
    (StatusCode::CREATED, Json(body))
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let mut response = (status, Json(&self.body)).into_response();
        let headers = response.headers_mut();
        if let Some(seconds) = self.retry_after_seconds {
            headers.append(header::RETRY_AFTER, seconds.into());
        }
        if let Some(challenge) = challenge(&self)
            && let Ok(value) = HeaderValue::try_from(challenge)
        {
            headers.append(header::WWW_AUTHENTICATE, value);
        }
        if let Some(nonce) = &self.dpop_nonce
            && let Ok(value) = HeaderValue::try_from(nonce)
        {
            headers.append(HeaderName::from_static("dpop-nonce"), value);
        }
        // The middleware copies the refusal's code and reason to the call log.
        response.extensions_mut().insert(self);
        response
    }
}

/// Returns the value of `WWW-Authenticate` for a 401 (RFC 9110 §11.6.1, RFC 9449 §7.1).
fn challenge(refusal: &Refusal) -> Option<String> {
    if refusal.status != 401 {
        return None;
    }
    match refusal.code() {
        Some(ErrorCode::InvalidToken) => Some(
            r#"Bearer error="invalid_token", DPoP error="invalid_token", algs="ES256""#.to_owned(),
        ),
        Some(code @ (ErrorCode::InvalidDpopProof | ErrorCode::UseDpopNonce)) => {
            Some(format!(r#"DPoP error="{code}", algs="ES256""#))
        }
        // The client authenticated in the body, so there is no scheme to name (RFC 6749 §5.2).
        Some(ErrorCode::InvalidClient) => None,
        _ => Some("Bearer".to_owned()),
    }
}

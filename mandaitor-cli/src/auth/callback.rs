//! The loopback page that the browser comes back to.

use std::net::Ipv4Addr;
use std::time::Duration;

use axum::Router;
use axum::extract::Query;
use axum::http::{StatusCode, header};
use axum::routing::get;
use oauth2::{AuthorizationCode, CsrfToken};
use serde::Deserialize;
use tokio::net::TcpListener;
use tokio::sync::{mpsc, oneshot};
use url::Url;

use crate::failure::{Failure, Result};

const PATIENCE: Duration = Duration::from_secs(300);
/// A browser may hold a spare connection open, which must not delay the sign-in.
const LAST_PAGE: Duration = Duration::from_millis(500);

pub struct Callback {
    listener: TcpListener,
    pub url: Url,
}

#[derive(Deserialize)]
struct AuthorizationResponse {
    state: Option<String>,
    code: Option<AuthorizationCode>,
    error: Option<String>,
    error_description: Option<String>,
}

impl Callback {
    pub async fn listen(port: u16) -> Result<Self> {
        let listen = async {
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
            let url = Url::parse(&format!("http://{}/callback", listener.local_addr()?))
                .map_err(std::io::Error::other)?;
            std::io::Result::Ok(Self { listener, url })
        };
        listen.await.map_err(|error| {
            Failure::io(format_args!("cannot listen on port {port} for the sign-in"), &error)
        })
    }

    /// Waits for the answer that carries `state`. Any other request is turned away and ends
    /// nothing.
    pub async fn code(self, state: CsrfToken) -> Result<AuthorizationCode> {
        let (answered, mut answers) = mpsc::unbounded_channel();
        let page = async move |Query(answer): Query<AuthorizationResponse>| {
            let (status, text) = match (answer.state.as_ref() == Some(state.secret()), &answer.code)
            {
                (false, _) => (
                    StatusCode::BAD_REQUEST,
                    "This is not the sign-in that the terminal waits for.",
                ),
                (true, Some(_)) => {
                    (StatusCode::OK, "You can close this tab and go back to the terminal.")
                }
                (true, None) => {
                    (StatusCode::OK, "The sign-in did not succeed. The terminal says why.")
                }
            };
            if status == StatusCode::OK {
                answered.send(answer).ok();
            }
            (status, [(header::CONNECTION, "close")], text)
        };
        let (stop, stopped) = oneshot::channel::<()>();
        let serving = axum::serve(self.listener, Router::new().route("/callback", get(page)));
        let server = tokio::spawn(
            serving.with_graceful_shutdown(async { drop(stopped.await) }).into_future(),
        );
        let answer = tokio::time::timeout(PATIENCE, answers.recv()).await.ok().flatten();
        drop(stop);
        tokio::time::timeout(LAST_PAGE, server).await.ok();

        let answer =
            answer.ok_or_else(|| Failure::no_credential("nobody signed in within five minutes"))?;
        let why = answer.error_description.or(answer.error).unwrap_or_default();
        answer.code.ok_or_else(|| {
            Failure::no_credential(format!("the provider refused the sign-in: {why}"))
        })
    }
}

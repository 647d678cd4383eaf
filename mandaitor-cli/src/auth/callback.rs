//! Receives the provider's redirect at the end of the code flow.
//!
//! A browser on this machine reaches a loopback server. With a browser on another machine, the
//! person pastes the address that they were redirected to.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::time::Duration;

use axum::Router;
use axum::extract::RawQuery;
use axum::http::{StatusCode, header};
use futures_util::future::join_all;
use mandaitor_sdk::internal::is_loopback;
use oauth2::{AuthorizationCode, CsrfToken, RedirectUrl};
use tokio::net::TcpListener;
use tokio::sync::{mpsc, watch};
use url::{Host, form_urlencoded};

use super::tokens::ProviderError;
use crate::config::Provider;
use crate::failure::{Failure, Result};
use crate::ui::{self, prompt};

const SIGN_IN_TIMEOUT: Duration = Duration::from_secs(600);
/// How long the server may take to finish sending its last page. A browser may hold a spare
/// connection open, which must not delay the sign-in.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_millis(500);

/// What a redirect carries: an authorization code, or the provider's refusal.
type CodeResult = Result<AuthorizationCode, ProviderError>;

/// The loopback sockets that the provider redirects the browser to.
pub struct Callback {
    listeners: Vec<TcpListener>,
    pub redirect_uri: RedirectUrl,
}

impl Callback {
    /// Binds the redirect URI's port, or a free port if the URI names none. Fails unless the URI is
    /// plain HTTP on a loopback address.
    pub async fn listen(provider: &Provider) -> Result<Self> {
        let default_uri = format!("http://127.0.0.1:{}/callback", provider.port.unwrap_or(0));
        let written = provider.redirect_uri.clone().unwrap_or(default_uri);
        let not_loopback = || {
            Failure::usage(format!("{written:?} is no redirect URI that this program can answer"))
                .hint("Register one such as http://localhost:8976/callback, and pass that.")
        };
        let mut redirect_uri = RedirectUrl::new(written.clone()).map_err(|_| not_loopback())?;
        let mut url = redirect_uri.url().clone();
        let address: IpAddr = match url.host() {
            _ if url.scheme() != "http" || !is_loopback(&url) => return Err(not_loopback()),
            Some(Host::Ipv4(address)) => address.into(),
            Some(Host::Ipv6(address)) => address.into(),
            _ => Ipv4Addr::LOCALHOST.into(),
        };
        let wanted_port = url.port().unwrap_or(0);
        let cannot_listen = |error| {
            Failure::io(format_args!("cannot listen on port {wanted_port} for the sign-in"), &error)
                .hint("Stop the program that uses it, or sign in by a code with --device.")
        };
        let listener = TcpListener::bind((address, wanted_port)).await.map_err(cannot_listen)?;
        let port = listener.local_addr().map_err(cannot_listen)?.port();
        let mut listeners = vec![listener];
        if url.domain().is_some() {
            // A browser may resolve localhost to ::1. Not every machine has that address, so a
            // failure to bind it is ignored.
            listeners.extend(TcpListener::bind((Ipv6Addr::LOCALHOST, port)).await);
        }
        // Providers compare redirect URIs as text, so one that names its port is sent exactly as it
        // was written.
        if wanted_port == 0 {
            url.set_port(Some(port)).map_err(|()| not_loopback())?;
            redirect_uri = RedirectUrl::from_url(url);
        }
        Ok(Self { listeners, redirect_uri })
    }

    /// Waits for the redirect that carries `state`, from the browser or, if `reads_stdin` is set,
    /// pasted. Any other request is refused, and the wait goes on.
    pub async fn wait_for_code(self, state: CsrfToken, reads_stdin: bool) -> CodeResult {
        let (answer_sender, mut answers) = mpsc::unbounded_channel();
        let expected = state.clone();
        let page = async move |RawQuery(query): RawQuery| {
            let answer = parse_redirect(&query.unwrap_or_default(), &expected);
            let (status, text) = match &answer {
                None => (
                    StatusCode::BAD_REQUEST,
                    "This is not the sign-in that the terminal waits for.",
                ),
                Some(Ok(_)) => {
                    (StatusCode::OK, "You can close this tab and go back to the terminal.")
                }
                Some(Err(_)) => {
                    (StatusCode::OK, "The sign-in did not succeed. The terminal says why.")
                }
            };
            if let Some(answer) = answer {
                answer_sender.send(answer).ok();
            }
            (status, [(header::CONNECTION, "close")], text)
        };
        let (stop, stopped) = watch::channel(());
        let serve = |listener| {
            let mut stopped = stopped.clone();
            let serving = axum::serve(listener, Router::new().fallback(page.clone()));
            let until = async move { drop(stopped.changed().await) };
            tokio::spawn(serving.with_graceful_shutdown(until).into_future())
        };
        let servers: Vec<_> = self.listeners.into_iter().map(serve).collect();
        let answer = tokio::select! {
            Some(answer) = answers.recv() => answer,
            answer = read_pasted_redirect(&state), if reads_stdin => answer,
            failure = prompt::cancellation(), if !reads_stdin => Err(failure.into()),
            () = tokio::time::sleep(SIGN_IN_TIMEOUT) => {
                Err(Failure::no_credential("nobody signed in within ten minutes").into())
            }
        };
        drop(stop);
        tokio::time::timeout(SHUTDOWN_TIMEOUT, join_all(servers)).await.ok();
        answer
    }
}

/// Reads lines from the terminal or from piped stdin until one is the redirect for `state`.
async fn read_pasted_redirect(state: &CsrfToken) -> CodeResult {
    let mut piped = if prompt::is_interactive() { None } else { Some(piped_lines()) };
    loop {
        let line = match &mut piped {
            None => prompt::pasted_line("Address:").await?,
            Some(lines) => match lines.recv().await {
                Some(line) => line,
                // Stdin has ended, but the browser can still reach the loopback server.
                None => std::future::pending().await,
            },
        };
        let address = line.trim().trim_matches(['<', '>', '"', '\'']);
        let query = address.split(['?', '#']).nth(1).unwrap_or(address);
        match parse_redirect(query, state) {
            Some(answer) => return answer,
            None if address.is_empty() => {}
            None => ui::note(
                "That is not the answer to this sign-in. Paste the whole address at which the \
                 browser ended; it holds code= and state=.",
            ),
        }
    }
}

/// Reads stdin's lines on a thread. The thread may stay blocked after the sign-in, which is
/// harmless because without a terminal nothing else is asked.
fn piped_lines() -> mpsc::Receiver<String> {
    let (sender, lines) = mpsc::channel(1);
    std::thread::spawn(move || {
        for line in std::io::stdin().lines().map_while(Result::ok) {
            if sender.blocking_send(line).is_err() {
                break;
            }
        }
    });
    lines
}

/// Returns the code or the error in a redirect's query. Returns `None` if the query has another
/// `state`, or has neither a code nor an error.
fn parse_redirect(query: &str, state: &CsrfToken) -> Option<CodeResult> {
    let parameter = |name: &str| {
        let mut pairs = form_urlencoded::parse(query.as_bytes());
        pairs.find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
    };
    if parameter("state")? != *state.secret() {
        return None;
    }
    Some(match parameter("error") {
        Some(code) => {
            Err(ProviderError::Refused { code, description: parameter("error_description") })
        }
        None => Ok(AuthorizationCode::new(parameter("code")?)),
    })
}

//! The provider's answer: at the loopback page that the browser comes back to, or pasted.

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

use super::tokens::Stopped;
use crate::config::Provider;
use crate::failure::{Failure, Result};
use crate::ui::{self, prompt};

const PATIENCE: Duration = Duration::from_secs(600);
/// A browser may hold a spare connection open, which must not delay the sign-in.
const LAST_PAGE: Duration = Duration::from_millis(500);

type Answer = Result<AuthorizationCode, Stopped>;

pub struct Callback {
    listeners: Vec<TcpListener>,
    pub redirect_uri: RedirectUrl,
}

impl Callback {
    pub async fn listen(provider: &Provider) -> Result<Self> {
        let usual = format!("http://127.0.0.1:{}/callback", provider.port.unwrap_or(0));
        let written = provider.redirect_uri.clone().unwrap_or(usual);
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
        let wanted = url.port().unwrap_or(0);
        let cannot_listen = |error| {
            Failure::io(format_args!("cannot listen on port {wanted} for the sign-in"), &error)
                .hint("Stop the program that uses it, or sign in by a code with --device.")
        };
        let listener = TcpListener::bind((address, wanted)).await.map_err(cannot_listen)?;
        let port = listener.local_addr().map_err(cannot_listen)?.port();
        let mut listeners = vec![listener];
        if url.domain().is_some() {
            // A browser may take localhost for ::1, which not every machine has.
            listeners.extend(TcpListener::bind((Ipv6Addr::LOCALHOST, port)).await);
        }
        // Providers compare the text, so a complete URI is sent as it was written.
        if wanted == 0 {
            url.set_port(Some(port)).map_err(|()| not_loopback())?;
            redirect_uri = RedirectUrl::from_url(url);
        }
        Ok(Self { listeners, redirect_uri })
    }

    /// Waits for the answer that carries `state`. Any other is turned away and ends nothing.
    pub async fn code(self, state: CsrfToken, reads_stdin: bool) -> Answer {
        let (answered, mut answers) = mpsc::unbounded_channel();
        let expected = state.clone();
        let page = async move |RawQuery(query): RawQuery| {
            let answer = answer_in(&query.unwrap_or_default(), &expected);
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
                answered.send(answer).ok();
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
        let servers = Vec::from_iter(self.listeners.into_iter().map(serve));
        let answer = tokio::select! {
            Some(answer) = answers.recv() => answer,
            answer = pasted(&state), if reads_stdin => answer,
            failure = prompt::cancellation(), if !reads_stdin => Err(failure.into()),
            () = tokio::time::sleep(PATIENCE) => {
                Err(Failure::no_credential("nobody signed in within ten minutes").into())
            }
        };
        drop(stop);
        tokio::time::timeout(LAST_PAGE, join_all(servers)).await.ok();
        answer
    }
}

async fn pasted(state: &CsrfToken) -> Answer {
    let mut piped = if prompt::is_interactive() { None } else { Some(piped_lines()) };
    loop {
        let line = match &mut piped {
            None => prompt::pasted_line("Address:").await?,
            Some(lines) => match lines.recv().await {
                Some(line) => line,
                // The browser can still bring the answer.
                None => std::future::pending().await,
            },
        };
        let address = line.trim().trim_matches(['<', '>', '"', '\'']);
        let query = address.split(['?', '#']).nth(1).unwrap_or(address);
        match answer_in(query, state) {
            Some(answer) => return answer,
            None if address.is_empty() => {}
            None => ui::note(
                "That is not the answer to this sign-in. Paste the whole address at which the \
                 browser ended; it holds code= and state=.",
            ),
        }
    }
}

/// The thread may go on waiting for a line. With no terminal, nothing else is asked after this.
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

/// `None` unless `query` answers the request that had this `state`.
fn answer_in(query: &str, state: &CsrfToken) -> Option<Answer> {
    let parameter = |name: &str| {
        let mut pairs = form_urlencoded::parse(query.as_bytes());
        pairs.find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
    };
    if parameter("state")? != *state.secret() {
        return None;
    }
    Some(match parameter("error") {
        Some(code) => Err(Stopped::Refused { code, description: parameter("error_description") }),
        None => Ok(AuthorizationCode::new(parameter("code")?)),
    })
}

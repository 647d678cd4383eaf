//! Serves MCP's Streamable HTTP transport. It keeps no sessions, so any replica can answer any
//! call. A cancellation, however, works only on the replica that runs the call.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, to_bytes};
use axum::http::{HeaderValue, Method, Request, StatusCode, header};
use axum::response::{IntoResponse, Response};
use clap::Args;
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use hyper_util::server::graceful::GracefulShutdown;
use mandaitor_mock_server::internal::{accept, http1_server};
use mandaitor_sdk::internal::read_variable;
use mandaitor_sdk::llm::LONGEST_CALL;
use mandaitor_sdk::{digest, variables};
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use serde_json::{Value, json};
use tokio::net::{TcpListener, lookup_host};
use uuid::Uuid;

use super::cancellations::Cancellations;
use super::connections::{CallCounter, Connections};
use super::cors;
use super::server::McpServer;
use crate::failure::{Exit, Failure, Result};
use crate::signals::stop_signal;
use crate::ui::{self, Output};

const TOKEN_VARIABLE: &str = "MANDAITOR_MCP_TOKEN";
/// The token must be too long to guess, because whoever has it can act as the agent, and nothing
/// limits the rate of guesses.
const MIN_TOKEN_LENGTH: usize = 16;
const PATH: &str = "/mcp";
const HEALTH_PATH: &str = "/health";
const SESSION_HEADER: &str = "mcp-session-id";
const MAX_BODY_BYTES: usize = 1 << 20;
const REQUEST_TIMEOUT: Duration = LONGEST_CALL.saturating_add(Duration::from_secs(2));
/// This is longer than a load balancer's usual 60 s, so that the balancer closes an idle connection
/// first and never sends a request into one that the server is closing.
const IDLE_TIMEOUT: Duration = Duration::from_secs(75);

#[derive(Args)]
pub struct HttpFlags {
    /// Serve Streamable HTTP at /mcp on this address, to callers with the bearer token in
    /// MANDAITOR_MCP_TOKEN
    #[arg(long, value_name = "HOST:PORT")]
    http: Option<String>,
    /// A name by which callers reach it, besides loopback and the address itself; may be repeated
    #[arg(long, value_name = "NAME", requires = "http", value_delimiter = ',', value_parser = parse_host)]
    allow_host: Vec<String>,
    /// An Origin header to accept, such as `https://agents.example`; may be repeated
    #[arg(long, value_name = "ORIGIN", requires = "http", value_delimiter = ',', value_parser = cors::parse_origin)]
    allow_origin: Vec<String>,
}

pub struct Listener {
    socket: TcpListener,
    url: String,
    token_digest: String,
    config: StreamableHttpServerConfig,
}

struct Endpoint {
    /// The bearer token's hash. Comparing hashes keeps the time of a comparison from leaking the
    /// token.
    token_digest: String,
    service: StreamableHttpService<McpServer, NeverSessionManager>,
    allowed_origins: Vec<String>,
    cancellations: Cancellations,
}

impl HttpFlags {
    /// Checks the flags and binds the address. Returns `None` without `--http`, which means stdio.
    pub async fn listen(self) -> Result<Option<Listener>> {
        let Some(address) = self.http else { return Ok(None) };
        let token = read_variable(TOKEN_VARIABLE)
            .unwrap_or_default()
            .filter(|token| token.len() >= MIN_TOKEN_LENGTH);
        let token = token.ok_or_else(|| {
            Failure::no_credential(format!("--http needs a bearer token of at least {MIN_TOKEN_LENGTH} characters in {TOKEN_VARIABLE}"))
                .hint("Make one with `openssl rand -hex 32`, and give it to the MCP host too.")
        })?;
        let unusable = |error: std::io::Error| {
            let failure = Failure::io(format_args!("cannot listen on {address}"), &error);
            failure.exit(Exit::Usage).hint(match error.kind() {
                std::io::ErrorKind::AddrInUse => "Stop what listens there, or choose another port.",
                _ => "Write --http HOST:PORT, such as 127.0.0.1:8080.",
            })
        };
        let resolved = Vec::from_iter(lookup_host(&address).await.map_err(unusable)?);
        let is_set = |name| matches!(read_variable(name), Ok(Some(_)));
        if resolved.iter().any(|it| !it.ip().is_loopback())
            && !is_set(variables::JOURNAL)
            && !is_set(variables::HOME)
        {
            return Err(Failure::usage(
                "a server for other machines needs MANDAITOR_JOURNAL, because a journal that is lost with its container lets a request be written twice",
            )
            .hint("Set it to a postgres:// URL, or to a folder that outlives this process."));
        }
        let socket = TcpListener::bind(&resolved[..]).await.map_err(unusable)?;
        let bound = socket.local_addr().map_err(unusable)?;
        let named = address.rsplit_once(':').map(|(name, _)| name.to_owned());
        let loopback = ["localhost", "127.0.0.1", "[::1]"];
        let own_origins = loopback.map(|name| format!("http://{name}:{}", bound.port()));
        let config = StreamableHttpServerConfig::default()
            .with_legacy_session_mode(false)
            .with_json_response(true)
            .with_allowed_hosts(
                loopback.map(str::to_owned).into_iter().chain(named).chain(self.allow_host),
            )
            .with_allowed_origins(own_origins.into_iter().chain(self.allow_origin));
        let token_digest = digest::of_bytes(token.as_bytes());
        Ok(Some(Listener { socket, url: format!("http://{bound}{PATH}"), token_digest, config }))
    }
}

impl Listener {
    /// Serves until a stop signal. It then accepts no more connections, and lets running calls
    /// finish.
    pub async fn serve(self, server: McpServer, out: Output) -> Result<()> {
        let Self { socket, url, token_digest, config } = self;
        let allowed_origins = config.allowed_origins.clone();
        let service =
            StreamableHttpService::new(move || Ok(server.clone()), Arc::default(), config);
        let cancellations = Cancellations::new();
        let endpoint = Arc::new(Endpoint { token_digest, service, allowed_origins, cancellations });
        let mut stopped = std::pin::pin!(stop_signal()?);
        let mut connections = Connections::new();
        let shutdown = GracefulShutdown::new();
        out.done(&json!({ "url": url }), &format!("Serving MCP at {url}"))?;
        loop {
            let stream = tokio::select! {
                stream = accept(&socket) => stream,
                () = &mut stopped => break,
            };
            if !connections.make_room() {
                continue;
            }
            let endpoint = endpoint.clone();
            let calls = CallCounter::default();
            let counted = calls.clone();
            let handler =
                service_fn(move |request| endpoint.clone().answer(request, counted.clone()));
            let connection =
                http1_server(IDLE_TIMEOUT).serve_connection(TokioIo::new(stream), handler);
            connections.add(tokio::spawn(shutdown.watch(connection)).abort_handle(), calls);
        }
        drop(socket);
        ui::note("Stopping once the calls in progress have ended.");
        connections.close_idle();
        tokio::time::timeout(REQUEST_TIMEOUT, shutdown.shutdown()).await.ok();
        Ok(())
    }
}

impl Endpoint {
    async fn answer(
        self: Arc<Self>,
        request: Request<Incoming>,
        calls: CallCounter,
    ) -> Result<Response, std::convert::Infallible> {
        let Some(origin) = request.headers().get(header::ORIGIN).cloned() else {
            return Ok(self.route(request, calls).await);
        };
        if !cors::is_allowed(&origin, &self.allowed_origins) {
            let text = "The Origin header is not allowed. Start the server with --allow-origin.";
            return Ok((StatusCode::FORBIDDEN, text).into_response());
        }
        let mut response = if request.method() == Method::OPTIONS {
            cors::answer_preflight(request.headers())
        } else {
            self.route(request, calls).await
        };
        cors::allow_origin(origin, response.headers_mut());
        Ok(response)
    }

    async fn route(&self, request: Request<Incoming>, calls: CallCounter) -> Response {
        if request.uri().path() == HEALTH_PATH {
            return axum::Json(json!({ "status": "ok" })).into_response();
        }
        if !self.is_authorized(&request) {
            let text =
                format!("Send the server's {TOKEN_VARIABLE} as `Authorization: Bearer TOKEN`.");
            return (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, "Bearer")], text)
                .into_response();
        }
        if request.uri().path().trim_end_matches('/') != PATH {
            return (StatusCode::NOT_FOUND, format!("MCP is served at {PATH}.")).into_response();
        }
        match tokio::time::timeout(REQUEST_TIMEOUT, self.handle(request, calls)).await {
            // The origin has been checked, so the library has refused the host.
            Ok(response) if response.status() == StatusCode::FORBIDDEN => {
                let text = "The Host header is not allowed. Start the server with --allow-host.";
                (StatusCode::FORBIDDEN, text).into_response()
            }
            Ok(response) => response,
            Err(_) => StatusCode::REQUEST_TIMEOUT.into_response(),
        }
    }

    /// Passes a message to the MCP library. The library keeps no sessions here, so this function
    /// hands out session ids and routes cancellations itself.
    async fn handle(&self, request: Request<Incoming>, calls: CallCounter) -> Response {
        let (mut head, body) = request.into_parts();
        let Ok(body) = to_bytes(Body::new(body), MAX_BODY_BYTES).await else {
            let text = "The request's body is larger than 1 MiB, or was cut off.";
            return (StatusCode::PAYLOAD_TOO_LARGE, text).into_response();
        };
        let call_guard = calls.begin();
        // The library demands that a client accepts event streams too, though it answers with JSON.
        if head.method == Method::POST {
            let both = HeaderValue::from_static("application/json, text/event-stream");
            head.headers.insert(header::ACCEPT, both);
        }
        let message: Value = serde_json::from_slice(&body).unwrap_or_default();
        let session = head.headers.remove(SESSION_HEADER);
        let session = session.as_ref().and_then(|value| value.to_str().ok());
        head.extensions.insert(self.cancellations.signal_for(session, &message["id"]));

        let mut response = self.service.handle(Request::from_parts(head, Body::from(body))).await;
        if response.status().is_success() {
            if message["method"] == "notifications/cancelled" {
                self.cancellations.cancel(session, &message["params"]["requestId"]);
            } else if message["method"] == "initialize"
                && let Ok(id) = HeaderValue::try_from(Uuid::new_v4().to_string())
            {
                // Nothing is kept under this id. It only tells one client's calls from another's.
                response.headers_mut().insert(SESSION_HEADER, id);
            }
        }
        // The guard travels with the response, so that the connection is not yet seen as idle.
        response.extensions_mut().insert(Arc::new(call_guard));
        response.map(Body::new)
    }

    fn is_authorized(&self, request: &Request<Incoming>) -> bool {
        let Some(value) = request.headers().get(header::AUTHORIZATION) else { return false };
        let Some((scheme, token)) = value.to_str().unwrap_or_default().split_once(' ') else {
            return false;
        };
        scheme.eq_ignore_ascii_case("bearer")
            && digest::of_bytes(token.trim().as_bytes()) == self.token_digest
    }
}

fn parse_host(text: &str) -> Result<String, &'static str> {
    if text.contains('*') || text.parse::<axum::http::uri::Authority>().is_err() {
        return Err("write a name or NAME:PORT, with no scheme or wildcard");
    }
    Ok(text.to_owned())
}

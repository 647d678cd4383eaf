//! A proxy between the client and the mock. A test can make it drop, delay or duplicate calls, and
//! it records which requests really reached the mock.
//!
//! The gateway sends the tenant's simulated time in the `Date` header, and the client corrects its
//! clock from that header. The mock, however, checks DPoP proofs against real time. So the gateway
//! answers the client's token requests itself, and forwards each call in its own session with a new
//! proof.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response};
use hyper_util::rt::TokioIo;
use jiff::Timestamp;
use mandaitor_mock_server::MockTenant;
use mandaitor_sdk::internal::{http_client, jws};
use mandaitor_sdk::*;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::{Notify, RwLock};

use crate::support::pinned;

const SESSION_LIFETIME: Duration = Duration::from_secs(900);
/// The API refuses a DPoP proof older than this, so a request that is delayed longer has no effect.
const LONGEST_DELAY: Duration = Duration::from_secs(60);

/// What the gateway does to one call.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mishap {
    None,
    DropRequest,
    DropResponse,
    /// Forwards the call twice, and returns the second response.
    Duplicate,
    /// Closes the connection, and holds the request until [`Gateway::deliver_late_requests`].
    Late,
    /// Responds with this status and a body that is not the API's. If `forwarded` is set, the call
    /// reaches the mock first.
    Page {
        status: u16,
        forwarded: bool,
    },
    /// Never responds, and notifies [`Gateway::hung`]. If `forwarded` is set, the call reaches the
    /// mock first.
    Hang {
        forwarded: bool,
    },
}

/// A request for an execution.
#[derive(Clone, Debug)]
pub struct Post {
    pub key: String,
    pub record: String,
    pub body: String,
    pub at: Timestamp,
}

/// An event that the gateway has recorded.
#[derive(Clone, Debug)]
pub enum Seen {
    /// The gateway received this request from the client.
    Received(Post),
    /// The mock accepted this request, and created the execution with this id.
    Created(Post, String),
    /// The client was sent the execution with this id in a final state.
    ReadAsFinal(String),
}

/// The mishaps planned for the next posts and reads, and the record of what has happened.
#[derive(Default)]
pub struct Script {
    pub posts: VecDeque<Mishap>,
    pub reads: VecDeque<Mishap>,
    pub seen: Vec<Seen>,
    pub read_count: usize,
    pub sends_no_date: bool,
    late: Vec<(Post, Forwarded)>,
    sessions: HashMap<String, Timestamp>,
}

pub struct Gateway {
    pub hung: Notify,
    /// Notified when a request for an execution arrives.
    pub posted: Notify,
    /// Held for reading while a call is being forwarded.
    forwarding: RwLock<()>,
    mock: MockTenant,
    base_url: BaseUrl,
    http: reqwest::Client,
    key: AgentKey,
    token: String,
    script: Mutex<Script>,
}

#[derive(Clone)]
struct Forwarded {
    method: Method,
    url: String,
    proof: String,
    body: Bytes,
}

type Reply = Response<Full<Bytes>>;

impl Gateway {
    pub async fn start(mock: &MockTenant) -> Arc<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let base_url = format!("http://{}/v1", listener.local_addr().unwrap());
        let connection = mock.connection();
        let mut gateway = Self {
            hung: Notify::new(),
            posted: Notify::new(),
            forwarding: RwLock::default(),
            mock: mock.clone(),
            base_url: BaseUrl::parse(&base_url).unwrap(),
            http: http_client(&connection, connection.base_url().url()).unwrap().clone(),
            key: AgentKey::generate().unwrap(),
            token: String::new(),
            script: Mutex::default(),
        };
        gateway.token = gateway.open_session().await;
        let gateway = Arc::new(gateway);
        tokio::spawn(gateway.clone().serve(listener));
        gateway
    }

    /// Returns a builder for the mock's agent that connects through this gateway.
    pub fn agent(&self, clock: &Clock) -> AgentClientBuilder {
        self.mock
            .agent_builder()
            .connection(self.connection(clock))
            .verifier(pinned(std::slice::from_ref(&self.mock.fixture().did_document)))
    }

    pub fn connection(&self, clock: &Clock) -> Connection {
        Connection::new(self.base_url.clone()).clock(clock.clone())
    }

    pub fn script(&self) -> MutexGuard<'_, Script> {
        self.script.lock().unwrap()
    }

    /// Extends every session from the present time, to imitate a service whose sessions last for
    /// days.
    pub fn renew_sessions(&self) {
        let end = self.now() + SESSION_LIFETIME;
        self.script().sessions.values_mut().for_each(|ends_at| *ends_at = end);
    }

    pub async fn deliver_late_requests(&self) {
        let late = std::mem::take(&mut self.script().late);
        for (post, request) in late {
            if self.now() <= post.at + LONGEST_DELAY {
                self.forward(&request, Some(&post)).await;
            }
        }
    }

    /// Waits until the calls that a client has sent and then dropped have had their effect.
    pub async fn settle(&self) {
        for _ in 0..2 {
            let url = format!("{}/mcp/token", self.base_url.canonical());
            self.http.post(url).send().await.unwrap();
            drop(self.forwarding.write().await);
        }
    }

    fn now(&self) -> Timestamp {
        self.mock.now().unwrap()
    }

    async fn serve(self: Arc<Self>, listener: TcpListener) {
        while let Ok((stream, _)) = listener.accept().await {
            stream.set_nodelay(true).unwrap();
            let gateway = self.clone();
            let service = service_fn(move |request| gateway.clone().respond(request));
            let mut server = http1::Builder::new();
            tokio::spawn(
                server.auto_date_header(false).serve_connection(TokioIo::new(stream), service),
            );
        }
    }

    async fn respond(self: Arc<Self>, request: Request<Incoming>) -> Result<Reply, &'static str> {
        let (parts, body) = request.into_parts();
        let body = body.collect().await.map_err(|_| "the client has gone")?.to_bytes();
        let path = parts.uri.path().trim_start_matches("/v1");
        let mut reply = if path == "/mcp/token" {
            let token = format!("DPoP {}", fastrand::u64(..));
            self.script().sessions.insert(token.clone(), self.now() + SESSION_LIFETIME);
            let grant = json!({ "access_token": token[5..], "token_type": "DPoP" });
            reply(200, grant.to_string())
        } else {
            let token = parts.headers["authorization"].to_str().unwrap();
            if self.script().sessions[token] > self.now() {
                // Relay in a separate task, so that the call is recorded even if the client
                // disconnects.
                let (gateway, path) = (self.clone(), path.to_owned());
                let relay = async move { gateway.relay(parts.method, &path, body).await };
                tokio::spawn(relay).await.unwrap().ok_or("dropped")?
            } else {
                reply(401, json!({ "error": "invalid_token" }).to_string())
            }
        };
        reply.headers_mut().remove("date");
        if !self.script().sends_no_date {
            let date = self.now().strftime("%a, %d %b %Y %T GMT").to_string();
            reply.headers_mut().insert("date", date.parse().unwrap());
        }
        Ok(reply)
    }

    async fn relay(&self, method: Method, path: &str, body: Bytes) -> Option<Reply> {
        let forwarding = self.forwarding.read().await;
        let post = serde_json::from_slice::<Value>(&body).ok().map(|body| Post {
            key: text(&body["idempotency_key"]),
            record: text(&body["arguments"]["purchase_requisition"]).trim_start_matches('0').into(),
            body: body.to_string(),
            at: self.now(),
        });
        let url = format!("{}{path}", self.mock.fixture().base_url);
        let request = Forwarded { proof: self.proof(&method, &url).await, method, url, body };
        let mishap = self.next_mishap(post.as_ref());
        let forward = || self.forward(&request, post.as_ref());
        if matches!(
            mishap,
            Mishap::DropResponse
                | Mishap::Duplicate
                | Mishap::Page { forwarded: true, .. }
                | Mishap::Hang { forwarded: true }
        ) {
            forward().await;
        }
        match mishap {
            Mishap::None | Mishap::Duplicate => {
                let (reply, body) = forward().await;
                self.note_delivery(&reply, &body);
                Some(reply)
            }
            Mishap::DropRequest | Mishap::DropResponse => None,
            Mishap::Late => {
                self.script().late.extend(post.map(|post| (post, request)));
                None
            }
            Mishap::Page { status, .. } if status % 2 == 0 => Some(reply(status, "<html>".into())),
            Mishap::Page { status, .. } => Some(reply(status, r#"{"error":"Upstream"}"#.into())),
            Mishap::Hang { .. } => {
                drop(forwarding);
                self.hung.notify_waiters();
                std::future::pending().await
            }
        }
    }

    fn next_mishap(&self, post: Option<&Post>) -> Mishap {
        let mut script = self.script();
        let Some(post) = post else {
            script.read_count += 1;
            return script.reads.pop_front().unwrap_or(Mishap::None);
        };
        let mishap = script.posts.pop_front().unwrap_or(Mishap::None);
        script.seen.push(Seen::Received(post.clone()));
        self.posted.notify_waiters();
        mishap
    }

    fn note_delivery(&self, reply: &Reply, body: &Value) {
        let is_final = matches!(body["state"].as_str(), Some("SUCCEEDED" | "FAILED" | "DENIED"));
        if reply.status().is_success() && is_final {
            self.script().seen.push(Seen::ReadAsFinal(text(&body["execution_id"])));
        }
    }

    async fn forward(&self, request: &Forwarded, post: Option<&Post>) -> (Reply, Value) {
        let response = self
            .http
            .request(request.method.clone(), &request.url)
            .header("authorization", format!("DPoP {}", self.token))
            .header("dpop", &request.proof)
            .header("content-type", "application/json")
            .body(request.body.clone())
            .send()
            .await
            .unwrap();
        let status = response.status();
        let headers = response.headers().clone();
        let text_body = response.text().await.unwrap();
        let body: Value = serde_json::from_str(&text_body).unwrap();
        if let Some(post) = post.filter(|_| status == 201) {
            self.script().seen.push(Seen::Created(post.clone(), text(&body["execution_id"])));
        }
        let mut reply = reply(status.as_u16(), text_body);
        *reply.headers_mut() = headers;
        (reply, body)
    }

    async fn open_session(&self) -> String {
        let agent = self.mock.fixture().agent.as_ref().unwrap();
        let url = format!("{}/mcp/token", self.mock.fixture().base_url);
        let now = Timestamp::now().as_second();
        let agent_key = AgentKey::parse(&agent.private_key).unwrap();
        let assertion = signed(
            &agent_key,
            json!({ "alg": "ES256", "kid": agent.key_id }),
            json!({
                "iss": agent.did, "sub": agent.did, "aud": url, "jti": new_id(),
                "iat": now, "exp": now + 60,
            }),
        );
        let body = json!({
            "grant_type": "client_credentials",
            "client_assertion_type": "urn:ietf:params:oauth:client-assertion-type:jwt-bearer",
            "client_assertion": assertion.await,
        });
        let request = self.http.post(&url).header("dpop", self.proof(&Method::POST, &url).await);
        let request = request.header("content-type", "application/json").body(body.to_string());
        let grant = request.send().await.unwrap().bytes().await.unwrap();
        text(&serde_json::from_slice::<Value>(&grant).unwrap()["access_token"])
    }

    async fn proof(&self, method: &Method, url: &str) -> String {
        let header = json!({ "typ": "dpop+jwt", "alg": "ES256", "jwk": self.key.public_jwk() });
        let claims = json!({
            "jti": new_id(), "htm": method.as_str(), "htu": url,
            "iat": Timestamp::now().as_second(),
            "ath": jws::sha256_base64url(self.token.as_bytes()),
        });
        signed(&self.key, header, claims).await
    }
}

async fn signed(key: &AgentKey, header: Value, claims: Value) -> String {
    let unsigned = jws::UnsignedToken::new(&header, &claims).unwrap();
    let signature = key.sign(unsigned.signing_input()).await.unwrap();
    unsigned.with_signature(&signature.0)
}

fn reply(status: u16, body: String) -> Reply {
    Response::builder().status(status).body(body.into()).unwrap()
}

fn text(value: &Value) -> String {
    value.as_str().unwrap().to_owned()
}

fn new_id() -> String {
    uuid::Uuid::new_v4().to_string()
}

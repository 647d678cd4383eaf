//! A proxy in front of the mock that lets a test rewrite responses, to imitate a service that
//! responds differently.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use axum::body::{Body, to_bytes};
use axum::extract::Request;
use axum::http::{HeaderMap, Method, StatusCode, header};
use axum::response::Response;
use mandaitor_mock_server::MockServer;
use mandaitor_sdk::reqwest;
use serde_json::Value;
use tokio::runtime::Runtime;

use crate::support::World;

/// A response from the mock that a test may rewrite, with details of its request.
pub struct Answer {
    pub method: Method,
    /// The request's path after `/v1`, without the query.
    pub path: String,
    pub request_headers: HeaderMap,
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Answer {
    /// Returns whether this is a successful response to a call that changes the tenant.
    pub fn is_of_a_change(&self) -> bool {
        self.method != Method::GET && self.path != "/mcp/token" && self.status.is_success()
    }

    pub fn edit_json(&mut self, edit: impl FnOnce(&mut Value)) {
        if let Ok(mut json) = serde_json::from_slice(&self.body) {
            edit(&mut json);
            self.body = json.to_string().into();
        }
    }
}

type Rewrite = Box<dyn FnMut(&mut Answer) + Send>;
/// Returns a status to respond with instead of forwarding the call, or `None` to forward it.
type Intercept = Box<dyn FnMut(&Method, &str) -> Option<u16> + Send>;

#[derive(Default)]
struct Rules {
    rewrite: Option<Rewrite>,
    intercept: Option<Intercept>,
    /// An `Authorization` header, and the one that the mock is sent in its place.
    token_exchange: Option<(String, String)>,
}

pub struct Gateway {
    rules: Arc<Mutex<Rules>>,
    _runtime: Runtime,
}

impl Gateway {
    /// Starts a mock and a gateway. The world's users reach the mock through the gateway.
    pub fn start() -> (World, Self) {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let public_url = format!("http://{}", listener.local_addr().unwrap());
        let server = MockServer::builder().public_url(public_url).start().unwrap();
        let origin = format!("http://{}", server.address());
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]);
        let client = client.redirect(reqwest::redirect::Policy::none()).build().unwrap();
        let rules = Arc::<Mutex<Rules>>::default();
        let shared = rules.clone();
        let handler = move |request| relay(client.clone(), origin.clone(), shared.clone(), request);
        runtime.spawn(axum::serve(listener, axum::Router::new().fallback(handler)).into_future());
        (World::on(server), Self { rules, _runtime: runtime })
    }

    pub fn rewrite(&self, rewrite: impl FnMut(&mut Answer) + Send + 'static) {
        self.rules.lock().unwrap().rewrite = Some(Box::new(rewrite));
    }

    pub fn intercept(&self, intercept: impl FnMut(&Method, &str) -> Option<u16> + Send + 'static) {
        self.rules.lock().unwrap().intercept = Some(Box::new(intercept));
    }

    /// Makes the service accept `token`, by replacing it with `mocks_token` in each forwarded call.
    pub fn accept_token(&self, token: &str, mocks_token: &str) {
        let exchange = (format!("Bearer {token}"), format!("Bearer {mocks_token}"));
        self.rules.lock().unwrap().token_exchange = Some(exchange);
    }

    pub fn behave(&self) {
        *self.rules.lock().unwrap() = Rules::default();
    }
}

async fn relay(
    client: reqwest::Client,
    origin: String,
    rules: Arc<Mutex<Rules>>,
    request: Request,
) -> Response {
    let (mut head, body) = request.into_parts();
    if let Some((given, known)) = &rules.lock().unwrap().token_exchange
        && head.headers.get(header::AUTHORIZATION).is_some_and(|it| it == given)
    {
        head.headers.insert(header::AUTHORIZATION, known.parse().unwrap());
    }
    let path = head.uri.path().trim_start_matches("/v1").to_owned();
    let intercepted =
        rules.lock().unwrap().intercept.as_mut().and_then(|it| it(&head.method, &path));
    if let Some(status) = intercepted {
        let body = match status {
            401 => r#"{"error":"UNAUTHORIZED","message":"The token has expired"}"#,
            403 => r#"{"error":"FORBIDDEN","message":"This is for staff"}"#,
            _ => "",
        };
        return Response::builder().status(status).body(body.into()).unwrap();
    }
    let forwarded = client
        .request(head.method.clone(), format!("{origin}{}", head.uri))
        .headers(head.headers.clone());
    let response = forwarded.body(to_bytes(body, usize::MAX).await.unwrap()).send().await.unwrap();
    let mut answer = Answer {
        method: head.method,
        path,
        request_headers: head.headers,
        status: response.status(),
        headers: response.headers().clone(),
        body: response.bytes().await.unwrap().into(),
    };
    answer.headers.remove(header::CONTENT_LENGTH);
    if let Some(rewrite) = &mut rules.lock().unwrap().rewrite {
        rewrite(&mut answer);
    }
    // The body is a stream, so that the response is sent with chunked encoding.
    let chunks = futures_util::stream::iter([Ok::<_, Infallible>(answer.body)]);
    let mut response = Response::new(Body::from_stream(chunks));
    *response.status_mut() = answer.status;
    *response.headers_mut() = answer.headers;
    response
}

/// Returns the items of a list response, or else the response's own object.
pub fn objects_in(json: &mut Value) -> Vec<&mut Value> {
    let is_a_pack = json.get("proof_tokens").is_some();
    match ["items", "events"].into_iter().find(|name| json[name].is_array() && !is_a_pack) {
        Some(list) => json[list].as_array_mut().unwrap().iter_mut().collect(),
        None => vec![json],
    }
}

//! Helpers that the SDK's tests share: the mock's requisitions, an issuer that signs any receipt,
//! and a stub server for responses that the mock never sends.

use std::sync::LazyLock;

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::rsa::{KeyPair as RsaKeyPair, KeySize};
use aws_lc_rs::signature::{KeyPair, RSA_PSS_SHA256};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use mandaitor_mock_server::{MockServer, MockTenant, RequisitionEdit};
use mandaitor_sdk::internal::{issuer_of, jws};
use mandaitor_sdk::model::{AgentDid, KeyId, Money};
use mandaitor_sdk::receipt::DidDocument;
use mandaitor_sdk::*;
use serde_json::{Value, json};
use wiremock::matchers::{method, path};
use wiremock::{Mock, Request, Respond, ResponseTemplate};

pub const AGENT: &str = "did:example:agent";
pub const ISSUER: &str = "did:web:issuer.example:v1";
/// This and the next three are requisitions in the mock's sandbox, each named for the outcome of a
/// request to release it.
pub const RELEASED_AT_ONCE: &str = "10000123";
pub const NEEDS_APPROVAL: &str = "10000124";
pub const ABOVE_THE_LIMIT: &str = "10000125";
pub const FAILS: &str = "10000128";
/// A requisition that is not in the fixture. A test creates it with the behavior `Inconclusive`.
pub const STAYS_UNKNOWN: &str = "1";
static KEYS: LazyLock<[RsaKeyPair; 2]> =
    LazyLock::new(|| [(); 2].map(|()| RsaKeyPair::generate(KeySize::Rsa2048).unwrap()));

pub fn release(number: &str) -> ToolRequest {
    ToolRequest::release(number)
}

/// Starts a mock whose clients have a skipping clock: they move the mock's time forward instead of
/// sleeping.
pub fn skipping_mock() -> (MockServer, MockTenant) {
    let server = MockServer::builder().start().unwrap();
    let tenant = server.skipping_time();
    (server, tenant)
}

/// Counts the calls in the mock's log that have this method, and a path that starts with `path`.
pub fn calls(mock: &MockTenant, method: &str, path: &str) -> usize {
    mock.log().iter().filter(|call| call.method == method && call.path.starts_with(path)).count()
}

pub fn base64url(bytes: impl AsRef<[u8]>) -> String {
    URL_SAFE_NO_PAD.encode(bytes)
}

/// An issuer of receipts that signs any header and claims, valid or not.
pub struct Issuer {
    pub did: String,
    key: &'static RsaKeyPair,
}

impl Issuer {
    /// `key` is 0 or 1, and selects one of two RSA keys that all tests share.
    pub fn new(did: &str, key: usize) -> Self {
        Self { did: did.to_owned(), key: &KEYS[key] }
    }

    /// Returns a verification method for a DID document, with this issuer's public key.
    pub fn method(&self, id: &str) -> Value {
        let public = self.key.public_key();
        let n = public.modulus().big_endian_without_leading_zero();
        let e = public.exponent().big_endian_without_leading_zero();
        json!({ "id": id, "publicKeyJwk": { "kty": "RSA", "n": base64url(n), "e": base64url(e) } })
    }

    pub fn document(&self) -> Value {
        let id = format!("{}#receipt-key-1", self.did);
        json!({ "id": self.did, "verificationMethod": [self.method(&id)], "assertionMethod": [id] })
    }

    pub fn verifier(&self) -> ReceiptVerifier {
        pinned(&[self.document()])
    }

    pub fn header(&self) -> Value {
        json!({ "typ": "mandaitor-receipt+jwt", "alg": "PS256", "kid": format!("{}#receipt-key-1", self.did) })
    }

    pub fn claims(&self) -> Value {
        json!({
            "iss": self.did, "sub": AGENT, "iat": 1_800_000_000, "jti": "rcp_1", "contract": "mandaitor.execution-receipt/v1",
            "tenant_id": "tnt_1", "execution_id": "exe_1", "state": "SUCCEEDED", "request_digest": "sha-256:r",
            "tool": { "id": model::RELEASE_TOOL, "version": 1 },
            "approval": { "consent_id": "cns_1", "digest": "sha-256:a", "decided_by": "cognito:lead", "decided_at": "2027-01-15T08:00:00Z" },
            "authorization": { "event_id": "evt_2", "mandate_id": "mdt_1", "pom_digest": "sha-256:p" },
            "target": { "connector_id": "con_1", "record": "10000123" },
            "result_digest": digest::of_json(&execution("SUCCEEDED")["result"]),
        })
    }

    pub fn sign_text(&self, header: &str, claims: &str) -> String {
        let input = format!("{}.{}", base64url(header), base64url(claims));
        let mut signature = vec![0; self.key.public_modulus_len()];
        self.key
            .sign(&RSA_PSS_SHA256, &SystemRandom::new(), input.as_bytes(), &mut signature)
            .unwrap();
        format!("{input}.{}", base64url(signature))
    }

    pub fn sign(&self, claims: &Value) -> String {
        self.sign_text(&self.header().to_string(), &claims.to_string())
    }

    /// Returns the JSON of a successful execution, with a receipt from this issuer.
    pub fn succeeded(&self) -> Value {
        with(execution("SUCCEEDED"), "/receipt", self.sign(&self.claims()))
    }
}

/// Returns a verifier that has these DID documents pinned.
pub fn pinned(documents: &[Value]) -> ReceiptVerifier {
    let parsed =
        documents.iter().map(|document| DidDocument::parse(&document.to_string()).unwrap());
    parsed
        .fold(ReceiptVerifier::builder(), |builder, document| builder.pin(document))
        .build()
        .unwrap()
}

pub fn execution(state: &str) -> Value {
    json!({
        "contract": "mandaitor.execution/v1", "execution_id": "exe_1", "state": state, "state_reason": "SOME_REASON",
        "tool": { "id": model::RELEASE_TOOL, "version": 1 }, "request_digest": "sha-256:r",
        "decision": { "event_id": "evt_1", "outcome": "REQUIRE_APPROVAL", "reason": "above the threshold" },
        "approval": { "consent_id": "cns_1", "digest": "sha-256:a", "expires_at": "2027-01-16T08:00:00Z" },
        "result": (state == "SUCCEEDED").then(|| json!({ "purchase_requisition": "10000123", "release_state": "RELEASED" })),
        "receipt": null, "created_at": "2027-01-15T08:00:00Z", "updated_at": "2027-01-15T08:00:00Z",
    })
}

/// Returns `value` with the field at the JSON pointer set to `new`. A missing field is created.
pub fn with(mut value: Value, pointer: &str, new: impl Into<Value>) -> Value {
    *pointer.split('/').skip(1).fold(&mut value, |parent, key| &mut parent[key]) = new.into();
    value
}

pub fn answer(status: u16, body: Value) -> ResponseTemplate {
    ResponseTemplate::new(status).set_body_json(body)
}

/// Returns a successful response of the token endpoint.
pub fn grant() -> ResponseTemplate {
    answer(200, json!({ "access_token": "mcp_secret", "token_type": "DPoP", "expires_in": 900 }))
}

/// Returns a responder that sends these responses in order, and then repeats the last one.
pub fn in_turn(answers: impl IntoIterator<Item = ResponseTemplate>) -> impl Respond {
    let answers = Vec::from_iter(answers);
    let next = std::sync::atomic::AtomicUsize::new(0);
    move |_: &Request| {
        answers[next.fetch_add(1, std::sync::atomic::Ordering::Relaxed).min(answers.len() - 1)]
            .clone()
    }
}

/// An HTTP server whose responses the test sets, with a skipping clock for its clients.
pub struct Stub {
    pub server: wiremock::MockServer,
    pub clock: Clock,
    pub issuer: Issuer,
}

impl Stub {
    /// Starts a stub with no routes.
    pub async fn bare() -> Self {
        let server = wiremock::MockServer::builder().start().await;
        let issuer =
            Issuer::new(&issuer_of(&BaseUrl::parse(&format!("{}/v1", server.uri())).unwrap()), 0);
        Self { server, clock: Clock::skipping(drop), issuer }
    }

    /// Starts a stub that serves a token endpoint and the issuer's DID document.
    pub async fn start() -> Self {
        let stub = Self::bare().await;
        stub.on("POST", "/mcp/token", grant()).await;
        stub.on("GET", "/did.json", answer(200, stub.issuer.document())).await;
        stub
    }

    pub async fn on(&self, verb: &str, route: &str, responder: impl Respond + 'static) {
        Mock::given(method(verb))
            .and(path(format!("/v1{route}")))
            .respond_with(responder)
            .mount(&self.server)
            .await;
    }

    pub async fn received(&self, route: &str) -> Vec<Request> {
        let all = self.server.received_requests().await.unwrap();
        all.into_iter().filter(|request| request.url.path() == format!("/v1{route}")).collect()
    }

    pub fn connection(&self) -> Connection {
        Connection::new(BaseUrl::parse(&format!("{}/v1/", self.server.uri())).unwrap())
            .clock(self.clock.clone())
    }

    pub fn builder(&self) -> AgentClientBuilder {
        AgentClient::builder(AgentCredentials::new(
            &AgentDid::new(AGENT),
            &KeyId::new("key_1"),
            AgentKey::generate().unwrap(),
        ))
        .connection(self.connection())
    }

    pub fn agent(&self) -> AgentClient {
        self.builder().build().unwrap()
    }

    pub fn person(&self) -> TenantClient {
        self.person_of("tnt_1")
    }

    /// Returns a person's client. The token names `tenant_id`, so the client makes no call to
    /// confirm the tenant.
    pub fn person_of(&self, tenant_id: &str) -> TenantClient {
        let claims = URL_SAFE_NO_PAD.encode(json!({ "tenant_id": tenant_id }).to_string());
        let token = format!("e30.{claims}.c2ln");
        TenantClient::new(self.connection(), Credential::person(&token.into()).unwrap())
    }

    pub fn verifier(&self) -> ReceiptVerifier {
        ReceiptVerifier::builder().connection(self.connection()).build().unwrap()
    }
}

/// Returns the claims of the request's DPoP proof, without verifying them.
pub fn proof_of(request: &Request) -> Value {
    jws::unverified_claims(request.headers["dpop"].to_str().unwrap()).unwrap()
}

/// Creates the requisitions 1 to `count`, and returns a request to release each.
pub fn stocked(mock: &MockTenant, count: usize) -> Vec<ToolRequest> {
    let numbers = (1..=count).map(|number| number.to_string());
    let stock = |number: String| {
        mock.edit_requisition(&number, RequisitionEdit::default()).unwrap();
        release(&number)
    };
    numbers.map(stock).collect()
}

/// Counts the calls that the mock refused with status 429.
pub fn refusals(mock: &MockTenant) -> usize {
    mock.log().iter().filter(|call| call.status == Some(429)).count()
}

pub fn eur(value: &str) -> Money {
    Money::new("EUR", value).unwrap()
}

pub async fn approve(mock: &MockTenant, waiting: &Execution) {
    let decision = ApprovalDecision::approve(&waiting.approval.as_ref().unwrap().digest);
    mock.approver().decide(&waiting.execution_id, &decision.comment("Fine")).await.unwrap();
}

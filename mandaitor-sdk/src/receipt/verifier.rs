use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use url::Url;

use super::did_web::locate;
use super::issuer::FetchedIssuer;
use super::{
    DidDocument, DidError, RECEIPT_CONTRACT, RECEIPT_KEY_FRAGMENT, RECEIPT_TYPE, ReceiptClaims,
    ReceiptError, binding, issuer_of,
};
use crate::jws::{self, Parts};
use crate::model::{Execution, ExecutionState, StrictObject, TenantExecution};
use crate::transport::{Transport, is_loopback};
use crate::{BaseUrl, ConfigError, Connection};

/// The longest receipt: 64 KiB. A real one has about 1.5 KiB.
pub(crate) const MAX_TOKEN_BYTES: usize = 64 << 10;
/// The largest single execution, event or mandate: 1 MiB. A real one has about 2 KiB.
pub(crate) const MAX_OBJECT_BYTES: usize = 1 << 20;

/// Checks receipts against trusted issuers. Clones share their cache of DID documents.
///
/// The trusted issuers never come from a receipt. They are those named with
/// [`trust`](ReceiptVerifierBuilder::trust), else those of the pinned documents, else the one
/// that the base URL maps to.
///
/// Call [`verify_execution`](Self::verify_execution), and then check the receipt against a
/// [`ReceiptPolicy`](super::ReceiptPolicy): one issuer signs for every tenant.
///
/// ```
/// use mandaitor_sdk::{ReceiptError, ReceiptVerifier};
///
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let mock = mandaitor_mock_server::MockServer::start().await?;
/// # let outcome = mock.agent().execute(&mandaitor_sdk::ToolRequest::release("10000123")).await?;
/// # let (mut execution, issuer) = (outcome.execution().clone(), &mock.fixture().issuer);
/// let verifier = ReceiptVerifier::builder().trust(issuer).build()?;
/// assert!(verifier.verify_execution(&execution).await.is_ok());
///
/// execution.result = Some(serde_json::json!({ "purchase_requisition": "10000999" }).into());
/// assert_eq!(verifier.verify_execution(&execution).await, Err(ReceiptError::ResultMismatch));
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct ReceiptVerifier(Arc<Inner>);

struct Inner {
    transport: Transport,
    issuers: Vec<(String, KeySource)>,
}

enum KeySource {
    Pinned(Vec<DidDocument>),
    Fetched(Box<FetchedIssuer>),
}

/// Configures a [`ReceiptVerifier`].
#[derive(Clone, Debug, Default)]
pub struct ReceiptVerifierBuilder {
    connection: Connection,
    issuers: Vec<String>,
    pinned: Vec<DidDocument>,
    allow_http: bool,
}

/// A receipt whose signature is a trusted issuer's. Only a [`ReceiptVerifier`] can make one.
///
/// It serializes as its claims.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(transparent)]
pub struct VerifiedReceipt {
    claims: Box<ReceiptClaims>,
    #[serde(skip)]
    matches_execution: bool,
}

impl VerifiedReceipt {
    #[cfg(feature = "testing")]
    pub(crate) fn made_up(claims: ReceiptClaims) -> Self {
        Self { claims: Box::new(claims), matches_execution: true }
    }

    /// What is signed.
    pub fn claims(&self) -> &ReceiptClaims {
        &self.claims
    }

    /// Whether it was held against an execution and its result, rather than checked alone.
    pub fn matches_execution(&self) -> bool {
        self.matches_execution
    }
}

impl ReceiptVerifierBuilder {
    /// How documents are fetched, and the base URL whose issuer is trusted by default.
    pub fn connection(mut self, connection: Connection) -> Self {
        self.connection = connection;
        self
    }

    /// Trusts an issuer, such as `did:web:api.mandaitor.io:v1`.
    pub fn trust(mut self, issuer: impl Into<String>) -> Self {
        self.issuers.push(issuer.into());
        self
    }

    /// Takes keys from this document. Once one is pinned, nothing is fetched for any issuer.
    /// Pin an issuer's older documents too, for receipts from before a key change.
    pub fn pin(mut self, document: DidDocument) -> Self {
        self.pinned.push(document);
        self
    }

    /// Fetches the documents of trusted issuers, other than the hosted one, over plain HTTP.
    /// Anyone on the way can then forge receipts. It is meant for a mock on a CI network.
    pub fn danger_allow_http(mut self) -> Self {
        self.allow_http = true;
        self
    }

    /// The verifier. Nothing is fetched yet.
    pub fn build(self) -> Result<ReceiptVerifier, ConfigError> {
        let mut trusted = self.issuers.clone();
        if trusted.is_empty() {
            trusted.extend(self.pinned.iter().map(|document| document.id().to_owned()));
        }
        if trusted.is_empty() {
            trusted.push(issuer_of(&self.connection.base_url));
        }
        trusted.sort();
        trusted.dedup();
        let issuers = trusted.into_iter().map(|did| self.key_source(&did).map(|keys| (did, keys)));
        let issuers = issuers.collect::<Result<_, _>>()?;
        Ok(ReceiptVerifier(Arc::new(Inner { transport: Transport::new(self.connection), issuers })))
    }

    fn key_source(&self, did: &str) -> Result<KeySource, DidError> {
        if !self.pinned.is_empty() {
            let own = self.pinned.iter().filter(|document| document.id() == did);
            return Ok(KeySource::Pinned(own.cloned().collect()));
        }
        let url = self.document_url(did).ok_or_else(|| DidError::NotDidWeb(did.to_owned()))?;
        Ok(KeySource::Fetched(Box::new(FetchedIssuer::new(did.to_owned(), url))))
    }

    fn document_url(&self, did: &str) -> Option<Url> {
        let https = locate(did, "https")?;
        let base_url = &self.connection.base_url;
        if did == issuer_of(base_url) {
            // The scheme and the loopback address that the API itself is reached by.
            return base_url.url().join(https.path()).ok();
        }
        let may_be_plain = self.allow_http && did != issuer_of(&BaseUrl::default());
        if is_loopback(&https) || may_be_plain { locate(did, "http") } else { Some(https) }
    }
}

#[derive(Deserialize)]
struct Header {
    #[serde(default)]
    typ: String,
    #[serde(default)]
    alg: String,
    #[serde(default)]
    kid: String,
    #[serde(flatten)]
    rest: StrictObject,
}

impl ReceiptVerifier {
    /// Starts to configure a verifier.
    pub fn builder() -> ReceiptVerifierBuilder {
        ReceiptVerifierBuilder::default()
    }

    /// The trusted issuers.
    pub fn issuers(&self) -> impl Iterator<Item = &str> {
        self.0.issuers.iter().map(|(did, _)| did.as_str())
    }

    /// A trusted issuer's document: the first pinned one, or else its current one.
    pub async fn document(&self, issuer: &str) -> Result<DidDocument, ReceiptError> {
        self.documents(issuer).await?.first().cloned().ok_or_else(|| unpinned(issuer))
    }

    /// Checks a receipt's form and signature. That it belongs to a given execution is checked by
    /// [`verify_execution`](Self::verify_execution), and that it is your tenant's by a
    /// [`ReceiptPolicy`](super::ReceiptPolicy).
    pub async fn verify(&self, receipt: &str) -> Result<VerifiedReceipt, ReceiptError> {
        // 1. It must be a receipt, from a trusted issuer, before anything is fetched.
        if receipt.len() > MAX_TOKEN_BYTES {
            return Err(ReceiptError::TooLarge("the receipt is longer than 64 KiB"));
        }
        let malformed = |why: &str| ReceiptError::Malformed(why.to_owned());
        let parts = Parts::of(receipt).ok_or_else(|| malformed("a receipt has three parts"))?;
        let header: Header = read_part("header", parts.header)?;
        expect("typ", RECEIPT_TYPE, &header.typ)?;
        expect("alg", "PS256", &header.alg)?;
        // RFC 7515 §4.1.11: no extension is understood here.
        if header.rest.contains_key("crit") {
            return Err(malformed("the receipt's header has critical extensions"));
        }
        let claims: Box<ReceiptClaims> = read_part("claims", parts.payload)?;
        expect("contract", RECEIPT_CONTRACT, &claims.contract)?;
        expect("kid", &[&claims.iss, RECEIPT_KEY_FRAGMENT].concat(), &header.kid)?;
        match (&claims.state, &claims.result_digest) {
            (ExecutionState::Succeeded, Some(_)) | (ExecutionState::Failed, _) => {}
            _ => return Err(malformed("a receipt is FAILED, or SUCCEEDED with a result_digest")),
        }
        let signature = jws::decode(parts.signature)
            .map_err(|_| malformed("the receipt's signature is not base64url"))?;
        let keys = self.key_source(&claims.iss)?;

        // 2. The signature must be by the issuer's receipt key.
        let message = parts.signing_input.as_bytes();
        match keys {
            KeySource::Fetched(issuer) => {
                issuer.verify(&self.0.transport, message, &signature).await?
            }
            KeySource::Pinned(documents) => {
                verify_pinned(documents, &claims.iss, message, &signature)?
            }
        }
        Ok(VerifiedReceipt { claims, matches_execution: false })
    }

    /// Checks an execution's receipt, and that the execution says nothing against it. For a
    /// [`TenantExecution`], call [`verify_tenant_execution`](Self::verify_tenant_execution).
    pub async fn verify_execution(
        &self,
        execution: &Execution,
    ) -> Result<VerifiedReceipt, ReceiptError> {
        let receipt = execution.receipt.as_ref().ok_or_else(|| ReceiptError::missing(execution))?;
        let verified = self.verify(receipt).await?;
        // 3. It must be this execution's.
        binding::check_execution(&verified.claims, execution)?;
        // 4. It must sign this result.
        binding::check_result(&verified.claims, execution)?;
        Ok(VerifiedReceipt { matches_execution: true, ..verified })
    }

    /// As [`verify_execution`](Self::verify_execution), and holds the agent, the record, the
    /// approver and the dispatch of the tenant's view against the receipt too.
    pub async fn verify_tenant_execution(
        &self,
        view: &TenantExecution,
    ) -> Result<VerifiedReceipt, ReceiptError> {
        self.verify_execution(&view.as_sent()).await
    }

    /// A verifier with today's documents pinned, which therefore never waits.
    pub(crate) async fn pinned(&self) -> Result<Self, ReceiptError> {
        let mut issuers = Vec::new();
        for issuer in self.issuers() {
            let documents = self.documents(issuer).await?.into_owned();
            issuers.push((issuer.to_owned(), KeySource::Pinned(documents)));
        }
        let transport = Transport::new(self.0.transport.connection.clone());
        Ok(Self(Arc::new(Inner { transport, issuers })))
    }

    /// A trusted issuer's pinned documents, or else its current one.
    pub(super) async fn documents(
        &self,
        issuer: &str,
    ) -> Result<Cow<'_, [DidDocument]>, ReceiptError> {
        Ok(match self.key_source(issuer)? {
            KeySource::Pinned(documents) => documents.into(),
            KeySource::Fetched(fetched) => {
                vec![fetched.document(&self.0.transport, None).await?].into()
            }
        })
    }

    fn key_source(&self, issuer: &str) -> Result<&KeySource, ReceiptError> {
        let trusted = self.0.issuers.iter().find(|(did, _)| did == issuer);
        trusted.map(|(_, keys)| keys).ok_or_else(|| ReceiptError::UntrustedIssuer {
            found: issuer.to_owned(),
            trusted: self.issuers().map(str::to_owned).collect(),
        })
    }
}

impl fmt::Debug for ReceiptVerifier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ReceiptVerifier").field(&Vec::from_iter(self.issuers())).finish()
    }
}

/// If a usable key says no, that is the answer; else the last document's own problem is.
fn verify_pinned(
    documents: &[DidDocument],
    issuer: &str,
    message: &[u8],
    signature: &[u8],
) -> Result<(), ReceiptError> {
    let mut refusal = None;
    for document in documents {
        match document.verify(message, signature) {
            Ok(()) => return Ok(()),
            Err(_) if refusal == Some(ReceiptError::BadSignature) => {}
            Err(error) => refusal = Some(error),
        }
    }
    Err(refusal.unwrap_or_else(|| unpinned(issuer)))
}

fn unpinned(issuer: &str) -> ReceiptError {
    let cause = "no pinned document is this issuer's, and none is fetched once one is pinned";
    ReceiptError::IssuerUnavailable { issuer: issuer.to_owned(), cause: cause.to_owned() }
}

fn read_part<T: DeserializeOwned>(name: &str, part: &str) -> Result<T, ReceiptError> {
    let malformed =
        |why: &dyn fmt::Display| ReceiptError::Malformed(format!("the receipt's {name}: {why}"));
    let json = jws::decode(part).map_err(|_| malformed(&"not base64url"))?;
    let json = simdutf8::compat::from_utf8(&json).map_err(|error| malformed(&error))?;
    serde_json::from_str(json).map_err(|error| malformed(&error))
}

fn expect(field: &'static str, expected: &str, found: &str) -> Result<(), ReceiptError> {
    if found == expected {
        return Ok(());
    }
    Err(ReceiptError::NotAReceipt { field, expected: expected.to_owned(), found: found.to_owned() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_document_comes_over_https_unless_it_is_on_loopback_or_http_is_allowed() {
        let at_a_mock = Connection::new(BaseUrl::parse("http://127.0.0.1:7447/v1").unwrap());
        let strict = ReceiptVerifier::builder().connection(at_a_mock);
        let lax = strict.clone().danger_allow_http();
        for (did, schemes) in [
            ("did:web:issuer.example", ["https", "http"]),
            ("did:web:localhost%3A9:v1", ["http", "http"]),
            (&issuer_of(&BaseUrl::default()), ["https", "https"]),
        ] {
            let urls = [&strict, &lax].map(|builder| builder.document_url(did).unwrap());
            assert_eq!(urls.each_ref().map(Url::scheme), schemes, "{did}");
        }
    }
}

//! Decides which issuers are trusted, and checks a receipt's form and signature.
//!
//! Verification has four numbered steps. Steps 1 and 2 are here, and steps 3 and 4, which compare
//! the receipt with its execution, are in `binding.rs`.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use url::Url;

use super::claims::{RECEIPT_CONTRACT, RECEIPT_KEY_FRAGMENT, RECEIPT_TYPE};
use super::did_web::{issuer_of, url_with_scheme};
use super::issuer::FetchedIssuer;
use super::{DidDocument, DidError, ReceiptClaims, ReceiptError, binding};
use crate::jws::{self, TokenParts};
use crate::model::{Execution, ExecutionState, StrictObject, TenantExecution, ToolRequest};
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
pub struct ReceiptVerifier(Arc<VerifierState>);

struct VerifierState {
    transport: Transport,
    /// The DID of each trusted issuer, and where its keys come from.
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

/// A receipt that a trusted issuer signed. Only a [`ReceiptVerifier`] can construct one.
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
    /// Wraps claims that nobody signed, for the outcomes in [`crate::testing`].
    #[cfg(feature = "testing")]
    pub(crate) fn unsigned_for_tests(claims: ReceiptClaims) -> Self {
        Self { claims: Box::new(claims), matches_execution: true }
    }

    /// Returns the signed claims.
    pub fn claims(&self) -> &ReceiptClaims {
        &self.claims
    }

    /// Whether the receipt was also compared with an execution and its result. This is false after
    /// [`ReceiptVerifier::verify`], which checks the receipt alone.
    pub fn matches_execution(&self) -> bool {
        self.matches_execution
    }

    /// Checks that the receipt answers this agent's request, and not another.
    pub(crate) fn check_matches_request(
        &self,
        agent_did: Option<&str>,
        request_digest: &str,
        request: Option<&ToolRequest>,
        execution: &Execution,
    ) -> Result<(), ReceiptError> {
        binding::check_request(&self.claims, agent_did, request_digest, request, execution)
    }
}

impl ReceiptVerifierBuilder {
    /// Sets the connection that fetches DID documents. Its base URL determines the issuer that is
    /// trusted by default.
    pub fn connection(mut self, connection: Connection) -> Self {
        self.connection = connection;
        self
    }

    /// Trusts an issuer, such as `did:web:api.mandaitor.io:v1`.
    pub fn trust(mut self, issuer: impl Into<String>) -> Self {
        self.issuers.push(issuer.into());
        self
    }

    /// Uses the keys in this document. Once any document is pinned, nothing is fetched for any
    /// issuer.
    ///
    /// To verify receipts from before a key change, pin the issuer's older documents too.
    pub fn pin(mut self, document: DidDocument) -> Self {
        self.pinned.push(document);
        self
    }

    /// Fetches the documents of trusted issuers, other than the hosted service, over plain HTTP.
    ///
    /// Anyone on the network path can then forge receipts. This is meant for a mock on a CI
    /// network.
    pub fn danger_allow_http(mut self) -> Self {
        self.allow_http = true;
        self
    }

    /// Builds the verifier, without fetching anything yet.
    ///
    /// Fails if no document is pinned and a trusted issuer is not a valid `did:web`.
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
        let mut issuers = Vec::new();
        for did in trusted {
            let keys = self.key_source(&did)?;
            issuers.push((did, keys));
        }
        Ok(ReceiptVerifier(Arc::new(VerifierState {
            transport: Transport::new(self.connection),
            issuers,
        })))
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
        let https = url_with_scheme(did, "https")?;
        let base_url = &self.connection.base_url;
        if did == issuer_of(base_url) {
            // Use the same scheme and loopback address as for the API itself.
            return base_url.url().join(https.path()).ok();
        }
        let may_be_plain = self.allow_http && did != issuer_of(&BaseUrl::default());
        if is_loopback(&https) || may_be_plain { url_with_scheme(did, "http") } else { Some(https) }
    }
}

/// The JOSE header of a receipt.
#[derive(Deserialize)]
struct ReceiptHeader {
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
    /// Returns a builder for a verifier.
    pub fn builder() -> ReceiptVerifierBuilder {
        ReceiptVerifierBuilder::default()
    }

    /// Returns the DIDs of the trusted issuers.
    pub fn issuers(&self) -> impl Iterator<Item = &str> {
        self.0.issuers.iter().map(|(did, _)| did.as_str())
    }

    /// Returns a trusted issuer's first pinned document, or else its current one, which is fetched
    /// unless it is cached.
    ///
    /// Fails if the issuer is not trusted, or if its document is not available.
    pub async fn document(&self, issuer: &str) -> Result<DidDocument, ReceiptError> {
        self.documents(issuer).await?.first().cloned().ok_or_else(|| unpinned(issuer))
    }

    /// Checks a receipt's form, and that a trusted issuer signed it. The issuer's document is
    /// fetched if it is neither pinned nor cached.
    ///
    /// This does not show whose receipt it is. Use [`verify_execution`](Self::verify_execution) to
    /// check that it belongs to a given execution, and a [`ReceiptPolicy`](super::ReceiptPolicy) to
    /// check that it is your tenant's.
    pub async fn verify(&self, receipt: &str) -> Result<VerifiedReceipt, ReceiptError> {
        // 1. The token must be a receipt from a trusted issuer. Nothing is fetched before that is
        // known.
        if receipt.len() > MAX_TOKEN_BYTES {
            return Err(ReceiptError::TooLarge("the receipt is longer than 64 KiB"));
        }
        let malformed = |why: &str| ReceiptError::Malformed(why.to_owned());
        let parts =
            TokenParts::split(receipt).ok_or_else(|| malformed("a receipt has three parts"))?;
        let header: ReceiptHeader = read_part("header", parts.header)?;
        expect("typ", RECEIPT_TYPE, &header.typ)?;
        expect("alg", "PS256", &header.alg)?;
        // No extension is supported, so any critical one must be rejected (RFC 7515 §4.1.11).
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

    /// Checks an execution's receipt as [`verify`](Self::verify) does, and that the execution and
    /// its result agree with the signed claims. Fails if the execution has no receipt.
    ///
    /// Check the returned receipt against a [`ReceiptPolicy`](super::ReceiptPolicy) next. For a
    /// [`TenantExecution`], call [`verify_tenant_execution`](Self::verify_tenant_execution)
    /// instead.
    pub async fn verify_execution(
        &self,
        execution: &Execution,
    ) -> Result<VerifiedReceipt, ReceiptError> {
        let receipt = execution.receipt.as_ref().ok_or_else(|| ReceiptError::missing(execution))?;
        let verified = self.verify(receipt).await?;
        // 3. The receipt must belong to this execution.
        binding::check_execution(&verified.claims, execution)?;
        // 4. The receipt must sign this result.
        binding::check_result(&verified.claims, execution)?;
        Ok(VerifiedReceipt { matches_execution: true, ..verified })
    }

    /// Like [`verify_execution`](Self::verify_execution), but also compares the agent, the record,
    /// the approver and the dispatch in the tenant's view with the receipt.
    pub async fn verify_tenant_execution(
        &self,
        view: &TenantExecution,
    ) -> Result<VerifiedReceipt, ReceiptError> {
        self.verify_execution(&view.to_execution_with_details()).await
    }

    /// Returns a verifier that has the issuers' current documents pinned. It never fetches, so its
    /// futures complete on their first poll.
    pub(crate) async fn pinned(&self) -> Result<Self, ReceiptError> {
        let mut issuers = Vec::new();
        for issuer in self.issuers() {
            let documents = self.documents(issuer).await?.into_owned();
            issuers.push((issuer.to_owned(), KeySource::Pinned(documents)));
        }
        let transport = Transport::new(self.0.transport.connection.clone());
        Ok(Self(Arc::new(VerifierState { transport, issuers })))
    }

    /// Returns a trusted issuer's pinned documents, or else its current one.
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
        match self.0.issuers.iter().find(|(did, _)| did == issuer) {
            Some((_, keys)) => Ok(keys),
            None => Err(ReceiptError::UntrustedIssuer {
                found: issuer.to_owned(),
                trusted: self.issuers().map(str::to_owned).collect(),
            }),
        }
    }
}

impl fmt::Debug for ReceiptVerifier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ReceiptVerifier").field(&Vec::from_iter(self.issuers())).finish()
    }
}

/// Succeeds if any of the documents verifies the signature. Otherwise the error is `BadSignature`
/// if any document has a usable key, and the last document's key problem if none has.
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
        for (did, strict_scheme, lax_scheme) in [
            ("did:web:issuer.example", "https", "http"),
            ("did:web:localhost%3A9:v1", "http", "http"),
            (&issuer_of(&BaseUrl::default()), "https", "https"),
        ] {
            assert_eq!(strict.document_url(did).unwrap().scheme(), strict_scheme, "{did}");
            assert_eq!(lax.document_url(did).unwrap().scheme(), lax_scheme, "{did}");
        }
    }
}

//! Fetches and caches the DID document of a trusted issuer that has no pinned document.

use std::error::Error as _;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use reqwest::Method;
use url::Url;

use super::{DidDocument, ReceiptError};
use crate::files::{self, MAX_TEXT_BYTES};
use crate::sync::lock;
use crate::transport::{AnonymousSender, Call, Deadline, Transport};

const CACHE_LIFETIME: Duration = Duration::from_secs(300);
/// After a rejected signature has caused a new fetch, how long further rejections cause none. This
/// keeps a flood of forged receipts from causing a flood of fetches.
const REFETCH_PAUSE: Duration = Duration::from_secs(30);
/// How long a failed fetch is remembered, so that a batch does not wait again for each receipt
/// while the issuer is down.
const FAILURE_CACHE_LIFETIME: Duration = Duration::from_secs(5);
const FETCH_DEADLINE: Duration = Duration::from_secs(10);

pub(super) struct FetchedIssuer {
    did: String,
    url: Url,
    /// The latest document, and when it expires.
    cached: Mutex<Option<(DidDocument, Instant)>>,
    /// Locked during a fetch, so that concurrent callers wait for it and share its result.
    fetching: tokio::sync::Mutex<FetchBackoff>,
}

/// The reasons not to fetch again yet.
#[derive(Default)]
struct FetchBackoff {
    /// The error of the latest failed fetch, and until when it is returned without a new attempt.
    failure: Option<(ReceiptError, Instant)>,
    no_refetch_until: Option<Instant>,
}

impl FetchedIssuer {
    pub fn new(did: String, url: Url) -> Self {
        Self { did, url, cached: Mutex::default(), fetching: Default::default() }
    }

    /// Checks a receipt's signature. If the cached document rejects it, the document may be fetched
    /// again, because the key may have changed under the same `kid`.
    pub async fn verify(
        &self,
        transport: &Transport,
        message: &[u8],
        signature: &[u8],
    ) -> Result<(), ReceiptError> {
        let cached = self.cached(transport);
        if cached.as_ref().is_some_and(|document| document.verify(message, signature).is_ok()) {
            return Ok(());
        }
        // Boxing keeps the large future of a fetch out of the future of every verification.
        Box::pin(self.document(transport, cached)).await?.verify(message, signature)
    }

    /// Returns the cached document, or fetches one if none is cached.
    ///
    /// `refused` is a document that has just rejected a signature. If it is still the cached one, a
    /// new one is fetched, unless such a fetch has succeeded within [`REFETCH_PAUSE`].
    pub async fn document(
        &self,
        transport: &Transport,
        refused: Option<DidDocument>,
    ) -> Result<DidDocument, ReceiptError> {
        let clock = transport.clock();
        let mut backoff = self.fetching.lock().await;
        if let Some(current) = self.cached(transport) {
            let was_refused =
                refused.as_ref().is_some_and(|refused| refused.is_same_copy(&current));
            if !was_refused || backoff.no_refetch_until.is_some_and(|until| clock.instant() < until)
            {
                return Ok(current);
            }
        }
        if let Some((error, until)) = &backoff.failure
            && clock.instant() < *until
        {
            return Err(error.clone());
        }
        match self.fetch(transport).await {
            Ok(document) => {
                *lock(&self.cached) = Some((document.clone(), clock.instant_after(CACHE_LIFETIME)));
                backoff.no_refetch_until =
                    refused.is_some().then(|| clock.instant_after(REFETCH_PAUSE));
                Ok(document)
            }
            Err(cause) => {
                let error = ReceiptError::IssuerUnavailable { issuer: self.did.clone(), cause };
                backoff.failure =
                    Some((error.clone(), clock.instant_after(FAILURE_CACHE_LIFETIME)));
                Err(error)
            }
        }
    }

    fn cached(&self, transport: &Transport) -> Option<DidDocument> {
        let now = transport.clock().instant();
        match &*lock(&self.cached) {
            Some((document, expires)) if now < *expires => Some(document.clone()),
            _ => None,
        }
    }

    #[tracing::instrument(level = "debug", name = "resolve_issuer", skip_all, fields(did = self.did))]
    async fn fetch(&self, transport: &Transport) -> Result<DidDocument, String> {
        let call = Call {
            max_response_bytes: MAX_TEXT_BYTES as usize,
            deadline: Deadline::new(transport.clock(), Some(FETCH_DEADLINE)),
            ..transport.call_url(Method::GET, self.url.clone())
        };
        let response = transport.send(&call, AnonymousSender).await.map_err(|error| {
            let root = std::iter::successors(error.source(), |&cause| cause.source()).last();
            match root {
                Some(root) => format!("{error}: {root}"),
                None => error.to_string(),
            }
        })?;
        let text = files::read_text(&response.body[..]).map_err(|error| error.to_string())?;
        let document = DidDocument::parse(&text).map_err(|error| error.to_string())?;
        if document.id() != self.did {
            return Err(format!("{} is the document of {:?}", self.url, document.id()));
        }
        Ok(document)
    }
}

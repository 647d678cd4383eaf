//! One trusted issuer whose document is fetched, and kept for a while.

use std::error::Error as _;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use reqwest::Method;
use url::Url;

use super::{DidDocument, ReceiptError};
use crate::files::{self, MAX_TEXT_BYTES};
use crate::sync::lock;
use crate::transport::{Anonymous, Call, Deadline, Transport};

const CACHE_LIFETIME: Duration = Duration::from_secs(300);
/// So that a run of forged receipts cannot cause a run of fetches.
const REFETCH_PAUSE: Duration = Duration::from_secs(30);
/// So that a batch does not wait anew for each receipt of an issuer that is down.
const FAILURE_MEMORY: Duration = Duration::from_secs(5);
const FETCH_DEADLINE: Duration = Duration::from_secs(10);

pub(super) struct FetchedIssuer {
    did: String,
    url: Url,
    cached: Mutex<Option<(DidDocument, Instant)>>,
    fetching: tokio::sync::Mutex<Holds>,
}

#[derive(Default)]
struct Holds {
    failure: Option<(ReceiptError, Instant)>,
    no_refetch_until: Option<Instant>,
}

impl FetchedIssuer {
    pub fn new(did: String, url: Url) -> Self {
        Self { did, url, cached: Mutex::default(), fetching: Default::default() }
    }

    /// The key may have changed under the same `kid`, so a cached document's no is not final.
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
        Box::pin(self.document(transport, cached)).await?.verify(message, signature)
    }

    /// A current document, and a newer one than `refused` if it may be fetched yet.
    pub async fn document(
        &self,
        transport: &Transport,
        refused: Option<DidDocument>,
    ) -> Result<DidDocument, ReceiptError> {
        let clock = transport.clock();
        let mut holds = self.fetching.lock().await;
        if let Some(current) = self.cached(transport) {
            let was_refused = refused.as_ref().is_some_and(|it| it.is_same_copy(&current));
            if !was_refused || holds.no_refetch_until.is_some_and(|until| clock.instant() < until) {
                return Ok(current);
            }
        }
        if let Some((error, _)) = holds.failure.as_ref().filter(|it| clock.instant() < it.1) {
            return Err(error.clone());
        }
        match self.fetch(transport).await {
            Ok(document) => {
                *lock(&self.cached) = Some((document.clone(), clock.after(CACHE_LIFETIME)));
                holds.no_refetch_until = refused.map(|_| clock.after(REFETCH_PAUSE));
                Ok(document)
            }
            Err(cause) => {
                let error = ReceiptError::IssuerUnavailable { issuer: self.did.clone(), cause };
                holds.failure = Some((error.clone(), clock.after(FAILURE_MEMORY)));
                Err(error)
            }
        }
    }

    fn cached(&self, transport: &Transport) -> Option<DidDocument> {
        let now = transport.clock().instant();
        lock(&self.cached).as_ref().filter(|(_, until)| now < *until).map(|it| it.0.clone())
    }

    #[tracing::instrument(level = "debug", name = "resolve_issuer", skip_all, fields(did = self.did))]
    async fn fetch(&self, transport: &Transport) -> Result<DidDocument, String> {
        let call = Call {
            max_response_bytes: MAX_TEXT_BYTES as usize,
            deadline: Deadline::new(transport.clock(), Some(FETCH_DEADLINE)),
            ..transport.call_url(Method::GET, self.url.clone())
        };
        let response = transport.send(&call, Anonymous).await.map_err(|error| {
            let root = std::iter::successors(error.source(), |&cause| cause.source()).last();
            root.map_or_else(|| error.to_string(), |root| format!("{error}: {root}"))
        })?;
        let text = files::read_text(&response.body[..]).map_err(|error| error.to_string())?;
        let document = DidDocument::parse(&text).map_err(|error| error.to_string())?;
        if document.id() != self.did {
            return Err(format!("{} is the document of {:?}", self.url, document.id()));
        }
        Ok(document)
    }
}

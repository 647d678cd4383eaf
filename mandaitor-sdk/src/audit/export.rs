//! Writing an export.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fmt;
use std::io::{self, BufRead, BufReader, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::files::{EVENTS, EXECUTIONS, ISSUER, MANDATES, MANIFEST, PROOFS};
use super::manifest::FORMAT;
use super::slice::Slice;
use super::staging::{Sorted, Staging, one_line};
use super::{Manifest, Period};
use crate::evidence::{Event, LEEWAY};
use crate::model::{ExecutionState, Time};
use crate::{Error, ReceiptVerifier, TenantClient, digest, jws};

/// Saves all that an [`Auditor`](super::Auditor) needs to judge a period. Agents may go on working.
///
/// The API lists the trail only from its first event, so an export takes a call for each 200 events
/// of the whole trail. It needs `mandates:read`, and lists the executions too if it has `tenant:read`.
#[derive(Clone)]
pub struct Exporter {
    client: TenantClient,
    verifier: ReceiptVerifier,
    on_progress: Arc<dyn Fn(&'static str, u64) + Send + Sync>,
}

/// An export that has been written.
#[derive(Clone, Debug, serde::Serialize)]
#[non_exhaustive]
pub struct Export {
    /// What it says of itself.
    #[serde(flatten)]
    pub manifest: Manifest,
    /// How many rows each of its lists has, by the file's name.
    pub rows: BTreeMap<&'static str, u64>,
    /// The digest of its contents. Keep it apart from the export, for [`Auditor::digest`](super::Auditor::digest).
    pub digest: String,
}

/// Why no export was written. The folder is then as it was.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ExportError {
    /// A call failed.
    #[error(transparent)]
    Call(#[from] Error),
    /// The service's answers cannot make a sound export.
    #[error("the service's answer cannot be exported: {0}")]
    Unusable(String),
    /// The folder holds something already.
    #[error("{} is not an empty folder, and an export replaces nothing", .0.display())]
    NotEmpty(PathBuf),
    /// A file could not be written.
    #[error("cannot write the export")]
    Io(#[from] io::Error),
}

type Result<T> = std::result::Result<T, ExportError>;

/// What is needed of an execution to tell whether it belongs to the period.
#[derive(Deserialize)]
struct Outline {
    execution_id: String,
    state: ExecutionState,
    created_at: Time,
    updated_at: Time,
}

impl Exporter {
    /// `verifier` supplies the copy of the issuer's document that goes along.
    pub fn new(client: TenantClient, verifier: ReceiptVerifier) -> Self {
        Self { client, verifier, on_progress: Arc::new(|_, _| {}) }
    }

    /// Calls `watcher` with what is being read, such as `events`, and how many have been.
    pub fn on_progress(
        mut self,
        watcher: impl Fn(&'static str, u64) + Send + Sync + 'static,
    ) -> Self {
        self.on_progress = Arc::new(watcher);
        self
    }

    /// Writes the export to `folder`, which must be new or empty. It appears whole or not at all,
    /// even if this future is dropped.
    pub async fn export(&self, period: Period, folder: impl AsRef<Path>) -> Result<Export> {
        let folder = folder.as_ref();
        let tenant_id = self.client.tenant_id().map_err(Error::from)?.to_owned();
        if folder.exists() && !folder.read_dir().is_ok_and(|mut files| files.next().is_none()) {
            return Err(ExportError::NotEmpty(folder.to_owned()));
        }
        let mut staging = Staging::beside(folder)?;
        let issuer = self.verifier.issuers().next().unwrap_or_default();
        let document = self.verifier.document(issuer).await.map_err(Error::from)?;
        staging.write_json(ISSUER, document.json())?;

        // The head is fixed first, so that the mandates and the list cover all of the trail.
        let (slice, exported_at) = self.save_trail(period, &mut staging).await?;
        self.save_mandates(&mut staging).await?;
        let lists_executions =
            self.save_executions(period, &slice, exported_at, &mut staging).await?;
        let manifest = Manifest {
            format: FORMAT,
            tenant_id,
            period,
            exported_at,
            events: slice.length - slice.start(),
            head: slice.head,
            lists_executions,
        };
        staging.write_json(MANIFEST, &json!(manifest))?;
        let (rows, digest) = staging.publish(folder)?;
        Ok(Export { manifest, rows, digest })
    }

    /// Gives the slice, and the service's time when it began to be read or that of its head, if later.
    async fn save_trail(
        &self,
        period: Period,
        staging: &mut Staging,
    ) -> Result<(Slice, Timestamp)> {
        let mut spool = staging.spool()?;
        let mut first_spooled = 0;
        let mut slice = Slice::new(period);
        let mut trail = self.client.raw_events();
        let mut began_at = None;
        // One more event is read after a complete slice, to see that they come oldest first.
        while let Some(json) = trail.try_next().await? {
            began_at = began_at.or(self.client.service_time());
            let line = one_line(&json);
            let event =
                Event::read(&line).map_err(|error| ExportError::Unusable(error.to_string()))?;
            if event
                .at
                .zip(slice.head_at)
                .is_some_and(|(at, last)| last.duration_since(at) > LEEWAY)
            {
                return Err(ExportError::Unusable(
                    "its events are not listed oldest first".to_owned(),
                ));
            }
            if slice.is_complete {
                break;
            }
            slice.add(event);
            if slice.needs_only_the_latest() {
                spool.rewind()?;
                first_spooled = slice.length - 1;
            }
            writeln!(spool, "{line}")?;
            (self.on_progress)("events", slice.length);
        }

        spool.rewind()?;
        let spooled = BufReader::new(spool.get_ref()).lines();
        let mut events = staging.create(EVENTS)?;
        let mut proofs = staging.create(PROOFS)?;
        let mut saved_tokens = HashSet::new();
        let mut mandate_ids = BTreeSet::new();
        let start = slice.start();
        for (position, line) in (first_spooled..slice.length).zip(spooled) {
            let line = line?;
            if position < start {
                continue;
            }
            events.write_line(line.as_bytes())?;
            let Ok(event) = Event::read(&line) else { continue };
            mandate_ids.extend(event.mandate_id);
            if let Some((token, hash)) = event.token
                && saved_tokens.insert(hash)
            {
                proofs.write_line(json!(token).to_string().as_bytes())?;
            }
        }
        // Events that cannot be read may carry tokens in another way, and packs list them all.
        let signed_in = [slice.earliest(), slice.head_at];
        for mandate_id in mandate_ids.iter().filter(|_| slice.has_unread_events) {
            for token in
                self.client.evidence_pack(mandate_id).await?.proof_tokens.unwrap_or_default()
            {
                if is_signed_between(&token, signed_in)
                    && saved_tokens.insert(digest::hash(token.as_bytes()))
                {
                    proofs.write_line(json!(token).to_string().as_bytes())?;
                }
            }
        }
        staging.finish(events)?;
        staging.finish(proofs)?;
        let began_at = began_at.unwrap_or_else(Timestamp::now);
        let exported_at = began_at.max(slice.head_at.unwrap_or(began_at));
        Ok((slice, exported_at))
    }

    async fn save_mandates(&self, staging: &mut Staging) -> Result<()> {
        #[derive(Deserialize)]
        struct Named {
            mandate_id: String,
        }
        let mut sorted = Sorted::new(staging)?;
        let mut mandates = self.client.raw_mandates();
        while let Some(json) = mandates.try_next().await? {
            sorted.add(parsed::<Named>(&json)?.mandate_id, &json)?;
            (self.on_progress)("mandates", sorted.places.len() as u64);
        }
        Ok(sorted.save(staging, MANDATES)?)
    }

    /// False if the caller may not read them.
    async fn save_executions(
        &self,
        period: Period,
        slice: &Slice,
        exported_at: Timestamp,
        staging: &mut Staging,
    ) -> Result<bool> {
        if self.client.credential().identity().is_none() {
            return Ok(false);
        }
        // The events of one that is newer than this may lie past the head.
        let covered_until = exported_at.checked_sub(LEEWAY).ok();
        // The list may date an execution a little otherwise than the trail does.
        let well_inside = Period {
            since: period.since.and_then(|since| since.checked_add(LEEWAY).ok()),
            until: period.until.and_then(|until| until.checked_sub(LEEWAY).ok()),
        };
        let earliest = slice.earliest().filter(|_| !slice.has_unread_events);
        let mut sorted = Sorted::new(staging)?;
        let mut executions = self.client.raw_executions();
        for count in 1.. {
            let json = match executions.try_next().await {
                Err(error) if count == 1 && error.api().is_some_and(|it| it.status == 403) => {
                    return Ok(false);
                }
                read => read?,
            };
            let Some(json) = json else { break };
            let Outline { execution_id, state, created_at, updated_at } = parsed(&json)?;
            let created_at = created_at.timestamp();
            // They come newest first.
            if created_at
                .zip(earliest)
                .is_some_and(|(at, earliest)| earliest.duration_since(at) > LEEWAY)
            {
                break;
            }
            // One that the trail lacks must be listed too, for that is what an audit is to find.
            let ended_at = updated_at.timestamp().filter(|_| state.is_final());
            let is_of_the_period = created_at.is_none_or(|at| {
                if slice.has_unread_events {
                    return period.holds(at, ended_at);
                }
                Some(at) < covered_until && well_inside.holds(at, ended_at)
            });
            if slice.holds(&execution_id) || is_of_the_period {
                sorted.add(execution_id, &json)?;
            }
            (self.on_progress)("executions", count);
        }
        sorted.save(staging, EXECUTIONS)?;
        Ok(true)
    }
}

fn is_signed_between(token: &str, [first, last]: [Option<Timestamp>; 2]) -> bool {
    let claims = jws::unverified_claims::<Value>(token.split('~').next().unwrap_or(token));
    let Some(second) = claims.and_then(|claims| claims["iat"].as_i64()) else { return true };
    first.is_none_or(|at| second >= at.as_second())
        && last.is_none_or(|at| second <= at.as_second())
}

fn parsed<'a, T: Deserialize<'a>>(json: &'a RawValue) -> Result<T> {
    serde_json::from_str(json.get()).map_err(|error| ExportError::Unusable(error.to_string()))
}

impl fmt::Debug for Exporter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Exporter").field("client", &self.client).finish_non_exhaustive()
    }
}

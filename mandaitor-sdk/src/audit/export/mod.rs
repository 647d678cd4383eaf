//! Writes an export: first the trail, then the mandates and the executions, and last the manifest.
//!
//! `trail.rs` saves the events that `slice.rs` selects, and `executions.rs` saves the matching
//! items of the tenant's list. `earlier.rs` reads an earlier export that is to be continued. All
//! files go through `staging.rs`, so that an export appears whole or not at all.

mod earlier;
mod error;
mod executions;
mod slice;
mod staging;
mod trail;

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::json;

use self::earlier::{EarlierExport, ResumedTrail};
pub use self::error::ExportError;
use self::error::Result;
use self::executions::ExecutionSelection;
use self::slice::TrailSlice;
use self::staging::{SortedRows, Staging, one_line, read_spool};
use self::trail::TrailWriter;
use super::files::{ISSUER, MANDATES, MANIFEST};
use super::manifest::FORMAT;
use super::{Manifest, Period};
use crate::evidence::TrailEvent;
use crate::tenant::RawEvent;
use crate::{Clock, Error, Paged, ReceiptVerifier, TenantClient};

/// Saves everything that an [`Auditor`](super::Auditor) needs to judge a period. Agents can keep
/// working while it runs.
///
/// The client needs the scope `mandates:read`. If it also has `tenant:read`, the export includes
/// the tenant's list of executions.
///
/// The API lists the trail only from its first event, so [`export`](Self::export) makes one call
/// for every 200 events from the tenant's first one to at least the end of the period. For a job
/// that runs every night, use [`export_after`](Self::export_after).
#[derive(Clone)]
pub struct Exporter {
    client: TenantClient,
    verifier: ReceiptVerifier,
    clock: Option<Clock>,
    on_progress: Arc<dyn Fn(&'static str, u64) + Send + Sync>,
}

/// A summary of an export that has been written.
#[derive(Clone, Debug, serde::Serialize)]
#[non_exhaustive]
pub struct Export {
    /// The export's manifest.
    #[serde(flatten)]
    pub manifest: Manifest,
    /// The number of rows in each JSON Lines file, by file name.
    pub rows: BTreeMap<&'static str, u64>,
    /// The digest of the export's contents. Store it apart from the export, and pass it to
    /// [`Auditor::digest`](super::Auditor::digest) later.
    pub digest: String,
    /// Why [`Exporter::export_after`] had to read the trail from its beginning, if it had to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub read_from_the_beginning: Option<&'static str>,
}

/// The service's trail while it is being read.
struct TrailReader {
    /// The first event to save. It is read early, because the response carries the service's time.
    first: Option<RawEvent>,
    rest: Paged<RawEvent>,
    /// The service's time when the reading began.
    began_at: Timestamp,
    /// The cursor of the page that holds the latest event that has been saved.
    cursor: Option<String>,
}

impl Exporter {
    /// Creates an exporter that reads through `client`. `verifier` supplies the copy of the
    /// issuer's DID document that is saved in the export.
    pub fn new(client: TenantClient, verifier: ReceiptVerifier) -> Self {
        Self { client, verifier, clock: None, on_progress: Arc::new(|_, _| {}) }
    }

    /// Reads the service's time from this clock instead of the `Date` header of its responses. This
    /// is meant for a mock whose clock has been advanced.
    pub fn clock(mut self, clock: Clock) -> Self {
        self.clock = Some(clock);
        self
    }

    /// Reports progress by calling `watcher` with what is being read (`events`, `mandates` or
    /// `executions`) and the count so far.
    pub fn on_progress(
        mut self,
        watcher: impl Fn(&'static str, u64) + Send + Sync + 'static,
    ) -> Self {
        self.on_progress = Arc::new(watcher);
        self
    }

    /// Exports `period` to `folder`, which must be new or empty.
    ///
    /// The export appears whole or not at all, even if this future is dropped. Fails with
    /// [`ExportError::PeriodNotOver`] if the period ends in the future.
    pub async fn export(&self, period: Period, folder: impl AsRef<Path>) -> Result<Export> {
        let mut staging = self.start(folder.as_ref()).await?;
        let reader = self.start_reading(self.client.raw_events(None), None).await?;
        let writer = TrailWriter::new(period, &staging)?;
        let (mut manifest, slice) = self.save_trail(period, reader, writer, &mut staging).await?;
        let selection = ExecutionSelection::new(period, &slice, manifest.exported_at);
        manifest.lists_executions = self.save_lists(selection, &mut staging).await?;
        publish(manifest, staging, None)
    }

    /// Exports the period that follows the export in the folder `earlier`, up to `until` or now.
    ///
    /// This reads the trail only from the earlier export's last event, unless the saved cursor
    /// cannot be used. It copies the mandates' history and the events of open executions from the
    /// earlier export, so the new export can be verified by itself. The new manifest names the
    /// earlier export's digest.
    ///
    /// Fails with [`ExportError::UnusableEarlier`] if the earlier export cannot be continued, and
    /// with [`ExportError::TrailDiffers`] if the service's trail lacks its last event.
    pub async fn export_after(
        &self,
        earlier: impl AsRef<Path>,
        until: Option<Timestamp>,
        folder: impl AsRef<Path>,
    ) -> Result<Export> {
        let mut staging = self.start(folder.as_ref()).await?;
        let mut earlier = EarlierExport::read(earlier.as_ref(), self.tenant_id()?, &staging)?;
        let ResumedTrail { new_events, cursor, why_restarted } =
            earlier.resume(&self.client, &staging).await?;
        let reader = self.start_reading(new_events, cursor).await?;
        let first_new =
            reader.first.as_ref().and_then(|raw| TrailEvent::parse(raw.json.get()).ok());
        let since = earlier.next_start(first_new.and_then(|event| event.at));
        if until.is_some_and(|until| until <= since) {
            let why = format!("it reaches to {since:.0}, and the new period must end after that");
            return Err(ExportError::UnusableEarlier(why));
        }
        let period = Period::new(Some(since), until);

        let mut writer = TrailWriter::new(period, &staging)?;
        for line in read_spool(earlier.events)? {
            let line = line?;
            writer.add(writer.parse_next(&line)?, &line)?;
        }
        let (mut manifest, slice) = self.save_trail(period, reader, writer, &mut staging).await?;
        let selection = ExecutionSelection::new(period, &slice, manifest.exported_at)
            .after(&earlier.manifest, earlier.open_executions);
        manifest.lists_executions = self.save_lists(selection, &mut staging).await?;
        manifest.after = Some(earlier.digest);
        publish(manifest, staging, why_restarted)
    }

    /// Creates the staging folder and saves the issuer's document. These steps come first so that
    /// they fail early, because reading the trail can take a long time.
    async fn start(&self, folder: &Path) -> Result<Staging> {
        self.tenant_id()?;
        let mut staging = Staging::for_folder(folder)?;
        let issuer = self.verifier.issuers().next().unwrap_or_default();
        let document = self.verifier.document(issuer).await.map_err(Error::from)?;
        staging.write_json(ISSUER, document.json())?;
        Ok(staging)
    }

    async fn start_reading(
        &self,
        mut events: Paged<RawEvent>,
        cursor: Option<String>,
    ) -> Result<TrailReader> {
        let first = events.try_next().await?;
        let began_at = match &self.clock {
            Some(clock) => clock.now(),
            None => self.client.service_time().unwrap_or_else(Timestamp::now),
        };
        Ok(TrailReader { first, rest: events, began_at, cursor })
    }

    /// Saves the trail's files. Returns the slice, and a manifest in which the caller must still
    /// set `lists_executions` and `after`.
    async fn save_trail(
        &self,
        period: Period,
        mut reader: TrailReader,
        mut writer: TrailWriter,
        staging: &mut Staging,
    ) -> Result<(Manifest, TrailSlice)> {
        let mut next = reader.first;
        while let Some(RawEvent { json, cursor }) = next {
            let line = one_line(&json);
            // One more event is read after the slice is complete, to check that events come oldest
            // first.
            let event = writer.parse_next(&line)?;
            if writer.slice.is_complete {
                break;
            }
            writer.add(event, &line)?;
            reader.cursor = cursor;
            (self.on_progress)("events", writer.slice.length);
            next = reader.rest.try_next().await?;
        }
        let exported_at = reader.began_at.max(writer.slice.head_at.unwrap_or(reader.began_at));
        if period.is_unfinished_at(exported_at) {
            return Err(ExportError::PeriodNotOver(exported_at));
        }
        let slice = writer.save(&self.client, staging).await?;
        let manifest = Manifest {
            format: FORMAT,
            tenant_id: self.tenant_id()?.to_owned(),
            period,
            exported_at,
            head: slice.head.clone(),
            events: slice.length - slice.start(),
            lists_executions: false,
            after: None,
            cursor: reader.cursor,
        };
        Ok((manifest, slice))
    }

    /// Saves the mandates and the executions, and returns whether the client could read the list of
    /// executions. Both are read after the trail, so that they cover all of its events.
    async fn save_lists(
        &self,
        selection: ExecutionSelection<'_>,
        staging: &mut Staging,
    ) -> Result<bool> {
        self.save_mandates(staging).await?;
        selection.save(&self.client, staging, |count| (self.on_progress)("executions", count)).await
    }

    async fn save_mandates(&self, staging: &mut Staging) -> Result<()> {
        #[derive(Deserialize)]
        struct MandateIdField {
            mandate_id: String,
        }
        let mut sorted = SortedRows::new(staging)?;
        let mut mandates = self.client.raw_mandates();
        while let Some(json) = mandates.try_next().await? {
            let named: MandateIdField =
                serde_json::from_str(json.get()).map_err(ExportError::unusable)?;
            sorted.add(named.mandate_id, &json)?;
            (self.on_progress)("mandates", sorted.len() as u64);
        }
        Ok(sorted.save(staging, MANDATES)?)
    }

    fn tenant_id(&self) -> Result<&str> {
        Ok(self.client.tenant_id().map_err(Error::from)?)
    }
}

fn publish(
    manifest: Manifest,
    mut staging: Staging,
    read_from_the_beginning: Option<&'static str>,
) -> Result<Export> {
    staging.write_json(MANIFEST, &json!(manifest))?;
    let (rows, digest) = staging.publish()?;
    Ok(Export { manifest, rows, digest, read_from_the_beginning })
}

impl fmt::Debug for Exporter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Exporter").field("client", &self.client).finish_non_exhaustive()
    }
}

//! Writing an export.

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

use self::earlier::{Earlier, Resumed};
pub use self::error::ExportError;
use self::error::Result;
use self::executions::Selection;
use self::slice::Slice;
use self::staging::{Sorted, Staging, lines_of, one_line};
use self::trail::TrailWriter;
use super::files::{ISSUER, MANDATES, MANIFEST};
use super::manifest::FORMAT;
use super::{Manifest, Period};
use crate::evidence::Event;
use crate::tenant::RawEvent;
use crate::{Clock, Error, Paged, ReceiptVerifier, TenantClient};

/// Saves all that an [`Auditor`](super::Auditor) needs to judge a period. Agents may go on working.
///
/// It needs `mandates:read`, and lists the executions too if it has `tenant:read`. The API lists
/// the trail only from its first event, so [`export`](Self::export) takes a call for each 200 events
/// of the whole trail. For a job that runs every night, use [`export_after`](Self::export_after).
#[derive(Clone)]
pub struct Exporter {
    client: TenantClient,
    verifier: ReceiptVerifier,
    clock: Option<Clock>,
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
    /// Why [`Exporter::export_after`] had to read the trail from its beginning, if it had to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub read_from_the_beginning: Option<&'static str>,
}

/// The service's trail while it is being read.
struct TrailReader {
    /// The first event that is to be saved. It is read early, because it tells the service's time.
    first: Option<RawEvent>,
    rest: Paged<RawEvent>,
    began_at: Timestamp,
    /// The cursor of the page that holds the latest event that has been saved.
    cursor: Option<String>,
}

impl Exporter {
    /// `verifier` supplies the copy of the issuer's document that goes along.
    pub fn new(client: TenantClient, verifier: ReceiptVerifier) -> Self {
        Self { client, verifier, clock: None, on_progress: Arc::new(|_, _| {}) }
    }

    /// Takes the service's time from this clock, and not from the `Date` of its answers. It is meant
    /// for a mock whose clock has been advanced.
    pub fn clock(mut self, clock: Clock) -> Self {
        self.clock = Some(clock);
        self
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
    /// even if this future is dropped. The period must not end in the future.
    pub async fn export(&self, period: Period, folder: impl AsRef<Path>) -> Result<Export> {
        let mut staging = self.start(folder.as_ref()).await?;
        let reader = self.start_reading(self.client.raw_events(None), None).await?;
        let writer = TrailWriter::new(period, &staging)?;
        let (mut manifest, slice) = self.save_trail(period, reader, writer, &mut staging).await?;
        let selection = Selection::new(period, &slice, manifest.exported_at);
        manifest.lists_executions = self.save_lists(selection, &mut staging).await?;
        publish(manifest, staging, None)
    }

    /// Exports the period that follows the one of the export in `earlier`, up to `until` or now.
    ///
    /// It asks the service only for what is new, and copies the mandates' history and the events of
    /// open executions from the earlier export. So the new export verifies by itself. Its manifest
    /// names the earlier one's digest.
    pub async fn export_after(
        &self,
        earlier: impl AsRef<Path>,
        until: Option<Timestamp>,
        folder: impl AsRef<Path>,
    ) -> Result<Export> {
        let mut staging = self.start(folder.as_ref()).await?;
        let mut earlier = Earlier::read(earlier.as_ref(), self.tenant_id()?, &staging)?;
        let Resumed { new_events, cursor, why_restarted } =
            earlier.resume(&self.client, &staging).await?;
        let reader = self.start_reading(new_events, cursor).await?;
        let first_new = reader.first.as_ref().and_then(|raw| Event::read(raw.json.get()).ok());
        let since = earlier.next_start(first_new.and_then(|event| event.at));
        if until.is_some_and(|until| until <= since) {
            let why = format!("it reaches to {since:.0}, and the new period must end after that");
            return Err(ExportError::UnusableEarlier(why));
        }
        let period = Period::new(Some(since), until);

        let mut writer = TrailWriter::new(period, &staging)?;
        for line in lines_of(earlier.events)? {
            let line = line?;
            writer.add(writer.read(&line)?, &line)?;
        }
        let (mut manifest, slice) = self.save_trail(period, reader, writer, &mut staging).await?;
        let selection = Selection::new(period, &slice, manifest.exported_at)
            .after(&earlier.manifest, earlier.open_executions);
        manifest.lists_executions = self.save_lists(selection, &mut staging).await?;
        manifest.after = Some(earlier.digest);
        publish(manifest, staging, why_restarted)
    }

    /// Does all that can fail before the trail is read, which can take long.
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

    /// Gives the manifest as far as the trail decides it.
    async fn save_trail(
        &self,
        period: Period,
        mut reader: TrailReader,
        mut writer: TrailWriter,
        staging: &mut Staging,
    ) -> Result<(Manifest, Slice)> {
        let mut next = reader.first;
        while let Some(RawEvent { json, cursor }) = next {
            let line = one_line(&json);
            // One more event is read after a complete slice, to see that they come oldest first.
            let event = writer.read(&line)?;
            if writer.slice.is_complete {
                break;
            }
            writer.add(event, &line)?;
            reader.cursor = cursor;
            (self.on_progress)("events", writer.slice.length);
            next = reader.rest.try_next().await?;
        }
        let exported_at = reader.began_at.max(writer.slice.head_at.unwrap_or(reader.began_at));
        if period.goes_on_after(exported_at) {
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

    /// The mandates and the executions are read after the trail, so that they cover all of it. Gives whether the caller could
    /// read the list of executions.
    async fn save_lists(&self, selection: Selection<'_>, staging: &mut Staging) -> Result<bool> {
        self.save_mandates(staging).await?;
        selection.save(&self.client, staging, |count| (self.on_progress)("executions", count)).await
    }

    async fn save_mandates(&self, staging: &mut Staging) -> Result<()> {
        #[derive(Deserialize)]
        struct Named {
            mandate_id: String,
        }
        let mut sorted = Sorted::new(staging)?;
        let mut mandates = self.client.raw_mandates();
        while let Some(json) = mandates.try_next().await? {
            let named: Named = serde_json::from_str(json.get()).map_err(ExportError::unusable)?;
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

//! Reads an earlier export that a new export continues, and finds its last event in the service's
//! trail.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use jiff::{SignedDuration, Timestamp};

use super::error::{ExportError, Result};
use super::executions::ExecutionSummary;
use super::staging::{Staging, one_line};
use crate::audit::files::{
    self, EVENTS, EXECUTIONS, ExportDigest, ISSUER, MANDATE_EVENTS, MANDATES, MANIFEST, PROOFS,
};
use crate::audit::reader::read_manifest;
use crate::audit::{Head, Manifest, lines};
use crate::evidence::{Finding, TrailEvent};
use crate::tenant::RawEvent;
use crate::{Error, Paged, TenantClient};

/// What a new export needs from the export that it continues.
pub(super) struct EarlierExport {
    pub manifest: Manifest,
    pub digest: String,
    /// The ids of the executions that the earlier export lists as not yet ended.
    pub open_executions: BTreeSet<String>,
    /// A scratch file with the events up to the earlier export's head, one on each line.
    pub events: BufWriter<File>,
}

/// The service's trail, positioned just after an earlier export's head.
pub(super) struct ResumedTrail {
    pub new_events: Paged<RawEvent>,
    /// The cursor of the page that contains the earlier export's head.
    pub cursor: Option<String>,
    /// Why the trail had to be read from its beginning, if it had to.
    pub why_restarted: Option<&'static str>,
}

impl EarlierExport {
    /// Reads the export in `folder`, and checks its tenant and its head. No signature is verified.
    pub fn read(folder: &Path, tenant_id: &str, staging: &Staging) -> Result<Self> {
        let (manifest, manifest_digest) = read_manifest(&|name| files::open(folder, name))
            .map_err(|error| ExportError::UnusableEarlier(error.to_string()))?;
        if manifest.tenant_id != tenant_id {
            let why = format!("it is of the tenant {}, and not of {tenant_id}", manifest.tenant_id);
            return Err(ExportError::UnusableEarlier(why));
        }
        let mut files = EarlierFiles { folder, digest: ExportDigest::default() };
        files.digest.add(MANIFEST, manifest_digest);
        for name in [ISSUER, MANDATES, PROOFS] {
            files.read(name, |_| Ok(()), |()| Ok(()))?;
        }

        let mut events = staging.spool()?;
        let mut last = None;
        let mut keep = |(event, line): (TrailEvent, String)| {
            last = Some(Head { event_id: event.id, event_hash: event.hash });
            Ok(writeln!(events, "{line}")?)
        };
        let parse = |line: &str| Ok((TrailEvent::parse(line)?, line.to_owned()));
        if manifest.has_mandate_history() {
            files.read(MANDATE_EVENTS, parse, &mut keep)?;
        }
        files.read(EVENTS, parse, &mut keep)?;
        if last != manifest.head {
            let why = "its trail does not end at the head that its manifest names";
            return Err(ExportError::UnusableEarlier(why.to_owned()));
        }

        let mut open_executions = BTreeSet::new();
        if manifest.lists_executions {
            let parse = |line: &str| {
                serde_json::from_str(line).map_err(|error| Finding::Malformed(error.to_string()))
            };
            files.read(EXECUTIONS, parse, |execution: ExecutionSummary| {
                if !execution.state.is_final() {
                    open_executions.insert(execution.execution_id);
                }
                Ok(())
            })?;
        }
        Ok(Self { manifest, digest: files.digest.finish(), open_executions, events })
    }

    /// Returns the start of the next period, given the time of the first event that this export
    /// lacks.
    pub fn next_start(&self, first_new_event: Option<Timestamp>) -> Timestamp {
        // The next period starts just after `exported_at`, because this export's last event can
        // have exactly that time.
        let exported_at = self.manifest.exported_at;
        let just_after = exported_at.checked_add(SignedDuration::from_millis(1));
        let mut start = just_after.unwrap_or(exported_at);
        if let Some(until) = self.manifest.period.until {
            start = start.min(until);
        }
        // An event that was recorded late is dated before the export, and must not fall into a gap.
        if let Some(first_new_event) = first_new_event {
            start = start.min(first_new_event);
        }
        start
    }

    /// Reads the service's trail up to this export's head, starting at the saved cursor.
    ///
    /// If the cursor does not work, the trail is read from its beginning, and those events replace
    /// `self.events`.
    pub async fn resume(
        &mut self,
        client: &TenantClient,
        staging: &Staging,
    ) -> Result<ResumedTrail> {
        let Some(head) = &self.manifest.head else {
            return Ok(ResumedTrail {
                new_events: client.raw_events(None),
                cursor: None,
                why_restarted: None,
            });
        };
        let why_restarted = if self.manifest.has_mandate_history() {
            let mut trail = client.raw_events(self.manifest.cursor.clone());
            match read_up_to(head, &mut trail, std::io::sink()).await {
                Ok(cursor) => {
                    return Ok(ResumedTrail { new_events: trail, cursor, why_restarted: None });
                }
                Err(ExportError::TrailDiffers) => {
                    "the saved cursor no longer leads to the earlier export's last event"
                }
                Err(ExportError::Call(error)) if refuses_cursor(&error) => {
                    "the service refused the saved cursor"
                }
                Err(error) => return Err(error),
            }
        } else {
            "the earlier export has format 1, which saves no cursor"
        };
        self.events = staging.spool()?;
        let mut trail = client.raw_events(None);
        let cursor = read_up_to(head, &mut trail, &mut self.events).await?;
        Ok(ResumedTrail { new_events: trail, cursor, why_restarted: Some(why_restarted) })
    }
}

/// Copies each event up to and including `head`, and returns the cursor of the head's page.
async fn read_up_to(
    head: &Head,
    trail: &mut Paged<RawEvent>,
    mut copy: impl Write,
) -> Result<Option<String>> {
    while let Some(RawEvent { json, cursor }) = trail.try_next().await? {
        let line = one_line(&json);
        writeln!(copy, "{line}")?;
        let event = TrailEvent::parse(&line).map_err(ExportError::unusable)?;
        if event.id == head.event_id && event.hash == head.event_hash {
            return Ok(cursor);
        }
    }
    Err(ExportError::TrailDiffers)
}

/// Whether the service may have rejected the cursor. Mandaitor has not published the status for
/// that, so any status that objects to the request's parameters counts.
fn refuses_cursor(error: &Error) -> bool {
    error.api().is_some_and(|refusal| matches!(refusal.status, 400 | 404 | 409 | 410 | 422))
}

/// Reads the earlier export's files, and computes its digest.
struct EarlierFiles<'a> {
    folder: &'a Path,
    digest: ExportDigest,
}

impl EarlierFiles<'_> {
    /// Passes each parsed line of a file to `take`, and adds the file to the digest. Fails with the
    /// first error of `parse` or `take`.
    fn read<T: Send>(
        &mut self,
        name: &'static str,
        parse: impl Fn(&str) -> std::result::Result<T, Finding> + Sync,
        mut take: impl FnMut(T) -> Result<()>,
    ) -> Result<()> {
        let mut result = Ok(());
        let take_until_an_error = |line, parsed| {
            if result.is_ok() {
                result = match parsed {
                    Ok(item) => take(item),
                    Err(why) => Err(ExportError::UnusableEarlier(format!("{name}:{line}: {why}"))),
                };
            }
        };
        let digest = files::open(self.folder, name)
            .and_then(|file| lines::read(file, &drop, parse, take_until_an_error))
            .map_err(|error| {
                ExportError::UnusableEarlier(format!("its {name} cannot be read: {error}"))
            })?;
        self.digest.add(name, digest);
        result
    }
}

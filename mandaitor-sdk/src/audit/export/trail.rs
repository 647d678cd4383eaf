//! Saves the part of the trail that a period needs, with its tokens and the earlier changes to
//! mandates.

use std::collections::{BTreeSet, HashSet};
use std::fs::File;
use std::io::{BufWriter, Seek, Write};

use jiff::Timestamp;
use serde_json::{Value, json};

use super::error::{ExportError, Result};
use super::slice::TrailSlice;
use super::staging::{Staging, read_spool};
use crate::audit::Period;
use crate::audit::files::{EVENTS, MANDATE_EVENTS, PROOFS};
use crate::evidence::{EventMeaning, MAX_CLOCK_SKEW, TrailEvent};
use crate::{TenantClient, digest, jws};

/// Accepts events oldest first, and buffers on disk those that may turn out to be needed.
pub(super) struct TrailWriter {
    pub slice: TrailSlice,
    spool: BufWriter<File>,
    /// The position of the spool's first event.
    first_spooled: u64,
    /// Each change to a mandate, with its position. An audit needs those before the slice too.
    mandate_events: Vec<(u64, String)>,
}

impl TrailWriter {
    pub fn new(period: Period, staging: &Staging) -> Result<Self> {
        let spool = staging.spool()?;
        Ok(Self {
            slice: TrailSlice::new(period),
            spool,
            first_spooled: 0,
            mandate_events: Vec::new(),
        })
    }

    /// Parses the next event, and fails if it is more than [`MAX_CLOCK_SKEW`] older than the
    /// previous event.
    pub fn parse_next(&self, line: &str) -> Result<TrailEvent> {
        let event = TrailEvent::parse(line).map_err(ExportError::unusable)?;
        if let (Some(at), Some(last)) = (event.at, self.slice.head_at)
            && last.duration_since(at) > MAX_CLOCK_SKEW
        {
            return Err(ExportError::unusable("its events are not listed oldest first"));
        }
        Ok(event)
    }

    pub fn add(&mut self, event: TrailEvent, line: &str) -> Result<()> {
        let position = self.slice.length;
        if matches!(event.meaning, EventMeaning::MandateChange { .. }) {
            self.mandate_events.push((position, line.to_owned()));
        }
        self.slice.add(event);
        if self.slice.needs_only_the_latest() {
            // Overwrite the buffered events. `save` ignores any stale text that is left at the end.
            self.spool.rewind()?;
            self.first_spooled = position;
        }
        Ok(writeln!(self.spool, "{line}")?)
    }

    /// Writes `mandate-events.jsonl`, `events.jsonl` and `proofs.jsonl`.
    pub async fn save(self, client: &TenantClient, staging: &mut Staging) -> Result<TrailSlice> {
        let Self { slice, spool, first_spooled, mandate_events } = self;
        let start = slice.start();
        let mut earlier_changes = staging.create(MANDATE_EVENTS)?;
        for (_, line) in mandate_events.iter().filter(|(position, _)| *position < start) {
            earlier_changes.write_line(line.as_bytes())?;
        }
        staging.finish(earlier_changes)?;

        let mut events = staging.create(EVENTS)?;
        let mut proofs = staging.create(PROOFS)?;
        let mut saved_tokens = HashSet::new();
        let mut save_token = |token: &str, hash| {
            if saved_tokens.insert(hash) {
                proofs.write_line(json!(token).to_string().as_bytes())?;
            }
            Ok::<_, ExportError>(())
        };
        let mut mandate_ids = BTreeSet::new();
        for (position, line) in (first_spooled..slice.length).zip(read_spool(spool)?) {
            let line = line?;
            if position < start {
                continue;
            }
            events.write_line(line.as_bytes())?;
            let event = TrailEvent::parse(&line).map_err(ExportError::unusable)?;
            mandate_ids.extend(event.mandate_id);
            if let Some((token, hash)) = event.token {
                save_token(&token, hash)?;
            }
        }
        // An event that cannot be read may carry its token in an unknown field. So the tokens are
        // also fetched from the mandates' evidence packs, which list them all.
        if slice.has_unreadable_events {
            for mandate_id in &mandate_ids {
                let pack = client.evidence_pack(mandate_id).await?;
                for token in pack.proof_tokens.unwrap_or_default() {
                    if is_signed_between(&token, slice.earliest(), slice.head_at) {
                        save_token(&token, digest::hash(token.as_bytes()))?;
                    }
                }
            }
        }
        staging.finish(events)?;
        staging.finish(proofs)?;
        Ok(slice)
    }
}

/// Whether the token's unverified `iat` lies within the bounds. A token without a readable `iat`
/// passes.
fn is_signed_between(token: &str, first: Option<Timestamp>, last: Option<Timestamp>) -> bool {
    let claims = jws::unverified_claims::<Value>(token.split('~').next().unwrap_or(token));
    let Some(second) = claims.and_then(|claims| claims["iat"].as_i64()) else { return true };
    first.is_none_or(|at| second >= at.as_second())
        && last.is_none_or(|at| second <= at.as_second())
}

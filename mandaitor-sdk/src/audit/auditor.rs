//! Verifies an export: checks it as a whole, and judges each execution of its period.

use std::fmt;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use super::files::{self, MANIFEST};
use super::reader::{self, ExportContents};
use super::{Audit, Head, Manifest, Period, Row};
use crate::evidence::{ExecutionEvidence, Finding, JudgedExecution, Ledger, judge};
use crate::receipt::{Check, ReceiptError, ReceiptVerifier};

/// Verifies an export that an [`Exporter`](super::Exporter) wrote.
///
/// The keys come from the verifier alone, and never from the export's own `issuer.json`. If the
/// verifier has a pinned document, the auditor needs no network.
#[derive(Clone)]
pub struct Auditor {
    verifier: ReceiptVerifier,
    tenant_id: Option<String>,
    digest: Option<String>,
    allowed: Vec<Check>,
    on_read: Arc<dyn Fn(u64) + Send + Sync>,
}

impl Auditor {
    /// Creates an auditor that trusts the same issuers as `verifier`.
    pub fn new(verifier: ReceiptVerifier) -> Self {
        Self {
            verifier,
            tenant_id: None,
            digest: None,
            allowed: Vec::new(),
            on_read: Arc::new(drop),
        }
    }

    /// Requires that the export belongs to this tenant. One issuer signs for all tenants, so valid
    /// signatures do not show that.
    pub fn tenant(mut self, tenant_id: impl Into<String>) -> Self {
        self.tenant_id = Some(tenant_id.into());
        self
    }

    /// Requires that the export has this digest, which is the
    /// [`Export::digest`](super::Export::digest) from when it was made.
    pub fn digest(mut self, digest: impl Into<String>) -> Self {
        self.digest = Some(digest.into());
        self
    }

    /// Lets the audit pass even if this check cannot be made.
    pub fn allow_unchecked(mut self, check: Check) -> Self {
        self.allowed.push(check);
        self
    }

    /// Reports progress by calling `watcher` after each read, with the number of bytes in that
    /// read.
    pub fn on_read(mut self, watcher: impl Fn(u64) + Send + Sync + 'static) -> Self {
        self.on_read = Arc::new(watcher);
        self
    }

    /// Verifies the export in `folder`, using several threads.
    ///
    /// `Ok` does not mean that the audit passed, so call [`Audit::passes`] next. This method fails
    /// only if the folder has no manifest that this version can read, or if an issuer's document
    /// cannot be fetched.
    pub async fn verify(&self, folder: impl AsRef<Path>) -> Result<Audit, ReceiptError> {
        let folder = folder.as_ref().to_owned();
        self.verify_files(move |name| files::open(&folder, name)).await
    }

    /// Like [`verify`](Self::verify), but reads each of the export's files by calling `open` with
    /// its name.
    pub async fn verify_files(
        &self,
        open: impl Fn(&str) -> io::Result<Box<dyn Read + Send>> + Send + 'static,
    ) -> Result<Audit, ReceiptError> {
        let auditor = Self { verifier: self.verifier.pinned().await?, ..self.clone() };
        let work = tokio::task::spawn_blocking(move || {
            let contents = reader::read(&open, &auditor.verifier, &*auditor.on_read)?;
            Ok(auditor.audit(contents))
        });
        work.await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
    }

    fn audit(&self, contents: ExportContents) -> Audit {
        let ExportContents { manifest, digest, mut ledger, mut proofs } = contents;
        let executions = ledger.take_executions();
        let cited_proofs = executions.iter().filter_map(ExecutionEvidence::proof_hash);
        let absent_proof = ledger.absent_proof(cited_proofs);
        let now = ledger.head_time().max(Some(manifest.exported_at));
        let mut rows = Vec::with_capacity(executions.len());
        let mut outside_the_period = 0;
        for mut execution in executions {
            // The proof is removed, so a second execution that cites it does not find it.
            let proof = execution.proof_hash().and_then(|hash| proofs.remove(&hash));
            if !belongs_to(&manifest.period, &execution) {
                if execution.history.is_some() {
                    outside_the_period += 1;
                }
                continue;
            }
            execution.proof = Some(proof.unwrap_or_else(|| absent_proof.clone()));
            let JudgedExecution { verdict, unchecked } = judge(&execution, &ledger, now);
            rows.push(Row::from_verdict(&execution, verdict, &unchecked));
            for (check, why) in unchecked {
                ledger.findings.add_unchecked(check, why);
            }
            ledger.stop_expecting_tokens_of(&execution);
        }
        ledger.note_missing_tokens();

        let mut findings = Vec::new();
        for finding in self.check_export(&manifest, &digest, &ledger) {
            findings.push((MANIFEST.to_owned(), finding));
        }
        for (location, finding) in ledger.findings.take() {
            findings.push((location.format_with(':'), finding));
        }
        Audit {
            manifest,
            digest,
            is_pinned: self.digest.is_some(),
            events: ledger.chain.length,
            rows,
            outside_the_period,
            mandates: ledger.mandates.into_values().collect(),
            findings,
            unchecked: Vec::from_iter(ledger.findings.unchecked),
            allowed: self.allowed.clone(),
            sap: None,
        }
    }

    /// Checks that the export is the one that was asked for, and that its trail covers its period.
    fn check_export(&self, manifest: &Manifest, digest: &str, ledger: &Ledger) -> Vec<Finding> {
        let mut findings = Vec::new();
        if let Some(required) = self.digest.clone()
            && required != digest
        {
            findings.push(Finding::WrongDigest { found: digest.to_owned(), required });
        }
        if let Some(required) = self.tenant_id.clone()
            && required != manifest.tenant_id
        {
            let found = manifest.tenant_id.clone();
            findings.push(Finding::WrongTenant { what: "export", found, required });
        }
        if manifest.period.is_unfinished_at(manifest.exported_at) {
            findings.push(Finding::PeriodNotOver(manifest.exported_at));
        }
        let chain = &ledger.chain;
        let head = chain.last.clone().map(|last| Head { event_id: last.id, event_hash: last.hash });
        if head != manifest.head {
            let why = "the trail does not end at the head that the manifest names";
            findings.push(Finding::TrailCut(why));
        }
        if chain.length < manifest.events {
            findings.push(Finding::TrailCut("the trail has fewer events than the manifest counts"));
        }
        let Some(first) = &chain.first else {
            findings.push(Finding::NoEvents);
            return findings;
        };
        let begins_before_the_period = first.at.is_none_or(|at| manifest.period.begins_after(at));
        if chain.is_checkable && first.has_previous_hash && !begins_before_the_period {
            let why =
                "the trail begins neither with the tenant's first event nor before the period";
            findings.push(Finding::TrailCut(why));
        }
        findings
    }
}

/// Whether the audit of `period` must judge an execution. An export also has events of other
/// periods' executions, because its trail is unbroken.
fn belongs_to(period: &Period, execution: &ExecutionEvidence) -> bool {
    if execution.listed.is_some() {
        return true;
    }
    let Some(history) = &execution.history else { return execution.receipt.is_some() };
    // The trail's times are not signed, so the receipt's time counts too.
    period.overlaps(history.began.at, history.ended_at)
        || execution.dispatched_at().is_some_and(|at| period.contains(at))
}

impl fmt::Debug for Auditor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Auditor").field("verifier", &self.verifier).finish_non_exhaustive()
    }
}

//! `mandaitor audit verify`: checks an export, prints the result, and writes the reports.

use std::path::{Path, PathBuf};

use clap::Args;
use mandaitor_sdk::audit::{Audit, Auditor};

use super::csv::Dialect;
use super::sap_list::SapListFlags;
use super::wording::AuditInputs;
use super::{csv, html, summary, wording};
use crate::args::{AllowUnchecked, example};
use crate::config::{Context, TrustFlags};
use crate::failure::{Exit, Failure, Result};
use crate::{files, ui};

/// Check that an export's events, mandates, proofs, receipts and executions all agree
///
/// It needs no credential, and with --did-document no network. It never trusts the export's
/// own issuer.json. It exits 3 for an exception, and 5 if a check could not be made.
#[derive(Args)]
#[command(after_help = example("audit verify audit/2026-q4 --did-document issuer.json --report q4.html\naudit verify audit/2026-q4 --did-document issuer.json --reconcile released.xlsx"))]
pub struct VerifyExport {
    /// The folder that `audit export` made
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    #[command(flatten)]
    trust: TrustFlags,
    /// Require the digest that `audit export` printed
    #[arg(long, value_parser = parse_digest)]
    digest: Option<String>,
    #[command(flatten)]
    allowed: AllowUnchecked,
    /// Also write a report, as FILE.html or FILE.csv; may be repeated
    #[arg(long, value_name = "FILE", value_parser = parse_report_path)]
    report: Vec<(ReportFormat, PathBuf)>,
    /// Write the CSV report with semicolons and decimal commas, as Excel expects in most of Europe
    #[arg(long, requires = "report")]
    decimal_comma: bool,
    #[command(flatten)]
    sap_list: SapListFlags,
}

#[derive(Clone, Copy)]
enum ReportFormat {
    Html,
    Csv,
}

impl VerifyExport {
    pub async fn run(mut self, context: Context) -> Result<Exit> {
        let context = context.with_trust_flags(std::mem::take(&mut self.trust));
        for (_, path) in &self.report {
            if self.sap_list.paths().iter().any(|list| is_inside(path, list)) {
                let message = format!("--report would replace SAP's list, {}", path.display());
                return Err(Failure::usage(message).hint("Give the report another name."));
            }
            files::check_writable(path)?;
        }
        let (audit, inputs) =
            self.audit(&context).await.inspect_err(|_| self.warn_of_stale_reports())?;

        summary::print(context.out, &audit, &inputs);
        let dialect =
            if self.decimal_comma { Dialect::DecimalComma } else { Dialect::DecimalPoint };
        for (format, path) in &self.report {
            files::write_with(path, |file| match format {
                ReportFormat::Html => html::write(file, &audit, &inputs),
                ReportFormat::Csv => csv::write(file, &audit, dialect),
            })?;
        }
        Ok(wording::AuditVerdict::from_audit(&audit).exit())
    }

    /// Warns about reports from an earlier run, so that nobody mistakes them for the result of a
    /// run that failed.
    fn warn_of_stale_reports(&self) {
        for (_, path) in &self.report {
            if path.is_file() {
                ui::warn(&format!(
                    "{} is from an earlier run, and was not replaced",
                    path.display()
                ));
            }
        }
    }

    /// Verifies the export, and compares it with SAP's list if one was given.
    async fn audit(&self, context: &Context) -> Result<(Audit, AuditInputs)> {
        let sap_list = self.sap_list.read()?;
        let verifier = context.verifier()?;
        let mut trusted = ui::comma_separated(&Vec::from_iter(verifier.issuers()));
        if context.settings.did_documents.iter().any(|document| is_inside(document, &self.folder)) {
            trusted += ", by the export's own copy of its document, which whoever made the export could forge";
        }
        let progress = ui::progress_bar().with_finish(indicatif::ProgressFinish::AndClear);
        ui::show_bytes(&progress, folder_size(&self.folder));
        let bytes_read = progress.clone();
        let mut auditor = Auditor::new(verifier).on_read(move |bytes| bytes_read.inc(bytes));
        if let Some(tenant_id) = context.settings.tenant() {
            auditor = auditor.tenant(tenant_id);
        }
        if let Some(digest) = &self.digest {
            auditor = auditor.digest(digest);
        }
        for check in &self.allowed.allow_unchecked {
            auditor = auditor.allow_unchecked(*check);
        }
        let audit = auditor.verify(&self.folder).await;
        progress.finish_and_clear();
        let mut audit = audit?;
        if let Some(list) = &sap_list {
            audit.reconcile(&list.records);
        }
        let sap_list = sap_list.map(|list| list.description);
        Ok((audit, AuditInputs { issuers: trusted, sap_list }))
    }
}

/// Adds up the sizes of a folder's files, for the progress bar. What cannot be read counts as
/// empty.
fn folder_size(folder: &Path) -> u64 {
    let Ok(entries) = folder.read_dir() else { return 0 };
    entries.flatten().filter_map(|entry| entry.metadata().ok()).map(|metadata| metadata.len()).sum()
}

fn is_inside(file: &Path, folder: &Path) -> bool {
    match (file.canonicalize(), folder.canonicalize()) {
        (Ok(file), Ok(folder)) => file.starts_with(folder),
        _ => false,
    }
}

fn parse_digest(text: &str) -> Result<String, &'static str> {
    let digest = text.trim();
    match digest.strip_prefix("sha-256:") {
        Some(hash) if !hash.is_empty() => Ok(digest.to_owned()),
        _ => Err("give it as `audit export` printed it, with sha-256: before it"),
    }
}

/// Parses the value of `--report`, whose extension chooses the format.
fn parse_report_path(text: &str) -> Result<(ReportFormat, PathBuf), &'static str> {
    let path = PathBuf::from(text);
    match path.extension().map(|extension| extension.to_ascii_lowercase()) {
        Some(extension) if extension == "html" || extension == "htm" => {
            Ok((ReportFormat::Html, path))
        }
        Some(extension) if extension == "csv" => Ok((ReportFormat::Csv, path)),
        _ => Err("its name must end in .html or .csv"),
    }
}

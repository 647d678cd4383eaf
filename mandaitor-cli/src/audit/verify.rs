use std::path::{Path, PathBuf};

use clap::Args;
use mandaitor_sdk::audit::{Audit, Auditor};

use super::csv::Dialect;
use super::sap_list::SapListFlags;
use super::words::Given;
use super::{csv, html, summary, words};
use crate::args::{AllowUnchecked, example};
use crate::config::{Context, TrustFlags};
use crate::failure::{Exit, Result};
use crate::{files, ui};

/// Check that an export's events, mandates, proofs, receipts and executions all agree
///
/// It needs no credential, and with --did-document no network. It never trusts the export's
/// own issuer.json. It exits 3 for an exception, and 5 if a check could not be made.
#[derive(Args)]
#[command(after_help = example("audit verify audit/2026-q4 --did-document issuer.json --report q4.html\naudit verify audit/2026-q4 --did-document issuer.json --reconcile released.xlsx"))]
pub struct Verify {
    /// The folder that `audit export` made
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    #[command(flatten)]
    trust: TrustFlags,
    /// Require the digest that `audit export` printed
    #[arg(long, value_parser = digest)]
    digest: Option<String>,
    #[command(flatten)]
    allowed: AllowUnchecked,
    /// Also write a report, as FILE.html or FILE.csv; may be repeated
    #[arg(long, value_name = "FILE", value_parser = report)]
    report: Vec<(Format, PathBuf)>,
    /// Write the CSV report with semicolons and decimal commas, as Excel expects in most of Europe
    #[arg(long, requires = "report")]
    decimal_comma: bool,
    #[command(flatten)]
    sap_list: SapListFlags,
}

#[derive(Clone, Copy)]
enum Format {
    Html,
    Csv,
}

impl Verify {
    pub async fn run(mut self, context: Context) -> Result<Exit> {
        let context = context.trusting(std::mem::take(&mut self.trust));
        for (_, path) in &self.report {
            files::check_writable(path)?;
        }
        // The report of an earlier run must not stand for this one.
        let (audit, given) = self.audit(&context).await.inspect_err(|_| {
            for (_, path) in self.report.iter().filter(|(_, path)| path.is_file()) {
                ui::warn(&format!(
                    "{} is from an earlier run, and was not replaced",
                    path.display()
                ));
            }
        })?;

        summary::print(context.out, &audit, &given);
        let dialect =
            if self.decimal_comma { Dialect::DecimalComma } else { Dialect::DecimalPoint };
        for (format, path) in &self.report {
            files::write_with(path, |file| match format {
                Format::Html => html::write(file, &audit, &given),
                Format::Csv => csv::write(file, &audit, dialect),
            })?;
        }
        Ok(words::Verdict::of(&audit).exit())
    }

    async fn audit(&self, context: &Context) -> Result<(Audit, Given)> {
        let sap_list = self.sap_list.read()?;
        let verifier = context.verifier()?;
        let mut trusted = ui::listed(&Vec::from_iter(verifier.issuers()));
        if context.settings.did_documents.iter().any(|document| lies_in(document, &self.folder)) {
            trusted += ", by the export's own copy of its document, which whoever made the export could forge";
        }
        let progress = ui::progress_bar().with_finish(indicatif::ProgressFinish::AndClear);
        let sizes = self.folder.read_dir().into_iter().flatten().flatten();
        ui::show_bytes(&progress, sizes.filter_map(|file| Some(file.metadata().ok()?.len())).sum());
        let read = progress.clone();
        let mut auditor = Auditor::new(verifier).on_read(move |bytes| read.inc(bytes));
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
        Ok((audit, Given { issuers: trusted, sap_list: sap_list.map(|list| list.description) }))
    }
}

fn lies_in(file: &Path, folder: &Path) -> bool {
    match (file.canonicalize(), folder.canonicalize()) {
        (Ok(file), Ok(folder)) => file.starts_with(folder),
        _ => false,
    }
}

fn digest(text: &str) -> Result<String, &'static str> {
    let digest = text.trim();
    let is_one = digest.strip_prefix("sha-256:").is_some_and(|hash| !hash.is_empty());
    is_one
        .then(|| digest.to_owned())
        .ok_or("give it as `audit export` printed it, with sha-256: before it")
}

fn report(text: &str) -> Result<(Format, PathBuf), &'static str> {
    let path = PathBuf::from(text);
    match path.extension().map(|extension| extension.to_ascii_lowercase()) {
        Some(extension) if extension == "html" || extension == "htm" => Ok((Format::Html, path)),
        Some(extension) if extension == "csv" => Ok((Format::Csv, path)),
        _ => Err("its name must end in .html or .csv"),
    }
}

//! `mandaitor issuer fetch`: saves the issuer's DID document, so that receipts can be verified
//! offline.

use std::path::{Path, PathBuf};

use clap::Subcommand;

use crate::args::example;
use crate::config::Context;
use crate::failure::{Exit, Result};
use crate::{files, ui};

/// Fetch the public key that signs receipts, to verify them offline
#[derive(Subcommand)]
pub enum IssuerCommand {
    /// Fetch the issuer's DID document, to pin it with `verify --did-document`
    #[command(after_help = example("issuer fetch --out issuer.json"))]
    Fetch {
        /// The issuer; the one at the base URL unless set [env: MANDAITOR_ISSUER]
        #[arg(long, value_name = "DID")]
        issuer: Option<String>,
        /// Save it here instead of printing it
        #[arg(long, short, value_name = "FILE")]
        out: Option<PathBuf>,
    },
}

impl IssuerCommand {
    pub async fn run(self, mut context: Context) -> Result<Exit> {
        let Self::Fetch { issuer, out: path } = self;
        context.settings.did_documents.clear();
        if let Some(issuer) = issuer {
            context.settings.issuers = vec![issuer];
        }
        let verifier = context.verifier()?;
        let document = verifier.document(verifier.issuers().next().unwrap_or_default()).await?;
        if let Some(problem) = document.key_problem() {
            return Err(problem.clone().into());
        }

        let pretty = format!("{:#}\n", document.json());
        if let Some(path) = &path {
            keep_older_document(path, &pretty)?;
            files::write(path, &pretty)?;
            ui::note(&format!("Saved the document of {} to {}.", document.id(), path.display()));
        }
        match (context.out.is_json(), path) {
            (true, _) => context.out.json(document.json()),
            (false, None) => context.out.pretty(document.json()),
            (false, Some(_)) => {}
        }
        Ok(Exit::Done)
    }
}

/// Copies the file at `path` aside if it has another document. Without the older key, the receipts
/// that it signed could no longer be verified.
fn keep_older_document(path: &Path, new: &str) -> Result<()> {
    let older = std::fs::read(path).unwrap_or_default();
    if older.is_empty() || older == new.as_bytes() {
        return Ok(());
    }
    let now = jiff::Timestamp::now().strftime("%Y%m%dT%H%M%S");
    let kept = path.with_extension(format!("{now}.json"));
    files::write(&kept, older)?;
    ui::warn(&format!(
        "the document has changed. The older one is now {}: pin both for receipts from before",
        kept.display()
    ));
    Ok(())
}

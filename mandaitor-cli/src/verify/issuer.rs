use std::path::PathBuf;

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
            // Without the older key, the receipts that it signed could no longer be verified.
            if let Some(older) = std::fs::read(path)
                .ok()
                .filter(|older| !older.is_empty() && older != pretty.as_bytes())
            {
                let kept = path.with_extension(format!(
                    "{}.json",
                    jiff::Timestamp::now().strftime("%Y%m%dT%H%M%S")
                ));
                files::write(&kept, older)?;
                ui::warn(&format!(
                    "the document has changed. The older one is now {}: pin both for receipts \
                     from before",
                    kept.display()
                ));
            }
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

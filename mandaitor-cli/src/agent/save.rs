//! Saving an execution for `--out`, without ever destroying a receipt.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use mandaitor_sdk::internal::files::read_text;
use mandaitor_sdk::receipt::{Evidence, InputReader};
use mandaitor_sdk::{Execution, ExecutionState};
use serde::Deserialize;

use crate::failure::{Failure, Result};
use crate::report::Report;
use crate::{files, ui};

/// A file that holds another receipt gives up its name only to a verified success, which is what
/// a script that goes on after exit 0 expects there. Either way, both are kept.
pub fn execution(path: &Path, report: &Report) -> Result<()> {
    let json = serde_json::to_string(&report.execution).unwrap_or_default() + "\n";
    let held = receipts_in(path)?;
    if held.is_empty() {
        return files::write(path, json);
    }
    if held == report.execution.receipt.as_slice() {
        return Ok(());
    }
    let is_success =
        report.receipt.is_some() && report.execution.state == ExecutionState::Succeeded;
    if !is_success {
        let beside = free_name_beside(path, &report.execution)?;
        ui::note(&format!(
            "{} holds a receipt and stays as it is. This execution is in {}.",
            path.display(),
            beside.display()
        ));
        return files::write(&beside, json);
    }
    let kept = numbered(path, "kept").find(|name| !name.exists()).unwrap_or_default();
    fs::copy(path, &kept)
        .and_then(|_| {
            mandaitor_sdk::internal::files::sync(&File::options().append(true).open(&kept)?)
        })
        .map_err(|error| Failure::cannot_write(&kept, &error))?;
    ui::note(&format!(
        "{} held another receipt, which is now in {}.",
        path.display(),
        kept.display()
    ));
    files::write(path, json)
}

/// The first name that holds no receipt but the execution's own.
fn free_name_beside(path: &Path, execution: &Execution) -> Result<PathBuf> {
    let mut names = numbered(path, "later");
    loop {
        let name = names.next().unwrap_or_default();
        let held = receipts_in(&name)?;
        if held.is_empty() || held == execution.receipt.as_slice() {
            return Ok(name);
        }
    }
}

/// For `done.json`: `done.LABEL-1.json`, `done.LABEL-2.json`, and so on without end.
fn numbered(path: &Path, label: &'static str) -> impl Iterator<Item = PathBuf> {
    let extension = path.extension().unwrap_or("json".as_ref()).to_string_lossy();
    (1_u64..).map(move |number| path.with_extension(format!("{label}-{number}.{extension}")))
}

/// In any form that `verify` reads. A device or a pipe holds none.
fn receipts_in(path: &Path) -> Result<Vec<String>> {
    #[derive(Deserialize)]
    struct WithReceipt {
        receipt: String,
    }
    if !path.is_file() {
        return Ok(Vec::new());
    }
    let unreadable = |error| Failure::io(format_args!("cannot read {}", path.display()), &error);
    let mut receipts = Vec::new();
    for input in InputReader::new(File::open(path).map_err(unreadable)?) {
        match input.map_err(unreadable)?.evidence {
            Evidence::Receipt(token, _) => receipts.push(token),
            Evidence::Execution(json) => {
                let execution = serde_json::from_slice::<WithReceipt>(&json);
                receipts.extend(execution.map(|execution| execution.receipt));
            }
            _ => {}
        }
    }
    if receipts.is_empty() {
        // Broken JSON can still hold one, and every JWS begins like this.
        let text = File::open(path).and_then(read_text).unwrap_or_default();
        receipts.extend(text.split('"').filter(|it| it.starts_with("eyJ")).map(str::to_owned));
    }
    Ok(receipts)
}

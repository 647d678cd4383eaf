//! Saves an execution for `--out`, without losing a receipt that is already in the file.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use mandaitor_sdk::internal::files::{read_text, sync};
use mandaitor_sdk::receipt::{Evidence, InputReader};
use mandaitor_sdk::{Execution, ExecutionState};
use serde::Deserialize;

use crate::failure::{Failure, Result};
use crate::report::Report;
use crate::{files, ui};

/// Saves the report's execution at `path`.
///
/// If the file already has another receipt, both are kept. A verified success is saved at `path`,
/// where a script expects it after exit code 0, and the old file is copied aside first. Any other
/// execution is saved under a new name beside `path`.
pub fn execution(path: &Path, report: &Report) -> Result<()> {
    let json = serde_json::to_string(&report.execution).unwrap_or_default() + "\n";
    let existing = receipts_in(path)?;
    if existing.is_empty() {
        return files::write(path, json);
    }
    if existing == report.execution.receipt.as_slice() {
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
    copy_and_sync(path, &kept).map_err(|error| Failure::cannot_write(&kept, &error))?;
    ui::note(&format!(
        "{} held another receipt, which is now in {}.",
        path.display(),
        kept.display()
    ));
    files::write(path, json)
}

fn copy_and_sync(from: &Path, to: &Path) -> io::Result<()> {
    fs::copy(from, to)?;
    sync(&File::options().append(true).open(to)?)
}

/// Returns the first numbered name whose file has no receipt, or only this execution's.
fn free_name_beside(path: &Path, execution: &Execution) -> Result<PathBuf> {
    let mut names = numbered(path, "later");
    loop {
        let name = names.next().unwrap_or_default();
        let existing = receipts_in(&name)?;
        if existing.is_empty() || existing == execution.receipt.as_slice() {
            return Ok(name);
        }
    }
}

/// Turns `done.json` into the endless series `done.LABEL-1.json`, `done.LABEL-2.json`, and so on.
fn numbered(path: &Path, label: &'static str) -> impl Iterator<Item = PathBuf> {
    let extension = path.extension().unwrap_or("json".as_ref()).to_string_lossy();
    (1_u64..).map(move |number| path.with_extension(format!("{label}-{number}.{extension}")))
}

/// Returns the receipts in a file of any form that `verify` reads. A device or a pipe is not read.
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
        // Broken JSON can still contain a receipt. A receipt's header starts with `{"`, so in
        // base64url the token starts with `eyJ`.
        let text = File::open(path).and_then(read_text).unwrap_or_default();
        receipts.extend(text.split('"').filter(|it| it.starts_with("eyJ")).map(str::to_owned));
    }
    Ok(receipts)
}

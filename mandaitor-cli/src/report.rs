//! Prints the report on one execution, as text or as JSON.

use console::style;
use jiff::Timestamp;
use mandaitor_sdk::internal::format_value;
use mandaitor_sdk::text::visible;
use mandaitor_sdk::{EarlierSuccess, Execution, ExecutionState, VerifiedReceipt};
use serde::Serialize;
use serde_json::{Map, Value};

use crate::failure::Exit;
use crate::ui::{self, Output};

/// The report on an execution in any state. If the execution should have a receipt, the report
/// holds it, already verified.
pub type Report = mandaitor_sdk::Report<Option<VerifiedReceipt>>;

/// The API's execution object, followed by the fields that the command adds from the journal.
#[derive(Serialize)]
pub struct ReportJson<'a> {
    #[serde(flatten)]
    execution: Execution,
    #[serde(skip_serializing_if = "Option::is_none")]
    asked: Option<AskedJson<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    earlier_success: Option<&'a EarlierSuccess>,
}

#[derive(Serialize)]
struct AskedJson<'a> {
    arguments: &'a Map<String, Value>,
    at: Timestamp,
    replayed: bool,
}

/// Prints the report, and returns the exit code for its execution.
pub fn show(out: Output, report: &Report) -> Exit {
    let Report { execution, receipt, .. } = report;
    let exit = Exit::from_execution(execution);
    if out.is_json() {
        out.json(&to_json(report, &[]));
        return exit;
    }
    let state = style(visible(execution.state.as_str())).bold();
    let state = match exit {
        Exit::Done => state.green(),
        Exit::Denied | Exit::Failed => state.red(),
        _ => state.yellow(),
    };
    let mut rows = vec![
        ("Execution", execution.execution_id.clone()),
        ("Decision", execution.decision.reason.clone()),
    ];
    if let Some(asked) = &report.asked
        && report.origin.is_repeat()
    {
        rows.push(("Replayed", format!("it was asked for at {:.0}, and not now", asked.at)));
    }
    if let Some(approval) = &execution.approval
        && execution.state == ExecutionState::AwaitingApproval
    {
        rows.extend([
            ("Digest", approval.digest.clone()),
            ("Expires", approval.expires_at.to_string()),
        ]);
    }
    if let Some(claims) = receipt.as_ref().map(VerifiedReceipt::claims) {
        if let Some(fields) = execution.result.as_ref().and_then(|result| result.as_object()) {
            for (name, value) in fields {
                rows.push(("Result", format!("{name} = {}", format_value(value))));
            }
        }
        if let Some(person) = claims.approved_by() {
            rows.push(("Approver", person.to_owned()));
        }
        rows.push(("Receipt", format!("verified, signed by {}", claims.iss)));
    }
    let mut lines = vec![format!("{state} ({})", visible(execution.state_reason.as_str()))];
    lines.extend(ui::rows(&rows));
    out.lines(&lines);
    exit
}

/// Returns the report as JSON. `added` names the further fields that the caller will put beside it.
pub fn to_json<'a>(report: &'a Report, added: &[&str]) -> ReportJson<'a> {
    let asked = report.asked.as_ref().map(|asked| AskedJson {
        arguments: &asked.arguments,
        at: asked.at,
        replayed: report.origin.is_repeat(),
    });
    // The API's unknown fields are dropped if they have the name of a field that the command adds.
    // Otherwise the JSON would repeat a key, or a reader would mistake one for the other.
    let mut execution = report.execution.clone();
    let mut extra = Map::from(std::mem::take(&mut execution.extra));
    extra.retain(|name, _| {
        name != "asked" && name != "earlier_success" && !added.contains(&&**name)
    });
    execution.extra = extra.into();
    ReportJson { execution, asked, earlier_success: report.earlier_success.as_ref() }
}

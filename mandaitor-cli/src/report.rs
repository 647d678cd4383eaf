//! An execution's report as an exit code, as words and as JSON.

use console::style;
use jiff::Timestamp;
use mandaitor_sdk::internal::plain;
use mandaitor_sdk::text::visible;
use mandaitor_sdk::{EarlierSuccess, Execution, ExecutionState, VerifiedReceipt};
use serde::Serialize;
use serde_json::{Map, Value};

use crate::failure::Exit;
use crate::ui::{self, Output};

/// Of an execution in any state. It has its receipt wherever one is promised.
pub type Report = mandaitor_sdk::Report<Option<VerifiedReceipt>>;

/// The API's own object, and after its fields what only this side knows.
#[derive(Serialize)]
pub struct Printed<'a> {
    #[serde(flatten)]
    execution: Execution,
    #[serde(skip_serializing_if = "Option::is_none")]
    asked: Option<PrintedAsked<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    earlier_success: Option<&'a EarlierSuccess>,
}

#[derive(Serialize)]
struct PrintedAsked<'a> {
    arguments: &'a Map<String, Value>,
    at: Timestamp,
    replayed: bool,
}

pub fn show(out: Output, report: &Report) -> Exit {
    let Report { execution, receipt, .. } = report;
    let exit = Exit::of_execution(execution);
    if out.is_json() {
        out.json(&printed(report, &[]));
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
    if let Some(asked) = report.asked.as_ref().filter(|_| report.origin.is_repeat()) {
        rows.push(("Replayed", format!("it was asked for at {:.0}, and not now", asked.at)));
    }
    if let Some(approval) =
        execution.approval.as_ref().filter(|_| execution.state == ExecutionState::AwaitingApproval)
    {
        rows.extend([
            ("Digest", approval.digest.clone()),
            ("Expires", approval.expires_at.to_string()),
        ]);
    }
    if let Some(claims) = receipt.as_ref().map(VerifiedReceipt::claims) {
        let result = execution.result.iter().filter_map(|result| result.as_object()).flatten();
        rows.extend(result.map(|(name, value)| ("Result", format!("{name} = {}", plain(value)))));
        rows.extend(claims.approved_by().map(|person| ("Approver", person.to_owned())));
        rows.push(("Receipt", format!("verified, signed by {}", claims.iss)));
    }
    out.lines(
        &[vec![format!("{state} ({})", visible(execution.state_reason.as_str()))], ui::rows(&rows)]
            .concat(),
    );
    exit
}

/// `added` are the names of the fields that the caller puts beside these.
pub fn printed<'a>(report: &'a Report, added: &[&str]) -> Printed<'a> {
    let asked = report.asked.as_ref().map(|asked| PrintedAsked {
        arguments: &asked.arguments,
        at: asked.at,
        replayed: report.origin.is_repeat(),
    });
    // A field of the API's own by one of these names would pass for ours, or repeat a key.
    let mut execution = report.execution.clone();
    let mut extra = Map::from(std::mem::take(&mut execution.extra));
    extra.retain(|name, _| {
        name != "asked" && name != "earlier_success" && !added.contains(&&**name)
    });
    execution.extra = extra.into();
    Printed { execution, asked, earlier_success: report.earlier_success.as_ref() }
}

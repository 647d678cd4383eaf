//! What an execution's state means for whoever asked, in an exit code and in words.

use console::style;
use mandaitor_sdk::text::{plain, visible};
use mandaitor_sdk::{Execution, ExecutionState, Origin, StateReason, VerifiedReceipt};

use crate::failure::Exit;
use crate::ui::{self, Out};

/// The exit code and one sentence on what to do next. `verified` says that its receipt was.
pub fn meaning(execution: &Execution, verified: bool) -> (Exit, &'static str) {
    use ExecutionState::{AwaitingApproval, Denied, Failed, Succeeded, Unknown};
    match (&execution.state, &execution.state_reason) {
        (Succeeded, StateReason::ResolvedByOperator) => (
            Exit::ResolvedByPerson,
            "A person declared it done, so there is no receipt; do not ask again.",
        ),
        (Failed, StateReason::ResolvedByOperator) => (
            Exit::ResolvedByPerson,
            "A person declared it not done, so there is no receipt; ask again only if it is still \
             wanted.",
        ),
        _ if execution.promises_receipt() && !verified => (
            Exit::BadReceipt,
            "Its receipt is not verified, so neither rely on it nor ask again, and tell a person.",
        ),
        (Succeeded, _) => {
            (Exit::Done, "It is done and its receipt is verified, so nothing more is needed.")
        }
        (Failed, _) => (Exit::Failed, "Nothing was written; asking again makes a new request."),
        (Denied, StateReason::ApprovalRejected) => {
            (Exit::Denied, "A person rejected it and nothing was written; do not ask again.")
        }
        (
            Denied,
            StateReason::ApprovalExpired
            | StateReason::RecordChanged
            | StateReason::DecisionExpired,
        ) => (Exit::Denied, "Nothing was written; ask again if it is still wanted."),
        (Denied, _) => (
            Exit::Denied,
            "Nothing was written, and asking again will not help until the mandate or the record \
             changes.",
        ),
        (AwaitingApproval, _) => (
            Exit::NotFinished,
            "A person must approve it first, so check this execution again later.",
        ),
        (Unknown, _) => (
            Exit::Unknown,
            "The write may have happened, so do not ask anew, and check this execution again \
             later.",
        ),
        _ => (Exit::NotFinished, "It is still under way, so check this execution again shortly."),
    }
}

/// Says so when a call did not make its execution.
pub fn origin_note(origin: Origin) -> Option<String> {
    match origin {
        Origin::KnownKey => {
            Some("Replayed: this idempotency key had named the request already.".to_owned())
        }
        Origin::Resumed { asked_at } => Some(format!(
            "Resumed the request from {asked_at:.0}, as it was made then; nothing new was asked \
             for."
        )),
        Origin::Replayed { ended_at } => Some(format!(
            "Replayed the outcome from {ended_at:.0}, of the request as it was made then; nothing \
             new was asked for."
        )),
        _ => None,
    }
}

pub fn show(out: Out, execution: &Execution, receipt: Option<&VerifiedReceipt>) -> Exit {
    let (exit, _) = meaning(execution, receipt.is_some());
    if out.is_json() {
        out.json(execution);
        return exit;
    }
    let state = style(visible(execution.state.as_str())).bold();
    let state = match exit {
        Exit::Done => state.green(),
        Exit::Denied | Exit::Failed | Exit::BadReceipt => state.red(),
        _ => state.yellow(),
    };
    let mut rows = vec![
        ("Execution", execution.execution_id.clone()),
        ("Decision", execution.decision.reason.clone()),
    ];
    if let Some(approval) =
        execution.approval.as_ref().filter(|_| execution.state == ExecutionState::AwaitingApproval)
    {
        rows.extend([
            ("Digest", approval.digest.clone()),
            ("Expires", approval.expires_at.to_string()),
        ]);
    }
    if let Some(claims) = receipt.map(VerifiedReceipt::claims) {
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

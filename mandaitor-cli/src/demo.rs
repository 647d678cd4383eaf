//! `mandaitor demo`: asks for each of the sandbox's six requisitions, through the SDK and an
//! embedded mock. It reads and writes none of the user's settings.

use mandaitor_mock_server::MockServer;
use mandaitor_sdk::model::Consent;
use mandaitor_sdk::text::Card;
use mandaitor_sdk::{ApprovalDecision, Execution, Outcome, ToolRequest};
use serde::Serialize;

use crate::failure::{Exit, Failure, Result};
use crate::ui::{self, Output};

#[derive(Serialize)]
struct DemoRow<'a> {
    purchase_requisition: &'a str,
    execution: &'a Execution,
    receipt_verified: bool,
}

pub async fn run(out: Output) -> Result<Exit> {
    let mock = MockServer::start().await?;
    let agent = mock.agent();
    ui::note(
        "The mandate covers plant 1000. The agent acts alone up to EUR 10,000, a person approves \
         above that, and nothing above EUR 100,000 is released.",
    );
    let mut rows = Vec::new();
    for record in mock.requisitions()? {
        let number = record.purchase_requisition.as_str();
        let mut outcome = agent.execute(&ToolRequest::release(number).purpose("Demo")).await?;
        if let Outcome::AwaitingApproval(waiting) = &outcome {
            approve(&mock, &waiting.execution.execution_id).await?;
            outcome = agent.resume(&waiting.execution.execution_id).await?;
        }
        let execution = outcome.execution();
        let receipt = outcome.receipt();
        if out.is_json() {
            out.json(&DemoRow {
                purchase_requisition: number,
                execution,
                receipt_verified: receipt.is_some(),
            });
        }
        let receipt = if receipt.is_some() { "verified" } else { "none" };
        let cells = [
            number,
            &record.plant,
            &record.amount.to_string(),
            execution.state.as_str(),
            execution.state_reason.as_str(),
            receipt,
        ];
        rows.push(cells.map(str::to_owned).to_vec());
    }
    if !out.is_json() {
        ui::to_stderr("");
        out.table(
            &["REQUISITION", "PLANT", "AMOUNT", "STATE", "REASON", "RECEIPT"],
            rows.into_iter(),
        );
        ui::to_stderr("");
    }
    let writes = mock.writes()?;
    let applied = writes.iter().filter(|write| write.applied).count();
    ui::note(&format!(
        "The SAP sandbox received {} writes and applied {applied}. Next: `mandaitor mock serve`.",
        writes.len()
    ));
    Ok(Exit::Done)
}

/// Approves the execution as a person would, with the digest of the card in their inbox.
async fn approve(mock: &MockServer, execution_id: &str) -> Result<()> {
    let approver = mock.approver();
    let inbox = approver.pending_consents().await?.items;
    let missing =
        || Failure::new(Exit::Other, "NOT_FOUND", "the approval is not in the approver's inbox");
    let is_wanted =
        |consent: &&Consent| Card::of(consent).execution_id.as_deref() == Some(execution_id);
    let consent = inbox.iter().find(is_wanted).ok_or_else(missing)?;
    let Card { digest, stakes, .. } = Card::of(consent);
    let decision = ApprovalDecision::approve(digest.ok_or_else(missing)?);
    approver.decide(execution_id, &decision.consent_id(&consent.consent_id)).await?;
    ui::note(&format!("The procurement lead approved {stakes}."));
    Ok(())
}

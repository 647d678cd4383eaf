//! The guide's six requisitions, through the SDK and over HTTP. It touches no user settings.

use mandaitor_mock_server::MockServer;
use mandaitor_sdk::text::Card;
use mandaitor_sdk::{ApprovalDecision, Execution, Outcome, ToolRequest};
use serde::Serialize;

use crate::failure::{Exit, Failure, Result};
use crate::ui::{self, Output};

#[derive(Serialize)]
struct Ended<'a> {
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
            out.json(&Ended {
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

/// As a person would: from the card in their inbox.
async fn approve(mock: &MockServer, execution_id: &str) -> Result<()> {
    let approver = mock.approver();
    let inbox = approver.pending_consents().await?.items;
    let mut cards = inbox.iter().map(|consent| (Card::of(consent), &consent.consent_id));
    let Some((Card { digest: Some(digest), stakes, .. }, consent_id)) =
        cards.find(|(card, _)| card.execution_id.as_deref() == Some(execution_id))
    else {
        return Err(Failure::new(
            Exit::Other,
            "NOT_FOUND",
            "the approval is not in the approver's inbox",
        ));
    };
    approver
        .decide(execution_id, &ApprovalDecision::approve(digest).consent_id(consent_id))
        .await?;
    ui::note(&format!("The procurement lead approved {stakes}."));
    Ok(())
}

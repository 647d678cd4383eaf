//! Runs a list of 200 requisitions to completion over three simulated days.
//!
//! The mock applies the service's limits of 30 requests a minute and 20 approvals a day, so the
//! list cannot finish on the first day. The agent runs the same list each day, and continues from
//! the results in the list's folder.

use mandaitor_mock_server::{Behavior, MockServer};
use mandaitor_sdk::{ApprovalDecision, Batch, Outcome, ToolRequest, Wait};
use mandaitor_sdk::{model::Money, text::Card};

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let (server, folder) = (MockServer::start().await?, tempfile::tempdir()?);
    let mock = server.skipping_time();
    for number in 1..=200 {
        // Every sixth requisition, 33 in all, is above the threshold and needs an approval.
        let amount = if number % 6 == 0 { "25000" } else { "900" };
        mock.edit_requisition(&number.to_string(), Money::new("EUR", amount)?)?;
    }
    // SAP does not show this write on the first day, so its execution is `UNKNOWN` until later.
    mock.edit_requisition("7", Behavior::AcknowledgedNotVisible)?;
    for day in 1..=3 {
        // A new client simulates a restart. Only the list's folder remains from the day before.
        let agent = mock.agent();
        let list = (1..=200).map(|number| ToolRequest::release(number.to_string()));
        let mut outcomes = Batch::new(folder.path()).run(&agent, list, &Wait::default()).await?;
        let mut released = 0;
        while let Some((_, outcome)) = outcomes.next().await {
            released += usize::from(matches!(outcome?, Outcome::Succeeded(_)));
        }
        println!("day {day}: {released} of 200 are released, each with a verified receipt");
        if day == 3 {
            assert_eq!(released, 200);
            assert_eq!(mock.writes()?.len(), 200);
        }
        // A person approves every execution that is waiting.
        for card in mock.approver().pending_consents().await?.items.iter().map(Card::of) {
            let (Some(id), Some(digest)) = (&card.execution_id, &card.digest) else { continue };
            mock.approver().decide(id, &ApprovalDecision::approve(digest)).await?;
        }
        mock.edit_requisition("7", Behavior::Normal)?;
        mock.advance(std::time::Duration::from_secs(24 * 3600))?;
    }
    Ok(())
}

#[test]
fn runs() {
    main().unwrap();
}

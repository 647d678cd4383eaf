//! A day's list of 200 requisitions, through three days under the real limits.

use mandaitor_mock_server::{Behavior, MockServer};
use mandaitor_sdk::{ApprovalDecision, Batch, Outcome, ToolRequest, Wait};
use mandaitor_sdk::{model::Money, text::Card};

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let (server, folder) = (MockServer::start().await?, tempfile::tempdir()?);
    let mock = server.skipping_time();
    for number in 1..=200 {
        let amount = if number % 6 == 0 { "25000" } else { "900" }; // 33 need an approval
        mock.edit_requisition(&number.to_string(), Money::new("EUR", amount)?)?;
    }
    mock.edit_requisition("7", Behavior::AcknowledgedNotVisible)?; // UNKNOWN on the first day
    for day in 1..=3 {
        let agent = mock.agent(); // a restart: only the folder is left of yesterday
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
        for card in mock.approver().pending_consents().await?.items.iter().map(Card::of) {
            let (Some(id), Some(digest)) = (&card.execution_id, &card.digest) else { continue };
            mock.approver().decide(id, &ApprovalDecision::approve(digest)).await?; // a person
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

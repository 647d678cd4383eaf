//! Shows how to build your own approval screen. The screen shows the approver a card, and sends the
//! card's digest back with the decision. The digest ties the decision to what was shown.

use anyhow::Context;
use mandaitor_mock_server::MockServer;
use mandaitor_sdk::text::{Card, visible};
use mandaitor_sdk::{ApprovalDecision, Outcome, ToolRequest};

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let mock = MockServer::start().await?;
    let (agent, approver) = (mock.agent(), mock.approver());
    // This requisition's amount is above the mandate's threshold, so a person must approve it.
    let waiting = agent.execute(&ToolRequest::release("10000124").purpose("Retrofit")).await?;

    for consent in approver.pending_consents().await?.items {
        let card = Card::of(&consent);
        // The card's text comes from outside, so `visible` escapes any control characters in it.
        println!("{}", visible(&card.headline));
        for (label, value) in &card.rows {
            println!("  {}: {}", visible(label), visible(value));
        }
        // A real screen would wait here for the person to decide. This example always approves.
        let digest = card.digest.context("a plain consent request has no digest")?;
        let decision = ApprovalDecision::approve(digest).consent_id(&consent.consent_id);
        approver.decide(&card.execution_id.context("nor an execution")?, &decision).await?;
    }

    let outcome = agent.resume(&waiting.execution().execution_id).await?;
    assert!(matches!(outcome, Outcome::Succeeded(_)));
    Ok(())
}

#[test]
fn runs() {
    main().unwrap();
}

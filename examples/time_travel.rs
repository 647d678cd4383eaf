//! Shows how to test an agent against events that take days, by moving the mock's clock forward.
//! First an approval expires after 24 hours. Then a write stays `UNKNOWN` for 41 hours, until a
//! read-back confirms it.

use std::time::Duration;

use mandaitor_mock_server::{Behavior, MockServer};
use mandaitor_sdk::{Outcome, StateReason, ToolRequest};

const HOUR: Duration = Duration::from_secs(3600);

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let server = MockServer::start().await?;
    let mock = server.skipping_time();
    let agent = mock.agent();

    // Nobody approves within a day, so the approval expires.
    let waiting = agent.execute(&ToolRequest::release("10000124")).await?;
    mock.advance(HOUR * 24)?;
    let lapsed = agent.resume(&waiting.execution().execution_id).await?;
    assert_eq!(lapsed.execution().state_reason, StateReason::ApprovalExpired);

    // SAP acknowledges a write, but the record does not show the change. The execution stays
    // `UNKNOWN` until the change appears, just before Mandaitor's last read-back.
    mock.edit_requisition("10000123", Behavior::AcknowledgedNotVisible)?;
    let unknown = agent.execute(&ToolRequest::release("10000123")).await?;
    let id = &unknown.execution().execution_id;
    mock.advance(HOUR * 41)?;
    assert!(matches!(agent.resume(id).await?, Outcome::Unknown(_)));
    mock.edit_requisition("10000123", Behavior::Normal)?;
    mock.advance(HOUR)?;
    assert!(matches!(agent.resume(id).await?, Outcome::Succeeded(_)));

    assert_eq!(mock.writes()?.len(), 1);
    println!("66 hours passed, and SAP was written once");
    Ok(())
}

#[test]
fn runs() {
    main().unwrap();
}

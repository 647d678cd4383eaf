//! An agent asks Mandaitor to release a purchase requisition, and handles each possible outcome.

use mandaitor_mock_server::MockServer;
use mandaitor_sdk::{Outcome, ToolRequest};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mock = MockServer::start().await?;
    let agent = mock.agent(); // in production: AgentClient::from_env()?

    let request = ToolRequest::new("sap.purchase_requisition.release")
        .argument("purchase_requisition", "10000123")
        .purpose("Spare parts");
    match agent.execute(&request).await? {
        Outcome::Succeeded(done) => println!("released, says {}", done.receipt.claims().iss),
        Outcome::AwaitingApproval(it) => println!("resume {} later", it.execution.execution_id),
        Outcome::Denied(_) | Outcome::Failed(_) => println!("this request wrote nothing"),
        Outcome::Unknown(it) => println!("it may have written; next: {:?}", it.next_step),
        Outcome::ResolvedByOperator(it) => println!("a person declared it {}", it.execution.state),
    }
    assert_eq!(mock.writes()?.len(), 1);
    Ok(())
}

#[test]
fn runs() {
    main().unwrap();
}

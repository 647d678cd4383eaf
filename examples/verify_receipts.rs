//! An auditor verifies the receipts in a mandate's evidence pack, offline. Each receipt must be
//! signed by a key in the issuer's DID document, which the auditor has saved (pinned) beforehand.
//! It must also pass a policy, which here names the expected tenant.

use mandaitor_mock_server::MockServer;
use mandaitor_sdk::receipt::{DidDocument, InputReader};
use mandaitor_sdk::{ReceiptPolicy, ReceiptVerifier, ToolRequest};

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let mock = MockServer::start().await?;
    let fixture = mock.fixture().clone();
    let _released = mock.agent().execute(&ToolRequest::release("10000123")).await?;
    let pack = mock.api_key().evidence_pack(&fixture.mandate_id.unwrap_or_default()).await?;
    let saved = serde_json::to_vec(&pack)?;
    drop(mock);

    // The mock has been dropped. Verification needs only the saved pack and the DID document.
    let document = DidDocument::parse(&fixture.did_document.to_string())?;
    let verifier = ReceiptVerifier::builder().pin(document).build()?;
    let policy = ReceiptPolicy::for_tenant(fixture.tenant_id);
    let mut verified = 0;
    for input in InputReader::new(&saved[..]) {
        let receipt = verifier.verify_evidence(&input?.evidence).await?;
        policy.check(&receipt)?;
        println!("{} {}", receipt.claims().state, receipt.claims().execution_id);
        verified += 1;
    }
    anyhow::ensure!(verified > 0, "verifying nothing is not a success");
    Ok(())
}

#[test]
fn runs() {
    main().unwrap();
}

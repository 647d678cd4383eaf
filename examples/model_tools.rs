//! Gives Mandaitor's tools to a language model, in any framework. It needs the SDK's `llm` feature.

use mandaitor_mock_server::MockServer;
use mandaitor_sdk::llm::{INSTRUCTIONS, Toolbox};
use serde_json::json;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let mock = MockServer::start().await?;
    let toolbox = Toolbox::new(mock.agent()); // in production: AgentClient::from_env()?

    // Your framework takes these, under whatever names it has for them.
    println!("system prompt: {INSTRUCTIONS}");
    for tool in toolbox.definitions().await? {
        let parameters = tool.input_schema;
        println!(
            "{}",
            json!({ "name": tool.name, "description": tool.description, "parameters": parameters })
        );
    }

    // This stands for a call that the model has made. Give the result's content back to it.
    let (name, arguments) =
        ("sap_purchase_requisition_release", json!({ "purchase_requisition": 10000123 }));
    let result = toolbox.call(name, arguments).await?;
    println!("{:#}", result.content);

    assert_eq!(result.content["receipt_verified"], true);
    assert_eq!(mock.writes()?.len(), 1);
    Ok(())
}

#[test]
fn runs() {
    main().unwrap();
}

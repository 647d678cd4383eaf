//! Shows how to offer Mandaitor's tools to a language model, with any framework. The example needs
//! the SDK's `llm` feature.

use mandaitor_mock_server::MockServer;
use mandaitor_sdk::llm::{INSTRUCTIONS, Toolbox};
use serde_json::json;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let mock = MockServer::start().await?;
    let toolbox = Toolbox::new(mock.agent()); // in production: AgentClient::from_env()?

    // Pass the instructions to your framework as the system prompt, and register each tool with its
    // name, description and input schema.
    println!("system prompt: {INSTRUCTIONS}");
    for tool in toolbox.definitions().await? {
        let parameters = tool.input_schema;
        println!(
            "{}",
            json!({ "name": tool.name, "description": tool.description, "parameters": parameters })
        );
    }

    // In a real program, the model chooses the tool's name and arguments. Run the call, and send
    // `result.content` back to the model as the tool's result.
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

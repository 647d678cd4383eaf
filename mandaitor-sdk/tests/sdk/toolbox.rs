//! The tools for a language model. `tests/cli/mcp.rs` tests the rest of them through MCP.

use std::time::Duration;

use mandaitor_sdk::Journal;
use mandaitor_sdk::llm::Toolbox;
use serde_json::json;

use crate::support::*;

const RELEASE: &str = "sap_purchase_requisition_release";

#[tokio::test]
async fn after_three_failures_in_an_hour_the_last_is_repeated_and_a_person_is_called_for() {
    let folder = tempfile::tempdir().unwrap();
    for journal in [Journal::memory(), Journal::new(folder.path())] {
        let (_server, mock) = skipping_mock();
        let toolbox = Toolbox::new(mock.agent_builder().journal(journal).build().unwrap());
        let call = async || {
            toolbox.call(RELEASE, json!({ "purchase_requisition": FAILS })).await.unwrap().content
        };
        let mut results = Vec::new();
        for _ in 0..10 {
            results.push(call().await);
        }
        assert_eq!(mock.writes().unwrap().len(), 3);
        assert_eq!(results[9]["execution_id"], results[2]["execution_id"]);
        assert_eq!(results[9]["receipt_verified"], true);
        assert!(results[9]["next"].as_str().unwrap().contains("tell a person"));

        mock.advance(Duration::from_secs(3600)).unwrap();
        assert_eq!(call().await["replayed"], false);
    }
}

#[tokio::test]
async fn a_call_that_is_wrong_asks_for_nothing() {
    let (_server, mock) = skipping_mock();
    let toolbox = Toolbox::new(mock.agent());
    assert!(toolbox.call("approve", json!({})).await.is_err());
    for arguments in [json!("10000123"), json!(null), json!({ "purchase_requisition": "PR-1" })] {
        assert!(toolbox.call(RELEASE, arguments).await.unwrap().is_error);
    }
    assert_eq!(calls(&mock, "POST", "/v1/executions"), 0);
}

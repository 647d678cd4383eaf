//! Workers that share no disk take the idempotency key from their workflow engine's step id.
//!
//! The engine gives a retried step the same id on whichever worker it lands. The request must be
//! the same too, its purpose included, and the key holds until 24 hours after the outcome: keep
//! the engine's retries within that, or store the execution's id and `resume` it.

use mandaitor_mock_server::MockServer;
use mandaitor_sdk::{AgentClient, Origin, Outcome, ToolRequest, digest};

async fn release_step(agent: &AgentClient, run_id: &str, step_id: &str) -> anyhow::Result<Outcome> {
    // Hashed, because a key is at most 128 visible ASCII characters and an engine's ids are not.
    let key = digest::of_json(&serde_json::json!([run_id, step_id]));
    Ok(agent.execute(&ToolRequest::release("10000123").idempotency_key(key)).await?)
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let mock = MockServer::start().await?;
    let (first_worker, second_worker) = (mock.agent(), mock.agent());

    // The first worker dies before it tells the engine, so the step runs again elsewhere.
    let lost = release_step(&first_worker, "order 4711", "release").await?;
    let retried = release_step(&second_worker, "order 4711", "release").await?;

    assert_eq!(retried.execution(), lost.execution());
    assert_eq!(retried.origin(), Origin::KnownKey);
    assert_eq!(mock.writes()?.len(), 1);
    println!("two workers, one execution: {}", retried.execution().execution_id);
    Ok(())
}

#[test]
fn runs() {
    main().unwrap();
}

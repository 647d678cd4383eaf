//! Shows how a workflow step can be retried on another worker without writing twice. The workers
//! share no journal, so they derive the idempotency key from the workflow engine's run and step
//! ids.
//!
//! The engine gives a retried step the same ids on every worker. The retried request must be
//! identical too, including its purpose. Mandaitor remembers a key until 24 hours after the
//! outcome. Keep the engine's retries within that time, or store the execution's id and call
//! `resume` with it.

use mandaitor_mock_server::MockServer;
use mandaitor_sdk::{AgentClient, Origin, Outcome, ToolRequest, digest};

async fn release_step(agent: &AgentClient, run_id: &str, step_id: &str) -> anyhow::Result<Outcome> {
    // The ids are hashed because an idempotency key is limited to 128 visible ASCII characters, and
    // an engine's ids may not fit that limit.
    let key = digest::of_json(&serde_json::json!([run_id, step_id]));
    Ok(agent.execute(&ToolRequest::release("10000123").idempotency_key(key)).await?)
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let mock = MockServer::start().await?;
    let (first_worker, second_worker) = (mock.agent(), mock.agent());

    // The first worker crashes before it reports to the engine, so a second worker repeats the
    // step.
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

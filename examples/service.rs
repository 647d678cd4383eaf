//! A service that turns incoming webhooks into requests, and records each outcome exactly once in
//! its own database table.
//!
//! The service needs no separate queue, because the journal stores each enqueued request until its
//! outcome is acknowledged. Any number of replicas can share one database.
//!
//! To run it, set the agent's environment variables, `MANDAITOR_JOURNAL` and `DATABASE_URL`. Then
//! post `{ "id": …, "requisition": … }` to `/events`. A real service would first authenticate the
//! sender.

use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Json, Router};
use deadpool_postgres::{Manager, Pool};
use mandaitor_sdk::model::RELEASE_TOOL;
use mandaitor_sdk::{AgentClient, Delivery, NextStep, ToolRequest};
use tokio::net::TcpListener;

/// The advisory lock keeps replicas that start together from racing to create the table.
const CREATE_TABLE: &str = "SELECT pg_advisory_xact_lock(4711);
    CREATE TABLE IF NOT EXISTS outcomes (
        position bigserial, delivery_id text PRIMARY KEY, event_id text, execution_id text, state text
    )";

#[derive(serde::Deserialize)]
struct Event {
    id: String,
    requisition: String,
}

/// Enqueues a release for the event. The sender may post the same event many times, so the event's
/// id is used as the idempotency key, and the release is requested only once.
async fn take_event(State(agent): State<AgentClient>, Json(event): Json<Event>) -> StatusCode {
    let request = ToolRequest::release(event.requisition).idempotency_key(event.id);
    match agent.enqueue(&request).await {
        Ok(_) => StatusCode::ACCEPTED,
        Err(error) if error.next_step() == NextStep::Correct => StatusCode::BAD_REQUEST,
        Err(_) => StatusCode::SERVICE_UNAVAILABLE,
    }
}

/// Answers a readiness probe with 200 if the agent is ready to request releases, or else 503.
async fn ready(State(agent): State<AgentClient>) -> StatusCode {
    let is_ready = agent.readiness(RELEASE_TOOL).await.is_ready();
    if is_ready { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }
}

/// Stores a delivery's outcome, and then acknowledges the delivery.
///
/// If this function fails before `ack`, the outcome is delivered again with the same delivery id.
/// That id is the table's primary key, so the outcome is not stored twice.
async fn record(database: &Pool, delivery: Delivery) -> anyhow::Result<()> {
    let (execution_id, state) = match delivery.outcome() {
        Ok(outcome) => {
            (Some(&*outcome.execution().execution_id), outcome.execution().state.as_str())
        }
        Err(error) => (error.execution_id(), error.name()),
    };
    let insert = "INSERT INTO outcomes (delivery_id, event_id, execution_id, state)
                  VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING";
    let (id, event_id) = (delivery.id(), delivery.request().key());
    database.get().await?.execute(insert, &[&id, &event_id, &execution_id, &state]).await?;
    Ok(delivery.ack().await?)
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let agent = AgentClient::from_env()?;
    let manager = Manager::new(std::env::var("DATABASE_URL")?.parse()?, tokio_postgres::NoTls);
    let database = Pool::builder(manager).build()?;
    database.get().await?.batch_execute(CREATE_TABLE).await?;

    let listener =
        TcpListener::bind(std::env::args().nth(1).unwrap_or("127.0.0.1:3000".into())).await?;
    println!("{}", listener.local_addr()?);
    let routes = Router::new().route("/events", post(take_event)).route("/ready", get(ready));
    tokio::spawn(axum::serve(listener, routes.with_state(agent.clone())).into_future());

    let mut deliveries = agent.deliveries();
    let mut stopped = std::pin::pin!(tokio::signal::ctrl_c());
    loop {
        let delivery = tokio::select! {
            Some(delivery) = deliveries.next() => delivery,
            _ = &mut stopped => break,
        };
        if let Err(error) = record(&database, delivery).await {
            eprintln!("a delivery will come again: {error}");
        }
    }
    deliveries.stop().await;
    Ok(())
}

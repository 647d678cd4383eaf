//! A service that takes webhooks, and records each outcome once in a table of its own.
//!
//! It has no queue: the journal is that. Run any number of replicas on one database, with the agent's
//! variables, `MANDAITOR_JOURNAL` and `DATABASE_URL` set, and post `{ "id": …, "requisition": … }` to
//! `/events`. A real service would first check who has posted.

use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Json, Router};
use deadpool_postgres::{Manager, Pool};
use mandaitor_sdk::model::RELEASE_TOOL;
use mandaitor_sdk::{AgentClient, Delivery, NextStep, ToolRequest};
use tokio::net::TcpListener;

const CREATE_TABLE: &str = "SELECT pg_advisory_xact_lock(4711);
    CREATE TABLE IF NOT EXISTS outcomes (
        position bigserial, delivery_id text PRIMARY KEY, event_id text, execution_id text, state text
    )";

#[derive(serde::Deserialize)]
struct Event {
    id: String,
    requisition: String,
}

/// The sender may deliver an event many times. Its id is the key, so it is requested once.
async fn take_event(State(agent): State<AgentClient>, Json(event): Json<Event>) -> StatusCode {
    let request = ToolRequest::release(event.requisition).idempotency_key(event.id);
    match agent.enqueue(&request).await {
        Ok(_) => StatusCode::ACCEPTED,
        Err(error) if error.next_step() == NextStep::Correct => StatusCode::BAD_REQUEST,
        Err(_) => StatusCode::SERVICE_UNAVAILABLE,
    }
}

async fn ready(State(agent): State<AgentClient>) -> StatusCode {
    let is_ready = agent.readiness(RELEASE_TOOL).await.is_ready();
    if is_ready { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }
}

/// If this fails before `ack`, the delivery comes again, and its id keeps it from being stored twice.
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

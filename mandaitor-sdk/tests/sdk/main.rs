//! The SDK through its public API, against the mock and against servers that misbehave.

mod audit;
mod clock;
mod execute;
mod gateway;
mod inputs;
mod journal;
mod keys;
mod many;
mod next_step;
#[path = "../../../tests/postgres.rs"]
mod postgres;
mod rate_limit;
mod receipts;
mod sessions;
mod signers;
mod support;
mod toolbox;
mod tracing_events;
mod transport;
mod waiting;
